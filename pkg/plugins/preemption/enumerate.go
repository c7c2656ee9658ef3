package preemption

import (
	"math"
	"slices"
)

// An ending says why an enumeration stopped.
type ending int

const (
	complete  ending = iota
	refused          // the filters refused a set
	exhausted        // it ran out of steps
)

// An enumeration is a branch-and-bound walk over the victim sets of a node.
type enumeration struct {
	node          *nodeSearch
	stopIfRefused bool

	// pool has the candidates up to the priority level, in the order of byPromise. rest[i] sums up pool[i:].
	level int32
	pool  []*candidate
	rest  []supply
	// victims is the set under study, and lacking is the room that is still needed without them.
	victims []*candidate
	lacking vector
}

// enumerate offers the best set of candidates. It admits one priority after another, because the
// highest priority among the victims outweighs everything but budgets.
func (n *nodeSearch) enumerate(stopIfRefused bool) ending {
	e := enumeration{node: n, stopIfRefused: stopIfRefused, lacking: n.need}
	var optional []*candidate
	for _, c := range n.candidates {
		if c.forced {
			e.victims = append(e.victims, c)
			n.take(&e.lacking, c, 1)
		} else {
			optional = append(optional, c)
		}
	}
	h := n.base
	for _, c := range e.victims {
		h = c.addTo(h)
		defer c.release()
	}
	if h.OverBudget > 0 && !n.attempt.mayBreakBudgets || n.beaten(&h) {
		return complete
	}
	if met(&e.lacking, n.dimensions) {
		if end, done := e.judge(&h); done {
			return end
		}
	}

	for _, level := range priorities(optional, h.HighestPriority) {
		floor := h
		if floor.HighestPriority = level; n.beaten(&floor) {
			break
		}
		if !e.admit(optional, level, &floor) {
			continue
		}
		if end := e.extend(0, &h); end != complete {
			return end
		}
	}
	return complete
}

// priorities returns the distinct priorities of candidates in order, with none below floor.
func priorities(candidates []*candidate, floor int32) []int32 {
	levels := make([]int32, len(candidates))
	for i, c := range candidates {
		levels[i] = max(floor, c.priority)
	}
	slices.Sort(levels)
	return slices.Compact(levels)
}

// admit fills the pool with the candidates up to a priority. It reports false if they cannot yield
// a better plan.
func (e *enumeration) admit(optional []*candidate, level int32, floor *Harm) bool {
	var all supply
	all.reset()
	e.level, e.pool = level, e.pool[:0]
	for _, c := range optional {
		if c.priority <= level {
			e.pool = append(e.pool, c)
			all.add(c, e.node.dimensions)
		}
	}
	if !all.covers(&e.lacking, e.node.dimensions) {
		return false
	}
	if all.raise(floor, &e.lacking, e.node.dimensions); e.node.beaten(floor) {
		return false
	}
	if !e.stopIfRefused && !e.node.fits(slices.Concat(e.victims, e.pool)) {
		return false
	}

	for _, c := range e.pool {
		c.share = 0
		for dim := range e.node.dimensions {
			if lacking := e.lacking[dim]; lacking > 0 {
				c.share += math.Min(1, float64(c.room[dim])/float64(lacking))
			}
		}
	}
	slices.SortFunc(e.pool, byPromise)
	e.node.search.supplies = slices.Grow(e.node.search.supplies[:0], len(e.pool))
	e.rest = e.node.search.supplies[:len(e.pool)]
	all.reset()
	for i, c := range slices.Backward(e.pool) {
		all.add(c, e.node.dimensions)
		e.rest[i] = all
	}
	return true
}

// extend tries each way of adding victims from pool[from:] to a set of harm h that is not enough.
func (e *enumeration) extend(from int, h *Harm) ending {
	refusals := e.node.refusals
	for i := from; i < len(e.pool); i++ {
		c := e.pool[i]
		// Every set with c is like a cheaper one that was just covered. Only the filters could tell the
		// two apart, and they have refused nothing.
		if i > from && refusals == e.node.refusals && alike(e.pool[i-1], c) {
			continue
		}
		if e.node.search.steps++; e.node.search.steps > e.node.stepLimit {
			return exhausted
		}
		if !e.rest[i].covers(&e.lacking, e.node.dimensions) {
			break
		}
		// Sets that stay below the level were covered before it was admitted.
		floor := *h
		floor.HighestPriority = e.level
		if e.rest[i].raise(&floor, &e.lacking, e.node.dimensions); e.node.beaten(&floor) {
			break
		}
		refusals = e.node.refusals
		if end := e.try(i, h); end != complete {
			return end
		}
	}
	return complete
}

// try covers the sets whose next victim is pool[i].
func (e *enumeration) try(i int, before *Harm) ending {
	c := e.pool[i]
	h := c.addTo(*before)
	e.victims = append(e.victims, c)
	e.node.take(&e.lacking, c, 1)
	defer func() {
		e.node.take(&e.lacking, c, -1)
		e.victims = e.victims[:len(e.victims)-1]
		c.release()
	}()
	if h.OverBudget > 0 && !e.node.attempt.mayBreakBudgets {
		return complete
	}
	if met(&e.lacking, e.node.dimensions) {
		if end, done := e.judge(&h); done {
			return end
		}
	}
	return e.extend(i+1, &h)
}

// judge puts a set that frees enough room to the filters. Unless they refuse it, no set that
// contains it is worth a look.
func (e *enumeration) judge(h *Harm) (end ending, done bool) {
	if len(e.victims)+len(e.node.leaving) == 0 {
		return complete, false // the node as it stands has refused the preemptor
	}
	if !e.node.improves(h, e.victims) {
		return complete, true
	}
	if !e.node.fits(e.victims) {
		return refused, e.stopIfRefused
	}
	// A node that only an extender refused would accept any victim, and none would help.
	if len(e.victims) == 1 && len(e.node.leaving) == 0 && met(&e.node.need, e.node.dimensions) && e.node.fits(nil) {
		return refused, true
	}
	e.node.best = newPlan(*h, e.victims, e.node.leaving)
	return complete, true
}
