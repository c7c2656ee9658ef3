package preference

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/rank"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// Displacer is a preemption plugin that evicts placeholders to keep the tiers up to SoftSkew.
type Displacer interface {
	// CanDisplace reports whether the pod would fit the node once placeholders, and nothing else,
	// have left it. A yes keeps the pod off all worse nodes, so it has to turn to no if displacing
	// fails. The state is HardOnly. Neither it nor the node may be changed.
	CanDisplace(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) bool
}

const displacerKey fwk.StateKey = stateKey + "-displacer"

type offer struct{ displacer Displacer }

func (o offer) Clone() fwk.StateData { return o }

// OfferDisplacer makes d this cycle's Displacer. Call it from PreFilter.
func OfferDisplacer(cs fwk.CycleState, d Displacer) { cs.Write(displacerKey, offer{d}) }

// Displacing reports, in PostFilter, whether the cycle failed only because the Displacer said yes.
// It must then evict nothing but placeholders, on a node whose Promised excess is at most limit.
func Displacing(cs fwk.CycleState) (limit rank.Excess, ok bool) {
	if best := bestOf(cs); best != nil && best.displacing {
		return best.excess, true
	}
	return nil, false
}

// EvictsForTier reports whether the cycle's evictions would only be for a better rank, since some node takes the pod
// as it is. The order has then seen to it that no better node will soon have room.
func EvictsForTier(cs fwk.CycleState) bool {
	s := stateOf(cs)
	return s != nil && s.search.fitsElsewhere.Load()
}

// displace improves b to the best rank at which only placeholders are in the way. Nobody is displaced while a
// better node than b's only waits for pods to start, or for a replica.
func (s *search) displace(ctx context.Context, dryRun fwk.CycleState, b *best) {
	data, _ := dryRun.Read(displacerKey)
	o, offered := data.(offer)
	promised := s.tiers.promised()
	if !offered || b.excess[:len(promised)].None() {
		return
	}
	s.fitsElsewhere.Store(true)
	// b.refused has all the better nodes. Which of the others it has depends on where the walk began.
	betterOneHas := func(kind refusal.Kind) bool {
		return slices.ContainsFunc(b.refused, func(r refusedNode) bool {
			order, _ := promised.compare(r.node.Node(), b.excess)
			return order < 0 && refusal.Of(r.status).Kind == kind
		})
	}
	if betterOneHas(refusal.Starting) {
		return
	}
	held := betterOneHas(refusal.HeldForReplica)
	for _, r := range b.refused {
		// A pod that was nominated before a replica's hold began keeps its node.
		if held && r.node.Node().Name != s.pod.Status.NominatedNodeName {
			continue
		}
		order, decider := promised.compare(r.node.Node(), b.excess)
		if order < 0 && promised[decider].Level != Failing && r.status.Code() == fwk.Unschedulable && o.displacer.CanDisplace(ctx, dryRun, s.pod, r.node) {
			b.excess, b.displacing = promised.excess(r.node.Node()), true
		}
	}
}
