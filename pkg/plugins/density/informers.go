package density

import (
	v1 "k8s.io/api/core/v1"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// byNode indexes bound pods by their node, and pending DaemonSet pods by the node they are meant for.
const byNode = "evenkeel.dev/density-node"

func nodeOf(pod *v1.Pod) string {
	if pod.Spec.NodeName != "" || workload.DaemonSetOf(pod) == nil {
		return pod.Spec.NodeName
	}
	target, err := daemonutil.GetTargetNodeName(pod)
	if err != nil {
		return ""
	}
	return target
}

func indexByNode(obj any) ([]string, error) {
	if pod, ok := obj.(*v1.Pod); ok {
		if node := nodeOf(pod); node != "" {
			return []string{node}, nil
		}
	}
	return nil, nil
}
