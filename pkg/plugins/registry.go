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
