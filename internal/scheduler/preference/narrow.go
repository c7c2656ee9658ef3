package preference

import (
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	"evenkeel.dev/evenkeel/internal/placement/rank"
)

// Narrow returns the nodes that no tier refuses, for a caller that knows all feasible ones and so needs no
// search. feasible is a Set of the cycle's nodeset.List, and not empty.
//
// It knows nothing of placeholders or extenders. If those change the outcome, Filter refuses what it returns.
func Narrow(cs fwk.CycleState, feasible nodeset.Set) nodeset.Set {
	s := stateOf(cs)
	if s == nil {
		return feasible
	}
	all, nodes := s.search.tiers, nodeset.ListOf(cs)
	// behind has, for each tier, the nodes that are as good as the best up to it, and worse under it.
	kept, best, behind := feasible, make(rank.Excess, len(all)), make([]nodeset.Set, len(all))
	for i := range all {
		groups := all[i].split(nodes, kept)
		best[i] = groups.Least()
		if len(groups) > 1 {
			behind[i] = kept.Without(groups[best[i]])
		}
		kept = groups[best[i]]
	}

	// As in rulesOut, a guard binds only if the tiers after it rule out some node.
	decider := noDecider
	for i := len(all) - 1; i >= 0; i-- {
		switch {
		case behind[i] == nil:
		case !all[i].Guard || decider != noDecider:
			decider = i
		default:
			var spared nodeset.Set
			spared, decider = all.sparedAfter(i, nodes, behind[i], best)
			kept.Add(spared)
		}
	}
	s.search.narrowedTo = best
	s.search.decider.Store(int32(decider))
	return kept
}

// sparedAfter is worseUnguarded for the nodes that are behind at a guard. It returns those that are not worse,
// and the first tier by which another is.
func (all tiers) sparedAfter(guard int, nodes *nodeset.List, behind nodeset.Set, best rank.Excess) (spared nodeset.Set, decider int) {
	spared, decider = behind.Clone(), noDecider
	for i, tied := guard+1, behind; i < len(all) && tied != nil; i++ {
		if all[i].Guard {
			continue
		}
		groups := all[i].split(nodes, tied)
		for excess, alike := range groups {
			if excess > best[i] {
				spared.Remove(alike)
				decider = min(decider, i)
			}
		}
		tied = groups[best[i]]
	}
	return spared, decider
}

func (t *tier) split(nodes *nodeset.List, within nodeset.Set) nodeset.Groups {
	if t.Split != nil {
		return t.Split(within)
	}
	return nodeset.Split(within, byPosition(nodes, t.Excess))
}

// SplitAmong returns the Split of a tier whose excess is 0 on all but a few nodes.
func SplitAmong(cs fwk.CycleState, few func(*nodeset.List) nodeset.Set, excess func(*v1.Node) int) func(nodeset.Set) nodeset.Groups {
	return func(within nodeset.Set) nodeset.Groups {
		nodes := nodeset.ListOf(cs)
		return nodeset.SplitAmong(within, few(nodes), byPosition(nodes, excess))
	}
}

func byPosition(nodes *nodeset.List, excess func(*v1.Node) int) func(int) int {
	infos := nodes.Infos()
	return func(position int) int { return excess(infos[position].Node()) }
}
