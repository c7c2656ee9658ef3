// Package preference is the order of preference: it keeps a pod to the best of its feasible nodes,
// over the whole cluster and ahead of all scores.
//
// A tier is one preference, such as a soft maxSkew. In PreFilter any plugin can give the cycle
// tiers. They rank the nodes: by the excess under the first tier, then under the second, and so on.
// The first time Filter meets a node with an excess, one search finds the best rank that some
// feasible node has, and from then on Filter refuses the nodes that rank worse. So a tier cannot
// leave a pod Pending, and the scheduler's sampling goes on until it reaches the good nodes.
//
// Some tiers are guesses, which yield to what users have said. The order puts guards ahead of them:
// tiers that refuse a node only to keep a later tier from moving the pod there.
//
// A plugin that has nothing but a tier needs only NewPlugin. One with a PreFilter of its own embeds Phases.
package preference

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	"evenkeel.dev/evenkeel/internal/placement/rank"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// Level is a tier's place in the order. A lower one weighs more. The values leave room between them.
type Level int

const (
	// Failing keeps pods off nodes that are silent or reject them. Nothing is evicted for it, not even a placeholder.
	Failing Level = 100
	// NoDeadEnd keeps room for the workload's other replicas.
	NoDeadEnd Level = 200
	// SoftSkew has the pod's ScheduleAnyway constraints. Tiers up to this level are called promised:
	// preemption evicts a placeholder to keep one. Nothing is evicted for a later tier.
	SoftSkew Level = 300
	// Overloaded keeps pods off nodes that are busier than their requests say.
	Overloaded Level = 400
	// EvenFuture has the constraints as they will count after a rollout, a scale-down or a replica's return.
	EvenFuture Level = 500
	// ReplicaSpread keeps apart the replicas that have no host constraint.
	ReplicaSpread Level = 600
	// Last is for a tier that yields to all of spread, and outranks only the scores.
	Last Level = 900
)

// Tier is one preference of one pod, in one cycle.
type Tier struct {
	// Name completes the refusal "node(s) would exceed ... by more than another node".
	Name string
	// Reason, if set, is the whole refusal in place of that one.
	Reason string
	// Detail tells tiers of one Name apart in the log. It may be empty.
	Detail string
	// Tiers of one Level keep the order in which they were added.
	Level Level
	// Excess is 0 for a node that meets the preference, and greater the further it is from that. It
	// is called for many nodes at once, and must give a node the same answer throughout the cycle.
	Excess func(*v1.Node) int
	// Split is optional. It groups a Set of the cycle's nodeset.List by Excess, faster than a call for each node
	// would. It must not change the Set, or return it.
	Split func(nodeset.Set) nodeset.Groups
	// Guard is set for a tier that only keeps the later ones from moving the pod to a node with more
	// excess. While those rule out none of its best nodes, the scores decide as if it were not there.
	Guard bool
}

// IsGuess reports whether the tier is Evenkeel's idea and not the user's. A guess never moves a pod to
// an untolerated PreferNoSchedule node, or to one that meets less of its preferred affinity.
func (t Tier) IsGuess() bool { return Overloaded <= t.Level && t.Level <= ReplicaSpread }

// tier is a Tier with the plugin that gave it, and the refusal that all the nodes that it rules out share.
type tier struct {
	Tier
	plugin  string
	refusal *refusal.Refusal
	// binds is set for a guard, and reports whether it refuses nodes in this cycle. Call it after the search.
	binds func() bool
}

// tiers are in the order of their levels.
type tiers []tier

// promised returns the tiers up to SoftSkew.
func (all tiers) promised() tiers {
	if i := slices.IndexFunc(all, func(t tier) bool { return t.Level > SoftSkew }); i >= 0 {
		return all[:i]
	}
	return all
}

func (all tiers) excess(node *v1.Node) rank.Excess {
	excess := make(rank.Excess, len(all))
	for i := range all {
		excess[i] = all[i].Excess(node)
	}
	return excess
}

// compare is excess(node).Compare(other), and also returns the tier that decided. It looks no further.
func (all tiers) compare(node *v1.Node, other rank.Excess) (order, decider int) {
	for i := range all {
		if order := cmp.Compare(all[i].Excess(node), other[i]); order != 0 {
			return order, i
		}
	}
	return 0, 0
}

// worseUnguarded is compare without the guards. It returns the tier by which the node is worse, or -1.
func (all tiers) worseUnguarded(node *v1.Node, other rank.Excess) int {
	for i := range all {
		if all[i].Guard {
			continue
		}
		switch cmp.Compare(all[i].Excess(node), other[i]) {
		case +1:
			return i
		case -1:
			return -1
		}
	}
	return -1
}

func (all tiers) metBy(node *v1.Node) bool {
	for i := range all {
		if all[i].Excess(node) > 0 {
			return false
		}
	}
	return true
}
