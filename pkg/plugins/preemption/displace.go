package preemption

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// displacer tells the spread plugin where placeholders could make way for a pod.
type displacer struct{ *Plugin }

// CanDisplace reports whether the pod fits on a node once placeholders have left it. A yes makes the
// pod fail its cycle, so it is given only if PostFilter can be expected to act on it.
func (pl displacer) CanDisplace(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) bool {
	isPlaceholder := func(p fwk.PodInfo) bool { return IsPlaceholder(p.GetPod()) }
	if !slices.ContainsFunc(node.GetPods(), isPlaceholder) || !mayPreempt(pod) || !pl.cluster.classes.known() {
		return false
	}
	a := pl.newAttempt(ctx, state, pod)
	a.displacing = true
	if by := a.record.displaceBy; !by.IsZero() && !a.now.Before(by) || a.now.Before(a.record.notBefore) {
		return false
	}

	name := node.Node().Name
	leaving, lingering := a.departures(node, name == a.record.node || len(a.rivals(name)) > 0)
	going := slices.Concat(leaving, lingering)
	for _, info := range node.GetPods() {
		if !isPlaceholder(info) || slices.ContainsFunc(going, func(d departure) bool { return d.info == info }) {
			continue
		}
		if r := newResident(info); a.eligible(&r) && !a.tolerated(&r) {
			leaving = append(leaving, departure{info: info})
		}
	}
	return len(leaving) > 0 && a.newDryRun(node, leaving).filter().IsSuccess()
}
