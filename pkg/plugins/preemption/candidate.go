package preemption

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// A candidate is a resident that one preemptor might evict.
type candidate struct {
	*resident
	room       vector
	last       bool      // it is its workload's last replica
	atRisk     *workload // its workload, if that has several replicas and they could all be taken
	costly     bool
	secondsRun int64
	spends     []*budget
	guarded    bool // one of those allows nothing

	share   float64 // of what the node lacks
	forced  bool    // the preemptor does not fit while it stays
	chosen  bool    // it is in the set under study
	removed bool    // from the dry run's node
}

func (c *candidate) pod() *v1.Pod { return c.info.GetPod() }

func (s *search) newCandidate(r *resident) candidate {
	now := s.now.Unix()
	c := candidate{
		resident:   r,
		last:       r.lastReplica(),
		costly:     now < r.costlyUntil,
		secondsRun: r.secondsRunAt(now),
		spends:     s.cluster.spentBy(r, s.now),
	}
	if !c.last && r.vital() {
		c.atRisk = r.workload
	}
	c.guarded = slices.ContainsFunc(c.spends, func(b *budget) bool { return b.allowance == 0 })
	s.demand.held(r, &c.room)
	return c
}

// eligible reports whether r may be a victim, budgets and tolerations aside. Deleting the mirror of
// a static pod frees nothing.
func (a *attempt) eligible(r *resident) bool {
	return r.priority < a.priority && (r.placeholder || !a.displacing) && !r.mirror
}

func (a *attempt) tolerated(r *resident) bool {
	_, exempt := a.tolerations.exempt(r.info.GetPod(), a.priority, a.now)
	return exempt
}

// clearSafeWorkloads drops atRisk where a workload has a replica beyond these candidates, so that
// pods of different workloads can be seen to be alike.
func clearSafeWorkloads(candidates []*candidate) {
	var safe []*candidate
	for _, c := range candidates {
		if c.atRisk != nil {
			c.atRisk.taken++
		}
	}
	for _, c := range candidates {
		if c.atRisk != nil && c.atRisk.taken < c.atRisk.replicas() {
			safe = append(safe, c)
		}
	}
	for _, c := range candidates {
		if c.atRisk != nil {
			c.atRisk.taken = 0
		}
	}
	for _, c := range safe {
		c.atRisk = nil
	}
}

// byPromise orders candidates so that the first sets to be tried are good ones, and so that of two
// that are alike the cheaper comes just before the other.
func byPromise(a, b *candidate) int {
	if order := cmp.Or(
		falseFirst(a.guarded, b.guarded),
		falseFirst(b.placeholder, a.placeholder),
		falseFirst(a.last, b.last),
		cmp.Compare(b.share, a.share),
		cmp.Compare(a.priority, b.priority),
		falseFirst(a.costly, b.costly),
	); order != 0 {
		return order
	}
	if order := cmp.Or(slices.Compare(a.room[:], b.room[:]), cmp.Compare(a.secondsRun, b.secondsRun)); order != 0 {
		return order
	}
	return byName(a.pod(), b.pod())
}

func byName(a, b *v1.Pod) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

// alike reports whether two candidates differ in nothing that we know of but age and name.
func alike(a, b *candidate) bool {
	return a.room == b.room && a.priority == b.priority && a.placeholder == b.placeholder && a.costly == b.costly &&
		a.last == b.last && a.atRisk == b.atRisk && slices.Equal(a.spends, b.spends)
}
