package density

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/deadline"
	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// replicaHoldTimeout is how long room is held for a replica after its old pod has gone.
const replicaHoldTimeout = time.Minute

// holdEnd takes a pod that has not been seen to go to have gone just now, as it has in a dry run.
func (r *replica) holdEnd(now time.Time) time.Time {
	if r.goneAt.IsZero() {
		return now.Add(replicaHoldTimeout)
	}
	return r.goneAt.Add(replicaHoldTimeout)
}

func (r *replica) is(pod *v1.Pod) bool { return nameOf(pod) == nameOf(r.pod) }

func (r *replica) awayFrom(nodeInfo fwk.NodeInfo) bool {
	return !slices.ContainsFunc(nodeInfo.GetPods(), func(p fwk.PodInfo) bool { return r.is(p.GetPod()) })
}

// checkReplicas applies the holds for restarting replicas, on top of those for DaemonSet pods.
// It also returns the replicas that keep the pod off the node.
func (pl *plugin) checkReplicas(a *attempt, rules *nodeRules, nodeInfo fwk.NodeInfo) (verdict, []*replica) {
	replicas := pl.replicas.on(rules.node)
	if replicas == nil {
		return verdict{}, nil
	}
	pods, taken := len(nodeInfo.GetPods()), requestedOn(nodeInfo)
	// Most nodes have room even if all their replicas and DaemonSet pods are away.
	var most resources
	add(&most, &replicas.total)
	add(&most, &rules.daemonTotal)
	if pods+len(replicas.list)+len(rules.daemons) < rules.Cap && fits(&a.requests, &rules.usable, &taken, &most) {
		return verdict{}, nil
	}
	// With room for only one of two returning replicas, each would otherwise keep the other out.
	if slices.ContainsFunc(replicas.list, func(r *replica) bool { return r.is(a.pod) }) {
		return verdict{}, nil
	}

	slots, held, _ := rules.daemonHolds(&a.demand, nodeInfo, a.now)
	pods += slots
	var holders []*replica
	var until time.Time
	for _, r := range replicas.list {
		// Room that is too little for the replica is of no use to it.
		if pods < rules.Cap && fits(&r.requests, &rules.usable, &taken, &held) && pl.holdsAgainst(a, r, nodeInfo) {
			pods++
			add(&held, &r.requests)
			holders, until = append(holders, r), deadline.Earlier(until, r.holdEnd(a.now))
		}
	}
	if len(holders) == 0 || pods < rules.Cap && fits(&a.requests, &rules.usable, &taken, &held) {
		return verdict{}, nil
	}
	return verdict{limit: refusal.HeldForReplica, rules: rules, unresolvable: true, until: until}, holders
}

// holdsAgainst reports whether a replica is away from its node, and the attempt's pod has to leave it room.
func (pl *plugin) holdsAgainst(a *attempt, r *replica, nodeInfo fwk.NodeInfo) bool {
	return a.priority <= r.priority && a.now.Before(r.holdEnd(a.now)) && workload.ControllerUID(a.pod) != workload.ControllerUID(r.pod) &&
		r.awayFrom(nodeInfo) && pl.replicas.mustReturn(r, nodeInfo.Node(), pl.snapshotNodes)
}

func (pl *plugin) snapshotNodes(yield func(*v1.Node) bool) {
	nodes, _ := pl.handle.SnapshotSharedLister().NodeInfos().List() // A snapshot's List cannot fail.
	for _, node := range nodes {
		if !yield(node.Node()) {
			return
		}
	}
}
