package skew

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	appslisters "k8s.io/client-go/listers/apps/v1"

	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// Rollouts tells whether a pod's Deployment is replacing its older pods. Without both listers, all are.
type Rollouts struct {
	ReplicaSets appslisters.ReplicaSetLister
	Deployments appslisters.DeploymentLister
}

// of returns the rollout that the pod is part of, if any of its constraints asks.
func (r Rollouts) of(pod *v1.Pod, constraints []constraint) rollout {
	if !slices.ContainsFunc(constraints, func(c constraint) bool { return c.perRevision }) {
		return rollout{}
	}
	name, owner := workload.DeploymentOf(pod), workload.ReplicaSetOf(pod)
	if r.ReplicaSets != nil && r.Deployments != nil {
		// A lister fails only for an object that it lacks, and then gives nil.
		set, _ := r.ReplicaSets.ReplicaSets(pod.Namespace).Get(owner.Name)
		deployment, _ := r.Deployments.Deployments(pod.Namespace).Get(name)
		if !workload.ReplacesOthers(set, deployment) {
			return rollout{}
		}
	}
	return rollout{deployment: name, current: owner.UID}
}
