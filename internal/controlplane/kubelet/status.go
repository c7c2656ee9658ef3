package kubelet

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
)

// MarkRunning gives pod the status of one that started, and became ready, at the given time. Its
// readiness gates pass too.
func MarkRunning(pod *v1.Pod, since time.Time) {
	at := metav1.NewTime(since)
	pod.Status.Phase = v1.PodRunning
	pod.Status.StartTime = &at
	if _, scheduled := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); scheduled == nil {
		setCondition(pod, v1.PodScheduled, v1.ConditionTrue, at)
	}
	for _, condition := range []v1.PodConditionType{v1.PodInitialized, v1.ContainersReady, v1.PodReady} {
		setCondition(pod, condition, v1.ConditionTrue, at)
	}
	for _, gate := range pod.Spec.ReadinessGates {
		setCondition(pod, gate.ConditionType, v1.ConditionTrue, at)
	}
	pod.Status.ContainerStatuses = make([]v1.ContainerStatus, len(pod.Spec.Containers))
	for i := range pod.Spec.Containers {
		pod.Status.ContainerStatuses[i] = v1.ContainerStatus{
			Name:    pod.Spec.Containers[i].Name,
			Image:   pod.Spec.Containers[i].Image,
			Ready:   true,
			Started: ptr.To(true),
			State:   v1.ContainerState{Running: &v1.ContainerStateRunning{StartedAt: at}},
		}
	}
}

// markStopped gives pod the status of one whose containers were ended by SIGTERM.
func markStopped(pod *v1.Pod, now time.Time) {
	const exitOnSIGTERM = 143
	at := metav1.NewTime(now)
	pod.Status.Phase = v1.PodFailed
	setCondition(pod, v1.ContainersReady, v1.ConditionFalse, at)
	setCondition(pod, v1.PodReady, v1.ConditionFalse, at)
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		status.Ready, status.Started = false, ptr.To(false)
		status.State = v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: exitOnSIGTERM, FinishedAt: at}}
	}
}

func setCondition(pod *v1.Pod, kind v1.PodConditionType, status v1.ConditionStatus, at metav1.Time) {
	condition := v1.PodCondition{Type: kind, Status: status, LastTransitionTime: at}
	if i, _ := podutil.GetPodCondition(&pod.Status, kind); i >= 0 {
		pod.Status.Conditions[i] = condition
		return
	}
	pod.Status.Conditions = append(pod.Status.Conditions, condition)
}
