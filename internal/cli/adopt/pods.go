package adopt

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
	jobutil "k8s.io/kubernetes/pkg/controller/job/util"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/controlplane/kubelet"
)

// dropFinished removes the objects that have ended or are being deleted, and the kinds that no component of the
// simulation would keep up to date.
func (a *adoption) dropFinished() {
	a.ControllerRevisions, a.Autoscalers, a.Leases, a.VolumeAttachments = nil, nil, nil, nil
	a.NodeMetrics, a.PodMetrics = nil, nil
	succeeded := map[types.UID]int32{}
	a.Pods = slices.DeleteFunc(a.Pods, func(pod *v1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		switch {
		case podutil.IsPodTerminal(pod):
			if owner != nil && pod.Status.Phase == v1.PodSucceeded {
				succeeded[owner.UID]++
			}
			a.dropped["finished pod(s)"]++
		case isDeleted(pod):
			a.dropped["terminating pod(s)"]++
		case a.isStranded(pod) && (owner == nil || isNodeBound(pod)):
			a.dropped["pod(s) of missing nodes"]++
		default:
			return false
		}
		return true
	})
	a.Jobs = slices.DeleteFunc(a.Jobs, func(job *batchv1.Job) bool {
		if jobutil.IsJobFinished(job) {
			a.dropped["finished Job(s)"]++
			return true
		}
		job.Status.Succeeded, job.Status.UncountedTerminatedPods = max(job.Status.Succeeded, succeeded[job.UID]), nil
		return isDeleted(job)
	})
	a.Deployments = slices.DeleteFunc(a.Deployments, isDeleted[*appsv1.Deployment])
	a.ReplicaSets = slices.DeleteFunc(a.ReplicaSets, isDeleted[*appsv1.ReplicaSet])
	a.StatefulSets = slices.DeleteFunc(a.StatefulSets, isDeleted[*appsv1.StatefulSet])
	a.DaemonSets = slices.DeleteFunc(a.DaemonSets, isDeleted[*appsv1.DaemonSet])
	a.ReplicationControllers = slices.DeleteFunc(a.ReplicationControllers, isDeleted[*v1.ReplicationController])
}

// NameServiceAccount sets the default service account in a spec that mounts a token and names no account, and
// reports whether it did. The API server refuses such a pod otherwise. The ServiceAccount admission plugin would
// do this, but is off because it refuses a pod whose account is missing.
func NameServiceAccount(spec *v1.PodSpec) bool {
	isToken := func(source v1.VolumeProjection) bool { return source.ServiceAccountToken != nil }
	hasToken := func(volume v1.Volume) bool {
		return volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, isToken)
	}
	if spec.ServiceAccountName != "" || spec.DeprecatedServiceAccount != "" || !slices.ContainsFunc(spec.Volumes, hasToken) {
		return false
	}
	spec.ServiceAccountName, spec.DeprecatedServiceAccount = "default", "default"
	return true
}

func (a *adoption) nameServiceAccounts() {
	for _, object := range a.index {
		if pod, ok := object.(*v1.Pod); ok {
			NameServiceAccount(&pod.Spec)
		} else if template := Template(object); template != nil {
			NameServiceAccount(&template.Spec)
		}
	}
}

// isStranded reports whether pod is bound to a node that is not there.
func (a *adoption) isStranded(pod *v1.Pod) bool {
	return pod.Spec.NodeName != "" && a.nodes[pod.Spec.NodeName] == nil
}

// isNodeBound reports whether pod is a static pod's mirror, or a DaemonSet's.
func isNodeBound(pod *v1.Pod) bool {
	return snapshot.ComesWithNode(pod) || snapshot.HasController(pod, "Node")
}

// isMovable reports whether a controller would bring pod back after an eviction, on any node.
func (a *adoption) isMovable(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	// Allocated devices would hold the pod to its node anyway.
	if owner == nil || isNodeBound(pod) || len(pod.Spec.ResourceClaims) > 0 {
		return false
	}
	template := Template(a.index[Key{owner.Kind, pod.Namespace, owner.Name}])
	return template == nil || template.Spec.NodeName == ""
}

func (a *adoption) preparePods(replace bool) {
	moved, stranded := 0, 0
	for _, pod := range a.Pods {
		pod.Spec.EphemeralContainers, pod.Status.EphemeralContainerStatuses = nil, nil
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && isBuiltIn(*owner) && owner.Kind == "Job" {
			pod.Finalizers = []string{batchv1.JobTrackingFinalizer}
		}
		switch {
		case pod.Spec.NodeName == "":
			unbind(pod)
		case a.isStranded(pod):
			stranded++
			unbind(pod)
		case replace && a.isMovable(pod):
			moved++
			unbind(pod)
		default:
			keepRunning(pod)
		}
	}
	if stranded > 0 {
		a.note("%d pod(s) were on nodes that are not in the input, and are placed afresh", stranded)
	}
	if replace && len(a.Pods) > 0 {
		a.note("--replace: %d of %d pods are placed afresh; DaemonSet pods, static pods and pods with no controller stay", moved, len(a.Pods))
	}
}

// unbind makes pod one that no scheduler has seen.
func unbind(pod *v1.Pod) {
	if pod.Spec.NodeName != "" {
		delete(pod.Annotations, v1.PodDeletionCost)
	}
	pod.Spec.NodeName = ""
	pod.Status = v1.PodStatus{Phase: v1.PodPending, QOSClass: qos.ComputePodQOS(pod), ResourceClaimStatuses: pod.Status.ResourceClaimStatuses}
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []v1.PodCondition{{
			Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: v1.PodReasonSchedulingGated, Message: "it has scheduling gates",
		}}
	}
}

// keepRunning completes a status that was cut short. A pod that is known not to be ready stays so.
func keepRunning(pod *v1.Pod) {
	// A DisruptionTarget condition left over from the real cluster would make the pod's next deletion count as a
	// preemption.
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.DisruptionTarget })
	pod.Status.NominatedNodeName = ""
	if pod.Status.Phase != v1.PodPending && podutil.GetPodReadyCondition(pod.Status) == nil {
		started := cmp.Or(pod.Status.StartTime, &pod.CreationTimestamp).Time
		if started.IsZero() {
			started = time.Now()
		}
		kubelet.MarkRunning(pod, started)
	}
}
