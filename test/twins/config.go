package twins

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"
)

// Config is what both schedulers are configured with. The zero value has their defaults.
type Config struct {
	// Packing is MostAllocated, RequestedToCapacityRatio with a rising shape, or empty.
	Packing configv1.ScoringStrategyType `json:"packing,omitempty"`
	// Defaults are the listed default constraints.
	Defaults []Constraint `json:"defaults,omitempty"`

	// replicasApart sets replicaSpread, unless a Setting does. Only a remedy sets it.
	replicasApart bool
}

// Setting is an arg of one of Evenkeel's plugins.
type Setting struct {
	Plugin string `json:"plugin"`
	Arg    string `json:"arg"`
	// Value is JSON.
	Value string `json:"value"`
}

// File returns the scheduler's configuration file. Without settings, it suits both schedulers.
func (c Config) File(settings ...Setting) ([]byte, error) {
	var pluginConfig []configv1.PluginConfig
	add := func(name string, args runtime.RawExtension) {
		pluginConfig = append(pluginConfig, configv1.PluginConfig{Name: name, Args: args})
	}
	if c.Packing != "" {
		strategy := &configv1.ScoringStrategy{Type: c.Packing}
		if c.Packing == configv1.RequestedToCapacityRatio {
			strategy.RequestedToCapacityRatio = &configv1.RequestedToCapacityRatioParam{
				Shape: []configv1.UtilizationShapePoint{{Utilization: 0, Score: 0}, {Utilization: 100, Score: 10}},
			}
		}
		add("NodeResourcesFit", runtime.RawExtension{Object: &configv1.NodeResourcesFitArgs{ScoringStrategy: strategy}})
	}
	if len(c.Defaults) > 0 {
		args := &configv1.PodTopologySpreadArgs{DefaultingType: configv1.ListDefaulting, DefaultConstraints: constraintsOf(c.Defaults, nil)}
		add("PodTopologySpread", runtime.RawExtension{Object: args})
	}
	if c.replicasApart {
		settings = append([]Setting{{"TaintAwareSpread", "replicaSpread", `"Apart"`}}, settings...)
	}
	byPlugin := map[string]map[string]json.RawMessage{}
	for _, s := range settings {
		if byPlugin[s.Plugin] == nil {
			byPlugin[s.Plugin] = map[string]json.RawMessage{}
		}
		byPlugin[s.Plugin][s.Arg] = json.RawMessage(s.Value)
	}
	for _, plugin := range slices.Sorted(maps.Keys(byPlugin)) {
		args, err := json.Marshal(byPlugin[plugin])
		if err != nil {
			return nil, fmt.Errorf("the args of %s: %w", plugin, err)
		}
		add(plugin, runtime.RawExtension{Raw: args})
	}
	profiles, err := yaml.Marshal([]configv1.KubeSchedulerProfile{{SchedulerName: new(v1.DefaultSchedulerName), PluginConfig: pluginConfig}})
	return fmt.Appendf(nil, "apiVersion: %s\nkind: KubeSchedulerConfiguration\nprofiles:\n%s", configv1.SchemeGroupVersion, profiles), err
}
