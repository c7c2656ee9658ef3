package spread

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// SignPod lets upstream batch only the pods that this plugin has nothing to say about, as PodTopologySpread
// does. A batch takes a placement to change no score but that of its own node.
func (pl *Plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	if len(pod.Spec.TopologySpreadConstraints)+len(pl.planner.DefaultConstraints) > 0 || pl.args.spreadsReplicas() {
		return nil, fwk.NewStatus(fwk.Unschedulable, "the pod may be spread, which a batch would not follow")
	}
	return nil, nil
}
