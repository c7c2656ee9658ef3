package plugins

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/scheduler/fastpath"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/health"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// inheritArgs tells Evenkeel's plugins what the profile's stock plugins were configured to do, so
// that an existing config keeps its meaning. It also tells PodDensity of TaintAwareSpread's workloadAware.
func inheritArgs(profile *configv1.KubeSchedulerProfile, altersScoring bool) {
	if stock := stockArgs[configv1.PodTopologySpreadArgs](profile, names.PodTopologySpread); stock.DefaultingType == configv1.ListDefaulting {
		constraints, _ := json.Marshal(stock.DefaultConstraints) // API types always marshal.
		defaultArgs(profile, spread.Name, map[string]json.RawMessage{"defaultingType": []byte(`"List"`), "defaultConstraints": constraints})
	}
	if packs(stockArgs[configv1.NodeResourcesFitArgs](profile, names.NodeResourcesFit).ScoringStrategy) {
		for _, plugin := range []string{spread.Name, density.Name, fastpath.Name} {
			defaultArgs(profile, plugin, map[string]json.RawMessage{"packing": []byte("true")})
		}
		defaultArgs(profile, health.Name, map[string]json.RawMessage{"cpuPercent": []byte("0"), "memoryPercent": []byte("0")})
	}
	if own := pluginConfig(profile, spread.Name); own != nil {
		// Faults are left for validation to report.
		if args, _ := spread.ParseArgs(&runtime.Unknown{Raw: own.Args.Raw}, nil); !args.IsWorkloadAware() {
			defaultArgs(profile, density.Name, map[string]json.RawMessage{"workloadAware": []byte("false")})
		}
	}
	if altersScoring {
		defaultArgs(profile, spread.Name, map[string]json.RawMessage{"replicaSpread": []byte(`"Score"`)})
	}
}

// packs reports whether a strategy prefers a fuller node, over any part of its range.
func packs(strategy *configv1.ScoringStrategy) bool {
	if strategy == nil {
		return false
	}
	if ratio := strategy.RequestedToCapacityRatio; strategy.Type == configv1.RequestedToCapacityRatio && ratio != nil {
		for i := 1; i < len(ratio.Shape); i++ {
			if ratio.Shape[i].Score > ratio.Shape[i-1].Score {
				return true
			}
		}
	}
	return strategy.Type == configv1.MostAllocated
}

// stockArgs returns the zero value if the profile has no such args.
func stockArgs[T configv1.PodTopologySpreadArgs | configv1.NodeResourcesFitArgs | configv1.NodeAffinityArgs](profile *configv1.KubeSchedulerProfile, plugin string) (args T) {
	if config := pluginConfig(profile, plugin); config != nil {
		if given, ok := any(config.Args.Object).(*T); ok {
			return *given
		}
	}
	return args
}

// defaultArgs adds fields to the args of an enabled plugin, unless those set any of them. Args that
// are malformed are left for validation to report.
func defaultArgs(profile *configv1.KubeSchedulerProfile, plugin string, fields map[string]json.RawMessage) {
	if !enablesAny(profile.Plugins, func(name string) bool { return name == plugin }) {
		return
	}
	var args map[string]json.RawMessage
	own := pluginConfig(profile, plugin)
	if own != nil && len(own.Args.Raw) > 0 && json.Unmarshal(own.Args.Raw, &args) != nil {
		return
	}
	for name, value := range args {
		if fields[name] == nil {
			fields[name] = value
		} else if string(value) != "null" {
			return
		}
	}
	raw, err := json.Marshal(fields)
	if err != nil {
		return
	}
	if own == nil {
		profile.PluginConfig = append(profile.PluginConfig, configv1.PluginConfig{Name: plugin})
		own = &profile.PluginConfig[len(profile.PluginConfig)-1]
	}
	own.Args = runtime.RawExtension{Raw: raw}
}
