package density

import (
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// Inspector is what the plugin that New returns offers to a tool that judges a snapshot.
//
// Deprecated: It was exported for Evenkeel's own use.
type Inspector interface {
	// DateHolds dates the holds for DaemonSet pods from the synced informers, as the plugin
	// otherwise does a moment after they sync. Until then every hold counts as new.
	DateHolds()
	// Inspect returns every limit that keeps the cycle's pod off a node, where Filter names the first.
	Inspect(state fwk.CycleState, node fwk.NodeInfo) (Inspection, error)
}

// Inspection is how a node's limits bear on one pod.
//
// Deprecated: It was exported for Evenkeel's own use.
type Inspection = caps.Inspection

// Exempt reports whether PodDensity never refuses pod: it belongs to a DaemonSet, or is system-critical.
//
// Deprecated: It was exported for Evenkeel's own use.
func Exempt(pod *v1.Pod) bool { return caps.Exempt(pod) }

// WaitsForStarts reports whether a status is a refusal for maxStarting.
//
// Deprecated: It was exported for Evenkeel's own use.
func WaitsForStarts(status *fwk.Status) bool { return refusal.Of(status).Kind == refusal.Starting }

var _ Inspector = &plugin{}
