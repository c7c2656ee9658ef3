package skew

import (
	"math"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
)

// podCounts is the number of a group's pods in each counted domain of a domain map.
type podCounts struct {
	group      group
	domainMap  *domainMap
	lookupKeys []indexKey

	// pods leaves out empty domains, so its size follows the group's and not the cluster's.
	pods counter[domainID]
	// domainsHolding is the number of domains for each count of pods, zero included.
	domainsHolding counter[int32]
	total          int32
	// byPods is nil until nodesByPods keeps its result.
	byPods nodeset.Groups
}

// counter is a multiset that forgets a key whose count returns to zero.
type counter[K comparable] map[K]int32

func (c counter[K]) add(key K, delta int32) {
	if c[key] += delta; c[key] == 0 {
		delete(c, key)
	}
}

func newPodCounts(g group, m *domainMap, lookupKeys []indexKey) *podCounts {
	t := &podCounts{group: g, domainMap: m, lookupKeys: lookupKeys, pods: counter[domainID]{}, domainsHolding: counter[int32]{}}
	t.domainsHolding.add(0, m.countedDomains)
	return t
}

func (t *podCounts) addClass(c *podClass) {
	for node, count := range c.podsOnNode {
		t.add(node, count)
	}
}

func (t *podCounts) add(node *nodeEntry, delta int32) {
	domain, ok := t.domainMap.countedIn(node)
	if !ok {
		return
	}
	before := t.pods[domain]
	t.pods.add(domain, delta)
	t.domainsHolding.add(before, -1)
	t.domainsHolding.add(before+delta, +1)
	t.total += delta
	if t.byPods != nil {
		t.regroup(domain, before, before+delta)
	}
}

// least returns the smallest count of any counted domain, after adding shifts to their domains.
// With no such domain it is math.MaxInt32.
func (t *podCounts) least(shifts counter[domainID]) int32 {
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
