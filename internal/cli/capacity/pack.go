package capacity

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/internal/placement/topology"
)

// placement is some machines, and the pods on them.
type placement struct {
	machines []*machine
	at       map[*model.Pod]*machine
	// unplaced has the pods that no machine takes.
	unplaced map[*model.Pod]*model.Cause
}

// packer places pods by the real filters, and adds a machine to the cluster when none takes the next pod.
type packer struct {
	*planner
	// deal makes the search for a node go on from the last one. Otherwise it starts at the first.
	deal bool
	next int
	// open has the machines that are in the cluster, in the order of their opening, and nodes their nodes.
	open  []*machine
	nodes map[*machine]*model.Node
	// roomy are the nodes that may yet take a pod.
	roomy []*model.Node
	// inZone counts the open machines of each pool and zone, and openOf those of each shape. No machine of a shape
	// before its firstSpare is spare.
	inZone             map[[2]string]int
	openOf, firstSpare map[*shape]int
	// failing is set while the replacements of a failure are placed, which will be taken back. No machine may be added
	// in its lostZone.
	failing  bool
	lostZone string
}

// newPacker starts with these machines in the cluster, which must have no other nodes.
func (pl *planner) newPacker(machines []*machine, deal bool) *packer {
	p := &packer{planner: pl, deal: deal, nodes: map[*machine]*model.Node{}, inZone: map[[2]string]int{}, openOf: map[*shape]int{}, firstSpare: map[*shape]int{}}
	for _, m := range machines {
		p.record(m, p.AddNode(m.object, m.original))
	}
	return p
}

func (p *packer) record(m *machine, node *model.Node) {
	p.open, p.nodes[m], p.roomy = append(p.open, m), node, append(p.roomy, node)
	p.inZone[[2]string{m.shape.pool, m.shape.zone}]++
	p.openOf[m.shape]++
}

// placeAll returns the pods that no machine takes. These are tried twice, since another pod may have been what they
// had an affinity to.
func (p *packer) placeAll(pods []*model.Pod, progress func(done int)) map[*model.Pod]*model.Cause {
	unplaced := map[*model.Pod]*model.Cause{}
	for range 2 {
		var last *model.Pod
		for i, pod := range pods {
			if pod.Node() != nil || p.Err() != nil {
				continue
			}
			progress(i)
			if last != nil && unplaced[last] != nil && last.IsLike(pod) {
				unplaced[pod] = unplaced[last]
				continue
			}
			if !p.failing && (last == nil || last.Workload != pod.Workload) {
				p.keepZones(pod)
			}
			if last, unplaced[pod] = pod, p.place(pod); unplaced[pod] == nil {
				delete(unplaced, pod)
			}
		}
	}
	return unplaced
}

func (p *packer) place(pod *model.Pod) *model.Cause {
	cause := p.Offer(pod, p.withRoomFor(pod))
	if cause == nil {
		return nil
	}
	if len(p.open) >= scenario.MaxNodes {
		return &model.Cause{Obstacle: model.NoNodes, Message: fmt.Sprintf("it would take more than %d nodes", scenario.MaxNodes)}
	}
	spares := p.sparesFor(pod)
	if len(spares) == 0 {
		return p.whyNoSpare(pod)
	}
	for i, m := range spares {
		var node *model.Node
		if p.Attempt(func() bool {
			node = p.AddNode(m.object, m.original)
			refusal := p.Offer(pod, slices.Values([]*model.Node{node}))
			if i == 0 && refusal != nil {
				cause = &model.Cause{Obstacle: refusal.Obstacle, Message: fmt.Sprintf("even an empty node of the pool %q refuses it: %s", m.shape.pool, refusal.Message)}
			}
			return refusal == nil
		}) {
			p.record(m, node)
			return nil
		}
	}
	return cause
}

func (p *packer) whyNoSpare(pod *model.Pod) *model.Cause {
	if volumes := p.VolumeReach(pod); volumes.IsLimited() {
		return &model.Cause{Obstacle: model.Volume, Message: "no node that can reach its volume takes it, and no more can be added there"}
	}
	pools := "no pool"
	if p.lostZone != "" {
		pools += " in another zone"
	}
	return &model.Cause{Obstacle: model.Selector, Message: pools + " meets its node selector, affinity and tolerations"}
}

