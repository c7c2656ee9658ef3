package spread

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/scaledown"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
)

const outcomeKey fwk.StateKey = Name + "/outcome"

// outcome carries what the binding cycle needs. That cycle runs beside later scheduling cycles, so
// it must not read the index.
type outcome struct {
	rank int32
	// exceeded explains the soft constraints that the placement exceeds, if any.
	exceeded string
}

// Clone implements fwk.StateData.
func (o outcome) Clone() fwk.StateData { return o }

func outcomeOf(cs fwk.CycleState) outcome {
	data, _ := cs.Read(outcomeKey)
	o, _ := data.(outcome)
	return o
}

// Reserve takes the pod's deletion rank and notes any excess, while the counts are still this cycle's.
func (pl *Plugin) Reserve(_ context.Context, cs fwk.CycleState, pod *v1.Pod, nodeName string) *fwk.Status {
	var o outcome
	if pl.costs != nil {
		o.rank = pl.costs.Reserve(pod, nodeName)
	}
	preference.Log(cs, nodeName)
	// Only a search that ran can have settled for an excess.
	if plan := skew.PlanOf(cs); plan.Constrained() && preference.Searched(cs) {
		o.exceeded = plan.ExplainExcess(nodeName, sync.OnceValue(func() map[string]*fwk.Status { return preference.Refusals(cs) }))
	}
	if o != (outcome{}) {
		cs.Write(outcomeKey, o)
	}
	return nil
}

// Unreserve gives the pod's rank back.
func (pl *Plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) {
	if pl.costs != nil {
		pl.costs.Unreserve(pod)
	}
}

// Bind binds a ranked pod with its deletion cost. It leaves every other pod to the next binder.
func (pl *Plugin) Bind(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, nodeName string) *fwk.Status {
	rank := outcomeOf(cs).rank
	if rank == scaledown.Unranked {
		return fwk.NewStatus(fwk.Skip)
	}
	return pl.costs.Bind(ctx, pod, nodeName, rank)
}

// FlushDeletionCosts rewrites at once the deletion costs that would be rewritten in a while, for a
// simulation that does not wait. Call it until it reports that there was nothing to look at.
func (pl *Plugin) FlushDeletionCosts(ctx context.Context) (bool, error) {
	if pl.costs == nil {
		return false, nil
	}
	return pl.costs.Flush(ctx)
}
