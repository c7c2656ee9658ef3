package preemption

import (
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	stockpreemption "k8s.io/kubernetes/pkg/scheduler/framework/preemption"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/placement/harm"
	"evenkeel.dev/evenkeel/internal/scheduler/nominated"
)

const (
	// worthWaiting is how soon a terminating pod must be due for its room to count as free.
	worthWaiting = 2 * time.Minute
	// overdueAfter allows for a deletion timestamp that is rounded down to a second.
	overdueAfter = 2 * time.Second
	// nominationMargin is how long past its due time a nominated pod waits for a pod to leave: the
	// kubelet only starts to tear a stubborn pod down when the grace period ends.
	nominationMargin = 20 * time.Second
	// displacementMargin replaces it for a pod that could as well run elsewhere.
	displacementMargin = 5 * time.Second
	// nomineeWait is how long a pod whose room is free waits for other nominated pods to arrive.
	nomineeWait = 2 * time.Minute
)

// A departure is a pod that is terminating, or that we are evicting.
type departure struct {
	info      fwk.PodInfo
	due       time.Time
	preempted bool
}

// departures divides the pods that are going from a node into those whose room counts as free, and
// those whose room counts as taken.
//
// hasNominee says that the preemptor, or a pod that it must leave room for, is nominated to the node.
// That pod is counted in place of its victims, so they count as free however slow they are.
// Otherwise the next preemptor would evict for both.
func (a *attempt) departures(node fwk.NodeInfo, hasNominee bool) (free, taken []departure) {
	evictions := a.cluster.ledger.on(node.Node().Name)
	margin := overdueAfter
	if hasNominee {
		margin = a.margin()
	}
	for _, info := range node.GetPods() {
		pod, d := info.GetPod(), departure{info: info}
		e, ours := evictions[pod.UID]
		switch {
		case pod.DeletionTimestamp != nil:
			d.due, d.preempted = pod.DeletionTimestamp.Time, ours || stockpreemption.PodTerminatingByPreemption(pod)
		case ours && e.accepted.IsZero():
			d.due, d.preempted = a.now.Add(gracePeriod(pod)), true
		case ours:
			d.due, d.preempted = e.accepted.Add(gracePeriod(pod)), true
		default:
			continue
		}
		soon := d.due.Sub(a.now) <= worthWaiting || hasNominee && d.preempted
		if soon && a.now.Before(d.due.Add(margin)) && (!a.displacing || harm.IsPlaceholder(pod)) {
			free = append(free, d)
		} else {
			taken = append(taken, d)
		}
	}
	return free, taken
}

func (a *attempt) margin() time.Duration {
	if a.displacing {
		return displacementMargin
	}
	return nominationMargin
}

func gracePeriod(pod *v1.Pod) time.Duration {
	const longest = 365 * 24 * 60 * 60 // keeps a Duration from overflowing
	seconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds)
	return time.Duration(min(seconds, longest)) * time.Second
}

// nominatedAhead returns the pods nominated to a node that the preemptor must leave room for.
func (a *attempt) nominatedAhead(node string) []fwk.PodInfo {
	return nominated.On(a.handle, node, a.pod)
}
