package testcluster

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MasterTaint is the key of a control-plane node's taint.
const MasterTaint = "node-role.kubernetes.io/control-plane"

// NodeOption changes a node under construction.
type NodeOption func(*v1.Node)

// Node builds a Ready node with 16 CPUs, 64Gi, room for 110 pods and its hostname label.
func Node(name string, options ...NodeOption) *v1.Node {
	resources := v1.ResourceList{
		v1.ResourceCPU:    resource.MustParse("16"),
		v1.ResourceMemory: resource.MustParse("64Gi"),
		v1.ResourcePods:   resource.MustParse("110"),
	}
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}},
		Status: v1.NodeStatus{
			Capacity:    resources,
			Allocatable: resources.DeepCopy(),
			Conditions:  []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}
	for _, option := range options {
		option(node)
	}
	return node
}

// Nodes builds the nodes prefix-0 to prefix-(n-1).
func Nodes(prefix string, n int, options ...NodeOption) []*v1.Node {
	nodes := make([]*v1.Node, n)
	for i := range nodes {
		nodes[i] = Node(fmt.Sprintf("%s-%d", prefix, i), options...)
	}
	return nodes
}

// NodeLabel sets a label.
func NodeLabel(key, value string) NodeOption {
	return func(node *v1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, key, value) }
}

// Zone sets the zone label.
func Zone(zone string) NodeOption { return NodeLabel(v1.LabelTopologyZone, zone) }

// Taint adds a taint.
func Taint(key string, effect v1.TaintEffect) NodeOption {
	return func(node *v1.Node) { node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Effect: effect}) }
}

// Master adds the control-plane taint.
func Master() NodeOption { return Taint(MasterTaint, v1.TaintEffectNoSchedule) }

// Cordoned marks the node unschedulable.
func Cordoned() NodeOption {
	return func(node *v1.Node) { node.Spec.Unschedulable = true }
}

// Capacity sets how much of a resource the node has, all of it allocatable.
func Capacity(name v1.ResourceName, quantity string) NodeOption {
	return func(node *v1.Node) {
		node.Status.Capacity[name] = resource.MustParse(quantity)
		node.Status.Allocatable[name] = resource.MustParse(quantity)
	}
}
