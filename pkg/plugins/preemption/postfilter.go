package preemption

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	schedmetrics "k8s.io/kubernetes/pkg/scheduler/metrics"

	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// PostFilter makes room for a pod that fits nowhere, or nowhere within its soft maxSkew. It succeeds
// for as long as the pod has a node to wait for.
func (pl *Plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	defer schedmetrics.PreemptionAttempts.Inc()
	classes := pl.cluster.classes.current.Load()
	a := pl.newAttempt(ctx, state, pod)
	a.skewLimit, a.displacing = spread.Displacing(state)
	d, err := a.decide(statuses)
	if err != nil {
		a.remember(&Decision{retryAt: a.now.Add(recheckAfter)}, classes)
		return framework.NewPostFilterResultWithNominatedNode(""), fwk.AsStatus(err)
	}
	if !mayPreempt(pod) {
		return nil, fwk.NewStatus(fwk.Unschedulable, "preemption: "+d.Message)
	}

	a.report(d)
	a.remember(d, classes)
	for _, status := range d.refusals {
		refusal.AwaitEnd(state, status)
	}
	if len(d.Victims) > 0 {
		if status := a.evict(d); !status.IsSuccess() {
			return nil, fwk.NewStatus(fwk.Unschedulable, "preemption: "+status.Message())
		}
		// The sweep may have woken the pod before the executor began to hold it back.
		pl.waiting.update(pod, func(r *record) { r.asleep = true })
		pl.event(pod, v1.EventTypeNormal, reasonPreempting, d.Message)
	} else if d.Node != "" && !d.kept {
		a.wakeOutranked(d.Node)
	}
	// The node is named even if it is the same, because the queue's copy of the pod may be too old
	// to show it.
	code := fwk.Success
	if d.Node == "" {
		code = fwk.Unschedulable
	}
	return framework.NewPostFilterResultWithNominatedNode(d.Node), fwk.NewStatus(code, "preemption: "+d.Message)
}

// wakeOutranked has the pods of lower priority that are nominated to a node check that they still
// fit there. After evictions the executor sees to them, but it does not run if there is no victim.
func (a *attempt) wakeOutranked(node string) {
	lower := map[string]*v1.Pod{}
	for _, info := range a.handle.NominatedPodsForNode(node) {
		if pod := info.GetPod(); corev1helpers.PodPriority(pod) < a.priority {
			lower[nameOf(pod)] = pod
		}
	}
	if len(lower) > 0 {
		a.handle.Activate(klog.FromContext(a.ctx), lower)
	}
}

// report raises the events and metrics for what has changed since the pod's last cycle.
func (a *attempt) report(d *Decision) {
	if d.limited {
		limitedSearchesTotal.Inc()
	}
	if d.lost == overdue {
		a.event(a.pod, v1.EventTypeWarning, reasonNominationExpired,
			fmt.Sprintf("no longer waiting for node %s: a terminating pod has outstayed its grace period", a.record.node))
	}
	if a.record.pauseAfter(d.lost) > 0 {
		backOffsTotal.WithLabelValues(backOffRoomLost).Inc()
		a.event(a.pod, v1.EventTypeWarning, reasonBackOff, d.Message)
	}
	if d.blocked && d.Message != a.record.blocked {
		a.event(a.pod, v1.EventTypeWarning, reasonBlocked, d.Message)
	}
	if len(d.blocking) > 0 && len(a.record.budgets) == 0 {
		budgetWaitsTotal.Inc()
	}
}

// remember updates the pod's record. classes are those that the decision cannot have been ahead of.
func (a *attempt) remember(d *Decision, classes *tolerations) {
	idle := d.Node == "" && d.retryAt.IsZero() && !d.blocked && !a.displacing
	if idle && a.record.node == "" && a.record.blocked == "" && !a.record.asleep {
		return // most pods that fit nowhere need no record
	}
	a.waiting.update(a.pod, func(r *record) {
		if a.now.Before(r.notBefore) {
			r.node = d.Node // an eviction has failed meanwhile, and set when to retry
			return
		}
		a.countRounds(r, d)
		r.node, r.inherited, r.awaited = d.Node, r.inherited && d.kept, nil
		for _, pod := range slices.Concat(d.Victims, d.Leaving) {
			r.awaited = append(r.awaited, refOf(pod))
		}
		r.asleep, r.retryAt, r.budgets, r.blocked, r.tolerations = !idle, d.retryAt, d.blocking, "", nil
		if !d.ahead {
			r.aheadSince = time.Time{}
		} else if r.aheadSince.IsZero() {
			r.aheadSince = a.now
		}
		if d.blocked {
			r.blocked, r.tolerations = d.Message, classes
		}
		switch {
		case a.displacing && d.Node == "":
			r.displaceBy, r.retryAt = a.now, a.now // it can run elsewhere, so let it at once
		case a.displacing:
			r.displaceBy = d.retryAt
		}
	})
}

func (a *attempt) countRounds(r *record, d *Decision) {
	if pause := r.pauseAfter(d.lost); pause > 0 {
		r.notBefore, r.whyNot = a.now.Add(pause), d.Message
	}
	if d.lost == outranked && r.unlanded {
		r.rounds--
	}
	if !d.kept {
		r.unlanded, r.victims = false, nil
	}
	if len(d.Victims) == 0 {
		return
	}
	if !r.failed {
		r.failures, r.freed = 0, false
	}
	r.rounds, r.unlanded, r.failed = r.rounds+1, true, false
	for _, victim := range d.Victims {
		r.victims = append(r.victims, victim.UID)
	}
}
