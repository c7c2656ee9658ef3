package density

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// The reasons of the plugin's events, which are all warnings.
const (
	// On pods.
	eventAutoscalerBlind   = "AutoscalerBlind"
	eventSignalIneffective = "AutoscalerSignalIneffective"
	eventLimitExceeded     = "DensityLimitExceeded"
	// On nodes.
	eventInvalidLabel    = "InvalidMaxPodsLabel"
	eventSignalBlocked   = "AutoscalerSignalBlocked"
	eventSignalForbidden = "AutoscalerSignalForbidden"
)

func (pl *plugin) warn(about runtime.Object, reason, note string) {
	if recorder := pl.handle.EventRecorder(); recorder != nil {
		recorder.Eventf(about, nil, v1.EventTypeWarning, reason, "Scheduling", "%s", note)
	}
}

// The gauges stay at zero on a standby, so they can be summed over the replicas.
var (
	nodesAtCap = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name:           "evenkeel_density_nodes_at_cap",
		Help:           "Nodes that hold as many pods as their cap, or more.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"profile"})
	waitingPods = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name:           "evenkeel_density_waiting_pods",
		Help:           "Pending pods that some node would take but for a PodDensity limit, by that limit.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"profile", "limit"})
	limitsExceeded = metrics.NewCounterVec(&metrics.CounterOpts{
		Name:           "evenkeel_density_limit_exceeded_total",
		Help:           "Pods bound in mode Warn to a node that mode Enforce would have refused, by limit.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"profile", "limit"})
	signalledNodes = metrics.NewGauge(&metrics.GaugeOpts{
		Name:           "evenkeel_density_signalled_nodes",
		Help:           "Nodes that are marked as full for autoscalers.",
		StabilityLevel: metrics.ALPHA,
	})
	signalWrites = metrics.NewCounterVec(&metrics.CounterOpts{
		Name:           "evenkeel_density_signal_writes_total",
		Help:           "Attempts to add or remove the autoscaler signal on a node, conflicts aside.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"action", "result"})

	registerOnce sync.Once
)

// registerMetrics also creates the profile's series, so that they are served before their first event.
func registerMetrics(profile string) {
	registerOnce.Do(func() {
		legacyregistry.MustRegister(nodesAtCap, waitingPods, limitsExceeded, signalledNodes, signalWrites)
		for _, action := range []string{"add", "remove"} {
			signalWrites.WithLabelValues(action, "success")
			signalWrites.WithLabelValues(action, "error")
		}
	})
	nodesAtCap.WithLabelValues(profile)
	for _, label := range limitLabels {
		waitingPods.WithLabelValues(profile, label)
		limitsExceeded.WithLabelValues(profile, label)
	}
}

func (m *monitor) publishGauges(profiles []*plugin, w waits) {
	for _, pl := range profiles {
		profile := pl.handle.ProfileName()
		nodesAtCap.WithLabelValues(profile).Set(float64(len(m.atCap[pl])))
		for l, label := range limitLabels {
			waitingPods.WithLabelValues(profile, label).Set(float64(w.counts[waitKey{pl, l}]))
		}
	}
	signalledNodes.Set(float64(len(m.signal.marked)))
}
