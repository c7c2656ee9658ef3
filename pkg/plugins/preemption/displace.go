package preemption

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/harm"
	"evenkeel.dev/evenkeel/internal/placement/priority"
)

// displacer tells the order of preference where placeholders could make way for a pod.
type displacer struct{ plugin *Plugin }

// CanDisplace reports whether the pod fits on a node once placeholders have left it. A yes makes the
// pod fail its cycle, so it is given only if PostFilter can be expected to act on it.
func (d displacer) CanDisplace(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) bool {
	isPlaceholder := func(p fwk.PodInfo) bool { return harm.IsPlaceholder(p.GetPod()) }
	if !slices.ContainsFunc(node.GetPods(), isPlaceholder) || !priority.MayPreempt(pod) || !d.plugin.cluster.classes.synced() {
		return false
	}
	a := d.plugin.newAttempt(ctx, state, pod)
	a.displacing = true
	if by := a.record.displaceUntil; !by.IsZero() && !a.now.Before(by) || a.record.backsOff(a.now) {
		return false
	}

	name := node.Node().Name
	leaving, lingering := a.departures(node, name == a.record.nomination.node || len(a.nominatedAhead(name)) > 0)
	going := slices.Concat(leaving, lingering)
	for _, info := range node.GetPods() {
		if !isPlaceholder(info) || slices.ContainsFunc(going, func(other departure) bool { return other.info == info }) {
			continue
		}
		if r := newBoundPod(info); a.eligible(&r) && !a.tolerated(&r) {
			leaving = append(leaving, departure{info: info})
		}
	}
	return len(leaving) > 0 && a.newDryRun(node, leaving).filter().IsSuccess()
}
