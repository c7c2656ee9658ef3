package skew

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/lookahead"
)

// cell is the usable nodes that share their domain under several topology keys.
type cell struct {
	// node is any one of them.
	node *nodeEntry
	// room is the number of replicas that they can take, once the old pods of a rollout have left.
	room int
	// open is set if one of them can take the pod now.
	open bool
}

// partition is the cells of some topology keys.
type partition struct {
	cells []cell
	// cellOf is indexed by nodeEntry.position. It is -1 for a node that is in no cell.
	cellOf []int
}

// avoidDeadEnds prefers the nodes after which the most of the remaining replicas fit. final has each hard
// term over the pods that will stay.
func (p *Plan) avoidDeadEnds(s Siblings, final []term) {
	if !s.Aware {
		return
	}
	grid, affinity := formGrid(final), requiredAffinity(p.requirements.pod)
	if !grid && len(affinity) == 0 {
		return
	}
	c := p.takeCensus(s.Owner)
	if c.toCome <= 0 {
		return
	}
	if len(c.own) == 0 {
		p.keepGroupWhole(affinity, c)
	}
	if grid {
		p.keepGridOpen(final, c)
	}
}

// formGrid reports whether there are several terms, and none has more domains than a search has cells. So a
// constraint by host in a large cluster costs no pass over the nodes.
func formGrid(terms []term) bool {
	return len(terms) > 1 && !slices.ContainsFunc(terms, func(t term) bool { return t.counts.domainMap.countedDomains > lookahead.MaxCells })
}

func requiredAffinity(pod *v1.Pod) []v1.PodAffinityTerm {
	return fwk.GetPodAffinityTerms(pod.Spec.Affinity)
}

// keepGroupWhole is for the first of the pods that require each other's domain. The rest have to follow it.
func (p *Plan) keepGroupWhole(affinity []v1.PodAffinityTerm, c census) {
	pod := p.requirements.pod
	terms, err := fwk.GetAffinityTerms(pod, affinity)
	if err != nil || len(terms) == 0 {
		return
	}
	var keys []string
	var maps []*domainMap
	for i := range terms {
		m := p.usableMap(terms[i].TopologyKey)
		// Where some pod matches already, the rest can go there whatever this one does.
		if !terms[i].Matches(pod, nil) || p.index.countsOf(group{namespace: pod.Namespace, selector: terms[i].Selector}, m).total > 0 {
			return
		}
		keys, maps = append(keys, terms[i].TopologyKey), append(maps, m)
	}
	part := p.partition(maps, c)
	fits := make([]int, len(part.cells))
	for i, cell := range part.cells {
		fits[i] = min(cell.room, 1+c.toCome)
	}
	p.preferMostFit(keys, part, fits)
}

// keepGridOpen is for a pod with several hard constraints.
func (p *Plan) keepGridOpen(final []term, c census) {
	var keys []string
	var maps []*domainMap
	for i := range final {
		if final[i].self == 0 {
			return
		}
		keys, maps = append(keys, final[i].key), append(maps, final[i].counts.domainMap)
	}
	part := p.partition(maps, c)
	if len(part.cells) > lookahead.MaxCells {
		return
	}
	grid := lookahead.Grid{Cells: make([]lookahead.Cell, len(part.cells))}
	for i, m := range maps {
		t := &final[i]
		axis := lookahead.Axis{MaxSkew: int(t.maxSkew), FromZero: m.countedDomains+m.downDomains < t.minDomains}
		indexOf := make([]int, len(m.domainEligibility))
		for domain, eligibility := range m.domainEligibility {
			if eligibility >= m.counted {
				indexOf[domain] = len(axis.Pods)
				axis.Pods = append(axis.Pods, int(t.counts.pods[domainID(domain)]))
			}
		}
		grid.Axes = append(grid.Axes, axis)
		for j, cell := range part.cells {
			grid.Cells[j] = lookahead.Cell{Room: cell.room, Domains: append(grid.Cells[j].Domains, indexOf[m.domainOf[cell.node.position]])}
		}
	}
	p.preferMostFit(keys, part, grid.Fits(1+c.toCome))
}

// partition costs a pass over the nodes.
func (p *Plan) partition(maps []*domainMap, c census) partition {
	mayUse, d := p.usableMap(maps[0].key), demandOf(p.requirements.pod)
	own, leaving := c.own.byNode(), c.leaving.byNode()
	part, byID := partition{cellOf: make([]int, len(p.index.nodes))}, map[uint64]int{}
	for position, node := range p.index.nodes {
		part.cellOf[position] = -1
		id, inside := uint64(0), mayUse.nodeEligibility[position] == usable && inEveryDomain(p.hard, node)
		for _, m := range maps {
			domain, counted := m.countedIn(node)
			id, inside = id*uint64(len(m.domainEligibility))+uint64(domain), inside && counted
		}
		if !inside {
			continue
		}
		i, known := byID[id]
		if !known {
			i, byID[id] = len(part.cells), len(part.cells)
			part.cells = append(part.cells, cell{node: node})
		}
		room := d.roomOn(p.nodes[position], own[node]+leaving[node])
		part.cellOf[position] = i
		part.cells[i].room += room + int(leaving[node])
		part.cells[i].open = part.cells[i].open || room > 0 && p.allows(node)
	}
	return part
}

// preferMostFit adds a Preference, unless as many replicas fit after each open cell.
func (p *Plan) preferMostFit(keys []string, part partition, fits []int) {
	var open []int
	for i := range fits {
		if part.cells[i].open {
			open = append(open, fits[i])
		}
	}
	if len(open) == 0 || slices.Min(open) == slices.Max(open) {
		return
	}
	most := slices.Max(open)
	p.prefer(ForTheRest, strings.Join(keys, ", "), func(node *nodeEntry) int {
		if i := part.cellOf[node.position]; i >= 0 {
			return max(0, most-fits[i])
		}
		return most
	}, nil)
}
