// Package plugins adds Evenkeel's plugins to a kube-scheduler build.
//
// To build a scheduler, use package app, which calls all of this. This package is for a program that
// creates a Scheduler itself, such as a test harness: pass Registry and the profiles of LoadConfig to
// scheduler.New, and then call Attach.
package plugins

import (
	"maps"

	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"evenkeel.dev/evenkeel/internal/scheduler/fastpath"
	"evenkeel.dev/evenkeel/pkg/plugins/batching"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/health"
	"evenkeel.dev/evenkeel/pkg/plugins/nominees"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// tierPlugins has the plugins that only give pods tiers in the order of preference, by name. Every
// profile gets them unless it disables them. docs/development.md shows how to write one.
var tierPlugins = frameworkruntime.Registry{health.Name: health.New}

// Registry returns Evenkeel's plugins, with their helpers: a TaintToleration that overlooks the
// autoscaler signal, the one for nominated pods' anti-affinity, and the switch of the fast path.
func Registry() frameworkruntime.Registry {
	registry := frameworkruntime.Registry{
		batching.Name:               batching.New,
		fastpath.Name:               fastpath.New,
		spread.Name:                 spread.New,
		density.Name:                density.New,
		density.TaintTolerationName: density.NewTaintToleration,
		nominees.Name:               nominees.New,
		preemption.Name:             preemption.New,
	}
	maps.Copy(registry, tierPlugins)
	return registry
}

// Register adds the plugins to a registry. It is an option of kube-scheduler's command.
func Register(registry frameworkruntime.Registry) error {
	return registry.Merge(Registry())
}
