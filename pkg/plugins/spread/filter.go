package spread

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
)

// Hard constraints refuse nodes in upstream's words, which runbooks and alerts already match.
const (
	reasonHardSkew     = podtopologyspread.ErrReasonConstraintsNotMatch
	reasonMissingLabel = podtopologyspread.ErrReasonNodeLabelNotMatch
	reasonSoftSkew     = "node(s) would exceed a soft maxSkew by more than another node"
	reasonExtender     = "node(s) were refused by an extender"
)

// maxLostWitnesses is the number of failed cycles after which a pod's soft constraints become a
// score. One can be a race; more mean that something the probe cannot see refuses its witness.
const maxLostWitnesses = 2

// PreFilter measures the pod's constraints.
func (pl *Plugin) PreFilter(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	// A pod that waits to be resized is already on its node, and would count against itself.
	if pl.features.EnableInPlacePodVerticalScalingSchedulerPreemption && resource.IsPodResizeDeferred(pod) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	constraints, err := pl.resolver.constraints(pod)
	if err != nil {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, err.Error())
	}
	s, err := pl.newState(ctx, cs, pod, constraints, nodes)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	cs.Write(stateKey, s)

	if slices.ContainsFunc(constraints, func(c constraint) bool { return c.hard && c.taints == taintsUnset }) {
		pl.retries.watch(pod, s.cycle.index, s.recountAt())
	}
	if len(s.hard)+len(s.tiers) == 0 {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	return nil, nil
}

// Filter refuses a node that breaks a hard constraint, or is in a worse tier than a node that is
// known to take the pod.
func (pl *Plugin) Filter(_ context.Context, cs fwk.CycleState, _ *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	s, status := requireState(cs)
	if status != nil {
		return status
	}
	node, status := s.entry(info)
	if status != nil {
		return status
	}
	if code, reason := s.refusesHard(node); code != fwk.Success {
		return fwk.NewStatus(code, reason)
	}
	if s.hardOnly || len(s.tiers) == 0 {
		return nil
	}
	// Nothing is evicted for a preference, so these refusals are not for preemption to resolve.
	if reason := s.cycle.refusesSoft(node); reason != "" {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reason)
	}
	return nil
}

func (s *state) entry(info fwk.NodeInfo) (*nodeEntry, *fwk.Status) {
	node := s.cycle.index.find(info.Node())
	if node == nil {
		return nil, fwk.AsStatus(fmt.Errorf("node %q is not in this cycle's snapshot", info.Node().Name))
	}
	return node, nil
}

func (s *state) refusesHard(node *nodeEntry) (fwk.Code, string) {
	for i := range s.hard {
		t := &s.hard[i]
		domain := t.tally.layout.domainOf[node.position]
		if domain == noDomain {
			return fwk.UnschedulableAndUnresolvable, reasonMissingLabel
		}
		if !t.holds(domain) {
			return fwk.Unschedulable, reasonHardSkew
		}
	}
	return fwk.Success, ""
}

func (c *cycle) refusesSoft(node *nodeEntry) string {
	var buffer [8]int
	tier := excessAt(buffer[:0], c.tiers, node)
	if tier.none() && len(c.extenders) == 0 {
		return ""
	}
	switch w := c.probe(); {
	case w == nil:
		return ""
	case tier[:len(w.tier)].Compare(w.tier) > 0:
		return reasonSoftSkew
	case w.vetoed.Has(node):
		return reasonExtender
	default:
		return ""
	}
}

// Screen returns a test, for the cycle's own filter pass, that refuses a node before any filter has
// run on it. It is nil if the pod has no soft constraint to enforce. Call it after PreFilter.
//
// The test refuses only nodes that Filter would, and only once another node is known to take the
// pod, when it no longer matters which plugin refuses the rest. Callers must not change the status.
func Screen(cs fwk.CycleState) func(fwk.NodeInfo) *fwk.Status {
	s := stateOf(cs)
	if s == nil || s.hardOnly || len(s.tiers) == 0 {
		return nil
	}
	c, refusal := s.cycle, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasonSoftSkew).WithPlugin(Name)
	return func(info fwk.NodeInfo) *fwk.Status {
		if !c.probed.Load() || c.found == nil || c.found.displacing {
			return nil
		}
		if node := c.index.find(info.Node()); node != nil && c.refusesSoft(node) == reasonSoftSkew {
			return refusal
		}
		return nil
	}
}

// PostFilter catches a cycle that failed although the probe had found a node: nominations, volumes
// and devices can change within a cycle. Other nodes were refused for that one's sake, so the pod
// must be retried and must not preempt. To any other failure it adds what the pod is waiting for.
func (pl *Plugin) PostFilter(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	pl.nominees.mayChange()
	pl.warnOfDisagreement(ctx, cs, pod)
	s := stateOf(cs)
	if s == nil || s.cycle == nil {
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
	if s.cycle.found == nil || s.cycle.found.displacing {
		return nil, fwk.NewStatus(fwk.Unschedulable, s.explainWaits()...)
	}
	pl.lostWitnesses.Add(pod.UID, pl.witnessesLost(pod)+1)
	pl.handle.Activate(klog.FromContext(ctx), map[string]*v1.Pod{string(pod.UID): pod})
	return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the best node for the soft spread constraints became unavailable; retrying")
}

func (pl *Plugin) witnessesLost(pod *v1.Pod) int {
	value, _ := pl.lostWitnesses.Get(pod.UID)
	lost, _ := value.(int)
	return lost
}
