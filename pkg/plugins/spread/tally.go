package spread

import "math"

// tally is the number of a group's pods in each usable domain of a layout.
type tally struct {
	group   group
	layout  *layout
	anchors []trait

	// pods leaves out empty domains, so its size follows the group's and not the cluster's.
	pods counter[domainID]
	// domainsHolding is the number of domains for each count of pods, zero included.
	domainsHolding counter[int32]
	// ranks counts the pods by deletion rank. Only a controller's tally keeps it.
	ranks counter[domainRank]
}

type domainRank struct {
	domain domainID
	rank   int32
}

// counter is a multiset that forgets a key whose count returns to zero.
type counter[K comparable] map[K]int32

func (c counter[K]) add(key K, delta int32) {
	if c[key] += delta; c[key] == 0 {
		delete(c, key)
	}
}

func newTally(g group, l *layout, anchors []trait) *tally {
	t := &tally{group: g, layout: l, anchors: anchors, pods: counter[domainID]{}, domainsHolding: counter[int32]{}}
	t.domainsHolding.add(0, l.usableDomains)
	if g.owner != "" {
		t.ranks = counter[domainRank]{}
	}
	return t
}

func (t *tally) addCohort(c *cohort) {
	for node, count := range c.podsOnNode {
		if t.ranks == nil {
			t.add(node, unranked, count)
			continue
		}
		for _, m := range node.members {
			if m.cohort == c {
				t.add(node, m.rank, 1)
			}
		}
	}
}

func (t *tally) add(node *nodeEntry, rank, delta int32) {
	domain, ok := t.layout.countedIn(node)
	if !ok {
		return
	}
	before := t.pods[domain]
	t.pods.add(domain, delta)
	t.domainsHolding.add(before, -1)
	t.domainsHolding.add(before+delta, +1)
	if t.ranks != nil {
		t.ranks.add(domainRank{domain, rank}, delta)
	}
}

// least returns the smallest count of any usable domain, after adding shifts to their domains.
// With no usable domain it is math.MaxInt32.
func (t *tally) least(shifts counter[domainID]) int32 {
	least := int32(math.MaxInt32)
	var shiftedFrom counter[int32]
	if len(shifts) > 0 {
		shiftedFrom = counter[int32]{}
	}
	for domain, shift := range shifts {
		least = min(least, t.pods[domain]+shift)
		shiftedFrom[t.pods[domain]]++
	}
	for count, domains := range t.domainsHolding {
		if domains > shiftedFrom[count] {
			least = min(least, count)
		}
	}
	return least
}
