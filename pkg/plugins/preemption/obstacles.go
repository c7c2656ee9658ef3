package preemption

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/deadline"
)

// recheckAfter is when a pod is tried again if what stops it can end without any event for it.
const recheckAfter = 10 * time.Second

// obstacles says why a search found no plan.
type obstacles struct {
	budgets map[string]*policyv1.PodDisruptionBudget
	// debits has, of those budgets, the ones whose status allows more than is left.
	debits    map[string]int
	classes   sets.Set[string]
	lingering sets.Set[string]
	refusals  sets.Set[string]
	// protected counts the nodes where budgets, classes or lingering pods are all that is in the way.
	protected int
	// retryAt is when the first of those ends by itself, or zero.
	retryAt time.Time
}

func (o *obstacles) retryBy(t time.Time) { o.retryAt = deadline.Earlier(o.retryAt, t) }

// obstacles looks again at the nodes where victims might have been enough.
func (s *search) obstacles() *obstacles {
	o := &obstacles{
		budgets: map[string]*policyv1.PodDisruptionBudget{}, debits: map[string]int{},
		classes: sets.New[string](), lingering: sets.New[string](), refusals: sets.New[string](),
	}
	anyProtection := len(s.attempt.cluster.budgets.byUID)+len(*s.attempt.tolerations) > 0
	for i := range s.bounds {
		if b := &s.bounds[i]; anyProtection || len(s.attempt.cluster.index.nodes[b.index].departing) > 0 {
			s.newNodeSearch(b).blame(o)
		}
	}
	for _, status := range s.hopeless {
		o.refusals.Insert(status.Reasons()...)
	}
	return o
}

// blame adds what protects the node's pods, if the preemptor would fit without them.
func (n *nodeSearch) blame(o *obstacles) {
	all := slices.Concat(n.candidates, n.protected)
	short := n.shortBudgets(all)
	if len(short)+len(n.protected)+len(n.lingering) == 0 {
		return
	}
	need := n.need
	for _, c := range all {
		n.take(&need, c, 1)
	}
	for _, d := range n.lingering {
		n.search.demand.adjust(&need, d.info.CalculateResource().Resource, -1)
	}
	if !met(&need, n.dimensions) {
		return
	}
	// Past the limit, a budget too many in the message is better than a pod that is never retried.
	n.leaving = slices.Concat(n.leaving, n.lingering)
	if n.search.blameRuns++; n.search.blameRuns <= maxBlameRuns && !n.fits(all) && len(n.search.demand.pod.GetRequiredAffinityTerms()) == 0 {
		n.search.hopeless[n.refusal.Plugin()] = n.refusal
		return
	}

	o.protected++
	for _, b := range short {
		o.budgets[b.name()] = b.pdb
		if b.debit > 0 {
			o.retryBy(n.attempt.now.Add(recheckAfter))
		}
		if b.allowance < allowed(b.pdb) {
			o.debits[b.name()] = b.debit
		}
	}
	for _, c := range n.protected {
		if until, exempt := n.attempt.tolerations.Exempt(c.pod(), n.attempt.priority, n.attempt.now); exempt {
			o.classes.Insert(c.pod().Spec.PriorityClassName)
			o.retryBy(until)
		}
	}
	for _, d := range n.lingering {
		o.lingering.Insert(nameOf(d.info.GetPod()))
		if soon := d.due.Add(-worthWaiting); soon.After(n.attempt.now) {
			o.retryBy(soon)
		}
	}
}

// shortBudgets returns the budgets that do not allow evicting all of these pods.
func (n *nodeSearch) shortBudgets(all []*candidate) (short []*budget) {
	if n.attempt.mayBreakBudgets {
		return nil
	}
	for _, c := range all {
		for _, b := range c.spends {
			if b.taken++; b.taken == b.allowance+1 {
				short = append(short, b)
			}
		}
	}
	for _, c := range all {
		for _, b := range c.spends {
			b.taken = 0
		}
	}
	return short
}

func (o *obstacles) describe(s *search) string {
	var causes, protections []string
	if len(o.budgets) > 0 {
		protections = append(protections, "PodDisruptionBudget "+some(slices.Sorted(maps.Keys(o.budgets)))+" allows too few evictions"+o.describeDebits())
	}
	if len(o.classes) > 0 {
		protections = append(protections, "PriorityClass "+some(sets.List(o.classes))+" tolerates preemption by this pod")
	}
	if len(o.lingering) > 0 {
		protections = append(protections, "terminating pod "+some(sets.List(o.lingering))+" is overdue or not due within 2 minutes")
	}
	if o.protected > 0 {
		causes = append(causes, fmt.Sprintf("on %s, %s", phrase.Count(o.protected, "node"), strings.Join(protections, ", and ")))
	}
	if others := s.resolvable - o.protected; others > 0 {
		cause := fmt.Sprintf("on %s, evicting pods of lower priority would not make room", phrase.Count(others, "node"))
		if len(o.refusals) > 0 {
			cause += " (" + some(sets.List(o.refusals)) + ")"
		}
		causes = append(causes, cause)
	}
	if others := len(s.nodes) - s.resolvable; others > 0 {
		causes = append(causes, fmt.Sprintf("on %s, no eviction can help", phrase.Count(others, "node")))
	}
	return "no victims: " + strings.Join(causes, "; ")
}

// describeDebits explains why a budget blocks whose status, as kubectl shows it, seems to allow an eviction.
func (o *obstacles) describeDebits() string {
	var debits []string
	for _, name := range slices.Sorted(maps.Keys(o.debits)) {
		debits = append(debits, describeDebit(o.budgets[name], o.debits[name]))
	}
	if len(debits) == 0 {
		return ""
	}
	return " (" + some(debits) + ")"
}
