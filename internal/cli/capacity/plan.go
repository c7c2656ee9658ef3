// Package capacity is `evenkeel capacity`. It takes a model's nodes away, and brings back as few as it can.
//
// Its terms:
//   - A machine is a node that a placement may use, whether the cluster has it or not.
//   - A shape is the machines of one pool and zone that differ only in their names.
//   - To open a machine is to add it to the cluster. One that is not open is spare.
package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/study"
	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// maxPasses is how often pods are placed again because the last pass opened machines, which are new domains.
const maxPasses = 4

// planner has a cluster without nodes, and the pods to place in it.
type planner struct {
	study.Subject
	shapes []*shape
	zones  int
	// pods are in the order in which they are placed, which position gives. smallest is the least that any requests.
	pods     []*model.Pod
	position map[*model.Pod]int
	smallest model.Load
	// sizeRank says of each pool how large its nodes are, for these pods.
	sizeRank map[string]float64
	// present is where the pods were, and asIs has the machines that keep their residents.
	present placement
	asIs    map[*machine]bool
	// overCap is set if present has a node with more pods than its cap.
	overCap bool
}

// newPlanner empties the cluster.
func newPlanner(subject study.Subject, poolLabel string) *planner {
	nodes := subject.Nodes()
	pl := &planner{Subject: subject, shapes: shapesOf(nodes, poolLabel), sizeRank: map[string]float64{}, asIs: map[*machine]bool{}}
	pl.present = placement{at: map[*model.Pod]*machine{}, unplaced: map[*model.Pod]*model.Cause{}}
	zones := map[string]bool{}
	for _, s := range pl.shapes {
		zones[s.zone] = true
		for _, m := range s.machines {
			for _, pod := range m.residents {
				pl.present.at[pod] = m
			}
			pl.overCap = pl.overCap || m.original.Used.Pods > m.original.Offers.Pods
			if len(m.residents) > 0 || m.kept {
				pl.present.machines = append(pl.present.machines, m)
			}
		}
	}
	delete(zones, "")
	pl.zones = len(zones)
	for _, w := range pl.Workloads() {
		for _, pod := range w.Pods {
			if !pod.Exists() || pod.ComesWithNode() {
				continue
			}
			if w.IsApplication() {
				if pl.pods = append(pl.pods, pod); pod.Node() == nil {
					pl.present.unplaced[pod] = pod.Cause()
				}
			}
			pl.Unbind(pod)
		}
	}
	for _, node := range nodes {
		pl.RemoveNode(node)
	}
	pl.measure()
	return pl
}

// measure orders the pods and the pools. Pods with few nodes to choose from come first, and then large ones.
func (pl *planner) measure() {
	var total, largest model.Load
	for i, pod := range pl.pods {
		r := pod.Requests
		if total = total.Plus(r, 1); caps.Exempt(pod.Fresh) {
			r.Pods = 0
		}
		if i == 0 {
			pl.smallest = r
		}
		pl.smallest = model.Load{MilliCPU: min(pl.smallest.MilliCPU, r.MilliCPU), Memory: min(pl.smallest.Memory, r.Memory), Pods: min(pl.smallest.Pods, r.Pods)}
	}
	for _, s := range pl.shapes {
		usable := s.machines[0].usable
		largest = most(largest, usable)
		share, _ := tightest(total, usable)
		pl.sizeRank[s.pool] = max(pl.sizeRank[s.pool], 1/share)
	}
	type rank struct {
		turn int
		size float64
	}
	ranks := make(map[*model.Pod]rank, len(pl.pods))
	for _, pod := range pl.pods {
		size, _ := tightest(pod.Requests, largest)
		ranks[pod] = rank{pl.turnOf(pod), size}
	}
	slices.SortStableFunc(pl.pods, func(a, b *model.Pod) int {
		return cmp.Or(cmp.Compare(ranks[a].turn, ranks[b].turn), cmp.Compare(ranks[b].size, ranks[a].size))
	})
	pl.position = make(map[*model.Pod]int, len(pl.pods))
	for i, pod := range pl.pods {
		pl.position[pod] = i
	}
}

func (pl *planner) turnOf(pod *model.Pod) int {
	spec := &pod.Fresh.Spec
	switch reach := pl.reachOf(pod); {
	case reach.IsLimited() || workload.AsksForDevices(pod.Fresh):
		return 0
	case len(fwk.GetPodAffinityTerms(spec.Affinity)) > 0:
		// What it has an affinity to must be there first.
		return 3
	case len(fwk.GetPodAntiAffinityTerms(spec.Affinity)) > 0 || hasHardSpread(pod, v1.LabelHostname):
		return 1
	}
	return 2
}

