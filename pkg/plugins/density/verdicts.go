package density

import (
	"slices"

	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/fastpath"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

var _ fastpath.Limiter = &plugin{}

// Stamp implements fastpath.Limiter.
func (pl *plugin) Stamp() fastpath.Stamp {
	return fastpath.Stamp{Rules: pl.monitor.catalogVersion.Load(), Holds: pl.monitor.holdsVersion.Load(), Now: pl.monitor.clock.Now()}
}

// Judge implements fastpath.Limiter. Unlike Filter it notes nothing in the cycle's state: the fast path also
// asks about nodes that an earlier filter refuses, and a note about one of those could stop a preemption.
func (pl *plugin) Judge(state fwk.CycleState, nodeInfo fwk.NodeInfo) fastpath.Verdict {
	data, _ := state.Read(stateKey)
	s, limited := data.(*cycleState)
	if !limited {
		return fastpath.Verdict{} // An exempt pod has no state.
	}
	rules := pl.rulesFor(nodeInfo.Node())
	v, requested := pl.check(s, rules, nodeInfo), requestedOn(nodeInfo)
	judged := fastpath.Verdict{
		Refused: v.limit != refusal.None, Until: v.until,
		ByHolds: !rules.roomBesideAllDaemons(&s.demand, len(nodeInfo.GetPods()), &requested) && len(rules.scanPods(nodeInfo).missing) > 0,
	}
	// A replica's hold depends on whose the pod is, and on objects that have no version here.
	if replicas := pl.replicas.on(rules.node); replicas != nil && slices.ContainsFunc(replicas.list, func(r *replica) bool { return r.awayFrom(nodeInfo) }) {
		judged.Until = s.now
	}
	return judged
}
