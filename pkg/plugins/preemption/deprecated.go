package preemption

import (
	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/placement/harm"
)

// IsPlaceholder reports whether a pod only holds room for others.
//
// Deprecated: It was exported for Evenkeel's own use.
func IsPlaceholder(pod *v1.Pod) bool { return harm.IsPlaceholder(pod) }

// Ready reports whether the plugin has read the PriorityClasses, which it has once the scheduler's informers have synced.
//
// Deprecated: It was exported for Evenkeel's own use.
func (pl *Plugin) Ready() bool { return pl.cluster.classes.synced() }
