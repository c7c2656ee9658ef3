// Package topology holds the rules for which nodes make a topology domain count.
package topology

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// Availability is what a node's taints and cordon mean to one pod. Greater is better.
type Availability uint8

const (
	// Reserved nodes have a lasting taint, as a control plane's do.
	Reserved Availability = iota
	// Down nodes are in an outage: cordoned, failing, being drained, or stuck in their start-up.
	Down
	// Joining nodes are new, and held only by taints that go once they have started.
	Joining
	// Usable nodes have no taint that keeps the pod out.
	Usable
)

// NewFor is how long after its creation a node can be Joining. Without an end, a node that never
// starts would hold up every new pod for ever.
const NewFor = 10 * time.Minute

var (
	startupTaints = []string{
		v1.TaintNodeNotReady,
		v1.TaintNodeNetworkUnavailable, // until a cloud has made the node's routes
		"node.cloudprovider.kubernetes.io/uninitialized",
		"karpenter.sh/unregistered",
		"node.cilium.io/agent-not-ready",
		"ebs.csi.aws.com/agent-not-ready",
		"efs.csi.aws.com/agent-not-ready",
	}
	startupPrefixes = []string{"readiness.k8s.io/", "startup-taint.cluster-autoscaler.kubernetes.io/"}
	departureTaints = []string{
		"node.cloudprovider.kubernetes.io/shutdown",
		"karpenter.sh/disrupted",
		"ToBeDeletedByClusterAutoscaler",
	}
)

// IsStartup reports whether a taint is one that a node registers with, and that an agent removes.
func IsStartup(taint v1.Taint) bool {
	return slices.Contains(startupTaints, taint.Key) ||
		slices.ContainsFunc(startupPrefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}

// IsOutage reports whether a taint says that its node is failing, cordoned or on its way out.
func IsOutage(taint v1.Taint) bool {
	return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || slices.Contains(departureTaints, taint.Key)
}

// ByTaints judges a node by its taints alone. The autoscaler signal is not in any pod's way.
func ByTaints(node *v1.Node, tolerates func(*v1.Taint) bool, now time.Time) Availability {
	result := Usable
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		switch {
		case taint.Effect == v1.TaintEffectPreferNoSchedule, taint.Key == wellknown.FullTaint, tolerates(taint):
		case IsStartup(*taint) && now.Before(NewUntil(node)):
			result = min(result, Joining)
		case IsStartup(*taint), IsOutage(*taint):
			result = Down
		default:
			return Reserved
		}
	}
	return result
}

// Of judges a node by its taints and its cordon, whose own taint comes a moment later.
func Of(node *v1.Node, tolerates func(*v1.Taint) bool, now time.Time) Availability {
	result := ByTaints(node, tolerates, now)
	if node.Spec.Unschedulable && !tolerates(&v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}) {
		return min(result, Down)
	}
	return result
}

// NewUntil is when a node ceases to be new.
func NewUntil(node *v1.Node) time.Time { return node.CreationTimestamp.Add(NewFor) }
