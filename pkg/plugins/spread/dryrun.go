package spread

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// Excess is the number of pods by which a placement passes maxSkew, for each soft constraint in
// the pod's order.
type Excess []int

// Compare orders by the first constraint that differs. Missing entries are zero.
func (e Excess) Compare(other Excess) int {
	for i := range max(len(e), len(other)) {
		if order := cmp.Compare(e.at(i), other.at(i)); order != 0 {
			return order
		}
	}
	return 0
}

func (e Excess) at(i int) int {
	if i < len(e) {
		return e[i]
	}
	return 0
}

func (e Excess) none() bool { return e.Compare(nil) == 0 }

// SoftExcess returns the excess of the cycle's pod if it were put on the node. It counts nominated
// pods, and follows AddPod and RemovePod on this state. It is nil if no soft constraint is enforced.
func SoftExcess(cs fwk.CycleState, node *v1.Node) Excess {
	s := stateOf(cs)
	if s == nil || s.promised == 0 {
		return nil
	}
	entry := s.cycle.index.find(node)
	if entry == nil {
		return nil
	}
	return excessAt(make(Excess, 0, s.promised), s.tiers[:s.promised], entry)
}

// HardOnly returns a clone of the state in which soft constraints refuse no node. Other plugins
// use it to run the filters as a dry run.
func HardOnly(cs fwk.CycleState) fwk.CycleState {
	clone := cs.Clone()
	if s := stateOf(clone); s != nil {
		s.hardOnly = true
	}
	return clone
}

// AfterNominees returns a HardOnly clone of the state in which the other nominated pods are taken to
// have arrived. Otherwise a hard constraint has to hold without them too.
func AfterNominees(cs fwk.CycleState) fwk.CycleState {
	clone := HardOnly(cs)
	if s := stateOf(clone); s != nil {
		s.hard = slices.Clone(s.hard)
		for i := range s.hard {
			s.hard[i].bound = s.hard[i].expected
		}
	}
	return clone
}

// Displacer is a preemption plugin that evicts placeholders to keep a soft maxSkew.
type Displacer interface {
	// CanDisplace reports whether the pod would fit the node once placeholders, and nothing else,
	// have left it. A yes keeps the pod off all worse nodes, so it has to turn to no if displacing
	// fails. The state is HardOnly. Neither it nor the node may be changed.
	CanDisplace(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) bool
}

const displacerKey fwk.StateKey = Name + "/displacer"

type offer struct{ displacer Displacer }

// Clone implements fwk.StateData.
func (o offer) Clone() fwk.StateData { return o }

// OfferDisplacer makes d this cycle's Displacer. Call it from PreFilter.
func OfferDisplacer(cs fwk.CycleState, d Displacer) {
	cs.Write(displacerKey, offer{d})
}

func displacerOf(cs fwk.CycleState) Displacer {
	data, _ := cs.Read(displacerKey)
	o, _ := data.(offer)
	return o.displacer
}

// Displacing reports, in PostFilter, whether the cycle failed only because the Displacer said yes.
// It must then evict nothing but placeholders, on a node whose SoftExcess is at most limit.
func Displacing(cs fwk.CycleState) (limit Excess, ok bool) {
	s := stateOf(cs)
	if s == nil || s.cycle == nil || s.cycle.found == nil || !s.cycle.found.displacing {
		return nil, false
	}
	return s.cycle.found.tier, true
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (pl *Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return pl }

// AddPod counts a pod that a dry run puts on a node.
func (pl *Plugin) AddPod(_ context.Context, cs fwk.CycleState, _ *v1.Pod, added fwk.PodInfo, node fwk.NodeInfo) *fwk.Status {
	s, status := requireState(cs)
	if status != nil {
		return status
	}
	return s.shift(added.GetPod(), node, +1)
}

// RemovePod stops counting a pod that a dry run takes off a node. Only preemption removes pods,
// and it must not do so for a preference, so the state becomes HardOnly.
func (pl *Plugin) RemovePod(_ context.Context, cs fwk.CycleState, _ *v1.Pod, removed fwk.PodInfo, node fwk.NodeInfo) *fwk.Status {
	s, status := requireState(cs)
	if status != nil {
		return status
	}
	s.hardOnly = true
	return s.shift(removed.GetPod(), node, -1)
}

func (s *state) shift(pod *v1.Pod, info fwk.NodeInfo, delta int32) *fwk.Status {
	if s.cycle.nominated.Has(pod.UID) {
		return nil
	}
	node, status := s.entry(info)
	if status != nil {
		return status
	}
	s.hard = shifted(s.hard, pod, node, delta)
	s.tiers = shifted(s.tiers, pod, node, delta)
	return nil
}
