package preemption

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/harm"
)

// A nodeSearch finds the least harmful victims on one node.
//
// It enumerates sets against what the preemptor is known to need, and asks the filters only about
// a set that would be the best so far. When they refuse one, they know of a limit that we do not
// (a pod cap, reserved CPU, a volume). The search then measures that limit and starts again.
// Measuring assumes that evicting more never hurts; keepingAnchors covers the exception.
// An anchor is a pod that satisfies the preemptor's required pod affinity, and so has to stay.
type nodeSearch struct {
	attempt *attempt
	search  *search
	node    fwk.NodeInfo
	// base is the harm of evicting nobody, and need is the room that the node lacks.
	base       Harm
	need       vector
	dimensions int

	leaving, lingering []departure
	// candidates may be evicted. protected pods could be, but for a budget or a toleration.
	candidates, protected []*candidate
	// stuck is true if a pod that clashes with the preemptor may not be evicted.
	stuck bool

	dry *dryRun
	// refusals counts the filters' refusals, and refusal is the last one.
	refusals  int
	refusal   *fwk.Status
	stepLimit int
	best      *plan
}

func (s *search) newNodeSearch(b *nodeBound) *nodeSearch {
	sum, node := s.attempt.cluster.index.nodes[b.index], s.nodes[b.index]
	n := &nodeSearch{attempt: s.attempt, search: s, node: node, base: harm.None(sum.name, b.harm.Skew), dimensions: len(s.demand.resources)}
	s.demand.shortfall(sum, node, &n.need)
	ahead := s.attempt.nominatedAhead(sum.name)
	for _, nominee := range ahead {
		s.demand.adjust(&n.need, s.attempt.cluster.requestsOf(nominee), 1)
	}
	if len(sum.departing) > 0 {
		n.leaving, n.lingering = s.attempt.departures(node, len(ahead) > 0 || sum.name == s.attempt.record.nomination.node)
		for _, d := range n.leaving {
			s.demand.adjust(&n.need, d.info.CalculateResource().Resource, -1)
		}
	}

	// One node is searched at a time, and a plan copies its victims.
	s.slab = slices.Grow(s.slab[:0], len(sum.staying))
	n.candidates = make([]*candidate, 0, len(sum.staying))
	for i := range sum.staying {
		r := &sum.staying[i]
		clashes := s.demand.clashes(r, node.Node())
		if !s.attempt.eligible(r) {
			n.stuck = n.stuck || clashes
			continue
		}
		s.slab = append(s.slab, s.newCandidate(r))
		c := &s.slab[len(s.slab)-1]
		c.forced = clashes
		if c.guarded && !s.attempt.mayBreakBudgets || s.attempt.tolerated(r) {
			n.protected = append(n.protected, c)
			n.stuck = n.stuck || clashes
		} else {
			n.candidates = append(n.candidates, c)
		}
	}
	clearSafeWorkloads(n.candidates)
	return n
}

// run returns the node's best plan, or nil if it has none that improves on those already found.
func (n *nodeSearch) run() *plan {
	if n.stuck || !n.affordable() {
		return nil
	}
	n.stepLimit = n.search.steps + n.search.stepsFor(len(n.candidates))
	n.solve(true)
	if n.dry != nil && n.dry.err != nil {
		n.search.err = n.dry.err
		return nil
	}
	return n.best
}

func (n *nodeSearch) solve(tryAnchors bool) {
	end := n.enumerate(true)
	if end == refused {
		if len(n.leaving) == 0 && met(&n.need, n.dimensions) && n.fits(nil) {
			return // an extender refused the node, and we cannot tell what would satisfy it
		}
		if !n.fits(n.candidates) {
			n.search.hopeless[n.refusal.Plugin()] = n.refusal
			if tryAnchors {
				n.keepingAnchors()
			}
			return
		}
		if n.measureRoom() {
			end = n.enumerate(true)
		}
	}
	if end == refused {
		n.findForced()
		end = n.enumerate(false)
	}
	if end == exhausted {
		n.search.limited = true
		n.greedy()
	}
}

// affordable reports false if the budgets certainly do not allow enough evictions.
func (n *nodeSearch) affordable() bool {
	if n.attempt.mayBreakBudgets || len(n.attempt.cluster.budgets.byUID) == 0 {
		return true
	}
	var most vector
	largest := map[*budget]vector{}
	for _, c := range n.candidates {
		if len(c.spends) == 0 {
			for dim := range n.dimensions {
				most[dim] += c.room[dim]
			}
			continue
		}
		room := largest[c.spends[0]]
		for dim := range n.dimensions {
			room[dim] = max(room[dim], c.room[dim])
		}
		largest[c.spends[0]] = room
	}
	for dim := range n.dimensions {
		for b, room := range largest {
			most[dim] += room[dim] * int64(min(b.allowance, len(n.candidates)))
		}
		if most[dim] < n.need[dim] {
			return false
		}
	}
	return true
}

