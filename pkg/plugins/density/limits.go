package density

import (
	"fmt"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// The default cap follows the ceiling that AWS recommends for its own nodes.
const (
	defaultMaxPods      = 110
	defaultMaxPodsLarge = 250
	largeNodeCPUs       = 30
)

// Limits is what the args mean for one node.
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

// Cap returns the most pods that node may hold.
func (a Args) Cap(node *v1.Node) int {
	return a.Limits(node).Cap
}

// Limits returns the limits of node, whatever the mode.
func (a Args) Limits(node *v1.Node) Limits {
	rule, rulePath := a.ruleFor(node)
	source := func(inRule bool, name string) string {
		if inRule {
			return Name + " " + rulePath + name
		}
		return Name + " " + name
	}

	cpus := coreCount(node)
	l := Limits{Cap: defaultMaxPods, CapSource: "the default of PodDensity maxPods"}
	if cpus > largeNodeCPUs {
		l.Cap = defaultMaxPodsLarge
	}
	if n := override(a.MaxPods, rule.MaxPods); n != nil {
		l.Cap, l.CapSource = int(*n), source(rule.MaxPods != nil, "maxPods")
	}
	if n := override(a.PodsPerCore, rule.PodsPerCore); n != nil {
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

	if n := override(a.MaxStarting, rule.MaxStarting); n != nil {
		l.MaxStarting = int(*n)
	}
	if q := override(a.Reserved.CPU, rule.Reserved.CPU); q != nil {
		l.ReservedMilliCPU = q.MilliValue()
	}
	if q := override(a.Reserved.Memory, rule.Reserved.Memory); q != nil {
		l.ReservedMemory = q.Value()
	}
	return l
}

// ruleFor returns the settings of the first rule that matches node, and the prefix of their field
// paths. With no match, all the settings are unset.
func (a Args) ruleFor(node *v1.Node) (Settings, string) {
	for i, rule := range a.Rules {
		selector := rule.selector
		if selector == nil {
			var err error
			if selector, err = metav1.LabelSelectorAsSelector(rule.NodeSelector); err != nil {
				continue // Only in Args that did not come from ParseArgs.
			}
		}
		if selector.Matches(labels.Set(node.Labels)) {
			return rule.Settings, "rules[" + strconv.Itoa(i) + "]."
		}
	}
	return Settings{}, ""
}

func override[T any](base, rule *T) *T {
	if rule != nil {
		return rule
	}
	return base
}

// coreCount counts CPUs as the kubelet does for its own podsPerCore: before any reservation.
func coreCount(node *v1.Node) int64 {
	// Only a simulated node has less capacity than it can allocate.
	return max(node.Status.Capacity.Cpu().Value(), node.Status.Allocatable.Cpu().Value())
}

// Exempt reports whether PodDensity never refuses pod: it belongs to a DaemonSet, or is
// system-critical. Such a pod still counts against the limits for others.
func Exempt(pod *v1.Pod) bool {
	return corev1helpers.PodPriority(pod) >= scheduling.SystemCriticalPriority || daemonSetOf(pod) != nil
}

func daemonSetOf(pod *v1.Pod) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "DaemonSet" {
		return owner
	}
	return nil
}
