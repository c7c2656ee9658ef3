package nominated

import (
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/priority"
)

// On returns the pods that are nominated to a node, and that pod has to leave room for.
func On(nominator fwk.PodNominator, node string, pod *v1.Pod) []fwk.PodInfo {
	var ahead []fwk.PodInfo
	for _, info := range nominator.NominatedPodsForNode(node) {
		if priority.YieldsTo(pod, info.GetPod()) {
			ahead = append(ahead, info)
		}
	}
	return ahead
}

const arrivedKey fwk.StateKey = "evenkeel.dev/nominated-arrived"

type arrived struct{}

func (arrived) Clone() fwk.StateData { return arrived{} }

// SupposeArrived has a dry run's filters take the nominated pods of all nodes to have arrived.
// Otherwise a rule over several nodes has to hold both with and without them. It returns the state.
func SupposeArrived(dryRun fwk.CycleState) fwk.CycleState {
	dryRun.Write(arrivedKey, arrived{})
	return dryRun
}

// SupposedArrived reports whether SupposeArrived was called on the state.
func SupposedArrived(state fwk.CycleState) bool {
	_, err := state.Read(arrivedKey)
	return err == nil
}
