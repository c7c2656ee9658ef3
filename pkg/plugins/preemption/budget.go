package preemption

import (
	"maps"
	"slices"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	stockpreemption "k8s.io/kubernetes/pkg/scheduler/framework/preemption"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/placement/harm"
)

// A budget is a PodDisruptionBudget, with what the current search may spend of it.
type budget struct {
	pdb      *policyv1.PodDisruptionBudget
	selector labels.Selector

	// Of the selected pods, ready counts those that are ready and stay, and preempted those that are
	// terminating because a scheduler evicted them. The index keeps both up to date.
	ready, preempted int

	// allowance is what the status allows less debit, the evictions that it does not yet reflect.
	// computed is true once both have been worked out for the current search.
	allowance, debit int
	computed         bool
	// taken counts the selected pods in the victim set under study.
	taken int
}

func (b *budget) name() string { return b.pdb.Namespace + "/" + b.pdb.Name }

// A budgetList holds the budgets of a namespace. It is replaced when they or their specs change,
// so that each pod can tell whether its matches still hold.
type budgetList struct {
	budgets []*budget
	// byLabel files each budget under a label that it requires, or else under the zero label.
	byLabel map[labelPair][]*budget
}

type labelPair struct{ key, value string }

// selecting returns the budgets that select a pod with these labels, by name.
func (l *budgetList) selecting(podLabels labels.Set) []*budget {
	if l.byLabel == nil {
		l.byLabel = map[labelPair][]*budget{}
		for _, b := range l.budgets {
			var required labelPair
			if selector := b.pdb.Spec.Selector; selector != nil && len(selector.MatchLabels) > 0 {
				required.key = slices.Max(slices.Collect(maps.Keys(selector.MatchLabels)))
				required.value = selector.MatchLabels[required.key]
			}
			l.byLabel[required] = append(l.byLabel[required], b)
		}
	}
	found := slices.Clone(l.byLabel[labelPair{}])
	for key, value := range podLabels {
		found = append(found, l.byLabel[labelPair{key, value}]...)
	}
	found = slices.DeleteFunc(found, func(b *budget) bool { return !b.selector.Matches(podLabels) })
	slices.SortFunc(found, func(a, b *budget) int { return strings.Compare(a.pdb.Name, b.pdb.Name) })
	return found
}

type budgets struct {
	byUID       map[types.UID]*budget
	byNamespace map[string]*budgetList
}

// refresh starts a new search with these budgets. It reports whether any is new, or has a new spec.
func (all *budgets) refresh(pdbs []*policyv1.PodDisruptionBudget) bool {
	byUID, byNamespace := make(map[types.UID]*budget, len(pdbs)), map[string]*budgetList{}
	changed := map[string]bool{}
	for _, pdb := range pdbs {
		b := all.byUID[pdb.UID]
		if b == nil || b.pdb.Generation != pdb.Generation {
			b, changed[pdb.Namespace] = &budget{selector: harm.BudgetSelector(pdb)}, true
		}
		b.pdb, b.computed = pdb, false
		byUID[pdb.UID] = b
		if byNamespace[pdb.Namespace] == nil {
			byNamespace[pdb.Namespace] = &budgetList{}
		}
		list := byNamespace[pdb.Namespace]
		list.budgets = append(list.budgets, b)
	}
	for namespace, list := range byNamespace {
		if old := all.byNamespace[namespace]; old != nil && !changed[namespace] && len(old.budgets) == len(list.budgets) {
			byNamespace[namespace] = old
		}
	}
	all.byUID, all.byNamespace = byUID, byNamespace
	return len(changed) > 0
}

// selecting returns the budgets whose selector matches r.
func (all *budgets) selecting(r *boundPod) []*budget {
	if len(all.byUID) == 0 {
		return nil
	}
	pod := r.info.GetPod()
	if list := all.byNamespace[pod.Namespace]; list != r.budgetsOf {
		r.budgets, r.budgetsOf = nil, list
		if list != nil {
			r.budgets = list.selecting(pod.Labels)
		}
	}
	return r.budgets
}

