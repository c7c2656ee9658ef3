package preference

import (
	"cmp"
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

var (
	_ fwk.PreFilterPlugin   = &plugin{}
	_ fwk.FilterPlugin      = &plugin{}
	_ fwk.PostFilterPlugin  = &plugin{}
	_ fwk.ReservePlugin     = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
	_ fwk.SignPlugin        = &plugin{}
)

// plugin is a scheduler plugin that only gives pods a tier.
type plugin struct {
	name   string
	order  Order
	tierOf func(*v1.Pod) *Tier
}

// NewPlugin returns a whole scheduler plugin for a factory to return. tierOf is called once in each
// cycle, and returns nil for a pod that has no such preference. The plugin has to come before
// preemption in the profile.
func NewPlugin(ctx context.Context, handle fwk.Handle, name string, tierOf func(*v1.Pod) *Tier) (fwk.Plugin, error) {
	order, err := NewOrder(ctx, handle, name)
	return &plugin{name, order, tierOf}, err
}

func (pl *plugin) Name() string { return pl.name }

func (pl *plugin) PreFilter(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	// A pod that has a node is here only to be resized.
	if t := pl.tierOf(pod); t != nil && pod.Spec.NodeName == "" && pl.order.Applies(cs, pod) {
		pl.order.Add(ctx, cs, pod, nodes, *t)
		return nil, nil
	}
	return nil, fwk.NewStatus(fwk.Skip)
}

func (pl *plugin) PreFilterExtensions() fwk.PreFilterExtensions { return pl }

func (*plugin) AddPod(context.Context, fwk.CycleState, *v1.Pod, fwk.PodInfo, fwk.NodeInfo) *fwk.Status {
	return nil
}

// RemovePod is called only by preemption, which must not evict for a preference.
func (*plugin) RemovePod(_ context.Context, cs fwk.CycleState, _ *v1.Pod, _ fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	Suspend(cs)
	return nil
}

func (pl *plugin) Filter(_ context.Context, cs fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	return pl.order.Filter(cs, node.Node())
}

func (pl *plugin) PostFilter(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	return nil, cmp.Or(pl.order.PostFilter(ctx, cs, pod), fwk.NewStatus(fwk.Unschedulable))
}

func (*plugin) Reserve(_ context.Context, cs fwk.CycleState, _ *v1.Pod, node string) *fwk.Status {
	Log(cs, node)
	return nil
}

func (*plugin) Unreserve(context.Context, fwk.CycleState, *v1.Pod, string) {}

// EventsToRegister returns none, since a tier leaves no pod waiting.
func (*plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) { return nil, nil }

// SignPod adds nothing to the signature. A batch's hint has to pass Filter, so the tier holds.
func (*plugin) SignPod(context.Context, *v1.Pod) ([]fwk.SignFragment, *fwk.Status) { return nil, nil }
