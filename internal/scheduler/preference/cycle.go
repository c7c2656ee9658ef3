package preference

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/rank"
)

const stateKey fwk.StateKey = "evenkeel.dev/preference"

// state is in the CycleState of a pod that has tiers. All its clones share the search.
type state struct {
	search *search
	// suspended is set in dry runs, where a preference must not refuse a node.
	suspended bool
}

func (s *state) Clone() fwk.StateData { return new(*s) }

func stateOf(cs fwk.CycleState) *state {
	data, _ := cs.Read(stateKey) // The only error is that there is none.
	s, _ := data.(*state)
	return s
}

// bestOf returns nil unless the cycle's search has run, and found a node.
func bestOf(cs fwk.CycleState) *best {
	if s := stateOf(cs); s != nil {
		return s.search.found.Load()
	}
	return nil
}

// Filter refuses a node that, by one of this plugin's tiers, ranks worse than a node that is known to
// take the pod. Nothing is evicted for a preference, so the refusal is not for preemption to resolve.
func (o Order) Filter(cs fwk.CycleState, node *v1.Node) *fwk.Status {
	s := stateOf(cs)
	if s == nil || s.suspended || len(s.search.extenders) == 0 && s.search.tiers.metBy(node) {
		return nil
	}
	best := s.search.run()
	if best == nil {
		return nil
	}
	if t := s.search.rulesOut(node, best); t != nil && t.plugin == o.plugin {
		return t.refusal.Status(fwk.UnschedulableAndUnresolvable)
	}
	if best.vetoed.Has(node.Name) {
		return byExtender.Status(fwk.UnschedulableAndUnresolvable)
	}
	return nil
}

// MayRefuseAny reports whether Filter can refuse a node that meets all of this plugin's tiers. Only an
// extender can have it do so.
func (o Order) MayRefuseAny() bool { return len(o.handle.Extenders()) > 0 }

// Screen returns a test, for the cycle's own filter pass, that refuses a node before any filter has
// run on it. It is nil if the pod has no tiers. Call it after PreFilter.
//
// The test refuses only nodes that Filter would, and only once another node is known to take the
// pod, when it no longer matters which plugin refuses the rest. Callers must not change the status.
func Screen(cs fwk.CycleState) func(fwk.NodeInfo) *fwk.Status {
	s := stateOf(cs)
	if s == nil || s.suspended {
		return nil
	}
	statuses := map[*tier]*fwk.Status{}
	for i := range s.search.tiers {
		t := &s.search.tiers[i]
		statuses[t] = t.refusal.Status(fwk.UnschedulableAndUnresolvable).WithPlugin(t.plugin)
	}
	return func(info fwk.NodeInfo) *fwk.Status {
		if best := s.search.found.Load(); best != nil && !best.displacing {
			return statuses[s.search.rulesOut(info.Node(), best)]
		}
		return nil
	}
}

// Suspend keeps the tiers from refusing any node in this state, which has to be a clone.
func Suspend(dryRun fwk.CycleState) {
	if s := stateOf(dryRun); s != nil {
		s.suspended = true
	}
}

// HardOnly returns a clone of the state in which no tier refuses a node, for a dry run of the filters.
func HardOnly(cs fwk.CycleState) fwk.CycleState {
	clone := cs.Clone()
	Suspend(clone)
	return clone
}

// Promised returns a function that gives a node's excess under the tiers up to SoftSkew, as pods
// stand now. That is nil if there are none.
func Promised(cs fwk.CycleState) func(*v1.Node) rank.Excess {
	if s := stateOf(cs); s != nil && len(s.search.tiers.promised()) > 0 {
		return s.search.tiers.promised().excess
	}
	return func(*v1.Node) rank.Excess { return nil }
}

// Searched reports whether the cycle had to search, and found a node. If not, a pod that is placed
// meets all its tiers.
func Searched(cs fwk.CycleState) bool { return bestOf(cs) != nil }

// Refusals returns what refused each node that ranks better than the best feasible one, by name.
func Refusals(cs fwk.CycleState) map[string]*fwk.Status {
	best := bestOf(cs)
	if best == nil {
		return nil
	}
	byName := make(map[string]*fwk.Status, len(best.refused))
	for _, r := range best.refused {
		byName[r.node.Node().Name] = r.status
	}
	return byName
}

// Log says, at verbosity 3 and once in a cycle, that the pod goes to the node because of a tier. It
// names the most important one that ruled out another node.
func Log(cs fwk.CycleState, node string) {
	s := stateOf(cs)
	if s == nil || !s.search.logger.V(3).Enabled() {
		return
	}
	if i := int(s.search.decider.Swap(noDecider)); i != noDecider {
		t, excess := s.search.tiers[i], s.search.narrowedTo
		if best := s.search.found.Load(); best != nil {
			excess = best.excess
		}
		s.search.logger.V(3).Info("Placed the pod by a tier", "pod", klog.KObj(s.search.pod), "node", node,
			"tier", t.Name, "detail", t.Detail, "excess", excess)
	}
}
