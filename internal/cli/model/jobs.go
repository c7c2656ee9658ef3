package model

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// failsJob counts an eviction against a Job. If that fails the Job, or the pod's index, it ends those pods for good.
func (c *Cluster) failsJob(p *Pod, job *batchv1.Job) bool {
	w, action := p.Workload, onDisruption(job)
	if action == batchv1.PodFailurePolicyActionIgnore {
		return false
	}
	assign(c, &w.failures, w.failures+1)
	ended, why := w.Pods, ""
	switch {
	case action == batchv1.PodFailurePolicyActionFailJob:
		why = "its podFailurePolicy fails the Job when a pod is disrupted"
	case job.Status.Failed+w.failures > *job.Spec.BackoffLimit:
		why = "the lost pods count as failures, and take the Job past its backoffLimit"
	case action == batchv1.PodFailurePolicyActionFailIndex:
		ended, why = []*Pod{p}, "its podFailurePolicy fails the index of a pod that is disrupted"
	case ptr.Deref(job.Spec.BackoffLimitPerIndex, 1) == 0:
		ended, why = []*Pod{p}, "a lost pod counts as a failure, and takes its index past backoffLimitPerIndex"
	default:
		return false
	}
	cause := &Cause{Obstacle: BackoffLimit, Message: why}
	for _, pod := range ended {
		c.set(pod, state{cause: cause})
	}
	return true
}

// onDisruption returns the action of the first rule that matches the condition of an evicted pod.
func onDisruption(job *batchv1.Job) batchv1.PodFailurePolicyAction {
	for _, rule := range ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		if slices.ContainsFunc(rule.OnPodConditions, func(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return pattern.Type == v1.DisruptionTarget && pattern.Status == v1.ConditionTrue
		}) {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}
