// Package pluginset names Evenkeel's plugins, and reads from a profile which of them run.
package pluginset

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
)

// The plugins' names, for the code that may not import them.
const (
	Spread  = "TaintAwareSpread"
	Density = "PodDensity"
)

// Runs reports whether a plugin runs at an extension point of plugins, such as plugins.Filter.
func Runs(plugins *config.Plugins, point config.PluginSet, name string) bool {
	has := func(list []config.Plugin, name string) bool {
		return slices.ContainsFunc(list, func(p config.Plugin) bool { return p.Name == name })
	}
	return has(point.Enabled, name) || has(plugins.MultiPoint.Enabled, name) && !has(point.Disabled, name) && !has(point.Disabled, "*")
}

// CapsPods reports whether PodDensity filters in the profile.
func CapsPods(plugins *config.Plugins) bool { return Runs(plugins, plugins.Filter, Density) }

// Args returns a plugin's args in the profile, or nil if there are none.
func Args(profile *config.KubeSchedulerProfile, name string) runtime.Object {
	for _, plugin := range profile.PluginConfig {
		if plugin.Name == name {
			return plugin.Args
		}
	}
	return nil
}
