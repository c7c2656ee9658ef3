package input

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

// removedPlugins has the successor of each plugin that an earlier kube-scheduler had.
var removedPlugins = map[string]string{
	"AzureDiskLimits":             names.NodeVolumeLimits,
	"CinderLimits":                names.NodeVolumeLimits,
	"EBSLimits":                   names.NodeVolumeLimits,
	"GCEPDLimits":                 names.NodeVolumeLimits,
	"NodeLabel":                   names.NodeAffinity,
	"NodePreferAvoidPods":         names.TaintToleration,
	"NodeResourcesLeastAllocated": names.NodeResourcesFit,
	"NodeResourcesMostAllocated":  names.NodeResourcesFit,
	"RequestedToCapacityRatio":    names.NodeResourcesFit,
	"SelectorSpread":              names.PodTopologySpread,
	"ServiceAffinity":             names.InterPodAffinity,
}

// leaveOutUnknownPlugins takes the plugins that this program lacks out of every profile, and says so in the Origin.
//
// A plugin of another build cannot run here, and the answer by all other rules is still of use, as it is without
// extenders. But a mistaken name would stop the real scheduler from starting, so in a file it is an error. An
// installed config is judged as it is: its build may have a plugin of any name, and the user cannot edit it here.
func (c *Config) leaveOutUnknownPlugins() error {
	known := intree.NewInTreeRegistry()
	if err := plugins.Register(known); err != nil {
		return err
	}
	for _, profile := range c.Scheduler.Profiles {
		unknown := pluginset.Unknown(profile.Plugins, known)
		for _, name := range unknown {
			if cure := cureFor(name, known); cure != "" && c.Origin.Source != FromInstall {
				return fmt.Errorf("the profile %s enables %s, and there is no such plugin; %s", profile.SchedulerName, name, cure)
			}
		}
		if len(unknown) > 0 {
			pluginset.Remove(profile.Plugins, unknown)
			c.Origin.addLeftOut(unknown)
			c.Origin.Warnings = append(c.Origin.Warnings, fmt.Sprintf(
				"Left out of the profile %s, as this program has no such plugin: %s. The real scheduler may refuse, prefer or evict otherwise; if it lacks one too, it does not start.",
				profile.SchedulerName, phrase.List(unknown, len(unknown))))
		}
		c.Origin.Warnings = append(c.Origin.Warnings, misnamedArgs(profile, known, unknown)...)
	}
	return nil
}

func (o *Origin) addLeftOut(plugins []string) {
	if len(plugins) > 0 {
		o.LeftOut = sets.List(sets.New(o.LeftOut...).Insert(plugins...))
	}
}

// misnamedArgs returns a warning for all args under a mistaken name. The scheduler starts with them, and passes them over.
func misnamedArgs(profile config.KubeSchedulerProfile, known frameworkruntime.Registry, leftOut []string) (warnings []string) {
	for _, args := range profile.PluginConfig {
		if known[args.Name] != nil || slices.Contains(leftOut, args.Name) {
			continue
		}
		if cure := cureFor(args.Name, known); cure != "" {
			warnings = append(warnings, fmt.Sprintf("The args for %s in the profile %s have no effect, as there is no such plugin; %s", args.Name, profile.SchedulerName, cure))
		}
	}
	return warnings
}

// cureFor returns a sentence on the known plugin that an unknown name stands for, or "" if it may be of another build.
func cureFor(name string, known frameworkruntime.Registry) string {
	if successor := removedPlugins[name]; successor != "" {
		return "kube-scheduler has replaced it with " + successor + "."
	}
	// Density is a part of PodDensity. A word as short as Gang may be a name of its own.
	const shortestPart = len("Health")
	for _, candidate := range slices.Sorted(maps.Keys(known)) {
		if phrase.IsTypoOf(name, candidate, 2) || len(name) >= shortestPart && strings.Contains(candidate, name) {
			return "did you mean " + candidate + "?"
		}
	}
	return ""
}
