package plugins

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// Attach does for the plugins two things that the framework does not. Call it once, before the
// scheduler takes its first pod.
//
// It tells them when this process starts to lead. Without it they find out at the first pod, so an
// idle cluster keeps stale autoscaler taints until then.
//
// It drops a batch's hint if its spread score is stale. Without it, pods whose spread is only a
// score, as under the system defaults, are not batched.
func Attach(sched *scheduler.Scheduler) {
	var leaders []interface{ StartLeading() }
	for _, profile := range sched.Profiles {
		for _, plugin := range profile.EnqueueExtensions() {
			switch plugin := plugin.(type) {
			case interface{ StartLeading() }:
				leaders = append(leaders, plugin)
			case *spread.Plugin:
				plugin.PromiseFreshHints()
			}
		}
	}

	start := sync.OnceFunc(func() {
		for _, plugin := range leaders {
			plugin.StartLeading()
		}
	})
	// Only the leader takes from the queue, and only after its caches have synced.
	next := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		start()
		return next(logger)
	}

	schedulePod := sched.SchedulePod
	sched.SchedulePod = func(ctx context.Context, f framework.Framework, state fwk.CycleState, pod *framework.QueuedPodInfo) (scheduler.ScheduleResult, error) {
		return schedulePod(ctx, freshHints{f}, state, pod)
	}
}

// freshHints is a profile that gives no stale hint.
type freshHints struct{ framework.Framework }

func (f freshHints) GetNodeHint(ctx context.Context, pod *v1.Pod, signature fwk.PodSignature, state fwk.CycleState, cycle int64) string {
	hint := f.Framework.GetNodeHint(ctx, pod, signature, state, cycle)
	if spread.StaleHint(state) {
		return ""
	}
	return hint
}
