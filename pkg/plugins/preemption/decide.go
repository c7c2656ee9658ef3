package preemption

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/harm"
	"evenkeel.dev/evenkeel/internal/placement/priority"
	"evenkeel.dev/evenkeel/internal/placement/rank"
	"evenkeel.dev/evenkeel/internal/scheduler/nominated"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// A Decision is what preemption would do for a pod, or what stops it.
type Decision struct {
	// Node is where the pod would be nominated. It is empty if the pod cannot preempt.
	Node string
	// Victims would be evicted, at this Harm. There are none if Leaving is enough.
	Victims []*v1.Pod
	Harm    Harm
	// Leaving are the terminating pods on Node whose room the pod counts on.
	Leaving []*v1.Pod
	// Budgets and PriorityClasses name what protects the candidates, if Node is empty.
	Budgets         []string
	PriorityClasses []string
	// Debits has, for those of Budgets whose status allows too much, the evictions that it does not reflect yet.
	Debits map[string]int
	// Message says all that to a user.
	Message string

	// spends has, for each victim, the budgets that its eviction spends.
	spends [][]*policyv1.PodDisruptionBudget
	// reasons says why each victim was chosen. It is set only for a decision that is carried out.
	reasons map[types.UID]string
	// blocked is true if evictions would make room, but the pods are protected. blocking has the
	// budgets among those protections.
	blocked  bool
	blocking []*policyv1.PodDisruptionBudget
	// refusals has one from each filter that refused a dry run, if Node is empty.
	refusals []*fwk.Status
	// retryAt is when to look again if nothing else happens, or zero.
	retryAt time.Time
	// limited is true if the search reached one of its limits.
	limited bool
	// kept is true if the pod goes on waiting where it was nominated, and behindNominees if it does so
	// only for other nominated pods.
	kept, behindNominees bool
	// lost is why the pod's last nomination is void.
	lost loss
}

// waitsForUs reports whether the pod waits for something of which the queue will not hear.
func (d *Decision) waitsForUs() bool { return d.Node != "" || !d.retryAt.IsZero() || d.blocked }

// A loss is why a nomination came to nothing.
type loss int

const (
	notLost loss = iota
	// roomTaken: another pod took the room, or the node changed.
	roomTaken
	// outranked: a pod of higher priority was nominated to the node.
	outranked
	// overdue: a terminating pod did not leave in time.
	overdue
)

// An attempt is one scheduling cycle's try at making room for a pod.
type attempt struct {
	plugin  *Plugin
	handle  fwk.Handle
	cluster *cluster

	ctx      context.Context
	state    fwk.CycleState
	pod      *v1.Pod
	priority int32
	record   record
	now      time.Time

	mayBreakBudgets bool
	tolerations     *harm.Tolerations
	// skewAt gives by how much the pod would exceed its soft maxSkew on a node.
	skewAt func(*v1.Node) rank.Excess
	// displacing says that the pod fits elsewhere, and only wants a node within skewLimit.
	displacing bool
	skewLimit  rank.Excess
	// acting is true if the decision will be carried out.
	acting bool
	// spared is a workload whose pods may not be victims, or nil.
	spared *replicaCount
}

func (pl *Plugin) newAttempt(ctx context.Context, state fwk.CycleState, pod *v1.Pod) *attempt {
	podPriority := corev1helpers.PodPriority(pod)
	return &attempt{
		plugin: pl, handle: pl.handle, cluster: pl.cluster,
		ctx: ctx, state: state, pod: pod, priority: podPriority,
		record:          pl.waiting.get(pod),
		now:             pl.clock.Now(),
		mayBreakBudgets: podPriority >= pl.args.BudgetOverridePriority,
		tolerations:     pl.cluster.classes.current(),
		skewAt:          preference.Promised(state),
	}
}

// Decide returns what PostFilter would do with the same arguments. It evicts nobody, writes
// nothing, and does not affect later decisions.
func (pl *Plugin) Decide(ctx context.Context, state fwk.CycleState, pod *v1.Pod, statuses fwk.NodeToStatusReader) (*Decision, error) {
	a := pl.newAttempt(ctx, state, pod)
	a.skewLimit, a.displacing = preference.Displacing(state)
	return a.decide(statuses)
}

func (a *attempt) decide(statuses fwk.NodeToStatusReader) (*Decision, error) {
	switch {
	case !priority.MayPreempt(a.pod):
		return &Decision{Message: "not eligible due to preemptionPolicy=Never"}, nil
	case !a.cluster.classes.synced():
		return &Decision{Message: "waiting to read the PriorityClasses", retryAt: a.now.Add(sweepEvery)}, nil
	case a.record.backsOff(a.now):
		d := &Decision{Message: a.record.backOff.reason, retryAt: a.record.backOff.until, kept: true}
		if a.record.history.freedRoom {
			d.Node = a.record.nomination.node // hold on to the room that others were evicted for
		}
		return d, nil
	}
	d, lost := a.checkNomination(statuses)
	if d != nil {
		return d, nil
	}
	if pause := a.record.pauseAfter(lost); pause > 0 {
		return &Decision{Message: pauseMessage(a.record.history.rounds, pause), retryAt: a.now.Add(pause), lost: lost}, nil
	}
	d, err := a.choose(statuses)
	if err != nil {
		return nil, err
	}
	d.lost = lost
	return d, nil
}

