package invariant

import (
	"fmt"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const systemCritical = 2_000_000_000

func conditionOf(pod *v1.Pod, kind v1.PodConditionType) v1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return v1.PodCondition{}
}

func ready(pod *v1.Pod) bool { return conditionOf(pod, v1.PodReady).Status == v1.ConditionTrue }

func priority(pod *v1.Pod) int32 { return ptr.Deref(pod.Spec.Priority, 0) }

func exempt(pod *v1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return priority(pod) >= systemCritical || owner != nil && owner.Kind == "DaemonSet"
}

func selects(namespace string, selector *metav1.LabelSelector, pod *v1.Pod) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && pod.Namespace == namespace && parsed.Matches(labels.Set(pod.Labels))
}

func hardConstraints(pod *v1.Pod) []v1.TopologySpreadConstraint {
	return slices.DeleteFunc(slices.Clone(pod.Spec.TopologySpreadConstraints), func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable != v1.DoNotSchedule
	})
}

// reaches reports whether a node exists, and has the labels that pod needs.
func reaches(node *v1.Node, pod *v1.Pod) bool {
	if node == nil || !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels)) {
		return false
	}
	return !slices.ContainsFunc(hardConstraints(pod), func(c v1.TopologySpreadConstraint) bool {
		return !labels.Set(node.Labels).Has(c.TopologyKey)
	})
}

// admits reports whether pod could use a node that was empty.
func admits(node *v1.Node, pod *v1.Pod) bool {
	if !reaches(node, pod) {
		return false
	}
	taints := slices.Clone(node.Spec.Taints)
	if node.Spec.Unschedulable {
		taints = append(taints, v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule})
	}
	return !slices.ContainsFunc(taints, func(taint v1.Taint) bool {
		tolerates := func(t v1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, false) }
		return taint.Effect != v1.TaintEffectPreferNoSchedule && taint.Key != wellknown.FullTaint && !slices.ContainsFunc(pod.Spec.Tolerations, tolerates)
	})
}

func (c *Checker) capOf(node *v1.Node) int {
	limit, err := strconv.Atoi(node.Labels[wellknown.MaxPodsLabel])
	if err != nil || limit < 0 {
		limit = c.defaultCap
	}
	return min(limit, int(node.Status.Allocatable.Pods().Value()))
}

// lacks names what a node would run out of with p beside the others, or is empty.
func (c *Checker) lacks(node *v1.Node, others []*pod, p *pod) string {
	if limit := c.capOf(node); len(others) >= limit && !exempt(p.Pod) {
		return fmt.Sprintf("cap of %d", limit)
	}
	for _, container := range p.Spec.Containers {
		for name, request := range container.Resources.Requests {
			free := node.Status.Allocatable[name].DeepCopy()
			for _, q := range append(slices.Clip(others), p) {
				for _, container := range q.Spec.Containers {
					free.Sub(container.Resources.Requests[name])
				}
			}
			if !request.IsZero() && free.Sign() < 0 {
				return "allocatable " + string(name)
			}
		}
	}
	return ""
}
