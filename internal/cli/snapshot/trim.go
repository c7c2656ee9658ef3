package snapshot

import (
	v1 "k8s.io/api/core/v1"
)

// trim drops what is large and has no bearing on placement. A workload's pod template stays whole,
// since its controller compares it with its revisions.
func trim(object Object) {
	object.SetManagedFields(nil)
	delete(object.GetAnnotations(), v1.LastAppliedConfigAnnotation)
	pod, ok := object.(*v1.Pod)
	if !ok {
		return
	}
	for _, containers := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Command, c.Args, c.Env, c.EnvFrom = nil, nil, nil, nil
			c.LivenessProbe, c.ReadinessProbe, c.StartupProbe, c.Lifecycle = nil, nil, nil, nil
		}
	}
}
