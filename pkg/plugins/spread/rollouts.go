package spread

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	appslisters "k8s.io/client-go/listers/apps/v1"

	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/internal/scheduler/optional"
)

// rollouts tells whether a pod's Deployment is replacing its older pods. Without listers, all are.
type rollouts struct {
	replicaSets appslisters.ReplicaSetLister
	deployments appslisters.DeploymentLister
}

func newRollouts(factory informers.SharedInformerFactory) rollouts {
	return rollouts{
		replicaSets: factory.Apps().V1().ReplicaSets().Lister(),
		deployments: appslisters.NewDeploymentLister(optional.Deployments(factory).GetIndexer()),
	}
}

// of returns the rollout that the pod is part of, if any of its constraints asks.
func (r rollouts) of(pod *v1.Pod, constraints []constraint) rollout {
	if !slices.ContainsFunc(constraints, func(c constraint) bool { return c.perRevision }) {
		return rollout{}
	}
	name, owner := workload.DeploymentOf(pod), workload.ReplicaSetOf(pod)
	if r.replicaSets != nil && r.deployments != nil {
		// A lister fails only for an object that it lacks, and then gives nil.
		set, _ := r.replicaSets.ReplicaSets(pod.Namespace).Get(owner.Name)
		deployment, _ := r.deployments.Deployments(pod.Namespace).Get(name)
		if !workload.ReplacesOthers(set, deployment) {
			return rollout{}
		}
	}
	return rollout{deployment: name, current: owner.UID}
}
