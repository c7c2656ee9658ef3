package density

import (
	"time"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// isStarting is false for a nominated pod, which has no node name.
func isStarting(pod *v1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && !podutil.IsPodReady(pod)
}

// boundAt returns when pod got its node, or false if its binding is still under way.
func (m *monitor) boundAt(pod *v1.Pod) (time.Time, bool) {
	if at, ok := scheduledAt(pod); ok {
		return at, true
	}
	// The pod is either assumed, or was created with its node name. Only the informer knows which.
	stored, err := m.pods.Pods(pod.Namespace).Get(pod.Name)
	if err != nil || stored.UID != pod.UID || stored.Spec.NodeName == "" {
		return time.Time{}, false
	}
	if at, ok := scheduledAt(stored); ok {
		return at, true
	}
	return stored.CreationTimestamp.Time, true
}

func scheduledAt(pod *v1.Pod) (time.Time, bool) {
	_, c := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	if c == nil || c.Status != v1.ConditionTrue || c.LastTransitionTime.IsZero() {
		return time.Time{}, false
	}
	return c.LastTransitionTime.Time, true
}
