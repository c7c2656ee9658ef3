package simulate

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	jobutil "k8s.io/kubernetes/pkg/controller/job/util"
	"k8s.io/kubernetes/pkg/controller/replicaset"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/controlplane/kubelet"
)

// unfinished names something that a component has yet to act on, or returns "".
func (c *cluster) unfinished() string {
	// The scheduler retries a parked pod only when the cluster changes. Any other pod without a node is in a
	// cycle, due for one or backing off.
	parked := sets.New[types.UID]()
	for _, pod := range c.running.SchedulingQueue.UnschedulablePods() {
		parked.Insert(pod.UID)
	}
	v := c.view
	activePods := map[types.UID]int32{}
	noNodes := len(v.nodes.List()) == 0
	for _, pod := range v.pods.list() {
		// With no node at all the scheduler never parks a pod, but backs off and retries for ever.
		if _, tried := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); noNodes && tried != nil {
			parked.Insert(pod.UID)
		}
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && snapshot.IsActive(pod) {
			activePods[owner.UID]++
		}
	}
	return cmp.Or(
		first(v.pods, "Pod", "is starting or stopping", kubelet.HasWork),
		first(v.pods, "Pod", "waits for the scheduler", func(pod *v1.Pod) bool { return wantsNode(pod) && !parked.Has(pod.UID) }),
		first(v.pods, "Pod", "waits for preempted pods to leave", func(pod *v1.Pod) bool {
			return wantsNode(pod) && pod.Status.NominatedNodeName != ""
		}),
		first(v.namespaces, "Namespace", "is being deleted", func(ns *v1.Namespace) bool { return ns.DeletionTimestamp != nil }),
		first(v.replicaSets, "ReplicaSet", "is being scaled", func(s *appsv1.ReplicaSet) bool {
			return s.DeletionTimestamp == nil && activePods[s.UID] != ptr.Deref(s.Spec.Replicas, 1) && refusalOf(s) == ""
		}),
		first(v.controllers, "ReplicationController", "is being scaled", func(rc *v1.ReplicationController) bool {
			return rc.DeletionTimestamp == nil && activePods[rc.UID] != ptr.Deref(rc.Spec.Replicas, 1)
		}),
		first(v.jobs, "Job", "is due to start or stop pods", func(job *batchv1.Job) bool { return jobUnfinished(job, activePods[job.UID]) }),
		v.unobserved(),
	)
}

// unobserved names an object whose latest spec its controller has not seen.
func (v *view) unobserved() string {
	const what = "waits for its controller"
	return cmp.Or(
		first(v.deployments, "Deployment", what, func(d *appsv1.Deployment) bool { return behind(d, d.Status.ObservedGeneration) }),
		first(v.statefulSets, "StatefulSet", what, func(s *appsv1.StatefulSet) bool { return behind(s, s.Status.ObservedGeneration) }),
		first(v.daemonSets, "DaemonSet", what, func(s *appsv1.DaemonSet) bool { return behind(s, s.Status.ObservedGeneration) }),
		first(v.budgets, "PodDisruptionBudget", what, func(b *policyv1.PodDisruptionBudget) bool {
			// A budget whose status cannot be worked out gets a condition, and keeps its old generation.
			return behind(b, b.Status.ObservedGeneration) && len(b.Status.Conditions) == 0
		}),
	)
}

func behind(object metav1.Object, observed int64) bool {
	return object.GetDeletionTimestamp() == nil && observed < object.GetGeneration()
}

// first describes an object in s that matches, or returns "".
func first[T metav1.Object](s store[T], kind, what string, matches func(T) bool) string {
	for _, object := range s.list() {
		if matches(object) {
			return fmt.Sprintf("%s %s %s", kind, cache.MetaObjectToName(object), what)
		}
	}
	return ""
}

// refusalOf returns why the API server refuses a set's pods, or "". Its controller retries for ever.
func refusalOf(set *appsv1.ReplicaSet) string {
	if failure := replicaset.GetCondition(set.Status, appsv1.ReplicaSetReplicaFailure); failure != nil {
		return failure.Message
	}
	return ""
}

func (v *view) refusals() []string {
	var notes []string
	for _, set := range v.replicaSets.list() {
		if reason := refusalOf(set); reason != "" {
			notes = append(notes, fmt.Sprintf("ReplicaSet %s cannot make its pods: %s", cache.MetaObjectToName(set), reason))
		}
	}
	slices.Sort(notes)
	return notes
}

func wantsNode(pod *v1.Pod) bool { return pod.Spec.NodeName == "" && snapshot.IsActive(pod) }

// jobUnfinished reports whether the Job's controller is due to start or stop pods. It relies on simulated pods
// never succeeding.
func jobUnfinished(job *batchv1.Job, activePods int32) bool {
	managedBy := ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName)
	if managedBy != batchv1.JobControllerName || job.DeletionTimestamp != nil || jobutil.IsJobFinished(job) {
		return false
	}
	want := ptr.Deref(job.Spec.Parallelism, 1)
	switch {
	case ptr.Deref(job.Status.FailedIndexes, "") != "", job.Spec.Completions == nil && job.Status.Succeeded > 0:
		// A Job with finished pods came in a snapshot, and may rightly run fewer pods than its parallelism.
		return false
	case job.Spec.Completions != nil:
		want = max(0, min(want, *job.Spec.Completions-job.Status.Succeeded))
	}
	if ptr.Deref(job.Spec.Suspend, false) {
		want = 0
	}
	return activePods != want
}
