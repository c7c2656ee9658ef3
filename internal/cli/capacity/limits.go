package capacity

import (
	"cmp"
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/placement/caps"
)

// tolerance keeps a rounding error from making a whole node.
const tolerance = 1e-9

// nearlyFull is the share of a resource above which it limits a pool, whatever keeps the last few pods apart.
const nearlyFull = 0.95

// controlPlane limits a pool whose nodes are kept whatever they hold.
const controlPlane model.Obstacle = "control-plane"

func most(a, b model.Load) model.Load {
	return model.Load{MilliCPU: max(a.MilliCPU, b.MilliCPU), Memory: max(a.Memory, b.Memory), Pods: max(a.Pods, b.Pods)}
}

func shareOf(requested, offered int64) float64 { return float64(requested) / float64(max(offered, 1)) }

// tightest returns the resource of which the largest share is requested, and that share.
func tightest(requested, offered model.Load) (float64, model.Obstacle) {
	share, resource := shareOf(requested.MilliCPU, offered.MilliCPU), model.CPU
	if memory := shareOf(requested.Memory, offered.Memory); memory > share {
		share, resource = memory, model.Memory
	}
	if pods := shareOf(requested.Pods, offered.Pods); pods > share {
		share, resource = pods, model.Caps
	}
	return share, resource
}

// poolLoad is a pool's part of a placement.
type poolLoad struct {
	machines          []*machine
	requested, usable model.Load
}

func poolsOf(found placement) map[string]*poolLoad {
	pools := map[string]*poolLoad{}
	for _, m := range found.machines {
		pool := cmp.Or(pools[m.shape.pool], &poolLoad{})
		pool.machines, pool.usable, pools[m.shape.pool] = append(pool.machines, m), pool.usable.Plus(m.usable, 1), pool
	}
	for pod, m := range found.at {
		pools[m.shape.pool].requested = pools[m.shape.pool].requested.Plus(pod.Requests, 1)
	}
	return pools
}

// shrink closes the emptiest machine of each pool for as long as the others take its pods. It returns the placement that
// is left, and what stopped it in each pool. The cluster must hold found.
func (p *packer) shrink(found placement) (placement, map[string]model.Obstacle) {
	limits, pools := map[string]model.Obstacle{}, poolsOf(found)
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		load := func(m *machine) float64 {
			share, _ := tightest(p.nodes[m].Used, p.nodes[m].Offers)
			return share
		}
		machines := slices.DeleteFunc(slices.Clone(pools[name].machines), func(m *machine) bool { return m.kept })
		slices.SortStableFunc(machines, func(a, b *machine) int { return cmp.Compare(load(a), load(b)) })
		for _, m := range machines {
			if limits[name] = p.vacate(m); limits[name] != "" {
				break
			}
		}
	}
	found = p.result(found.unplaced)
	for name, pool := range poolsOf(found) {
		n := float64(len(pool.machines))
		share, resource := tightest(pool.requested, pool.usable)
		switch obstacle := limits[name]; {
		case !slices.ContainsFunc(pool.machines, func(m *machine) bool { return !isControlPlane(m.object) }):
			limits[name] = controlPlane
		case obstacle == "":
			limits[name] = model.Selector
		// A pool's last node is there for its pods, whatever keeps them from other pools.
		case n == 1 && obstacle != model.Spread, n > 1 && share > min((n-1)/n, nearlyFull)+tolerance && obstacle != model.Resources:
			limits[name] = resource
		}
	}
	return found, limits
}

// vacate closes a machine if the others take its pods, and otherwise returns the obstacle.
func (p *packer) vacate(m *machine) (obstacle model.Obstacle) {
	if p.asIs[m] {
		return model.Affinity
	}
	node := p.nodes[m]
	others := slices.DeleteFunc(slices.Clone(p.open), func(other *machine) bool { return other == m })
	nodes := make([]*model.Node, len(others))
	for i, other := range others {
		nodes[i] = p.nodes[other]
	}
	if p.Attempt(func() bool {
		pods := slices.DeleteFunc(node.Pods(), (*model.Pod).ComesWithNode)
		for _, pod := range pods {
			p.Unbind(pod)
		}
		// The node stays until its pods are placed, so that its zone counts.
		for _, pod := range pods {
			if cause := p.Offer(pod, slices.Values(nodes)); cause != nil {
				obstacle = cause.Obstacle
				return false
			}
		}
		return true
	}) {
		p.RemoveNode(node)
		p.forget(m)
	}
	return obstacle
}

// forget makes a machine spare, whose node has left the cluster.
func (p *packer) forget(m *machine) {
	node := p.nodes[m]
	p.open = slices.DeleteFunc(p.open, func(other *machine) bool { return other == m })
	p.roomy = slices.DeleteFunc(p.roomy, func(other *model.Node) bool { return other == node })
	delete(p.nodes, m)
	p.inZone[[2]string{m.shape.pool, m.shape.zone}]--
	p.openOf[m.shape]--
	p.firstSpare[m.shape] = 0
}

// lowerBound returns a count below which no placement of these pods exists. It goes by their requests on the largest
// nodes, by the nodes that are kept, and by replicas that cannot share a node.
func (pl *planner) lowerBound(pods []*model.Pod, withKept bool) int {
	var requested, largest model.Load
	replicas := map[*model.Workload]int{}
	apart := 0
	for _, pod := range pods {
		if requested = requested.Plus(pod.Requests, 1); caps.Exempt(pod.Fresh) {
			requested.Pods--
		}
		if needsOwnNode(pod) {
			replicas[pod.Workload]++
			apart = max(apart, replicas[pod.Workload])
		}
	}
	kept := 0
	for _, s := range pl.shapes {
		for _, m := range s.machines {
			largest = most(largest, m.usable)
			if m.kept && withKept {
				kept++
				// A control plane's room is of no use to pods that do not tolerate it.
				if slices.ContainsFunc(pods, func(pod *model.Pod) bool { return pod.Home == m.object.Name || s.suits(pod.Fresh) }) {
					requested = requested.Plus(most(m.usable, model.Load{}), -1)
				}
			}
		}
	}
	share, _ := tightest(most(requested, model.Load{}), largest)
	return max(kept+int(math.Ceil(share-tolerance)), apart, min(len(pods), 1))
}

// needsOwnNode reports whether a pod has a required anti-affinity by host to its own labels.
func needsOwnNode(pod *model.Pod) bool {
	// A term that does not parse keeps the pod from being placed at all.
	info, _ := framework.NewPodInfo(pod.Fresh)
	return slices.ContainsFunc(info.RequiredAntiAffinityTerms, func(term fwk.AffinityTerm) bool {
		return term.TopologyKey == v1.LabelHostname && term.Matches(pod.Fresh, labels.Set{})
	})
}