// withRoomFor spares the filters the nodes that are plainly too full.
func (p *packer) withRoomFor(pod *model.Pod) iter.Seq[*model.Node] {
	return func(yield func(*model.Node) bool) {
		requests := pod.Requests
		if caps.Exempt(pod.Fresh) {
			requests.Pods = 0
		}
		if !p.deal {
			p.next = 0
		}
		for range len(p.roomy) {
			p.next %= len(p.roomy)
			node := p.roomy[p.next]
			if !node.HasRoomFor(p.smallest) && !p.failing {
				p.roomy = slices.Delete(p.roomy, p.next, p.next+1)
				continue
			}
			p.next++
			if !node.Down && node.HasRoomFor(requests) && !yield(node) {
				return
			}
		}
	}
}

// sparesFor returns, for each shape, a machine that is not open and that the pod might use. The best to open is first:
// an ordinary one, of the pool with the largest nodes, that evens out the zones of that pool.
func (p *packer) sparesFor(pod *model.Pod) []*machine {
	reach := p.reachOf(pod)
	var spares []*machine
	for _, s := range p.shapes {
		if s.zone == p.lostZone && s.zone != "" || !s.suits(pod.Fresh) {
			continue
		}
		for p.nodes[s.machine(p.firstSpare[s])] != nil {
			p.firstSpare[s]++
		}
		// Only the cluster's own nodes can differ in the pod's eyes, by their names.
		for i := p.firstSpare[s]; ; i++ {
			m := s.machine(i)
			if p.nodes[m] == nil && reach.Includes(m.object) {
				spares = append(spares, m)
				break
			}
			if p.nodes[m] == nil && !m.exists() {
				break
			}
		}
	}
	slices.SortStableFunc(spares, func(a, b *machine) int {
		return cmp.Or(compareBools(a.shape.isSpecial(), b.shape.isSpecial()), compareBools(b.isLargeEnough(pod), a.isLargeEnough(pod)),
			cmp.Compare(p.sizeRank[b.shape.pool], p.sizeRank[a.shape.pool]),
			cmp.Compare(p.inZone[[2]string{a.shape.pool, a.shape.zone}], p.inZone[[2]string{b.shape.pool, b.shape.zone}]), compareBools(b.exists(), a.exists()))
	})
	return spares
}

func (m *machine) isLargeEnough(pod *model.Pod) bool {
	return m.usable.MilliCPU >= pod.Requests.MilliCPU && m.usable.Memory >= pod.Requests.Memory
}

func (pl *planner) reachOf(pod *model.Pod) topology.Reach {
	reach := pl.VolumeReach(pod)
	reach.AddSelectors(pod.Fresh)
	return reach
}

// compareBools puts false first.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func hasHardSpread(pod *model.Pod, keys ...string) bool {
	return slices.ContainsFunc(pod.Fresh.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == v1.DoNotSchedule && (len(keys) == 0 || slices.Contains(keys, c.TopologyKey))
	})
}

func spreadsOverZones(pod *model.Pod) bool {
	return hasHardSpread(pod, v1.LabelTopologyZone, v1.LabelFailureDomainBetaZone)
}

// keepZones opens a machine in each zone that a workload has to spread over. Its constraint would also be met by having
// a single zone, which is not what its author meant.
func (p *packer) keepZones(pod *model.Pod) {
	if !spreadsOverZones(pod) {
		return
	}
	var reach topology.Reach
	reach.AddSelectors(pod.Fresh)
	zones := map[string]bool{}
	for _, s := range p.shapes {
		if p.openOf[s] > 0 && s.suits(pod.Fresh) && reach.Includes(s.machines[0].object) {
			zones[s.zone] = true
		}
	}
	if len(zones) >= min(len(pod.Workload.Pods), p.zones) {
		return
	}
	for _, m := range p.sparesFor(pod) {
		if zone := m.shape.zone; zone != "" && !zones[zone] && len(zones) < len(pod.Workload.Pods) && m.isLargeEnough(pod) {
			zones[zone] = true
			p.record(m, p.AddNode(m.object, m.original))
		}
	}
}

// result leaves out the machines that hold nothing.
func (p *packer) result(unplaced map[*model.Pod]*model.Cause) placement {
	found := placement{at: map[*model.Pod]*machine{}, unplaced: unplaced}
	for _, m := range p.open {
		pods := slices.DeleteFunc(p.nodes[m].Pods(), (*model.Pod).ComesWithNode)
		for _, pod := range pods {
			found.at[pod] = m
		}
		if len(pods) > 0 || m.kept {
			found.machines = append(found.machines, m)
		}
	}
	return found
}
