package fastpath

import (
	"sync"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	fwk "k8s.io/kube-scheduler/framework"
	schedmetrics "k8s.io/kubernetes/pkg/scheduler/metrics"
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
	hasVolumes      reason = "volumes"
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

// observe records the two extension points that upstream's search would have, and that dashboards expect of every pod.
func observe(profile string, filtering, scoring time.Duration) {
	durations, status := schedmetrics.FrameworkExtensionPointDuration, fwk.Success.String()
	durations.WithLabelValues(schedmetrics.Filter, status, profile).Observe(filtering.Seconds())
	durations.WithLabelValues(schedmetrics.Score, status, profile).Observe(scoring.Seconds())
}
