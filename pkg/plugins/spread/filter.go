package spread

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/deadline"
	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/nominated"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

var (
	overMaxSkew = &refusal.Refusal{Kind: refusal.HardSkew}
	missingKey  = &refusal.Refusal{Kind: refusal.MissingTopologyKey}
)

// PreFilter counts the pod's constraints, and gives the order of preference a tier for each soft one and
// for what its siblings need. It refuses a pod that has to wait for them.
func (pl *Plugin) PreFilter(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	// A pod that waits to be resized is already on its node, and would count against itself.
	if pl.planner.Features.EnableInPlacePodVerticalScalingSchedulerPreemption && resource.IsPodResizeDeferred(pod) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	constraints, err := pl.planner.Constraints(pod)
	if err != nil {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, err.Error())
	}
	now, inForce := time.Now(), constraints
	var t timeout
	if constraints.HasHard() {
		t = pl.beginTimeout(ctx, cs, pod, nodes, now)
	}
	if t.phase == timedOut {
		inForce = constraints.Softened()
	}
	var siblings skew.Siblings
	if pl.order.Applies(cs, pod) {
		siblings = pl.siblingsOf(pod, constraints)
		siblings.MayWait = siblings.MayWait && t.phase < lastTry
	}
	plan := pl.plan(ctx, cs, pod, inForce, siblings, nodes)
	wait := plan.SiblingWait()
	if constraints.HasHard() {
		retryAt := deadline.Earlier(plan.RecountAt(), t.retryAt(now))
		if !wait.Until.IsZero() {
			retryAt = deadline.Earlier(retryAt, deadline.Earlier(wait.Until, now.Add(recheckAfter)))
		}
		pl.retries.watch(pl.newWaitingPod(klog.FromContext(ctx), pod, constraints), retryAt)
	}
	if !wait.Until.IsZero() {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, wait.Reason)
	}
	if !plan.Filters() {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	for _, p := range plan.Preferences() {
		tier := tiers[p.Purpose]
		tier.Detail, tier.Excess, tier.Split = p.TopologyKey, p.Excess, p.Split
		pl.order.Add(ctx, cs, pod, nodes, tier)
	}
	return nil, nil
}

// plan counts the constraints on the cycle's snapshot, and stores the result in the cycle's state.
func (pl *Plugin) plan(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, constraints skew.Constraints, siblings skew.Siblings, nodes []fwk.NodeInfo) *skew.Plan {
	plan := pl.planner.Plan(klog.FromContext(ctx), skew.Request{
		Pod: pod, Constraints: constraints, Siblings: siblings, Nodes: nodes, List: nodeset.ListOf(cs), Now: time.Now(),
		Enforce: pl.enforces(pod, constraints) && pl.order.Applies(cs, pod),
		// A pod group's cycle assumes pods in the snapshot without changing generations.
		Recount: cs.IsPodGroupSchedulingCycle(),
	})
	if plan.Filters() {
		plan.Expect(pl.nominated.Ahead(pod, nodes))
	}
	plan.Store(cs)
	return plan
}

// enforces reports whether the pod's soft constraints are meant to rank above all scores.
func (pl *Plugin) enforces(pod *v1.Pod, constraints skew.Constraints) bool {
	return len(constraints) > 0 && !constraints.AreSystemDefaults() &&
		pl.args.SoftSpread == Enforce && pod.Annotations[wellknown.SoftSpreadAnnotation] != string(Score)
}

func requirePlan(cs fwk.CycleState) (*skew.Plan, *fwk.Status) {
	if plan := skew.PlanOf(cs); plan.Constrained() {
		return plan, nil
	}
	return nil, fwk.AsStatus(fmt.Errorf("%s has no state for this cycle; enable it at preFilter and preScore too", Name))
}

// Filter refuses a node that breaks a hard constraint, or ranks worse than a node that is known to
// take the pod.
func (pl *Plugin) Filter(_ context.Context, cs fwk.CycleState, _ *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	plan, status := requirePlan(cs)
	if status != nil {
		return status
	}
	switch node := info.Node(); plan.Check(node, plan.ExpectsNominees() && nominated.SupposedArrived(cs)) {
	case skew.OverMaxSkew:
		return overMaxSkew.Status(fwk.Unschedulable)
	case skew.MissingTopologyKey:
		return missingKey.Status(fwk.UnschedulableAndUnresolvable)
	case skew.NotInSnapshot:
		return fwk.AsStatus(fmt.Errorf("node %q is not in this cycle's snapshot", node.Name))
	case skew.Preferred:
		// Most nodes end here, and are spared a second look at the cycle's state and the index.
		if !pl.order.MayRefuseAny() {
			return nil
		}
	}
	return pl.order.Filter(cs, info.Node())
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (pl *Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return pl }

// AddPod counts a pod that a dry run puts on a node.
func (pl *Plugin) AddPod(_ context.Context, cs fwk.CycleState, _ *v1.Pod, added fwk.PodInfo, node fwk.NodeInfo) *fwk.Status {
	return shift(cs, added, node, +1)
}

// RemovePod stops counting a pod that a dry run takes off a node. Only preemption removes pods, and
// it must not do so for a preference, so from then on no tier refuses a node in this state.
func (pl *Plugin) RemovePod(_ context.Context, cs fwk.CycleState, _ *v1.Pod, removed fwk.PodInfo, node fwk.NodeInfo) *fwk.Status {
	preference.Suspend(cs)
	return shift(cs, removed, node, -1)
}

func shift(cs fwk.CycleState, pod fwk.PodInfo, node fwk.NodeInfo, delta int32) *fwk.Status {
	plan, status := requirePlan(cs)
	if status == nil {
		plan.Shift(pod.GetPod(), node.Node(), delta)
	}
	return status
}

// PostFilter makes no pod schedulable. It keeps a pod from preempting if it waits for siblings, or if only
// a tier was in its way. Otherwise it adds to the failure which domain or timeout the pod is waiting for.
func (pl *Plugin) PostFilter(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	plan := skew.PlanOf(cs)
	if !plan.SiblingWait().Until.IsZero() {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "it preempts nobody meanwhile")
	}
	pl.nominated.MayChange()
	pl.warnOfDisagreement(ctx, cs, pod)
	if status := pl.order.PostFilter(ctx, cs, pod); status != nil {
		return nil, status
	}
	if plan != nil {
		return nil, fwk.NewStatus(fwk.Unschedulable, append(plan.ExplainWaits(), pl.failTimeout(ctx, cs, pod)...)...)
	}
	return nil, fwk.NewStatus(fwk.Unschedulable)
}