// spentBy returns the budgets that evicting r would spend.
func (c *cluster) spentBy(r *boundPod, now time.Time) []*budget {
	if r.placeholder || r.starting {
		return nil
	}
	selecting := c.budgets.selecting(r)
	for _, b := range selecting {
		if !b.computed {
			healthy := c.index.healthy(b)
			b.debit = max(c.ledger.debit(b.pdb, now, healthy), b.overstated(healthy))
			b.allowance, b.computed = max(0, allowed(b.pdb)-b.debit), true
		}
	}
	if exempt := func(b *budget) bool { return !b.guards(r) }; slices.ContainsFunc(selecting, exempt) {
		return slices.DeleteFunc(slices.Clone(selecting), exempt)
	}
	return selecting
}

// overstated counts the pods that the status reports as healthy and that no longer are. Unlike the
// ledger, it holds for the victims of an earlier leader. A status that the disruption controller did
// not write may be no true count, so there only the victims that can still be seen are believed.
func (b *budget) overstated(healthy int) int {
	missing := int(b.pdb.Status.CurrentHealthy) - healthy
	if meta.FindStatusCondition(b.pdb.Status.Conditions, policyv1.DisruptionAllowedCondition) == nil {
		return min(missing, b.preempted)
	}
	return missing
}

// allowed is what a budget's status allows. A status that was worked out for an earlier spec allows
// nothing.
func allowed(pdb *policyv1.PodDisruptionBudget) int {
	if observed := pdb.Status.ObservedGeneration; observed != 0 && observed < pdb.Generation {
		return 0
	}
	return int(pdb.Status.DisruptionsAllowed)
}

// guards reports whether evicting a started pod that b selects needs an allowance. The rules are
// those of the Eviction API.
func (b *budget) guards(r *boundPod) bool {
	if b.paidFor(r) {
		return false
	}
	return r.ready || !releasesUnready(b.pdb, b.debit)
}

// paidFor reports whether the Eviction API has already taken r out of the status.
func (b *budget) paidFor(r *boundPod) bool {
	if len(b.pdb.Status.DisruptedPods) == 0 {
		return false
	}
	pod := r.info.GetPod()
	at, disrupted := b.pdb.Status.DisruptedPods[pod.Name]
	return disrupted && !at.Before(&pod.CreationTimestamp)
}

func releasesUnready(pdb *policyv1.PodDisruptionBudget, debit int) bool {
	if ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget) == policyv1.AlwaysAllow {
		return true
	}
	return pdb.Status.DesiredHealthy > 0 && int(pdb.Status.CurrentHealthy)-debit >= int(pdb.Status.DesiredHealthy)
}

// healthy counts b's pods as the disruption controller will once it has seen our evictions.
func (x *index) healthy(b *budget) int {
	if len(b.pdb.Status.DisruptedPods) == 0 {
		return b.ready
	}
	count := 0
	for _, s := range x.nodes {
		for i := range s.staying {
			if r := &s.staying[i]; r.ready && slices.Contains(r.budgets, b) && !b.paidFor(r) {
				count++
			}
		}
	}
	return count
}

// count adds a node's pods to the counts of their budgets, or with a sign of -1 takes them out.
func (all *budgets) count(s *summary, sign int) {
	if len(all.byUID) == 0 {
		return
	}
	for i := range s.staying {
		if r := &s.staying[i]; r.ready {
			for _, b := range all.selecting(r) {
				b.ready += sign
			}
		}
	}
	for i := range s.departing {
		if r := &s.departing[i]; stockpreemption.PodTerminatingByPreemption(r.info.GetPod()) {
			for _, b := range all.selecting(r) {
				b.preempted += sign
			}
		}
	}
}

// setBudgets starts a new search with these budgets.
func (x *index) setBudgets(pdbs []*policyv1.PodDisruptionBudget) {
	if !x.budgets.refresh(pdbs) {
		return
	}
	for _, b := range x.budgets.byUID {
		b.ready, b.preempted = 0, 0
	}
	for _, s := range x.byName {
		x.budgets.count(s, 1)
	}
}
