package audit

import (
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// hasDescheduler reports whether a pod, a Job or a controller with replicas runs the descheduler. Finished pods
// and Jobs count, since it is often a CronJob, and only files may hold those.
func (a *auditor) hasDescheduler() bool {
	for _, job := range a.Jobs {
		if isDescheduler(&job.Spec.Template.Spec) {
			return true
		}
	}
	for _, cron := range a.CronJobs {
		if !ptr.Deref(cron.Spec.Suspend, false) && isDescheduler(&cron.Spec.JobTemplate.Spec.Template.Spec) {
			return true
		}
	}
	return slices.ContainsFunc(a.Pods, func(pod *v1.Pod) bool { return isDescheduler(&pod.Spec) }) ||
		slices.ContainsFunc(a.workloads.sorted, func(w *workload) bool {
			return w.template != nil && ptr.Deref(w.replicas, 1) > 0 && isDescheduler(&w.template.Spec)
		})
}

// isDescheduler goes by the container's name too, since a mirrored image may have any name.
func isDescheduler(spec *v1.PodSpec) bool {
	for i := range spec.Containers {
		if c := &spec.Containers[i]; strings.Contains(c.Name, "descheduler") || strings.Contains(path.Base(c.Image), "descheduler") {
			return true
		}
	}
	return false
}