// checkNomination returns a decision to go on waiting, or else why the pod's nomination is void.
func (a *attempt) checkNomination(statuses fwk.NodeToStatusReader) (*Decision, loss) {
	name := a.record.nomination.node
	if name == "" {
		return nil, notLost
	}
	r := refusal.Of(statuses.Get(name))
	if r.Kind == refusal.Starting && !a.displacing {
		// The room is free. Giving the nomination up would let another pod take it. The queue
		// retries the pod when another gets ready.
		message := fmt.Sprintf("waiting for pods to start on node %s", name)
		return &Decision{Node: name, Message: message, retryAt: r.Until, kept: true}, notLost
	}
	node, err := a.handle.SnapshotSharedLister().NodeInfos().Get(name)
	// Nobody is evicted for a replica's hold, but the pods that are leaving may make room beside it.
	if err != nil || statuses.Get(name).Code() != fwk.Unschedulable && r.Kind != refusal.HeldForReplica {
		return nil, roomTaken
	}
	if a.displacing && a.skewAt(node.Node()).Compare(a.skewLimit) > 0 {
		return nil, roomTaken
	}
	if d := a.awaitNominees(node, statuses.Get(name)); d != nil {
		return d, notLost
	}
	leaving, lingering := a.departures(node, true)
	if len(leaving) == 0 || !a.fitsInTheEnd(node, leaving) {
		if slices.ContainsFunc(a.nominatedAhead(name), func(p fwk.PodInfo) bool { return corev1helpers.PodPriority(p.GetPod()) > a.priority }) {
			return nil, outranked
		}
		if slices.ContainsFunc(lingering, func(d departure) bool { return d.due.Before(a.now) && a.record.awaits(d) }) {
			return nil, overdue
		}
		// As upstream, evict nobody else before the victims so far have gone, unless some were missed.
		if a.displacing || a.record.phase == failed || !slices.ContainsFunc(leaving, a.record.evicted) {
			return nil, roomTaken
		}
	}
	d := a.follow(&plan{harm: harm.None(name, nil), leaving: leaving})
	d.Message, d.kept = waitMessage(d), true
	return d, notLost
}

// fitsInTheEnd reports whether the node takes the pod once those pods have left it, and the other nominated pods have arrived.
func (a *attempt) fitsInTheEnd(node fwk.NodeInfo, leaving []departure) bool {
	run := a.newDryRun(node, leaving)
	run.state = nominated.SupposeArrived(run.state)
	return run.filter().IsSuccess()
}

// awaitNominees keeps the nomination of a pod whose room is free, and whose hard spread will let it in
// once other nominated pods have arrived. Victims leave in any order, and giving the room up would
// cost more of them. The wait is bounded, as two constraints can make pods wait for each other.
func (a *attempt) awaitNominees(node fwk.NodeInfo, status *fwk.Status) *Decision {
	since := a.record.nomination.behindNomineesSince
	if a.displacing || refusal.Of(status).Kind != refusal.HardSkew || !since.IsZero() && a.now.Sub(since) >= nomineeWait || !a.fitsInTheEnd(node, nil) {
		return nil
	}
	name := node.Node().Name
	message := fmt.Sprintf("waiting on node %s for nominated pods to arrive in other topology domains", name)
	return &Decision{Node: name, Message: message, retryAt: a.now.Add(recheckAfter), kept: true, behindNominees: true}
}

func (a *attempt) choose(statuses fwk.NodeToStatusReader) (*Decision, error) {
	a.cluster.mu.Lock()
	defer a.cluster.mu.Unlock()
	s, err := a.newSearch(statuses)
	if err != nil {
		return nil, err
	}
	best, err := s.best()
	if err != nil {
		return nil, fmt.Errorf("looking for victims: %w", err)
	}
	if best == nil {
		o := s.obstacles()
		return &Decision{
			Budgets:         slices.Sorted(maps.Keys(o.budgets)),
			PriorityClasses: slices.Sorted(maps.Keys(o.classes)),
			Debits:          o.debits,
			Message:         o.describe(s),
			blocking:        slices.Collect(maps.Values(o.budgets)),
			refusals:        slices.Collect(maps.Values(s.refusedBy)),
			blocked:         o.protected > 0,
			retryAt:         o.retryAt,
			limited:         s.limited,
		}, nil
	}
	d := a.follow(best)
	d.limited = s.limited
	if len(d.Victims) == 0 {
		d.Message = waitMessage(d)
	} else {
		d.Message = evictMessage(best, s)
	}
	if a.acting {
		d.reasons = s.reasons(best)
	}
	return d, nil
}

// follow turns a plan into a decision, which stays valid once the cluster's lock is released.
func (a *attempt) follow(p *plan) *Decision {
	d := &Decision{Node: p.harm.Node, Victims: p.pods(), Harm: p.harm}
	var dues []time.Time
	for i := range p.victims {
		var pdbs []*policyv1.PodDisruptionBudget
		for _, b := range p.victims[i].spends {
			pdbs = append(pdbs, b.pdb)
		}
		d.spends = append(d.spends, pdbs)
		dues = append(dues, a.now.Add(gracePeriod(d.Victims[i])))
	}
	for _, l := range p.leaving {
		d.Leaving = append(d.Leaving, l.info.GetPod())
		dues = append(dues, l.due)
	}
	d.retryAt = slices.MinFunc(dues, time.Time.Compare).Add(a.margin())
	return d
}
