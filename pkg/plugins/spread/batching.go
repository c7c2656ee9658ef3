package spread

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// A batch offers the next pod the best node that is left from the last one's ranking. That hint
// still has to pass Filter, so hard and enforced constraints hold. But the framework ranks afresh only
// if the last chosen node could take another pod. Otherwise a constraint that is only a score would
// send a run of pods to the domain that was emptiest when the batch began.

// signature is what the plugin reads of a pod, beyond the fragments that the framework names.
type signature struct {
	Namespace   string
	Owner       types.UID
	Constraints []v1.TopologySpreadConstraint
	// Selectors stand for the pod's labels, which matter only through them.
	Selectors  []string
	SoftSpread string
	Defaulted  string
}

// SignPod lets a pod be batched, unless it relies on the score and stale hints would be taken.
func (pl *Plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	affinity, err := fwk.NodeAffinitySigner(pod)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	constraints, err := pl.planner.Constraints(pod)
	if err != nil {
		return nil, fwk.NewStatus(fwk.Unschedulable, err.Error())
	}
	if !pl.staleHintsDropped.Load() && constraints.HasSoft() && !pl.enforces(pod, constraints) {
		return nil, fwk.NewStatus(fwk.Unschedulable, "the pod's spread is only a score, which a batch can leave stale")
	}

	own := signature{
		Namespace:   pod.Namespace,
		Owner:       workload.ControllerUID(pod),
		Constraints: pod.Spec.TopologySpreadConstraints,
		SoftSpread:  pod.Annotations[wellknown.SoftSpreadAnnotation],
		Defaulted:   pod.Annotations[wellknown.DefaultedTaintsPolicyAnnotation],
		Selectors:   constraints.Selectors(),
	}
	return []fwk.SignFragment{
		{Key: Name, Value: own},
		{Key: fwk.TolerationsSignerName, Value: fwk.TolerationsSigner(pod)},
		{Key: fwk.NodeAffinitySignerName, Value: affinity},
		{Key: fwk.NodeSelectorSignerName, Value: pod.Spec.NodeSelector},
	}, nil
}

// PromiseFreshHints tells the plugin that the scheduler drops every hint for which StaleHint is true.
// Pods whose spread is only a score are batched from then on.
func (pl *Plugin) PromiseFreshHints() { pl.staleHintsDropped.Store(true) }

// StaleHint reports, once a batch has given its hint, whether the pod relies on a spread score that
// the batch has not brought up to date.
func StaleHint(cs fwk.CycleState) bool { return skew.PlanOf(cs).AwaitsScore() }

// Constrained reports, after PreFilter, whether the pod has any constraint, its own or a default.
// Placing such a pod changes the scores of other nodes than its own.
func Constrained(cs fwk.CycleState) bool { return skew.PlanOf(cs).Constrained() }
