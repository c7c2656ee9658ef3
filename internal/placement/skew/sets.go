package skew

import (
	"math"

	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
)

// This file answers for a Set of nodes what Check, a Preference's Excess and Score answer for one node. It
// asks the same rules, but only once for all the domains that hold equally many pods. The positions are those
// of the Request's nodes, and only the scheduling goroutine may call.

// manyDomains is the number of domains with pods above which a podCounts keeps its nodes sorted by pods.
const manyDomains = 16

// nodesByPods leaves out the domains without pods. The caller must not change the result.
func (t *podCounts) nodesByPods() nodeset.Groups {
	if t.byPods != nil {
		return t.byPods
	}
	ms, groups := t.domainMap.members(), nodeset.Groups{}
	for domain, pods := range t.pods {
		ms.put(domain, groups.At(int(pods), ms.labelled), true)
	}
	if len(t.pods) > manyDomains {
		t.byPods = groups
	}
	return groups
}

// regroup keeps byPods true after a domain's count has changed.
func (t *podCounts) regroup(domain domainID, before, after int32) {
	ms := t.domainMap.members()
	if t.domainsHolding[before] == 0 {
		delete(t.byPods, int(before))
	} else if before != 0 {
		ms.put(domain, t.byPods[int(before)], false)
	}
	if after != 0 {
		ms.put(domain, t.byPods.At(int(after), ms.labelled), true)
	}
}

// split groups nodes by a number that follows from their domain's count, and from its shifts if it has any.
// A node without the key gets the number of an empty domain. The caller gives up the Set.
func (t *podCounts) split(nodes nodeset.Set, numberOf func(domainID) int, shifts ...counter[domainID]) nodeset.Groups {
	m, groups, usual := t.domainMap, nodeset.Groups{}, numberOf(noDomain)
	for _, shifted := range shifts {
		for domain := range shifted {
			if m.members().meets(domain, nodes) {
				part := make(nodeset.Set, len(nodes))
				m.members().put(domain, part, true)
				groups.Add(numberOf(domain), part.And(nodes))
				nodes.Remove(part)
			}
		}
	}
	for _, alike := range t.nodesByPods() {
		if nodes.Meets(alike) {
			part := nodes.And(alike)
			nodes.Remove(alike)
			groups.Add(numberOf(m.domainOf[part.Nth(0)]), part)
		}
	}
	return groups.Add(usual, nodes)
}

// Allowed returns those of the nodes that keep the hard constraints.
func (p *Plan) Allowed(nodes nodeset.Set) nodeset.Set {
	const allowed, refused = 0, 1
	for i := range p.hard {
		t := &p.hard[i]
		kept := t.counts.split(nodes.And(t.counts.domainMap.members().labelled), func(domain domainID) int {
			if t.holds(domain, false) {
				return allowed
			}
			return refused
		}, t.bound.shifts, t.expected.shifts)[allowed]
		if kept == nil {
			return make(nodeset.Set, len(nodes))
		}
		nodes = kept
	}
	return nodes
}

// splitByExcess is excess for a Set.
func (t *term) splitByExcess(nodes nodeset.Set) nodeset.Groups {
	m := t.counts.domainMap
	if m.countedDomains == 0 {
		return nodeset.Groups{}.Add(0, nodes.Clone())
	}
	inside := m.members().usable
	return t.counts.split(nodes.And(inside), t.excessIn, t.expected.shifts).Add(outside, nodes.Without(inside))
}

// crowded is nodes that have the same crowding.
type crowded struct {
	nodes    nodeset.Set
	crowding float64
}

// SplitByScore groups the candidates by what Score would give them.
func (p *Plan) SplitByScore(candidates nodeset.Set) nodeset.Groups {
	scored := candidates
	for i := range p.scored {
		if t := &p.scored[i]; t.scoresOnlyLabelled() {
			scored = scored.And(t.counts.domainMap.members().labelled)
		}
	}
	var parts []crowded
	if !scored.Empty() {
		parts = []crowded{{nodes: scored.Clone()}}
	}
	for i := range p.scored {
		parts = p.scored[i].divide(parts, scored)
	}

	scores := make(fwk.NodeScoreList, len(parts))
	for i, part := range parts {
		scores[i].Score = int64(math.Round(part.crowding))
	}
	p.normalize(scores)
	groups := nodeset.Groups{}.Add(0, candidates.Without(scored))
	for i, part := range parts {
		groups.Add(int(scores[i].Score), part.nodes)
	}
	return groups
}

// divide is addCrowding for Sets. scored is the union of the parts.
func (t *term) divide(parts []crowded, scored nodeset.Set) []crowded {
	ms := t.counts.domainMap.members()
	weight := podWeight(ms.spanned(scored))
	byPods := t.counts.split(scored.And(ms.labelled), func(domain domainID) int { return int(t.pods(t.expected, domain)) }, t.expected.shifts)
	var divided []crowded
	for _, part := range parts {
		for pods, alike := range byPods {
			if part.nodes.Meets(alike) {
				divided = append(divided, crowded{part.nodes.And(alike), part.crowding + t.crowding(weight, int32(pods))})
			}
		}
		if part.nodes.Remove(ms.labelled); !part.nodes.Empty() {
			divided = append(divided, part)
		}
	}
	return divided
}

// acceleratedNodes costs a pass over the nodes after one of them has changed in this respect.
func (ix *index) acceleratedNodes() nodeset.Set {
	if ix.accelerated == nil {
		ix.accelerated = nodeset.None(len(ix.nodes))
		for position, entry := range ix.nodes {
			ix.accelerated.Put(position, entry.accelerated)
		}
	}
	return ix.accelerated
}
