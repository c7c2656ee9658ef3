package simulate

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"evenkeel.dev/evenkeel/internal/cli/scenario"
)

// jobsAndPods returns the UIDs of those that exist now.
func (v *view) jobsAndPods() sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, job := range v.jobs.list() {
		uids.Insert(job.UID)
	}
	for _, pod := range v.pods.list() {
		uids.Insert(pod.UID)
	}
	return uids
}

// finishHooks lets the running pods of Helm's hooks succeed. A simulated pod never ends by itself, so a helm
// command against a kept cluster would wait for them until its timeout. The Jobs and pods in reported are left
// running, as the report shows them.
func (c *cluster) finishHooks(ctx context.Context, reported sets.Set[types.UID]) error {
	var errs []error
	for _, pod := range c.view.pods.list() {
		if pod.Status.Phase != v1.PodRunning || pod.Spec.RestartPolicy == v1.RestartPolicyAlways {
			continue
		}
		if owner := c.view.jobOrSelf(pod); !metav1.HasAnnotation(*owner, scenario.HelmHook) || reported.Has(owner.UID) {
			continue
		}
		_, err := c.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, succeeded(pod), metav1.UpdateOptions{})
		if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// jobOrSelf returns the metadata of the pod's Job, or the pod's own if it has none.
func (v *view) jobOrSelf(pod *v1.Pod) *metav1.ObjectMeta {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		if job, ok := v.jobs.get(pod.Namespace, owner.Name); ok && job.UID == owner.UID {
			return &job.ObjectMeta
		}
	}
	return &pod.ObjectMeta
}

// succeeded returns a copy of a running pod in which every container has exited with status 0.
func succeeded(pod *v1.Pod) *v1.Pod {
	pod, now := pod.DeepCopy(), metav1.Now()
	pod.Status.Phase = v1.PodSucceeded
	for i := range pod.Status.Conditions {
		if condition := &pod.Status.Conditions[i]; condition.Type == v1.PodReady || condition.Type == v1.ContainersReady {
			condition.Status, condition.Reason, condition.LastTransitionTime = v1.ConditionFalse, "PodCompleted", now
		}
	}
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		status.Ready, status.Started = false, new(false)
		status.State = v1.ContainerState{Terminated: &v1.ContainerStateTerminated{Reason: "Completed", FinishedAt: now}}
	}
	return pod
}
