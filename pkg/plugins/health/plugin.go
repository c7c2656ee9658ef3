// Package health provides NodeHealth, a scheduler plugin that keeps pods off nodes that are Ready only on paper:
// silent, rejecting or overloaded. It gives pods two tiers in the order of preference, and so never leaves one Pending.
//
// Package nodehealth has the rules, and defines a sample and an estimate. Beyond those:
//   - A mark is a node's state with its evidence.
//   - A trial is the one pod that a rejecting node may get after a back-off.
//   - The plugin is blind while most Leases are overdue, or just after its own process was paused.
package health

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"

	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/shared"
)

// Name is the plugin's name in the registry and in configuration.
const Name = "NodeHealth"

// The tiers' names, in the log and in refusals.
const (
	failingTier    = "node not failing"
	overloadedTier = "node not overloaded"
)

var (
	_ fwk.PreFilterPlugin   = &plugin{}
	_ fwk.FilterPlugin      = &plugin{}
	_ fwk.PostFilterPlugin  = &plugin{}
	_ fwk.ReservePlugin     = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
	_ fwk.SignPlugin        = &plugin{}
)

type plugin struct {
	preference.Phases
	handle  fwk.Handle
	monitor *monitor
	judge   *judge
}

// New builds the plugin for one profile. It has to come before preemption. It reads Leases, failed pods and
// metrics only if the scheduler was given its kubeconfig, as kube-scheduler's command does.
func New(ctx context.Context, obj runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	args, errs := ParseArgs(obj, field.NewPath("args"))
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	order, err := preference.NewOrder(ctx, handle, Name)
	if err != nil {
		return nil, err
	}
	m, err := shared.Get(ctx, handle, func() (*monitor, error) { return newMonitor(ctx, handle, clock.RealClock{}) })
	if err != nil {
		return nil, err
	}
	pl := &plugin{Phases: preference.Phases{Order: order}, handle: handle, monitor: m, judge: m.addJudge(args)}
	if config := handle.KubeConfig(); config != nil {
		err = m.start(ctx, handle.ClientSet(), config, args)
	}
	return pl, err
}

func (*plugin) Name() string { return Name }

// StartLeading tells the plugin that this process now schedules, and so may record events. The first scheduling
// cycle has the same effect.
func (pl *plugin) StartLeading() { pl.monitor.leading.Store(true) }

// PreFilter adds a tier only if some node may miss it, so a healthy cluster pays for no Filter.
func (pl *plugin) PreFilter(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	pl.StartLeading()
	// A pod that has a node is here only to be resized.
	if pod.Spec.NodeName != "" || workload.DaemonSetOf(pod) != nil || !pl.Order.Applies(cs, pod) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	if pl.judge.args.limitsUsage() {
		pl.monitor.awaitUsage(ctx, pod)
	}
	v := pl.monitor.viewFor(pl.judge, pod, pl.handle.SnapshotSharedLister())
	if !v.anyFailing() && !v.mayOverload {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	if v.anyFailing() {
		pl.Order.Add(ctx, cs, pod, nodes, preference.Tier{
			Name: failingTier, Reason: "node(s) are silent or reject pods, and another node does not", Level: preference.Failing, Excess: v.failingExcess,
			Split: preference.SplitAmong(cs, v.failingNodes, v.failingExcess),
		})
	}
	if v.mayOverload {
		pl.Order.Add(ctx, cs, pod, nodes, preference.Tier{
			Name: overloadedTier, Reason: "node(s) would be overloaded, and another node would not", Level: preference.Overloaded, Excess: v.overloadExcess,
			Split: preference.SplitAmong(cs, v.tightNodes, v.overloadExcess),
		})
	}
	return nil, nil
}

// Reserve counts the pod on its node at once, since the next cycle does not wait for the bind.
func (pl *plugin) Reserve(_ context.Context, cs fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	preference.Log(cs, node)
	pl.monitor.reserve(pod, node)
	return nil
}

func (pl *plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, node string) {
	pl.monitor.unreserve(pod, node)
}
