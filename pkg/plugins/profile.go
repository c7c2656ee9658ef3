package plugins

import (
	"maps"
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	upstreamv1 "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/scheduler/fastpath"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/batching"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/nominees"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

const allPlugins = "*"

// wire puts the plugins in a profile that already has upstream's defaults.
func wire(profile *configv1.KubeSchedulerProfile) {
	plugins := profile.Plugins
	replace(profile, names.TaintToleration, density.TaintTolerationName)
	replace(profile, names.PodTopologySpread, spread.Name)
	replace(profile, names.DefaultPreemption, preemption.Name)

	multi := &plugins.MultiPoint
	for _, name := range slices.Sorted(maps.Keys(tierPlugins)) {
		wireTiers(plugins, name)
	}
	if now := converted(plugins); pluginset.Runs(now, now.Filter, names.InterPodAffinity) {
		enableLast(multi, nominees.Name)
	}
	enableLast(multi, fastpath.Name)
	// A profile that lists all its plugins, and batching among them, asks for the speed that the fast path now gives.
	if has(multi.Enabled, batching.Name) && !has(multi.Enabled, fastpath.Name) && !has(multi.Disabled, fastpath.Name) {
		multi.Enabled = append(multi.Enabled, configv1.Plugin{Name: fastpath.Name})
	}
	// Density filters last, so that its refusal means that nothing else is in the way, and its
	// PostFilter runs only when preemption has not helped.
	enableLast(multi, density.Name)
	// A stock config that lists its own preFilters does not know that density's Filter needs one.
	if now, pre := converted(plugins), &plugins.PreFilter; pluginset.CapsPods(now) && !pluginset.Runs(now, now.PreFilter, density.Name) && !has(pre.Disabled, density.Name) {
		pre.Enabled = append(pre.Enabled, configv1.Plugin{Name: density.Name})
	}

	// Spread has to bind before the default binder does, and to stop a needless preemption.
	moveAhead(multi, spread.Name, preemption.Name, names.DefaultPreemption, names.DefaultBinder)
	if has(multi.Enabled, spread.Name) {
		enableAhead(&plugins.PostFilter, spread.Name, preemption.Name, names.DefaultPreemption)
		enableAhead(&plugins.Bind, spread.Name, names.DefaultBinder)
	}

	// Where preemption cannot act, it must not offer to displace a placeholder.
	if now := converted(plugins); has(multi.Enabled, preemption.Name) && !pluginset.Runs(now, now.PostFilter, preemption.Name) && !has(plugins.PreFilter.Disabled, preemption.Name) {
		plugins.PreFilter.Disabled = append(plugins.PreFilter.Disabled, configv1.Plugin{Name: preemption.Name})
	}
}

// wireTiers enables a plugin that only gives pods tiers, unless the profile disables it.
func wireTiers(plugins *configv1.Plugins, name string) {
	multi := &plugins.MultiPoint
	if enableLast(multi, name); !has(multi.Enabled, name) {
		return
	}
	// A cycle that fails only for a tier must not reach preemption.
	moveAhead(multi, name, preemption.Name, names.DefaultPreemption)
	enableAhead(&plugins.PostFilter, name, preemption.Name, names.DefaultPreemption)
	// In a profile that lists its own filters, tiers that no Filter keeps would still outrank those of other plugins.
	if now := converted(plugins); !pluginset.Runs(now, now.Filter, name) && !has(plugins.PreFilter.Disabled, name) {
		plugins.PreFilter.Disabled = append(plugins.PreFilter.Disabled, configv1.Plugin{Name: name})
	}
}

// replace gives ours the stock plugin's place, weight and exclusions at every extension point.
// A profile that disables ours keeps the stock plugin. One that disables the stock plugin wants
// neither, unless it enables or configures ours.
func replace(profile *configv1.KubeSchedulerProfile, stock, ours string) {
	multi := &profile.Plugins.MultiPoint
	points := upstream.ExtensionPoints(profile.Plugins)
	asksForStock := func(set *configv1.PluginSet) bool { return has(set.Disabled, ours) && has(set.Enabled, stock) }
	if has(multi.Disabled, ours) || slices.ContainsFunc(points, asksForStock) {
		return
	}
	for _, set := range append(points, multi) {
		i, j := indexOf(set.Enabled, stock), indexOf(set.Enabled, ours)
		if i < 0 {
			continue
		}
		set.Enabled[i].Name = ours
		if j >= 0 {
			if weight := set.Enabled[j].Weight; weight != nil {
				set.Enabled[i].Weight = weight
			}
			set.Enabled = slices.Delete(set.Enabled, j, j+1)
		}
	}
	for _, set := range points {
		if has(set.Disabled, stock) && !has(set.Disabled, ours) && !has(set.Enabled, ours) {
			set.Disabled = append(set.Disabled, configv1.Plugin{Name: ours})
		}
	}
	if has(multi.Disabled, stock) && !has(multi.Enabled, ours) && pluginConfig(profile, ours) != nil {
		multi.Enabled = append(multi.Enabled, configv1.Plugin{Name: ours})
	}
}

func enablesAny(plugins *configv1.Plugins, matches func(name string) bool) bool {
	return slices.ContainsFunc(append(upstream.ExtensionPoints(plugins), &plugins.MultiPoint), func(set *configv1.PluginSet) bool {
		return slices.ContainsFunc(set.Enabled, func(p configv1.Plugin) bool { return matches(p.Name) })
	})
}

// enableLast moves a plugin to the end of the set, or adds it there unless the set disables it.
func enableLast(set *configv1.PluginSet, name string) {
	if i := indexOf(set.Enabled, name); i >= 0 {
		entry := set.Enabled[i]
		set.Enabled = append(slices.Delete(set.Enabled, i, i+1), entry)
	} else if indexOf(set.Disabled, name, allPlugins) < 0 {
		set.Enabled = append(set.Enabled, configv1.Plugin{Name: name})
	}
}

// moveAhead puts an enabled plugin before the first of the others.
func moveAhead(set *configv1.PluginSet, name string, others ...string) {
	from, to := indexOf(set.Enabled, name), indexOf(set.Enabled, others...)
	if to >= 0 && from > to {
		entry := set.Enabled[from]
		set.Enabled = slices.Insert(slices.Delete(set.Enabled, from, from+1), to, entry)
	}
}

// enableAhead keeps a plugin first at an extension point that names one of the others, which would
// otherwise run before all multiPoint plugins.
func enableAhead(set *configv1.PluginSet, name string, others ...string) {
	if indexOf(set.Enabled, others...) >= 0 && !has(set.Enabled, name) && !has(set.Disabled, name) {
		set.Enabled = append(set.Enabled, configv1.Plugin{Name: name})
	}
	moveAhead(set, name, others...)
}

// converted returns a copy of the plugins in the scheduler's internal version.
func converted(plugins *configv1.Plugins) *config.Plugins {
	var internal config.Plugins
	// The conversion only copies names and weights, and cannot fail.
	_ = upstreamv1.Convert_v1_Plugins_To_config_Plugins(plugins, &internal, nil)
	return &internal
}

func has(plugins []configv1.Plugin, name string) bool { return indexOf(plugins, name) >= 0 }

func indexOf(plugins []configv1.Plugin, anyOf ...string) int {
	return slices.IndexFunc(plugins, func(p configv1.Plugin) bool { return slices.Contains(anyOf, p.Name) })
}

func pluginConfig(profile *configv1.KubeSchedulerProfile, name string) *configv1.PluginConfig {
	for i := range profile.PluginConfig {
		if profile.PluginConfig[i].Name == name {
			return &profile.PluginConfig[i]
		}
	}
	return nil
}
