// Package workload holds the rules for which pods belong together.
package workload

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
)

// ReplicaSetOf returns the pod's controller if that is a ReplicaSet, and else nil.
func ReplicaSetOf(pod *v1.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.UID == "" || owner.Kind != "ReplicaSet" || !strings.HasPrefix(owner.APIVersion, appsv1.GroupName+"/") {
		return nil
	}
	return owner
}

// DeploymentOf returns the name of the pod's Deployment, or "". A Deployment names a ReplicaSet
// after itself and the template's hash, so the pod alone tells, even before its ReplicaSet is seen.
func DeploymentOf(pod *v1.Pod) string {
	hash, set := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], ReplicaSetOf(pod)
	if hash == "" || set == nil {
		return ""
	}
	name, hashed := strings.CutSuffix(set.Name, hash)
	name, joined := strings.CutSuffix(name, "-")
	if !hashed || !joined {
		return ""
	}
	return name
}

// ReplacesOthers reports whether the pods of a Deployment's other ReplicaSets are leaving in favour
// of this one's: it is the current revision, and its rollout is neither paused nor failed.
//
// Either object is nil if it is not known. Then the answer is yes, since it is nearly always the
// current revision that makes pods.
func ReplacesOthers(set *appsv1.ReplicaSet, deployment *appsv1.Deployment) bool {
	switch {
	case deployment == nil:
		return true
	case deployment.Spec.Paused:
		return false
	case set == nil, revisionOf(set) > revisionOf(deployment):
		// The Deployment's status is still that of an earlier rollout.
		return true
	}
	progress := deploymentutil.GetDeploymentCondition(deployment.Status, appsv1.DeploymentProgressing)
	return revisionOf(set) == revisionOf(deployment) && (progress == nil || progress.Reason != deploymentutil.TimedOutReason)
}

// revisionOf returns 0 for an object without a readable revision.
func revisionOf(object metav1.Object) int64 {
	revision, _ := strconv.ParseInt(object.GetAnnotations()[deploymentutil.RevisionAnnotation], 10, 64)
	return revision
}
