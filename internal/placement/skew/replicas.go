package skew

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// ReplicaSpread is how the replicas of a revision are kept apart where no constraint does so.
type ReplicaSpread int

const (
	// ReplicasByScore leaves it to the scores.
	ReplicasByScore ReplicaSpread = iota
	// ReplicasApart takes nodesApart nodes and two zones before it doubles up.
	ReplicasApart
	// ReplicasEven takes two zones, and always a node with the fewest.
	ReplicasEven
)

const nodesApart = 3

// SpreadHosts reports whether one of the constraints is by host, the system defaults aside.
func (all Constraints) SpreadHosts() bool {
	return slices.ContainsFunc(all, func(c constraint) bool { return c.key == v1.LabelHostname && !c.system })
}

// spreadReplicas adds no Preference that every node meets, or none. So under ReplicasApart only a
// revision's second and third pods have any, as a rule.
func (p *Plan) spreadReplicas(s Siblings, volumes Volumes) {
	if s.ReplicaSpread == ReplicasByScore {
		return
	}
	hosts := p.index.countsOf(p.ownGroup(s.Owner), p.usableMap(v1.LabelHostname))
	if hosts.total == 0 {
		return
	}
	before := len(p.forSiblings)
	if s.ReplicaSpread != ReplicasEven {
		p.preferEmpty(ForNewNode, hosts, nodesApart, volumes)
	} else if !p.isTied(hosts.domainMap, volumes) {
		least := hosts.least(nil)
		excessIn := func(domain domainID) int { return int(max(0, hosts.pods[domain]-least)) }
		p.prefer(ForFewest, v1.LabelHostname, func(node *nodeEntry) int { return excessIn(hosts.domainMap.domainOf[node.position]) },
			func(nodes nodeset.Set) nodeset.Groups { return hosts.split(nodes.Clone(), excessIn) })
	}
	p.preferEmpty(ForNewZone, p.index.countsOf(p.ownGroup(s.Owner), p.usableMap(v1.LabelTopologyZone)), 2, volumes)

	if len(p.forSiblings) > before && !workload.AsksForDevices(p.requirements.pod) {
		p.forSiblings = slices.Insert(p.forSiblings, before, p.preference(ForNoAccelerator, "", func(node *nodeEntry) int {
			if node.accelerated {
				return 1
			}
			return 0
		}, func(nodes nodeset.Set) nodeset.Groups {
			accelerated := p.index.acceleratedNodes()
			return nodeset.Groups{}.Add(0, nodes.Without(accelerated)).Add(1, nodes.And(accelerated))
		}))
	}
}

// preferEmpty prefers a domain without pods, until the wanted number of domains have one.
func (p *Plan) preferEmpty(purpose Purpose, counts *podCounts, wanted int32, volumes Volumes) {
	m := counts.domainMap
	if taken := int32(len(counts.pods)); taken == 0 || taken >= min(wanted, m.countedDomains) || p.isTied(m, volumes) {
		return
	}
	excessIn := func(domain domainID) int { return int(min(1, counts.pods[domain])) }
	p.prefer(purpose, m.key, func(node *nodeEntry) int {
		if domain, counted := m.countedIn(node); counted {
			return excessIn(domain)
		}
		return 1
	}, func(nodes nodeset.Set) nodeset.Groups {
		counted := m.members().counted
		return counts.split(nodes.And(counted), excessIn).Add(1, nodes.Without(counted))
	})
}

// isTied reports whether the pod's required affinity or its volumes choose among the domains. A Preference
// for another domain might then never be met, and each replica would filter all the nodes there.
func (p *Plan) isTied(m *domainMap, volumes Volumes) bool {
	pod := p.requirements.pod
	if slices.ContainsFunc(requiredAffinity(pod), func(t v1.PodAffinityTerm) bool { return p.index.nests(p.usableMap(t.TopologyKey), m) }) {
		return true
	}
	reach := volumes.read(pod).reach
	return reach.Confines(m.key, objectsOf(p.index.nodes))
}

// nests is liesWithin, at the cost of one pass over the nodes for as long as the domain maps last.
func (ix *index) nests(inner, outer *domainMap) bool {
	pair := [2]*domainMap{inner, outer}
	nested, known := ix.nestings[pair]
	if !known {
		nested = inner.liesWithin(outer)
		ix.nestings[pair] = nested
	}
	return nested
}

// liesWithin reports whether each of m's domains is part of a single one of outer's.
func (m *domainMap) liesWithin(outer *domainMap) bool {
	within := map[domainID]domainID{}
	for position, domain := range m.domainOf {
		if m.nodeEligibility[position] == excluded || outer.nodeEligibility[position] == excluded {
			continue
		}
		if earlier, seen := within[domain]; seen && earlier != outer.domainOf[position] {
			return false
		}
		within[domain] = outer.domainOf[position]
	}
	return true
}
