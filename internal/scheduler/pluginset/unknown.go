package pluginset

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// everyPoint returns all extension points, and multiPoint.
func everyPoint(p *config.Plugins) []*config.PluginSet {
	return []*config.PluginSet{
		&p.PreEnqueue, &p.QueueSort, &p.PreFilter, &p.Filter, &p.PostFilter, &p.PreScore, &p.Score, &p.Reserve,
		&p.Permit, &p.PreBind, &p.Bind, &p.PostBind, &p.PlacementGenerate, &p.PlacementScore, &p.PodGroupPostFilter, &p.MultiPoint,
	}
}

// Unknown returns the enabled plugins that the registry lacks, in name order.
func Unknown(plugins *config.Plugins, known frameworkruntime.Registry) []string {
	unknown := sets.New[string]()
	for _, point := range everyPoint(plugins) {
		for _, plugin := range point.Enabled {
			if known[plugin.Name] == nil {
				unknown.Insert(plugin.Name)
			}
		}
	}
	return sets.List(unknown)
}

// Remove takes plugins out of every extension point. A profile cannot do without a queue sort and a binder, so the
// stock ones come back where those plugins had replaced them.
func Remove(plugins *config.Plugins, removed []string) {
	for _, point := range everyPoint(plugins) {
		point.Enabled = slices.DeleteFunc(point.Enabled, func(p config.Plugin) bool { return slices.Contains(removed, p.Name) })
	}
	for name, point := range map[string]*config.PluginSet{names.PrioritySort: &plugins.QueueSort, names.DefaultBinder: &plugins.Bind} {
		if !Runs(plugins, *point, name) {
			point.Enabled = append(point.Enabled, config.Plugin{Name: name})
		}
	}
}
