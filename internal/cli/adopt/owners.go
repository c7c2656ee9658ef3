package adopt

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"

	"evenkeel.dev/evenkeel/internal/cli/ordered"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// Template returns the pod template of a workload, and nil for any other object.
func Template(object snapshot.Object) *v1.PodTemplateSpec {
	switch workload := object.(type) {
	case *appsv1.Deployment:
		return &workload.Spec.Template
	case *appsv1.ReplicaSet:
		return &workload.Spec.Template
	case *appsv1.StatefulSet:
		return &workload.Spec.Template
	case *appsv1.DaemonSet:
		return &workload.Spec.Template
	case *batchv1.Job:
		return &workload.Spec.Template
	case *v1.ReplicationController:
		return workload.Spec.Template
	}
	return nil
}

// isBuiltIn reports whether the owner is of a kind that the garbage collector can look up. The collector leaves
// the dependents of any other kind alone.
func isBuiltIn(owner metav1.OwnerReference) bool {
	group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

func controlledBy(owner snapshot.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
}

// dependents are the objects whose controller is owner, which the snapshot lacks.
type dependents[T metav1.Object] struct {
	owner   Key
	members []T
}

// orphans groups objects by their missing built-in controller.
func orphans[T metav1.Object](a *adoption, objects []T) []dependents[T] {
	ownerOf := func(object T) Key {
		owner := metav1.GetControllerOfNoCopy(object)
		return Key{owner.Kind, object.GetNamespace(), owner.Name}
	}
	objects = slices.DeleteFunc(slices.Clone(objects), func(object T) bool {
		owner := metav1.GetControllerOfNoCopy(object)
		return owner == nil || !isBuiltIn(*owner) || a.has(ownerOf(object))
	})
	var groups []dependents[T]
	for _, members := range ordered.GroupBy(objects, ownerOf) {
		groups = append(groups, dependents[T]{ownerOf(members[0]), members})
	}
	return groups
}

// meta describes the missing controller, which is as old as its oldest dependent.
func (f dependents[T]) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: f.owner.Namespace, Name: f.owner.Name,
		CreationTimestamp: slices.MinFunc(f.members, compareAge[T]).GetCreationTimestamp(),
	}
}

func compareAge[T metav1.Object](a, b T) int {
	return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
}

// inferOwners makes the missing controllers, so that a pod that is drained or preempted comes back.
func (a *adoption) inferOwners() {
	for _, f := range orphans(a, a.Pods) {
		switch f.owner.Kind {
		case "ReplicaSet":
			a.inferReplicaSet(f)
		case "ReplicationController":
			a.inferReplicationController(f)
		case "StatefulSet":
			a.inferStatefulSet(f)
		case "DaemonSet":
			a.inferDaemonSet(f)
		case "Job":
			a.inferJob(f)
		}
	}
	for _, f := range orphans(a, a.ReplicaSets) {
		if f.owner.Kind == "Deployment" {
			a.inferDeployment(f)
		}
	}
}

// deploymentOf returns the Deployment that a ReplicaSet's name points to, if it seems to have one.
func (a *adoption) deploymentOf(set *appsv1.ReplicaSet) (Key, bool) {
	known := workload.Known{HasDeployment: func(namespace, name string) bool { return a.has(Key{"Deployment", namespace, name}) }}
	name := known.DeploymentNamedBy(set.Namespace, set.Name, set.Labels)
	return Key{"Deployment", set.Namespace, name}, name != ""
}

func (a *adoption) inferDeployment(f dependents[*appsv1.ReplicaSet]) {
	active := slices.DeleteFunc(slices.Clone(f.members), isScaledToZero)
	if len(active) == 0 {
		return
	}
	newest := slices.MaxFunc(active, compareRevisions)
	selector, replicas := newest.Spec.Selector.DeepCopy(), int32(0)
	delete(selector.MatchLabels, appsv1.DefaultDeploymentUniqueLabelKey)
	for _, set := range active {
		keepCommon(selector.MatchLabels, set.Spec.Template.Labels)
		replicas += *set.Spec.Replicas
	}
	if len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return
	}
	// During a rollout the sum includes the surge.
	if desired, err := strconv.ParseInt(newest.Annotations[deploymentutil.DesiredReplicasAnnotation], 10, 32); err == nil && len(active) > 1 {
		replicas = min(replicas, int32(max(desired, 0)))
	}
	infer(a, &a.Deployments, &appsv1.Deployment{
		ObjectMeta: f.meta(),
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: withHash(&newest.Spec.Template, "")},
	})
}

// resolveOwners points each owner reference at an object of the snapshot, or removes it, since the
// garbage collector deletes what has lost its owner. A controller from an earlier step adopts by its
// selector.
func (a *adoption) resolveOwners() {
	for _, object := range Objects(a.Cluster) {
		_, isPod := object.(*v1.Pod)
		var kept []metav1.OwnerReference
		for _, reference := range object.GetOwnerReferences() {
			owner := a.index[Key{reference.Kind, object.GetNamespace(), reference.Name}]
			switch {
			case !isBuiltIn(reference):
				// An unknown controller, such as a Rollout, still names the workload.
				if isPod || Template(object) != nil {
					kept = append(kept, reference)
				}
			case owner != nil:
				reference.UID, reference.APIVersion = owner.GetUID(), owner.GetObjectKind().GroupVersionKind().GroupVersion().String()
				kept = append(kept, reference)
			}
		}
		object.SetOwnerReferences(kept)
	}
	a.podsOf = byController(a.Pods)
}

func byController[T metav1.Object](objects []T) map[types.UID][]T {
	groups := map[types.UID][]T{}
	for _, object := range objects {
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
			groups[owner.UID] = append(groups[owner.UID], object)
		}
	}
	return groups
}
