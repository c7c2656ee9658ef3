// Package skewtest builds the nodes, pods and constraints of tests of topology spread.
package skewtest

import (
	"fmt"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	st "k8s.io/kubernetes/pkg/scheduler/testing"
	"k8s.io/utils/ptr"
)

// Short names for a constraint's fields.
const (
	ZoneKey = v1.LabelTopologyZone
	HostKey = v1.LabelHostname
	Hard    = v1.DoNotSchedule
	Soft    = v1.ScheduleAnyway
)

var serial atomic.Int64

// Web builds a pod labelled app=web, under a new name.
func Web(constraints ...v1.TopologySpreadConstraint) *v1.Pod {
	name := fmt.Sprint("pod-", serial.Add(1))
	pod := st.MakePod().Namespace("default").Name(name).UID(name).Label("app", "web").Obj()
	pod.Spec.TopologySpreadConstraints = constraints
	return pod
}

// Node builds a node with room for 100 pods. A zone of "" leaves the label out.
func Node(name, zone string, changes ...func(*v1.Node)) *v1.Node {
	n := st.MakeNode().Name(name).Label(HostKey, name).Capacity(map[v1.ResourceName]string{v1.ResourcePods: "100"}).Obj()
	if zone != "" {
		n.Labels[ZoneKey] = zone
	}
	for _, change := range changes {
		change(n)
	}
	return n
}

// Tainted adds a NoSchedule taint.
func Tainted(key string) func(*v1.Node) {
	return func(n *v1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule})
	}
}

// Cordoned cordons a node.
func Cordoned(n *v1.Node) { n.Spec.Unschedulable = true }

// RoomFor sets how many pods a node takes.
func RoomFor(pods int) func(*v1.Node) {
	return func(n *v1.Node) {
		n.Status = st.MakeNode().Capacity(map[v1.ResourceName]string{v1.ResourcePods: fmt.Sprint(pods)}).Obj().Status
	}
}

// Over builds a constraint over the pods labelled app=web.
func Over(key string, maxSkew int32, when v1.UnsatisfiableConstraintAction, changes ...func(*v1.TopologySpreadConstraint)) v1.TopologySpreadConstraint {
	c := v1.TopologySpreadConstraint{
		TopologyKey: key, MaxSkew: maxSkew, WhenUnsatisfiable: when,
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
	}
	for _, change := range changes {
		change(&c)
	}
	return c
}

// TaintsPolicy sets a constraint's nodeTaintsPolicy.
func TaintsPolicy(policy v1.NodeInclusionPolicy) func(*v1.TopologySpreadConstraint) {
	return func(c *v1.TopologySpreadConstraint) { c.NodeTaintsPolicy = &policy }
}

// MinDomains sets a constraint's minDomains.
func MinDomains(n int32) func(*v1.TopologySpreadConstraint) {
	return func(c *v1.TopologySpreadConstraint) { c.MinDomains = &n }
}

// OfRevision makes the pod one of the Deployment web's.
func OfRevision(hash string, pod *v1.Pod) *v1.Pod { return OfDeployment("web", hash, pod) }

// OfDeployment makes the pod one of that revision of that Deployment.
func OfDeployment(name, hash string, pod *v1.Pod) *v1.Pod {
	pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	pod.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name + "-" + hash, UID: types.UID(hash), Controller: ptr.To(true),
	}}
	return pod
}
