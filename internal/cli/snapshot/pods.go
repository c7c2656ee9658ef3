package snapshot

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// IsActive reports whether a pod is neither finished nor terminating.
func IsActive(pod *v1.Pod) bool { return pod.DeletionTimestamp == nil && !podutil.IsPodTerminal(pod) }

// IsStatic reports whether a pod is the mirror of a static pod, which a kubelet runs from a file.
func IsStatic(pod *v1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, v1.MirrorPodAnnotationKey)
}

// HasController reports whether a pod's controller is of that kind.
func HasController(pod *v1.Pod, kind string) bool {
	return workload.ControllerOf(pod, kind) != nil
}

// ComesWithNode reports whether a pod is static or a DaemonSet's. Such a pod cannot move to another
// node, and a new node of the same kind would have one too.
func ComesWithNode(pod *v1.Pod) bool { return IsStatic(pod) || HasController(pod, "DaemonSet") }
