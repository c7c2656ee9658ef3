package density

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"
)

// EventsToRegister covers the changes to pods and nodes that can make room. The monitor wakes pods
// for the rest: changes to DaemonSets and to a node's capacity, and the passing of time.
func (pl *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	// A pod that becomes Ready has no action type of its own, and reaches only those that ask for
	// every update. That is costly, so ask only where maxStarting needs it.
	podUpdates := fwk.UpdatePodScaleDown
	if pl.limitsStarting {
		podUpdates = fwk.Update
	}
	return []fwk.ClusterEventWithHint{
		// The scheduler also sends a deletion when a bind fails or a nomination ends.
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete}},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: podUpdates}, QueueingHintFn: pl.afterPodUpdate},
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.UpdatePodScaleDown}},
		{
			Event:          fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeLabel | fwk.UpdateNodeAllocatable | fwk.UpdateNodeTaint},
			QueueingHintFn: pl.afterNodeChange,
		},
	}, nil
}

func (pl *plugin) afterPodUpdate(_ klog.Logger, _ *v1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
	before, after, err := util.As[*v1.Pod](oldObj, newObj)
	if err != nil || before == nil || after == nil {
		return fwk.Queue, err
	}
	if pl.limitsStarting && isStarting(before) && !isStarting(after) {
		return fwk.Queue, nil
	}
	// This runs for each waiting pod at each update, so spare the arithmetic unless a resize is under way.
	if after.Generation <= 1 {
		return fwk.QueueSkip, nil
	}
	was, is := requestsOf(before), requestsOf(after)
	if is.MilliCPU < was.MilliCPU || is.Memory < was.Memory {
		return fwk.Queue, nil
	}
	return fwk.QueueSkip, nil
}

func (pl *plugin) afterNodeChange(_ klog.Logger, _ *v1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
	before, after, err := util.As[*v1.Node](oldObj, newObj)
	if err != nil || before == nil || after == nil {
		return fwk.Queue, err
	}
	if loosened(pl.args.Limits(before), pl.args.Limits(after)) {
		return fwk.Queue, nil
	}
	for name, amount := range after.Status.Allocatable {
		if amount.Cmp(before.Status.Allocatable[name]) != 0 {
			return fwk.Queue, nil
		}
	}
	daemons := pl.monitor.catalog()
	if !slices.Equal(daemons.on(before), daemons.on(after)) {
		return fwk.Queue, nil
	}
	return fwk.QueueSkip, nil
}

func loosened(before, after Limits) bool {
	return after.Cap > before.Cap ||
		after.ReservedMilliCPU < before.ReservedMilliCPU || after.ReservedMemory < before.ReservedMemory ||
		before.MaxStarting > 0 && (after.MaxStarting == 0 || after.MaxStarting > before.MaxStarting)
}
