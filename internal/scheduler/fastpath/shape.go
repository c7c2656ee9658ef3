package fastpath

import (
	"crypto/sha256"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"evenkeel.dev/evenkeel/internal/placement/caps"
)

// shapeID is equal for pods that the plugins of a table cannot tell apart.
type shapeID struct {
	spec   [sha256.Size]byte
	exempt bool
}

// shapeOf is for a pod without node, of which hasResourceStatus is false.
func shapeOf(pod *v1.Pod) shapeID {
	spec := v1.PodSpec{
		Containers: requestsOf(pod.Spec.Containers), InitContainers: requestsOf(pod.Spec.InitContainers),
		Overhead: pod.Spec.Overhead, Resources: pod.Spec.Resources,
		NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations, Priority: pod.Spec.Priority,
	}
	// The scores give each container a least request, so the sum of the requests would not do.
	spec.Containers = append(spec.Containers, v1.Container{Ports: util.GetHostPorts(pod)})
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		spec.Affinity = &v1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	data, _ := spec.Marshal() // API types always marshal, and sort their maps.
	return shapeID{spec: sha256.Sum256(data), exempt: caps.Exempt(pod)}
}

func requestsOf(containers []v1.Container) []v1.Container {
	bare := make([]v1.Container, len(containers), len(containers)+1)
	for i := range containers {
		bare[i].Resources.Requests, bare[i].RestartPolicy = containers[i].Resources.Requests, containers[i].RestartPolicy
	}
	return bare
}

// hasResourceStatus reports whether the pod's status may count toward its requests. That of a new pod does not.
func hasResourceStatus(pod *v1.Pod) bool {
	s := &pod.Status
	return s.Resources != nil || len(s.AllocatedResources)+len(s.ContainerStatuses)+len(s.InitContainerStatuses)+len(s.NodeAllocatableResourceClaimStatuses) > 0
}
