package fastpath

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// reason is why a pod takes upstream's path: one of these, or the name of a plugin whose answer is not understood.
type reason string

const (
	// taken is no reason.
	taken reason = ""

	rareShape       reason = "rare_shape"
	noFit           reason = "no_fit"
	refused         reason = "refused"
	isNominated     reason = "nominated"
	manyNominations reason = "many_nominations"
	namesNodes      reason = "named_nodes"
	inPodGroup      reason = "pod_group"
	hasExtender     reason = "extender"
	logsEachNode    reason = "verbosity"
	pluginError     reason = "error"
)

var searches = metrics.NewCounterVec(&metrics.CounterOpts{
	Namespace:      "evenkeel",
	Name:           "node_searches_total",
	Help:           "Searches for a pod's node, by the path that they took, fast or upstream, and the reason for upstream's.",
	StabilityLevel: metrics.ALPHA,
}, []string{"profile", "path", "reason"})

var registerOnce sync.Once

// registerMetrics also starts the profile's series at zero, so that a rate sees its first rise.
func registerMetrics(profile string) {
	registerOnce.Do(func() { legacyregistry.MustRegister(searches) })
	searches.WithLabelValues(profile, "fast", "")
}

func count(profile string, why reason) {
	path := "upstream"
	if why == taken {
		path = "fast"
	}
	searches.WithLabelValues(profile, path, string(why)).Inc()
}
