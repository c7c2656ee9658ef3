// Package stock configures kube-scheduler for a comparison with Evenkeel.
package stock

import (
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	upstreamv1 "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// SameConfig returns a configuration from plugins.LoadConfig as kube-scheduler would run it. The stock plugins
// are back in the place of Evenkeel's, with their weights. Evenkeel's other plugins are gone, and so are all args of
// its plugins but the default spread constraints. The profiles' names, the stock plugins' args and the extenders are
// kept. cfg is not changed.
func SameConfig(cfg *config.KubeSchedulerConfiguration) (*config.KubeSchedulerConfiguration, error) {
	cfg, ours := cfg.DeepCopy(), plugins.Registry()
	for i := range cfg.Profiles {
		profile := &cfg.Profiles[i]
		spreads := pluginset.Runs(profile.Plugins, profile.Plugins.Filter, spread.Name)
		var versioned configv1.Plugins
		if err := upstreamv1.Convert_config_Plugins_To_v1_Plugins(profile.Plugins, &versioned, nil); err != nil {
			return nil, err
		}
		restorePlugins(&versioned, ours)
		if err := upstreamv1.Convert_v1_Plugins_To_config_Plugins(&versioned, profile.Plugins, nil); err != nil {
			return nil, err
		}
		if err := addDefaultArgs(profile); err != nil {
			return nil, err
		}
		if spreads {
			shareDefaultConstraints(profile)
		}
		profile.PluginConfig = slices.DeleteFunc(profile.PluginConfig, func(c config.PluginConfig) bool { return ours[c.Name] != nil })
	}
	return cfg, nil
}

func restorePlugins(p *configv1.Plugins, ours frameworkruntime.Registry) {
	placing := []*configv1.PluginSet{&p.MultiPoint, &p.PreFilter, &p.Filter, &p.PreScore, &p.Score}
	for _, swap := range []struct {
		ours, stock string
		// points are where the stock plugin can run. Evenkeel's run at more.
		points []*configv1.PluginSet
	}{
		{density.TaintTolerationName, names.TaintToleration, placing},
		{spread.Name, names.PodTopologySpread, placing},
		{preemption.Name, names.DefaultPreemption, []*configv1.PluginSet{&p.MultiPoint, &p.PreEnqueue, &p.PostFilter, &p.PodGroupPostFilter}},
	} {
		for _, set := range swap.points {
			if i := indexOf(set.Enabled, swap.ours); i >= 0 && indexOf(set.Enabled, swap.stock) < 0 {
				set.Enabled[i].Name = swap.stock
			}
		}
	}
	isOurs := func(plugin configv1.Plugin) bool { return ours[plugin.Name] != nil }
	for _, set := range append(upstream.ExtensionPoints(p), &p.MultiPoint) {
		set.Enabled, set.Disabled = slices.DeleteFunc(set.Enabled, isOurs), slices.DeleteFunc(set.Disabled, isOurs)
	}
}

func indexOf(list []configv1.Plugin, name string) int {
	return slices.IndexFunc(list, func(p configv1.Plugin) bool { return p.Name == name })
}

// addDefaultArgs is for a profile that disabled a stock plugin in favour of Evenkeel's, and so has no args for it.
func addDefaultArgs(profile *config.KubeSchedulerProfile) error {
	defaults, err := latest.Default()
	if err != nil {
		return err
	}
	for _, usual := range defaults.Profiles[0].PluginConfig {
		if !slices.ContainsFunc(profile.PluginConfig, func(c config.PluginConfig) bool { return c.Name == usual.Name }) {
			profile.PluginConfig = append(profile.PluginConfig, usual)
		}
	}
	return nil
}

// shareDefaultConstraints gives PodTopologySpread those of TaintAwareSpread, or else the stock scheduler would be
// judged by constraints that it never had.
func shareDefaultConstraints(profile *config.KubeSchedulerProfile) {
	own, _ := spread.ParseArgs(pluginset.Args(profile, spread.Name), nil) // LoadConfig has reported any fault.
	args, ok := pluginset.Args(profile, names.PodTopologySpread).(*config.PodTopologySpreadArgs)
	if ok && own.DefaultingType == config.ListDefaulting {
		args.DefaultingType, args.DefaultConstraints = own.DefaultingType, own.DefaultConstraints
	}
}