// fits asks the filters whether the preemptor fits without exactly these victims.
func (n *nodeSearch) fits(victims []*candidate) bool {
	if n.dry == nil {
		n.dry = n.attempt.newDryRun(n.node, n.leaving)
		n.search.dryRuns++
	}
	for _, c := range victims {
		c.chosen = true
	}
	for i := range n.search.slab {
		c := &n.search.slab[i]
		if c.chosen && !c.removed {
			n.dry.remove(c.info)
		} else if c.removed && !c.chosen {
			n.dry.restore(c.info)
		}
		c.removed, c.chosen = c.chosen, false
	}
	return n.passed(n.dry.filter())
}

func (n *nodeSearch) passed(status *fwk.Status) bool {
	n.search.steps += stepsPerFilterRun
	if !status.IsSuccess() {
		n.refusal, n.search.refusedBy[status.Plugin()] = status, status
		n.refusals++
		n.search.demand.learn(status)
	}
	return status.IsSuccess()
}

// measureRoom raises n.need to what the filters ask for, and reports whether that was more. The dry
// run must be without all candidates, and pass. It finds by bisection how much of their room can be
// filled again, in steps of the largest unit that they are all a multiple of.
func (n *nodeSearch) measureRoom() bool {
	raised := false
	for dim, name := range n.search.demand.resources {
		var total, unit int64
		for _, c := range n.candidates {
			total, unit = total+c.room[dim], gcd(unit, c.room[dim])
		}
		if unit == 0 {
			continue
		}
		passes, fails := int64(0), (total-max(0, n.need[dim]))/unit
		if fails <= 0 || n.passed(n.dry.filterWith(name, fails*unit)) {
			continue
		}
		for fails-passes > 1 {
			if middle := passes + (fails-passes)/2; n.passed(n.dry.filterWith(name, middle*unit)) {
				passes = middle
			} else {
				fails = middle
			}
		}
		n.need[dim], raised = total-passes*unit, true
	}
	return raised
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// findForced marks each candidate that the preemptor cannot stand even if all others go.
func (n *nodeSearch) findForced() {
	for i, c := range n.candidates {
		c.forced = c.forced || !n.fits(without(n.candidates, i))
	}
}

// keepingAnchors searches a node that refuses the preemptor once all candidates are gone. If that
// is for its required pod affinity, any one pod that satisfies the affinity can be kept.
func (n *nodeSearch) keepingAnchors() {
	all, need := slices.Clone(n.candidates), n.need
	for i, anchor := range all {
		if !n.mayAnchor(anchor) {
			continue
		}
		if n.best != nil && n.search.steps >= n.stepLimit {
			n.search.limited = true
			break
		}
		n.candidates = without(all, i)
		unforced := slices.DeleteFunc(slices.Clone(n.candidates), func(c *candidate) bool { return c.forced })
		n.solve(false)
		// What was measured holds only while this anchor stays.
		n.need = need
		for _, c := range unforced {
			c.forced = false
		}
	}
	n.candidates = all
}

// mayAnchor reports whether c has the labels that the preemptor's required pod affinity asks for.
func (n *nodeSearch) mayAnchor(c *candidate) bool {
	terms := n.search.demand.pod.GetRequiredAffinityTerms()
	return len(terms) > 0 && !c.forced &&
		!slices.ContainsFunc(terms, func(t fwk.AffinityTerm) bool { return !t.Selector.Matches(labels.Set(c.pod().Labels)) })
}

func without(candidates []*candidate, i int) []*candidate {
	return slices.Concat(candidates[:i], candidates[i+1:])
}

func (n *nodeSearch) take(need *vector, c *candidate, sign int64) {
	for dim := range n.dimensions {
		need[dim] -= sign * c.room[dim]
	}
}

// offer keeps a set that the filters have accepted, if it is allowed and the best so far.
func (n *nodeSearch) offer(victims []*candidate) {
	h := withVictims(n.base, victims)
	if len(victims)+len(n.leaving) > 0 && (h.OverBudget == 0 || n.attempt.mayBreakBudgets) && n.improves(&h, victims) {
		n.best = newPlan(h, victims, n.leaving)
	}
}

func (n *nodeSearch) improves(h *Harm, victims []*candidate) bool {
	if n.beaten(h) {
		return false
	}
	if n.best == nil || h.Compare(&n.best.harm) < 0 {
		return true
	}
	return newPlan(*h, victims, nil).compare(n.best) < 0
}

// beaten reports whether a plan of this harm would lose whatever its victims are called.
func (n *nodeSearch) beaten(h *Harm) bool {
	if n.best != nil {
		return h.Compare(&n.best.harm) > 0
	}
	return n.search.beaten(h)
}
