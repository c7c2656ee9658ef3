package skew

import "evenkeel.dev/evenkeel/internal/placement/nodeset"

// members is a domainMap turned round: it has the nodes of each domain.
type members struct {
	// labelled nodes have the key, and the pods on counted ones count. A lone node is all of its domain.
	labelled, counted, usable, lone nodeset.Set
	// The nodes of domain d are positions[starts[d]:starts[d+1]].
	starts, positions []int32
	// large has the same as a Set, for each domain where that is quicker to walk.
	large map[domainID]nodeset.Set
	// shared are the domains with several nodes.
	shared []domainID
}

// members costs a pass over the nodes at the first call. Only the scheduling goroutine may call it.
func (m *domainMap) members() *members {
	if m.byDomain == nil {
		m.byDomain = newMembers(m)
	}
	return m.byDomain
}

func newMembers(m *domainMap) *members {
	size, domains := len(m.domainOf), len(m.domainEligibility)
	ms := &members{
		labelled: nodeset.None(size), counted: nodeset.None(size), usable: nodeset.None(size), lone: nodeset.None(size),
		starts: make([]int32, domains+1), positions: make([]int32, size), large: map[domainID]nodeset.Set{},
	}
	// Each entry of starts first becomes the end of its domain, and then moves back as that is filled.
	for _, domain := range m.domainOf {
		if domain != noDomain {
			ms.starts[domain]++
		}
	}
	for d := range domains {
		ms.starts[d+1] += ms.starts[d]
	}
	for position, domain := range m.domainOf {
		if domain == noDomain {
			continue
		}
		ms.starts[domain]--
		ms.positions[ms.starts[domain]] = int32(position)
		ms.labelled.Put(position, true)
		ms.counted.Put(position, m.counts(position))
		ms.usable.Put(position, m.nodeEligibility[position] == usable)
	}
	for domain := range domainID(domains) {
		nodes := ms.of(domain)
		if len(nodes) == 1 {
			ms.lone.Put(int(nodes[0]), true)
		} else if len(nodes) > 1 {
			ms.shared = append(ms.shared, domain)
		}
		if len(nodes) > len(ms.labelled) {
			set := nodeset.None(size)
			ms.put(domain, set, true)
			ms.large[domain] = set
		}
	}
	return ms
}

func (ms *members) of(domain domainID) []int32 {
	return ms.positions[ms.starts[domain]:ms.starts[domain+1]]
}

// put adds a domain's nodes to a Set, or takes them out.
func (ms *members) put(domain domainID, nodes nodeset.Set, member bool) {
	switch large := ms.large[domain]; {
	case large == nil:
		for _, position := range ms.of(domain) {
			nodes.Put(int(position), member)
		}
	case member:
		nodes.Add(large)
	default:
		nodes.Remove(large)
	}
}

// meets reports whether a Set has a node of the domain.
func (ms *members) meets(domain domainID, nodes nodeset.Set) bool {
	if large := ms.large[domain]; large != nil {
		return nodes.Meets(large)
	}
	for _, position := range ms.of(domain) {
		if nodes.Has(int(position)) {
			return true
		}
	}
	return false
}

// spanned counts the domains of some nodes. Those without the key make one more, as in addCrowding.
func (ms *members) spanned(nodes nodeset.Set) int {
	spanned := 0
	if nodes.Meets(ms.lone) {
		spanned = nodes.And(ms.lone).Len()
	}
	for _, domain := range ms.shared {
		if ms.meets(domain, nodes) {
			spanned++
		}
	}
	if !nodes.Without(ms.labelled).Empty() {
		spanned++
	}
	return spanned
}
