// Package workload holds the rules for which pods belong together. A pod's workload is its
// controller, except that all ReplicaSets of a Deployment are one. A pod without a controller is a
// workload of its own.
package workload

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Ref names a workload.
type Ref struct {
	Kind, Namespace, Name string
}

// Known is what has been read of the controllers in a pod's namespace. Either function may be nil.
type Known struct {
	// ReplicaSet returns nil for one that has not been read.
	ReplicaSet    func(namespace, name string) *appsv1.ReplicaSet
	HasDeployment func(namespace, name string) bool
}

// Of returns the pod's workload. With the zero Known, it goes by the pod alone.
func (k Known) Of(pod *v1.Pod) Ref {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return Ref{"Pod", pod.Namespace, pod.Name}
	}
	if owner.Kind == "ReplicaSet" {
		if set := k.replicaSet(pod.Namespace, owner.Name); set != nil {
			owner = cmp.Or(metav1.GetControllerOfNoCopy(set), owner)
		} else if name := k.DeploymentNamedBy(pod.Namespace, owner.Name, pod.Labels); name != "" {
			return Ref{"Deployment", pod.Namespace, name}
		}
	}
	return Ref{owner.Kind, pod.Namespace, owner.Name}
}

func (k Known) replicaSet(namespace, name string) *appsv1.ReplicaSet {
	if k.ReplicaSet == nil {
		return nil
	}
	return k.ReplicaSet(namespace, name)
}

// DeploymentNamedBy returns the Deployment that a ReplicaSet's name points to, or "". A Deployment
// names a ReplicaSet after itself and the template's hash, which is also among the labels of the
// ReplicaSet and its pods.
func (k Known) DeploymentNamedBy(namespace, replicaSet string, labels map[string]string) string {
	dash := strings.LastIndexByte(replicaSet, '-')
	if dash <= 0 {
		return ""
	}
	name, hash := replicaSet[:dash], replicaSet[dash+1:]
	if hash != "" && hash == labels[appsv1.DefaultDeploymentUniqueLabelKey] || k.HasDeployment != nil && k.HasDeployment(namespace, name) {
		return name
	}
	return ""
}

// DeploymentOf returns the name of the pod's Deployment, or "". The pod alone tells, even before
// its ReplicaSet has been seen.
func DeploymentOf(pod *v1.Pod) string {
	if set := ReplicaSetOf(pod); set != nil {
		return Known{}.DeploymentNamedBy(pod.Namespace, set.Name, pod.Labels)
	}
	return ""
}

// ReplicaSetOf returns the pod's controller if that is a ReplicaSet, and else nil.
func ReplicaSetOf(pod *v1.Pod) *metav1.OwnerReference {
	owner := ControllerOf(pod, "ReplicaSet")
	if owner == nil || owner.UID == "" || !strings.HasPrefix(owner.APIVersion, appsv1.GroupName+"/") {
		return nil
	}
	return owner
}

// DaemonSetOf returns the pod's controller if that is a DaemonSet, and else nil.
func DaemonSetOf(pod *v1.Pod) *metav1.OwnerReference { return ControllerOf(pod, "DaemonSet") }

// ControllerOf returns the pod's controller if it is of that kind, and else nil.
func ControllerOf(pod *v1.Pod, kind string) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == kind {
		return owner
	}
	return nil
}

// ControllerUID returns "" for a pod without a controller.
func ControllerUID(pod *v1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}
