package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

// Node is a node with its pods.
type Node struct {
	*v1.Node
	// Down is set for a node that is not ready. Its pods do not run.
	Down bool
	// Offers has the node's allocatable resources, and its cap.
	Offers, Used Load
	// Companions are the pods that come with the node, also those that it has no room for.
	Companions []*Pod

	pods map[types.UID]*Pod
}

// Zone is empty for a node without one.
func (n *Node) Zone() string { return zoneOf(n.Node) }

func zoneOf(node *v1.Node) string {
	return cmp.Or(node.Labels[v1.LabelTopologyZone], node.Labels[v1.LabelFailureDomainBetaZone])
}

// Pods returns the node's pods, oldest first.
func (n *Node) Pods() []*Pod { return slices.SortedFunc(maps.Values(n.pods), compareSerials) }

// HasRoomFor reports whether the requests are within what the node has left. The filters may still refuse the pod.
func (n *Node) HasRoomFor(requests Load) bool {
	within := func(wanted, used, offered int64) bool { return wanted == 0 || wanted <= offered-used }
	return within(requests.MilliCPU, n.Used.MilliCPU, n.Offers.MilliCPU) && within(requests.Memory, n.Used.Memory, n.Offers.Memory) &&
		within(requests.Pods, n.Used.Pods, n.Offers.Pods)
}

// fits is HasRoomFor for a pod that no cap applies to.
func (n *Node) fits(p *Pod) bool {
	return n.HasRoomFor(Load{MilliCPU: p.Requests.MilliCPU, Memory: p.Requests.Memory})
}

func (n *Node) inService() bool { return !n.Down && !n.Spec.Unschedulable }

// capRule returns the most pods that any profile allows on a node.
type capRule func(*v1.Node) int64

func capRuleOf(cfg *config.KubeSchedulerConfiguration) (capRule, error) {
	var all []density.Args
	for i, profile := range cfg.Profiles {
		if !pluginset.CapsPods(profile.Plugins) {
			return func(node *v1.Node) int64 { return node.Status.Allocatable.Pods().Value() }, nil
		}
		args, faults := density.ParseArgs(pluginset.Args(&cfg.Profiles[i], density.Name), field.NewPath(density.Name))
		if len(faults) > 0 {
			return nil, faults.ToAggregate()
		}
		all = append(all, args)
	}
	return func(node *v1.Node) (most int64) {
		for _, args := range all {
			if args.Mode == density.ModeWarn {
				return node.Status.Allocatable.Pods().Value()
			}
			most = max(most, int64(args.Cap(node)))
		}
		return most
	}, nil
}

func nodeKey(name string) adopt.Key { return adopt.Key{Kind: "Node", Name: name} }

// setNode adds or changes a node, and evicts the pods that do not tolerate its taints.
func (c *Cluster) setNode(object *v1.Node) *Node {
	node := c.nodes[object.Name]
	if node == nil {
		node = &Node{pods: map[types.UID]*Pod{}}
		c.nodes[object.Name] = node
		c.onUndo(func() { delete(c.nodes, object.Name) })
	}
	wasDown, allocatable := node.Down, object.Status.Allocatable
	c.store(nodeKey(object.Name), object)
	assign(c, &node.Node, object)
	assign(c, &node.Offers, Load{allocatable.Cpu().MilliValue(), allocatable.Memory().Value(), c.capOf(object)})
	pods, down := node.Pods(), adopt.OutageKey(object) != ""
	if down {
		for _, p := range pods {
			c.effects.touch(p)
		}
	}
	assign(c, &node.Down, down)
	for _, p := range pods {
		switch {
		case p.node != node: // Its Job has failed meanwhile.
		case !p.ComesWithNode() && isEvicted(p.Fresh, object.Spec.Taints):
			c.evict(p)
		case node.Down != wasDown:
			c.Bind(p, node)
			c.blameToleration(p)
		}
	}
	return node
}

