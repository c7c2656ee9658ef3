package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/ordered"
	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// poolLabels are those by which the clouds and autoscalers name a node's pool. The first that a node has counts.
var poolLabels = []string{
	"karpenter.sh/nodepool", "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "cloud.google.com/gke-nodepool",
	"kubernetes.azure.com/agentpool", "doks.digitalocean.com/node-pool", "kops.k8s.io/instancegroup", "pool",
}

const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

// machine is a node that a placement may use: one of the cluster's, or a further one like it.
type machine struct {
	object *v1.Node
	// original is the cluster's node that it is, or is like.
	original *model.Node
	shape    *shape
	// usable is what it offers beyond the pods that come with it.
	usable model.Load
	// kept is set for a node that no placement can do without. residents are the pods that it starts with.
	kept      bool
	residents []*model.Pod
}

func (m *machine) exists() bool { return m.object.Name == m.original.Name }

// shape is the nodes of one pool and zone that differ only in their names.
type shape struct {
	pool, zone string
	// machines has the cluster's nodes, and then the further ones that have been asked for.
	machines []*machine
	existing int
}

// machine returns the i-th of the shape, for any i.
func (s *shape) machine(i int) *machine {
	for first := s.machines[0]; len(s.machines) <= i; {
		s.machines = append(s.machines, &machine{object: model.Another(first.object, len(s.machines)), original: first.original, shape: s, usable: first.usable})
	}
	return s.machines[i]
}

// suits reports whether the pod tolerates the shape's taints.
func (s *shape) suits(pod *v1.Pod) bool {
	repels := func(t *v1.Taint) bool {
		return t.Effect != v1.TaintEffectPreferNoSchedule && t.Key != wellknown.FullTaint
	}
	_, repelled := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), s.machines[0].object.Spec.Taints, pod.Spec.Tolerations, repels, false)
	return !repelled
}

// isSpecial reports whether the shape is set aside for some pods, so that others should not be the reason to have one.
func (s *shape) isSpecial() bool {
	node := s.machines[0].object
	return len(node.Spec.Taints) > 0 || workload.HasAccelerator(node) || isControlPlane(node)
}

func isControlPlane(node *v1.Node) bool {
	return slices.ContainsFunc([]string{controlPlaneLabel, "node-role.kubernetes.io/master"}, func(key string) bool {
		return metav1.HasLabel(node.ObjectMeta, key) || slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
	})
}

// shapesOf groups the nodes. A node that is cordoned or down counts as it will be once that is over.
func shapesOf(nodes []*model.Node, poolLabel string) []*shape {
	machines := make([]*machine, len(nodes))
	for i, node := range nodes {
		m := &machine{object: model.Healthy(node.Node), original: node, usable: node.Offers, kept: isControlPlane(node.Node)}
		for _, p := range node.Companions {
			m.usable = m.usable.Plus(p.Requests, -1)
		}
		for _, p := range node.Pods() {
			if !p.ComesWithNode() && !p.IsPlaceholder() {
				m.residents, m.kept = append(m.residents, p), m.kept || p.Home != ""
			}
		}
		machines[i] = m
	}
	var shapes []*shape
	for _, alike := range ordered.GroupBy(machines, func(m *machine) string { return shapeKey(m.object) }) {
		s := &shape{pool: poolOf(alike[0].object, poolLabel), zone: alike[0].original.Zone(), machines: alike, existing: len(alike)}
		for _, m := range alike {
			m.shape = s
		}
		shapes = append(shapes, s)
	}
	return shapes
}

func shapeKey(node *v1.Node) string {
	labels := maps.Clone(node.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return model.IsOwnLabel(node, key) })
	return fmt.Sprint(labels, sizeOf(node), taintsOf(node), node.Status.Allocatable.Pods())
}

// poolOf names a node's pool by a label, or else by its size and taints.
func poolOf(node *v1.Node, poolLabel string) string {
	if poolLabel != "" {
		return cmp.Or(node.Labels[poolLabel], "(none)")
	}
	for _, key := range poolLabels {
		if name := node.Labels[key]; name != "" {
			return name
		}
	}
	name := cmp.Or(node.Labels[v1.LabelInstanceTypeStable], sizeOf(node))
	if isControlPlane(node) {
		return "control plane, " + name
	}
	return strings.Join(append([]string{name}, taintsOf(node)...), ", ")
}

// sizeOf reads like "4 CPU, 16Gi". Memory is rounded, as it differs a little between machines of one type.
func sizeOf(node *v1.Node) string {
	capacity := node.Status.Capacity
	size := fmt.Sprintf("%s CPU, %.0fGi", capacity.Cpu(), math.Round(capacity.Memory().AsApproximateFloat64()/(1<<30)))
	for _, name := range slices.Sorted(maps.Keys(capacity)) {
		if amount := capacity[name]; strings.Contains(string(name), "/") && !amount.IsZero() {
			size += fmt.Sprintf(", %s %s", &amount, name)
		}
	}
	return size
}

func taintsOf(node *v1.Node) (taints []string) {
	for _, taint := range node.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	slices.Sort(taints)
	return taints
}
