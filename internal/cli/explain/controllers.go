package explain

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// controller is what a workload's own object says of its pods, whatever its kind.
type controller struct {
	desired  *int
	selector *metav1.LabelSelector
	// refusal is why the API server refuses its pods, for the kinds that have a condition for that.
	refusal string
	// causes say why it wants no more pods.
	causes []string
	// inOrder is true if it makes a pod only once the earlier ones are ready, and rollingOut if it has old ones to replace.
	inOrder, rollingOut bool
}

// controllerOf reports false if the cluster does not have the workload.
func controllerOf(cluster *snapshot.Cluster, ref input.Reference) (controller, bool) {
	switch ref.Kind {
	case "Deployment":
		return describe(cluster.Deployments, ref, ofDeployment)
	case "ReplicaSet":
		return describe(cluster.ReplicaSets, ref, ofReplicaSet)
	case "ReplicationController":
		return describe(cluster.ReplicationControllers, ref, ofReplicationController)
	case "StatefulSet":
		return describe(cluster.StatefulSets, ref, ofStatefulSet)
	case "DaemonSet":
		return describe(cluster.DaemonSets, ref, ofDaemonSet)
	case "Job":
		return describe(cluster.Jobs, ref, ofJob)
	}
	return describe(cluster.CronJobs, ref, ofCronJob)
}

func describe[T metav1.Object](objects []T, ref input.Reference, of func(T) controller) (controller, bool) {
	at := slices.IndexFunc(objects, func(o T) bool { return o.GetNamespace() == ref.Namespace && o.GetName() == ref.Name })
	if at < 0 {
		return controller{}, false
	}
	return of(objects[at]), true
}

func scaledTo(replicas *int32, selector *metav1.LabelSelector) controller {
	c := controller{desired: new(int(ptr.Deref(replicas, 1))), selector: selector}
	if *c.desired == 0 {
		c.causes = []string{"It is scaled to 0."}
	}
	return c
}

func ofDeployment(d *appsv1.Deployment) controller {
	c := scaledTo(d.Spec.Replicas, d.Spec.Selector)
	if d.Spec.Paused {
		c.causes = append(c.causes, "Its rollout is paused.")
	}
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == v1.ConditionTrue {
			c.refusal = condition.Message
		}
	}
	return c
}

func ofReplicaSet(set *appsv1.ReplicaSet) controller {
	c := scaledTo(set.Spec.Replicas, set.Spec.Selector)
	for _, condition := range set.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == v1.ConditionTrue {
			c.refusal = condition.Message
		}
	}
	return c
}

func ofReplicationController(rc *v1.ReplicationController) controller {
	c := scaledTo(rc.Spec.Replicas, &metav1.LabelSelector{MatchLabels: rc.Spec.Selector})
	for _, condition := range rc.Status.Conditions {
		if condition.Type == v1.ReplicationControllerReplicaFailure && condition.Status == v1.ConditionTrue {
			c.refusal = condition.Message
		}
	}
	return c
}

func ofStatefulSet(set *appsv1.StatefulSet) controller {
	c := scaledTo(set.Spec.Replicas, set.Spec.Selector)
	c.inOrder = set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	return c
}

func ofDaemonSet(set *appsv1.DaemonSet) controller {
	status := &set.Status
	c := controller{selector: set.Spec.Selector, rollingOut: status.UpdatedNumberScheduled < status.DesiredNumberScheduled}
	// Only its controller says on how many nodes it belongs.
	if status.ObservedGeneration > 0 || status.DesiredNumberScheduled > 0 {
		if c.desired = new(int(status.DesiredNumberScheduled)); *c.desired == 0 {
			c.causes = []string{"No node meets its node selector and affinity with only taints that it tolerates."}
		}
	}
	return c
}

func ofJob(job *batchv1.Job) controller {
	c := controller{desired: new(0), selector: job.Spec.Selector}
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != v1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			c.causes = []string{"It is complete."}
		case condition.Type == batchv1.JobFailed:
			c.causes = []string{fmt.Sprintf("It has failed (%s): %s", condition.Reason, condition.Message)}
		}
	}
	switch {
	case len(c.causes) > 0:
	case ptr.Deref(job.Spec.Suspend, false):
		c.causes = []string{"It is suspended, by hand or by a queue such as Kueue."}
	default:
		c.desired = new(workload.Parallelism(job))
	}
	return c
}

func ofCronJob(cronJob *batchv1.CronJob) controller {
	switch {
	case ptr.Deref(cronJob.Spec.Suspend, false):
		return controller{causes: []string{"It is suspended."}}
	case len(cronJob.Status.Active) == 0:
		return controller{causes: []string{fmt.Sprintf("Its status has no active Job. Its schedule is %q.", cronJob.Spec.Schedule)}}
	}
	return controller{}
}

// readExtras adds to a live cluster what only a workload needs. Both are optional: without the events the answer
// says where to look, and a CronJob is also known by its Jobs.
func readExtras(ctx context.Context, client kubernetes.Interface, cluster *snapshot.Cluster, ref input.Reference) {
	if events, err := client.CoreV1().Events(ref.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=" + snapshot.FailedCreate}); err == nil {
		for i := range events.Items {
			cluster.AddExtra(&events.Items[i])
		}
	}
	if ref.Kind != "CronJob" {
		return
	}
	if cronJob, err := client.BatchV1().CronJobs(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
		cluster.AddExtra(cronJob)
	} else if !apierrors.IsNotFound(err) {
		cluster.Missing["cronjobs"] = err
	}
}
