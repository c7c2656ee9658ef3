package fastpath

import (
	"time"

	fwk "k8s.io/kube-scheduler/framework"
)

// Role is what the fast path may assume of a plugin. With the zero value it assumes nothing, and takes only the
// pods that the plugin skips at PreFilter and at PreScore.
type Role struct {
	Filter FilterRole
	Score  ScoreRole
}

// FilterRole says what a plugin's Filter depends on.
type FilterRole int

const (
	unknownFilter FilterRole = iota
	// ByShape depends only on the pod's shape and on the NodeInfo.
	ByShape
	// Limits depends on those, and on what the plugin says as a Limiter. So does the plugin's Score.
	Limits
	// Tiers only applies the order of preference.
	Tiers
	// Spread applies the hard constraints of the cycle's skew.Plan, and the order of preference.
	Spread
	// ByVolumes depends on the pod's volumes. No table keeps it: see claims.go.
	ByVolumes
)

// ScoreRole says what a plugin's Score depends on.
type ScoreRole int

const (
	unknownScore ScoreRole = iota
	// Summed depends only on the pod's shape and on the NodeInfo, and is not normalized.
	Summed
	// Normalized is as Summed, and is then normalized by which raw scores occur, whatever nodes have them.
	Normalized
	// ByImages is ImageLocality's.
	ByImages
	// BySpread is that of the cycle's skew.Plan.
	BySpread
	// ZeroIfUnfiltered is 0 on every node if the plugin's PreFilter skipped the pod.
	ZeroIfUnfiltered
	// ZeroIfBound is 0 on every node if all the pod's claims are bound, as they are on the fast path.
	ZeroIfBound
)

// Limiter is a plugin whose verdict on a node can change while the node does not.
type Limiter interface {
	fwk.FilterPlugin
	// Stamp is called before the cycle's first Judge.
	Stamp() Stamp
	// Judge is Filter, with no effect on the cycle's state. Like Filter, it is called for many nodes at once.
	Judge(fwk.CycleState, fwk.NodeInfo) Verdict
}

// Stamp tells when a Limiter's verdicts are out of date.
type Stamp struct {
	// A change of Rules ends all verdicts, and a change of Holds ends those that are ByHolds.
	Rules, Holds int64
	Now          time.Time
}

// Verdict is what a Limiter says of a node, to all pods of one shape. Any change of the NodeInfo ends it.
type Verdict struct {
	Refused bool
	ByHolds bool
	// Until is when the verdict ends, or zero. One that is only for the cycle's pod ends at once.
	Until time.Time
}
