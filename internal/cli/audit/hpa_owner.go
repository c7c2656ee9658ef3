package audit

import (
	"cmp"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// scaledObjectLabel is on each autoscaler that KEDA makes.
const scaledObjectLabel = "scaledobject.keda.sh/name"

// scaledObject returns the KEDA object that the autoscaler is made from. KEDA undoes a change to the autoscaler.
func (h *autoscaler) scaledObject() (object ref, found bool) {
	name := h.Labels[scaledObjectLabel]
	if owner := metav1.GetControllerOfNoCopy(h); owner != nil && owner.Kind == "ScaledObject" {
		name = cmp.Or(owner.Name, name)
	}
	return ref{"scaledobject.keda.sh", h.Namespace, name}, name != ""
}

// limit returns the fix that lowers maxReplicas, and minReplicas if that is higher, where they are defined.
func (h *autoscaler) limit(replicas int) fix {
	patch := func(object ref, maxPath, minPath string) string {
		if int(ptr.Deref(h.Spec.MinReplicas, 1)) > replicas {
			return object.patch(set(maxPath, replicas), set(minPath, replicas))
		}
		return object.patch(set(maxPath, replicas))
	}
	if object, found := h.scaledObject(); found {
		return limitScaledObject.of(patch(object, "/spec/maxReplicaCount", "/spec/minReplicaCount"))
	}
	if manager := managerOf(h); manager != "" {
		return h.managedBy(manager)
	}
	return limitAutoscaler.of(patch(h.object, "/spec/maxReplicas", "/spec/minReplicas"))
}

// retarget returns the fix that has the autoscaler scale that workload.
func (h *autoscaler) retarget(w *workload) fix {
	const apps = "apps/v1"
	if object, found := h.scaledObject(); found {
		// KEDA's scaleTargetRef has other fields too, which have to stay.
		return retargetScaledObject.of(object.patch(
			set("/spec/scaleTargetRef/apiVersion", apps), set("/spec/scaleTargetRef/kind", w.kind), set("/spec/scaleTargetRef/name", w.name)))
	}
	if manager := managerOf(h); manager != "" {
		return h.managedBy(manager)
	}
	return retargetAutoscaler.of(h.object.patch(set("/spec/scaleTargetRef", autoscalingv2.CrossVersionObjectReference{APIVersion: apps, Kind: w.kind, Name: w.name})))
}

func (h *autoscaler) managedBy(manager string) fix {
	return advice.of(comment("Make that change in "+manager+", which manages the autoscaler and would undo a patch."), h.object.kubectl("describe"))
}
