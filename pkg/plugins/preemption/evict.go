package preemption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler/framework/preemption"
)

// evict has upstream's executor evict a decision's victims. The executor can only be reached through
// an Evaluator, so one is shown just the chosen node and told the answer.
func (a *attempt) evict(d *Decision) *fwk.Status {
	if a.cluster.pod(refOf(a.pod)) == nil {
		return fwk.NewStatus(fwk.Unschedulable, "the pod was deleted")
	}
	for i, victim := range d.Victims {
		a.cluster.ledger.enter(a.pod.UID, victim, d.spends[i], a.now)
	}
	evaluator := *a.stock.Evaluator
	answer := decided{Interface: a.stock, decision: d}
	evaluator.PluginName, evaluator.Interface = Name, answer
	_, status := evaluator.Preempt(a.ctx, a.state, a.pod, answer)
	if !status.IsSuccess() {
		a.cluster.ledger.cancel(a.pod.UID, "")
	}
	return status
}

type decided struct {
	upstream.Interface
	decision *Decision
}

func (decided) Get(string) *fwk.Status { return nil }

func (d decided) NodesForStatusCode(nodes fwk.NodeInfoLister, _ fwk.Code) ([]fwk.NodeInfo, error) {
	node, err := nodes.Get(d.decision.Node)
	return []fwk.NodeInfo{node}, err
}

func (decided) PodEligibleToPreemptOthers(context.Context, *v1.Pod, *fwk.Status) (bool, string) {
	return true, ""
}

func (d decided) SelectVictimsOnNode(context.Context, fwk.CycleState, *v1.Pod, fwk.NodeInfo, []*upstream.DomainVictim, []*policyv1.PodDisruptionBudget) ([]*v1.Pod, int, *fwk.Status) {
	// The executor leaves the last victim alone if another fails, so the most important goes last.
	victims := slices.Clone(d.decision.Victims)
	slices.SortStableFunc(victims, func(a, b *v1.Pod) int {
		return cmp.Compare(corev1helpers.PodPriority(a), corev1helpers.PodPriority(b))
	})
	return victims, d.decision.Harm.OverBudget, nil
}

type preemptPodFunc = func(context.Context, upstream.Candidate, upstream.ExecutorPreemptor, *v1.Pod, string) (bool, error)

var (
	errWithdrawn  = errors.New("another eviction for the same pod failed")
	errOverBudget = errors.New("it would break a disruption budget")
)

// supervise wraps the executor's eviction of one pod, to keep the ledger and the records true.
func (pl *Plugin) supervise(preemptPod preemptPodFunc) preemptPodFunc {
	return func(ctx context.Context, c upstream.Candidate, preemptor upstream.ExecutorPreemptor, victim *v1.Pod, _ string) (inMemory bool, err error) {
		forGroup := preemptor.Type() != string(fwk.PodKeyType)
		if !forGroup && !pl.cluster.ledger.begin(victim) {
			return false, errWithdrawn
		}
		target := &target{uid: victim.UID, stop: pl.stop}
		if forGroup && c.Victims().NumPDBViolations > 0 && preemptor.Priority() < pl.args.BudgetOverridePriority {
			err = errOverBudget
		} else {
			inMemory, err = preemptPod(withTarget(ctx, target), c, preemptor, victim, Name)
		}
		if err != nil {
			for _, pod := range preemptor.Pods() {
				pl.backOff(pod, victim, err)
			}
			pl.cluster.ledger.cancel(preemptor.UID(), victim.UID)
			return false, err
		}
		pl.cluster.ledger.accept(victim, pl.clock.Now(), inMemory)
		if inMemory || target.deleted {
			victimsTotal.WithLabelValues(kindOf(victim)).Inc()
			for _, pod := range preemptor.Pods() {
				pl.waiting.update(pod, func(r *record) { r.freed = true })
			}
		}
		return inMemory, nil
	}
}

// backOff keeps a pod from evicting for a while. The executor has it scheduled again at once.
func (pl *Plugin) backOff(pod, victim *v1.Pod, err error) {
	var message string
	pl.waiting.update(pod, func(r *record) {
		now := pl.clock.Now()
		if now.Before(r.notBefore) {
			return // another victim of the same round
		}
		if r.unlanded {
			r.rounds, r.unlanded = r.rounds-1, false
		}
		delay := doubled(firstRetry, r.failures, lastRetry)
		message = fmt.Sprintf("could not evict %s, retrying in %v: %v", nameOf(victim), delay, err)
		r.failures, r.failed, r.whyNot = r.failures+1, true, message
		r.notBefore, r.retryAt, r.asleep, r.displaceBy = now.Add(delay), now.Add(delay), true, now
	})
	if message != "" {
		backOffsTotal.WithLabelValues(backOffEvictionFailed).Inc()
		pl.event(pod, v1.EventTypeWarning, reasonFailed, message)
	}
}