// isEvicted takes the time for which a pod tolerates an outage to have passed.
func isEvicted(pod *v1.Pod, taints []v1.Taint) bool {
	return slices.ContainsFunc(taints, func(taint v1.Taint) bool {
		return taint.Effect == v1.TaintEffectNoExecute && !slices.ContainsFunc(pod.Spec.Tolerations, func(t v1.Toleration) bool {
			return (t.TolerationSeconds == nil || !adopt.IsOutage(taint)) && t.ToleratesTaint(logr.Discard(), &taint, false)
		})
	})
}

// blameToleration gives a pod that has stayed on a node that is down, or was sent there, its cause.
func (c *Cluster) blameToleration(p *Pod) {
	if !p.node.Down || p.ComesWithNode() {
		return
	}
	next := p.state
	switch {
	case p.Home != "":
		next.cause = &Cause{Obstacle: Selector, Message: "its nodeName is " + p.Home}
	case isEvicted(p.Fresh, p.node.Spec.Taints):
		next.cause = &Cause{Obstacle: Toleration, Message: "it tolerates a lost node's NoSchedule taint, and is sent back to " + p.node.Name}
	default:
		next.cause = &Cause{Obstacle: Toleration, Message: "it tolerates a lost node for ever, and stays on " + p.node.Name}
	}
	c.set(p, next)
}

// RemoveNode deletes a node with the pods that come with it. It must have no others.
func (c *Cluster) RemoveNode(node *Node) {
	for _, p := range node.Companions {
		c.set(p, state{})
	}
	c.store(nodeKey(node.Name), nil)
	delete(c.nodes, node.Name)
	c.onUndo(func() { c.nodes[node.Name] = node })
}

// Healthy returns a node as it is outside any outage.
func Healthy(node *v1.Node) *v1.Node {
	healthy := *node
	healthy.CreationTimestamp, healthy.Spec.Unschedulable, healthy.Status.Conditions = longAgo, false, nil
	healthy.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), offline.IsOutage)
	return &healthy
}

// Another returns the n-th further node of the same kind as this one. No real node can have its name.
func Another(node *v1.Node, n int) *v1.Node {
	other := Healthy(node)
	other.Name = fmt.Sprintf("%s_%d", node.Name, n)
	other.UID, other.Labels = types.UID(other.Name), maps.Clone(node.Labels)
	for key := range other.Labels {
		if IsOwnLabel(node, key) {
			other.Labels[key] = other.Name
		}
	}
	return other
}

// IsOwnLabel reports whether a label names the node itself, as those of local volumes' drivers do.
func IsOwnLabel(node *v1.Node, key string) bool {
	switch value := node.Labels[key]; key {
	case v1.LabelHostname:
		return true
	case v1.LabelTopologyZone, v1.LabelFailureDomainBetaZone:
		return false
	default:
		return value == node.Name && value != zoneOf(node)
	}
}

// AddNode adds a node with the DaemonSet pods of another, which need not be in the cluster any more. If the two have
// one name, it gets that node's static pods too.
func (c *Cluster) AddNode(object *v1.Node, like *Node) *Node {
	node := c.setNode(object)
	if csi := lookUp[*storagev1.CSINode](c, "CSINode", "", like.Name); csi != nil && like.Name != node.Name {
		csi = csi.DeepCopy()
		csi.Name = node.Name
		c.store(adopt.KeyOf(csi), csi)
	}
	for _, original := range like.Companions {
		if snapshot.IsStatic(original.Fresh) && like.Name != node.Name {
			continue
		}
		pod := *original.Fresh
		pod.UID += types.UID("/" + node.Name)
		pod.Spec.Affinity = tiedTo(node.Name, &pod)
		p := c.newPod(original.Workload, &pod, node.Name)
		node.Companions = append(node.Companions, p)
		if node.fits(p) {
			c.Bind(p, node)
		} else {
			c.set(p, state{exists: true, cause: &Cause{Obstacle: Resources, Message: "it does not fit on a node like " + like.Name}})
		}
	}
	return node
}
