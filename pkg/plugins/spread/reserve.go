package spread

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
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
	s := stateOf(cs)
	if s == nil || s.cycle == nil {
		return nil
	}
	node := s.cycle.index.byName[nodeName]
	if node == nil {
		return nil
	}
	o := outcome{exceeded: s.explainExcess(node)}
	if pl.args.DeletionCost && wantsDeletionCost(pod) {
		o.rank = nextRank(s.cycle.index, pod, node)
		pl.ranks.take(pod, o.rank)
	}
	cs.Write(outcomeKey, o)
	return nil
}

// Unreserve gives the pod's rank back.
func (pl *Plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) {
	pl.ranks.forget(pod)
}
