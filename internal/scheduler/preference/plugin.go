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
	Phases
	name   string
	tierOf func(*v1.Pod) *Tier
}

// NewPlugin returns a whole scheduler plugin for a factory to return. tierOf is called once in each
// cycle, and returns nil for a pod that has no such preference. The plugin has to come before
// preemption in the profile.
func NewPlugin(ctx context.Context, handle fwk.Handle, name string, tierOf func(*v1.Pod) *Tier) (fwk.Plugin, error) {
	order, err := NewOrder(ctx, handle, name)
	return &plugin{Phases{order}, name, tierOf}, err
}

func (pl *plugin) Name() string { return pl.name }

func (pl *plugin) PreFilter(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	// A pod that has a node is here only to be resized.
	if t := pl.tierOf(pod); t != nil && pod.Spec.NodeName == "" && pl.Order.Applies(cs, pod) {
		pl.Order.Add(ctx, cs, pod, nodes, *t)
		return nil, nil
	}
	return nil, fwk.NewStatus(fwk.Skip)
}

// Phases is what follows PreFilter in a plugin whose only effect is its tiers. Such a plugin embeds it.
type Phases struct{ Order Order }

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (pl *Phases) PreFilterExtensions() fwk.PreFilterExtensions { return pl }

// AddPod does nothing, since a tier gives a node the same excess throughout the cycle.
func (*Phases) AddPod(context.Context, fwk.CycleState, *v1.Pod, fwk.PodInfo, fwk.NodeInfo) *fwk.Status {
	return nil
}

// RemovePod is called only by preemption, which must not evict for a preference.
func (*Phases) RemovePod(_ context.Context, cs fwk.CycleState, _ *v1.Pod, _ fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	Suspend(cs)
	return nil
}

// Filter refuses a node that ranks worse than one that is known to take the pod.
func (pl *Phases) Filter(_ context.Context, cs fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	return pl.Order.Filter(cs, node.Node())
}

// PostFilter keeps a pod from preempting if only a tier was in its way.
func (pl *Phases) PostFilter(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	return nil, cmp.Or(pl.Order.PostFilter(ctx, cs, pod), fwk.NewStatus(fwk.Unschedulable))
}

// Reserve logs which tier decided.
func (*Phases) Reserve(_ context.Context, cs fwk.CycleState, _ *v1.Pod, node string) *fwk.Status {
	Log(cs, node)
	return nil
}

// Unreserve implements fwk.ReservePlugin.
func (*Phases) Unreserve(context.Context, fwk.CycleState, *v1.Pod, string) {}

// EventsToRegister returns none, since a tier leaves no pod waiting.
func (*Phases) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) { return nil, nil }

// SignPod adds nothing to the signature. A batch's hint has to pass Filter, so the tier holds.
func (*Phases) SignPod(context.Context, *v1.Pod) ([]fwk.SignFragment, *fwk.Status) { return nil, nil }
