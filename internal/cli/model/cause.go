package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/topology"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// Obstacle is a kind of cause.
type Obstacle string

// Why no node takes a pod.
const (
	NoNodes   Obstacle = "nodes"
	Taints    Obstacle = "taints"
	Selector  Obstacle = "selector"
	Ports     Obstacle = "ports"
	CPU       Obstacle = "cpu"
	Memory    Obstacle = "memory"
	Resources Obstacle = "resources"
	Caps      Obstacle = "caps"
	Volume    Obstacle = "volume"
	Spread    Obstacle = "spread"
	Affinity  Obstacle = "affinity"
	Other     Obstacle = "other"
)

// Why else a pod does not run.
const (
	NoController Obstacle = "no-controller"
	BackoffLimit Obstacle = "backoff-limit"
	Toleration   Obstacle = "toleration"
	NodeDown     Obstacle = "node-down"
	Order        Obstacle = "order"
)

// Why a pod cannot be evicted.
const (
	Budget             Obstacle = "budget"
	UnreadyUnderBudget Obstacle = "unready-under-budget"
	UnscaledBudget     Obstacle = "unscaled-budget"
	TwoBudgets         Obstacle = "two-budgets"
)

// Cause is why a pod does not run, or cannot be evicted.
type Cause struct {
	Obstacle Obstacle
	Message  string
	// Near has, for each zone, a node that the pod may use and that refused it. Another like it might take the pod.
	Near []*Node
	// Budget is the one that refused, and Desired how many ready pods it needs.
	Budget  *policyv1.PodDisruptionBudget
	Desired int
}

// How near a node came to taking a pod. PodDensity filters last, so its refusal is the nearest.
const (
	unusable = iota
	lacksRoom
	hasRoom
	onlyCapped
)

// obstacleOf also returns how near the node came.
func obstacleOf(status *fwk.Status) (obstacle Obstacle, nearness int) {
	switch status.Plugin() {
	case names.NodeUnschedulable, names.TaintToleration, density.TaintTolerationName:
		return Taints, unusable
	case names.NodeAffinity, names.NodeName:
		return Selector, unusable
	case names.NodePorts:
		return Ports, lacksRoom
	case density.Name:
		return Caps, onlyCapped
	case names.NodeResourcesFit:
		switch {
		case upstream.Lacks(status, v1.ResourceCPU):
			return CPU, lacksRoom
		case upstream.Lacks(status, v1.ResourceMemory):
			return Memory, lacksRoom
		case upstream.Lacks(status, v1.ResourcePods):
			return Caps, lacksRoom
		}
		return Resources, lacksRoom
	case names.VolumeBinding, names.VolumeZone, names.VolumeRestrictions, names.NodeVolumeLimits:
		return Volume, hasRoom
	case spread.Name, names.PodTopologySpread:
		return Spread, hasRoom
	case names.InterPodAffinity:
		return Affinity, hasRoom
	}
	return Other, hasRoom
}

// causeOf sums up the refusals of the nodes that are in service, and that the pod's volumes and selectors allow.
func (c *Cluster) causeOf(p *Pod, cycle *offline.Cycle, refused []offline.Refused) *Cause {
	if len(cycle.PreFilter) > 0 {
		obstacle, _ := obstacleOf(cycle.PreFilter[0])
		return &Cause{Obstacle: obstacle, Message: cycle.PreFilter[0].Message()}
	}
	refused = slices.DeleteFunc(refused, func(r offline.Refused) bool { return !c.nodes[r.Node.Name].inService() })
	var selectors topology.Reach
	selectors.AddSelectors(p.Fresh)
	if len(refused) == 0 && !selectors.IsLimited() {
		return &Cause{Obstacle: NoNodes, Message: "no node is left"}
	}
	if refused = within(refused, &selectors); len(refused) == 0 {
		return &Cause{Obstacle: Selector, Message: "no node in service meets its node selector or affinity" + limitsOf(&selectors)}
	}
	volumes := c.VolumeReach(p)
	if refused = within(refused, &volumes); len(refused) == 0 {
		return &Cause{Obstacle: Volume, Message: "no node in service can reach its volume" + limitsOf(&volumes)}
	}

	type rank struct{ nearness, nodes int }
	ranks, reasons, near := map[Obstacle]rank{}, map[string]int{}, map[string]*Node{}
	for _, r := range refused {
		obstacle, nearness := obstacleOf(r.Status)
		ranks[obstacle] = rank{nearness, ranks[obstacle].nodes + 1}
		for _, reason := range r.Status.Reasons() {
			reasons[reason]++
		}
		if zone := zoneOf(r.Node); nearness > unusable && (near[zone] == nil || r.Node.Name < near[zone].Name) {
			near[zone] = c.nodes[r.Node.Name]
		}
	}
	cause := &Cause{Message: DescribeReasons(reasons)}
	cause.Obstacle = slices.MaxFunc(slices.Sorted(maps.Keys(ranks)), func(a, b Obstacle) int {
		return cmp.Or(ranks[a].nearness-ranks[b].nearness, ranks[a].nodes-ranks[b].nodes)
	})
	for _, zone := range slices.Sorted(maps.Keys(near)) {
		cause.Near = append(cause.Near, near[zone])
	}
	if ranks[cause.Obstacle].nearness == lacksRoom {
		if status := c.behindRoom(cycle, refused); status != nil {
			cause.Obstacle, _ = obstacleOf(status)
			cause.Message += ", and room would not help: " + status.Message()
		}
	}
	return cause
}

// behindRoom returns a refusal for a neighbour's sake, if every node that lacks room has one too. The filters stop at
// the first refusal, and would have users add room in vain.
func (c *Cluster) behindRoom(cycle *offline.Cycle, refused []offline.Refused) (behind *fwk.Status) {
	for _, r := range refused {
		if _, nearness := obstacleOf(r.Status); nearness != lacksRoom {
			continue
		}
		all := cycle.Refusals(c.scheduler.Node(r.Node.Name))
		i := slices.IndexFunc(all, func(status *fwk.Status) bool {
			obstacle, _ := obstacleOf(status)
			return obstacle == Spread || obstacle == Affinity
		})
		if i < 0 {
			return nil
		}
		behind = all[i]
	}
	return behind
}

func within(refused []offline.Refused, reach *topology.Reach) []offline.Refused {
	return slices.DeleteFunc(refused, func(r offline.Refused) bool { return !reach.Includes(r.Node) })
}

// limitsOf reads like " (topology.kubernetes.io/zone=a)".
func limitsOf(reach *topology.Reach) string {
	var limits []string
	required := reach.RequiredValues()
	for _, key := range slices.Sorted(maps.Keys(required)) {
		limits = append(limits, key+"="+phrase.List(sets.List(required[key]), 3))
	}
	if len(limits) == 0 {
		return ""
	}
	return " (" + strings.Join(limits, "; ") + ")"
}

// DescribeReasons reads as the scheduler's own message does, with the commonest reason first.
func DescribeReasons(nodes map[string]int) string {
	reasons := slices.SortedFunc(maps.Keys(nodes), func(a, b string) int { return cmp.Or(nodes[b]-nodes[a], cmp.Compare(a, b)) })
	return phrase.ListFunc(reasons, 3, func(reason string) string {
		if rest, ok := strings.CutPrefix(reason, "node(s) "); ok {
			return phrase.Count(nodes[reason], "node") + " " + rest
		}
		return fmt.Sprintf("%s on %s", reason, phrase.Count(nodes[reason], "node"))
	})
}
