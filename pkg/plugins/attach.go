package plugins

import (
	"context"

	"k8s.io/kubernetes/pkg/scheduler"

	"evenkeel.dev/evenkeel/internal/scheduler/fastpath"
	"evenkeel.dev/evenkeel/internal/scheduler/recovery"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// Attach does for the plugins what the framework cannot. Call it once, before the scheduler runs.
// The command of package app does.
//
// Without it, a lost reply to a bind or a change of leader can take a node past its cap, a pod can
// wait 5 minutes for a retry, and scheduling is slower.
func Attach(sched *scheduler.Scheduler) {
	takeShortcuts(sched)
	fastpath.Attach(sched, roles())
	upstream.ExposeDiagnosis(sched)
	recovery.SettleFailedBinds(sched)
	recovery.RetryAfterNodeDeletion(sched)
	// In this order, the plugins start to lead only once the cache has caught up.
	announceLeading(sched)
	recovery.CatchUpAfterFailover(sched)
}

// announceLeading tells the plugins when this process starts to lead. Otherwise they find out at the
// first pod, and an idle cluster keeps stale autoscaler taints until then.
func announceLeading(sched *scheduler.Scheduler) {
	upstream.BeforeFirstPod(sched, func(context.Context) bool {
		for _, profile := range sched.Profiles {
			for _, plugin := range upstream.PluginsOf(profile) {
				if leader, ok := plugin.(interface{ StartLeading() }); ok {
					leader.StartLeading()
				}
			}
		}
		return true
	})
}