// fewest returns the best of three placements: pods packed onto one node after another, pods dealt out to as many
// nodes as their requests call for, and the present one.
func (pl *planner) fewest() placement {
	best := pl.pack(nil, false)
	for pl.keepAsIs(best.unplaced) {
		best = pl.pack(nil, false)
	}
	candidates := []placement{best}
	if fewer := pl.trimmed(best); len(fewer) < len(best.machines) {
		candidates = append(candidates, pl.pack(fewer, true))
	}
	if !pl.overCap {
		candidates = append(candidates, pl.present)
	}
	return slices.MinFunc(candidates, func(a, b placement) int {
		return cmp.Or(cmp.Compare(len(a.unplaced), len(b.unplaced)), cmp.Compare(len(a.machines), len(b.machines)))
	})
}

// keepAsIs leaves a node as it is if one of its pods found no other place, as one with an affinity to its neighbours may
// not. It reports whether there was such a node.
func (pl *planner) keepAsIs(unplaced map[*model.Pod]*model.Cause) (more bool) {
	for pod := range unplaced {
		if m := pl.present.at[pod]; m != nil && !pl.asIs[m] {
			pl.asIs[m], more = true, true
		}
	}
	return more
}

// pack places all pods, on these machines and on others as need be. It leaves the cluster empty.
func (pl *planner) pack(machines []*machine, deal bool) (found placement) {
	machines = slices.Clone(machines)
	for _, m := range pl.present.machines {
		if (m.kept || pl.asIs[m]) && !slices.Contains(machines, m) {
			machines = append(machines, m)
		}
	}
	// Every zone is open before a pod spreads over zones. Under other constraints a later machine changes the skew.
	again := slices.ContainsFunc(pl.pods, func(pod *model.Pod) bool {
		return slices.ContainsFunc(pod.Fresh.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
			return c.WhenUnsatisfiable == v1.DoNotSchedule && c.TopologyKey != v1.LabelTopologyZone
		})
	})
	for range maxPasses {
		before := len(machines)
		pl.Try(func() {
			p := pl.newPacker(machines, deal)
			movable, homeless := p.placeResidents()
			unplaced := p.placeAll(movable, func(done int) { pl.Progress(fmt.Sprintf("packing pod %d of %d", done+1, len(movable))) })
			maps.Copy(unplaced, homeless)
			found, machines = p.result(unplaced), p.open
		})
		if !again || len(machines) == before {
			break
		}
	}
	return found
}

// placeResidents puts back the pods that stay where they are, and returns those that are to be placed. A pod with a
// nodeName that did not run is homeless.
func (p *packer) placeResidents() (movable []*model.Pod, homeless map[*model.Pod]*model.Cause) {
	homeless = map[*model.Pod]*model.Cause{}
	for _, pod := range p.pods {
		switch m := p.present.at[pod]; {
		case m != nil && (pod.Home != "" || p.asIs[m]):
			p.Bind(pod, p.nodes[m])
		case pod.Home != "":
			homeless[pod] = p.present.unplaced[pod]
		default:
			movable = append(movable, pod)
		}
	}
	return movable, homeless
}

// trimmed returns a placement's machines, less those that the requests in each pool do not call for.
func (pl *planner) trimmed(found placement) []*machine {
	keep := map[*machine]bool{}
	for _, pool := range poolsOf(found) {
		share, _ := tightest(pool.requested, pool.usable)
		wanted := int(math.Ceil(share*float64(len(pool.machines)) - tolerance))
		// Taking the zones in turn keeps them even.
		turn, inZone := map[*machine]int{}, map[string]int{}
		for _, m := range pool.machines {
			turn[m] = inZone[m.shape.zone]
			inZone[m.shape.zone]++
		}
		slices.SortStableFunc(pool.machines, func(a, b *machine) int { return turn[a] - turn[b] })
		for _, m := range pool.machines[:min(max(wanted, 1), len(pool.machines))] {
			keep[m] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(found.machines), func(m *machine) bool { return !keep[m] && !m.kept })
}

// install puts a placement into the empty cluster.
func (pl *planner) install(found placement) *packer {
	p := pl.newPacker(found.machines, false)
	for _, pod := range pl.pods {
		if m := found.at[pod]; m != nil {
			p.Bind(pod, p.nodes[m])
		}
	}
	return p
}
