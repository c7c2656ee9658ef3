// Package plugins adds Evenkeel's plugins to a kube-scheduler build.
//
// A build on upstream's command needs the registry and the defaults:
//
//	plugins.InstallDefaults()
//	command := app.NewSchedulerCommand(plugins.Register)
//
// A build that creates its own scheduler passes Registry and the profiles of LoadConfig to
// scheduler.New, and then calls Attach.
package plugins

import (
	"sync"

	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"evenkeel.dev/evenkeel/pkg/plugins/batching"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// Registry returns the three plugins and their two helpers: a TaintToleration that overlooks the
// autoscaler signal, and the one that widens batches.
func Registry() frameworkruntime.Registry {
	return frameworkruntime.Registry{
		batching.Name:               batching.New,
		spread.Name:                 spread.New,
		density.Name:                density.New,
		density.TaintTolerationName: density.NewTaintToleration,
		preemption.Name:             preemption.New,
	}
}

// Register adds the plugins to a registry. It serves as an option of app.NewSchedulerCommand.
func Register(registry frameworkruntime.Registry) error {
	return registry.Merge(Registry())
}

// leaderPlugin has work that only the leading scheduler may do.
type leaderPlugin interface{ StartLeading() }

// Attach tells the plugins when this process starts to lead, which the framework does not. Without
// it they find out at the first pod, so an idle cluster keeps stale autoscaler taints until then.
// Call it before the scheduler runs.
func Attach(sched *scheduler.Scheduler) {
	start := sync.OnceFunc(func() {
		for _, profile := range sched.Profiles {
			for _, plugin := range profile.EnqueueExtensions() {
				if leader, ok := plugin.(leaderPlugin); ok {
					leader.StartLeading()
				}
			}
		}
	})
	// Only the leader takes from the queue, and only after its caches have synced.
	next := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		start()
		return next(logger)
	}
}
