package plugins

import (
	"context"
	"errors"
	"sync"

	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/recovery"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// Attach does for the plugins what the framework does not. Call it once, before the
// scheduler takes its first pod.
//
// It tells them when this process starts to lead. Without it they find out at the first pod, so an
// idle cluster keeps stale autoscaler taints until then.
//
// It drops a batch's hint if its spread score is stale. Without it, pods whose spread is only a
// score, as under the system defaults, are not batched.
//
// It spares the search for a node work that cannot change the result.
//
// It gives a pod that could not preempt the queueing hints of the filters that refused it in a dry
// run. Without it, such a pod can wait 5 minutes after a node's cap is raised.
//
// It keeps the scheduler's cache true through failed binds and a change of leader. Without it, a
// lost reply or a watch that lags can take a node past its cap. A scheduler with leader election
// also needs lease.Fence.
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

	schedulePod, batches := sched.SchedulePod, map[string]*batch{}
	for name := range sched.Profiles {
		batches[name] = &batch{}
	}
	sched.SchedulePod = func(ctx context.Context, f framework.Framework, state fwk.CycleState, pod *framework.QueuedPodInfo) (scheduler.ScheduleResult, error) {
		result, err := schedulePod(ctx, &search{Framework: f, batch: batches[f.ProfileName()]}, state, pod)
		if noFit, ok := errors.AsType[*framework.FitError](err); ok {
			refusal.KeepDiagnosis(state, &noFit.Diagnosis)
		}
		return result, err
	}

	// Last, so that the plugins start to lead only once the cache has caught up.
	recovery.Attach(sched)
}
