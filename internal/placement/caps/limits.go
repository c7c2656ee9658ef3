// Package caps holds the rules for how many pods a node may hold, and which pods are exempt.
package caps

import (
	"fmt"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// The default cap follows the ceiling that AWS recommends for its own nodes.
const (
	defaultMaxPods      = 110
	defaultMaxPodsLarge = 250
	largeNodeCPUs       = 30
)

// Limits is what PodDensity's args mean for one node.
type Limits struct {
	// Cap is the most pods that the node may hold.
	Cap int
	// CapSource names the setting that decided Cap, for people to read: "PodDensity rules[0].maxPods".
	CapSource string
	// MaxStarting is 0 where the limit is off.
	MaxStarting int
	// ReservedMilliCPU and ReservedMemory, in bytes, are kept free of requests.
	ReservedMilliCPU, ReservedMemory int64
	// LabelError says why the node's max-pods label was ignored, if it was.
	LabelError error
}

// Settings are PodDensity's args of these names. A nil field is unset.
type Settings struct {
	MaxPods, PodsPerCore, MaxStarting *int32
	ReservedCPU, ReservedMemory       *resource.Quantity
}

// Of returns a node's limits. rule overrides the general settings, and rulePath names it, as in "rules[0].".
func Of(node *v1.Node, general, rule Settings, rulePath string) Limits {
	source := func(inRule bool, name string) string {
		if inRule {
			return "PodDensity " + rulePath + name
		}
		return "PodDensity " + name
	}

	cpus := CoreCount(node)
	l := Limits{Cap: defaultMaxPods, CapSource: "the default of PodDensity maxPods"}
	if cpus > largeNodeCPUs {
		l.Cap = defaultMaxPodsLarge
	}
	if n := override(general.MaxPods, rule.MaxPods); n != nil {
		l.Cap, l.CapSource = int(*n), source(rule.MaxPods != nil, "maxPods")
	}
	if n := override(general.PodsPerCore, rule.PodsPerCore); n != nil {
		if byCores := int64(*n) * cpus; byCores > 0 && byCores < int64(l.Cap) {
			l.Cap, l.CapSource = int(byCores), source(rule.PodsPerCore != nil, "podsPerCore")
		}
	}
	if value, ok := node.Labels[wellknown.MaxPodsLabel]; ok {
		if n, err := strconv.ParseUint(value, 10, 31); err == nil {
			l.Cap, l.CapSource = int(n), "the node label "+wellknown.MaxPodsLabel
		} else {
			l.LabelError = fmt.Errorf("label %s=%q is not a number of pods", wellknown.MaxPodsLabel, value)
		}
	}
	if n := node.Status.Allocatable.Pods().Value(); n < int64(l.Cap) {
		l.Cap, l.CapSource = int(n), "the kubelet's allocatable pods"
	}

	if n := override(general.MaxStarting, rule.MaxStarting); n != nil {
		l.MaxStarting = int(*n)
	}
	if q := override(general.ReservedCPU, rule.ReservedCPU); q != nil {
		l.ReservedMilliCPU = q.MilliValue()
	}
	if q := override(general.ReservedMemory, rule.ReservedMemory); q != nil {
		l.ReservedMemory = q.Value()
	}
	return l
}

func override[T any](base, rule *T) *T {
	if rule != nil {
		return rule
	}
	return base
}

// CoreCount counts CPUs as the kubelet does for its own podsPerCore: before any reservation.
func CoreCount(node *v1.Node) int64 {
	// Only a simulated node has less capacity than it can allocate.
	return max(node.Status.Capacity.Cpu().Value(), node.Status.Allocatable.Cpu().Value())
}

// Exempt reports whether PodDensity never refuses pod: it belongs to a DaemonSet, or is
// system-critical. Such a pod still counts against the limits for others.
func Exempt(pod *v1.Pod) bool {
	return corev1helpers.PodPriority(pod) >= scheduling.SystemCriticalPriority || workload.DaemonSetOf(pod) != nil
}
