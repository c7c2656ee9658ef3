package fastpath

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// profile is the plugins of one of the scheduler's profiles by their roles, and what they have said so far.
type profile struct {
	*plugin
	// obstacle names a plugin that keeps all pods off the fast path, if there is one.
	obstacle reason

	filters map[string]FilterRole
	scores  map[string]scorer
	// limiter is nil in a profile without one.
	limiter Limiter

	shapes *shapes
	images *images
}

// scorer is a plugin that scores.
type scorer struct {
	role   ScoreRole
	weight int
	// normalizer is set if the role is Normalized.
	normalizer fwk.ScoreExtensions
}

func newProfile(f framework.Framework, pl *plugin, roles map[string]Role) *profile {
	p := &profile{plugin: pl, filters: map[string]FilterRole{}, scores: map[string]scorer{}, shapes: newShapes(), images: newImages()}
	enabled, byName := f.ListPlugins(), upstream.PluginsOf(f)
	for _, listed := range slices.Concat(enabled.PreFilter.Enabled, enabled.Filter.Enabled, enabled.PreScore.Enabled, enabled.Score.Enabled) {
		name := listed.Name
		role, usable := roles[name]
		switch role.Filter {
		case Limits:
			p.limiter, usable = byName[name].(Limiter)
		case Tiers, Spread:
			// Tiers that no Filter keeps are half in force, in a way that Sets do not follow.
			usable = has(enabled.PreFilter, name) == has(enabled.Filter, name)
		}
		if !usable {
			p.obstacle = reason(name)
			return p
		}
	}
	for _, listed := range enabled.Filter.Enabled {
		p.filters[listed.Name] = roles[listed.Name].Filter
	}
	for _, listed := range enabled.Score.Enabled {
		s := scorer{role: roles[listed.Name].Score, weight: int(listed.Weight)}
		if plugin, ok := byName[listed.Name].(fwk.ScorePlugin); ok {
			s.normalizer = plugin.ScoreExtensions()
		}
		if s.role == Normalized && s.normalizer == nil || s.role == Summed && s.normalizer != nil {
			p.obstacle = reason(listed.Name)
		}
		p.scores[listed.Name] = s
	}
	return p
}

func has(point config.PluginSet, name string) bool {
	return slices.ContainsFunc(point.Enabled, func(p config.Plugin) bool { return p.Name == name })
}

// filtersBy reports, after PreFilter, whether a plugin of that role filters the cycle's pod.
func (p *profile) filtersBy(state fwk.CycleState, wanted FilterRole) bool {
	return p.filterOf(state, wanted) != ""
}

// filterOf returns the first name of such a plugin, or "".
func (p *profile) filterOf(state fwk.CycleState, wanted FilterRole) (first string) {
	for name, role := range p.filters {
		if role == wanted && !state.GetSkipFilterPlugins().Has(name) && (first == "" || name < first) {
			first = name
		}
	}
	return first
}

// unknownScoreOf returns, after PreScore, a plugin whose score for the cycle's pod is not understood, or "".
func (p *profile) unknownScoreOf(state fwk.CycleState) string {
	for name, s := range p.scores {
		if !state.GetSkipScorePlugins().Has(name) && (s.role == unknownScore || s.role == ZeroIfUnfiltered && !state.GetSkipFilterPlugins().Has(name)) {
			return name
		}
	}
	return ""
}

// byShapeOnly returns a clone of the state in which the framework runs only the filters and scores that a table keeps.
func (p *profile) byShapeOnly(state fwk.CycleState) fwk.CycleState {
	filters, scores := make(sets.Set[string], len(p.filters)), make(sets.Set[string], len(p.scores))
	for name, role := range p.filters {
		if role != ByShape || state.GetSkipFilterPlugins().Has(name) {
			filters.Insert(name)
		}
	}
	for name, s := range p.scores {
		if s.role != Summed && s.role != Normalized || state.GetSkipScorePlugins().Has(name) {
			scores.Insert(name)
		}
	}
	clone := state.Clone()
	clone.SetSkipFilterPlugins(filters)
	clone.SetSkipScorePlugins(scores)
	return clone
}
