// Package priority holds the rules for a pod's priority, and for what it entitles the pod to.
package priority

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	schedulinghelpers "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	"k8s.io/utils/ptr"
)

// Classes are a cluster's PriorityClasses by name. The empty name has the global default, if there is one.
type Classes map[string]*schedulingv1.PriorityClass

// NewClasses adds the system classes, which every API server has. Of several global defaults, it
// takes the lowest, as admission does.
func NewClasses(stored []*schedulingv1.PriorityClass) Classes {
	classes := Classes{}
	for _, class := range slices.Concat(schedulinghelpers.SystemPriorityClasses(), stored) {
		classes[class.Name] = class
		if other := classes[""]; class.GlobalDefault && (other == nil || class.Value < other.Value) {
			classes[""] = class
		}
	}
	return classes
}

// Of returns the priority that a pod has, or would get from admission. known is false if the pod
// names a class that does not exist.
func (c Classes) Of(spec *v1.PodSpec) (priority int32, known bool) {
	if spec.Priority != nil {
		return *spec.Priority, true
	}
	if class := c[spec.PriorityClassName]; class != nil {
		return class.Value, true
	}
	return 0, spec.PriorityClassName == ""
}

// Admit gives a pod that has no priority yet its class's name, priority and preemption policy.
func (c Classes) Admit(spec *v1.PodSpec) {
	if class := c[spec.PriorityClassName]; class != nil && spec.Priority == nil {
		spec.PriorityClassName, spec.Priority = class.Name, new(class.Value)
		spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, class.PreemptionPolicy)
	}
}

// MayPreempt reports whether the pod's preemptionPolicy lets it evict others.
func MayPreempt(pod *v1.Pod) bool {
	return ptr.Deref(pod.Spec.PreemptionPolicy, v1.PreemptLowerPriority) != v1.PreemptNever
}

// YieldsTo reports whether pod has to leave room for a nominated pod. As in the framework, that is
// any other pod of equal or higher priority.
func YieldsTo(pod, nominated *v1.Pod) bool {
	return nominated.UID != pod.UID && corev1helpers.PodPriority(nominated) >= corev1helpers.PodPriority(pod)
}
