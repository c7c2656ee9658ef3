package testcluster

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"evenkeel.dev/evenkeel/internal/controlplane/kubelet"
)

const parallelWrites = 16

var conflictBackoff = wait.Backoff{Steps: 100, Duration: 10 * time.Millisecond, Jitter: 1}

// createAll creates objects in parallel, and returns them as stored, in the order given.
func createAll[T any](c *Cluster, objects []T, create func(context.Context, T) (T, error)) []T {
	c.t.Helper()
	created := make([]T, len(objects))
	group, ctx := errgroup.WithContext(c.Ctx)
	group.SetLimit(parallelWrites)
	for i, object := range objects {
		group.Go(func() (err error) {
			created[i], err = create(ctx, object)
			return err
		})
	}
	require.NoError(c.t, group.Wait())
	return created
}

// CreateNodes creates nodes in parallel, and returns them as stored.
func (c *Cluster) CreateNodes(nodes ...*v1.Node) []*v1.Node {
	c.t.Helper()
	return createAll(c, nodes, func(ctx context.Context, node *v1.Node) (*v1.Node, error) {
		return c.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	})
}

// CreatePods creates pods in parallel, and returns them as stored.
func (c *Cluster) CreatePods(pods ...*v1.Pod) []*v1.Pod {
	c.t.Helper()
	return createAll(c, pods, func(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
		return c.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	})
}

// CreateRunningPods creates pods that are bound already (see OnNode), with the status of having
// been Running and Ready since the given time. It needs no kubelet.
func (c *Cluster) CreateRunningPods(since time.Time, pods ...*v1.Pod) []*v1.Pod {
	c.t.Helper()
	return createAll(c, pods, func(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
		client := c.Client.CoreV1().Pods(pod.Namespace)
		pod, err := client.Create(ctx, pod, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		kubelet.MarkRunning(pod, since)
		pod.ResourceVersion = "" // Overwrite whatever a running kubelet has reported.
		return client.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	})
}

// CreateNamespaces creates namespaces.
func (c *Cluster) CreateNamespaces(names ...string) {
	c.t.Helper()
	createAll(c, names, func(ctx context.Context, name string) (string, error) {
		_, err := c.Client.CoreV1().Namespaces().Create(ctx, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		return name, err
	})
}

// CreateDeployment returns the Deployment as stored.
func (c *Cluster) CreateDeployment(deployment *appsv1.Deployment) *appsv1.Deployment {
	c.t.Helper()
	created, err := c.Client.AppsV1().Deployments(deployment.Namespace).Create(c.Ctx, deployment, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return created
}

// CreateReplicaSet returns the ReplicaSet as stored.
func (c *Cluster) CreateReplicaSet(set *appsv1.ReplicaSet) *appsv1.ReplicaSet {
	c.t.Helper()
	created, err := c.Client.AppsV1().ReplicaSets(set.Namespace).Create(c.Ctx, set, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return created
}

// CreateDaemonSet returns the DaemonSet as stored.
func (c *Cluster) CreateDaemonSet(set *appsv1.DaemonSet) *appsv1.DaemonSet {
	c.t.Helper()
	created, err := c.Client.AppsV1().DaemonSets(set.Namespace).Create(c.Ctx, set, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return created
}

// Priority returns the option that gives a pod that priority, creating a class for it if needed.
func (c *Cluster) Priority(value int32) PodOption {
	c.t.Helper()
	return c.CreatePriorityClass(&schedulingv1.PriorityClass{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("priority%d", value)},
		Value:      value,
	})
}

// CreatePriorityClass creates class unless its name is taken, waits until admission knows it, and
// returns the option that puts a pod in it.
func (c *Cluster) CreatePriorityClass(class *schedulingv1.PriorityClass) PodOption {
	c.t.Helper()
	_, err := c.Client.SchedulingV1().PriorityClasses().Create(c.Ctx, class, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		require.NoError(c.t, err)
	}
	option := PriorityClass(class.Name)
	c.Wait("admission to know the class "+class.Name, func() error {
		_, err := c.DryRun(Pod("priority-probe", option))
		return err
	})
	return option
}

// DryRun returns pod as admission would store it.
func (c *Cluster) DryRun(pod *v1.Pod) (*v1.Pod, error) {
	return c.Client.CoreV1().Pods(pod.Namespace).Create(c.Ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

type updater[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

func update[T any](c *Cluster, client updater[T], name string, change func(T)) {
	c.t.Helper()
	require.NoError(c.t, retry.RetryOnConflict(conflictBackoff, func() error {
		object, err := client.Get(c.Ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		change(object)
		_, err = client.Update(c.Ctx, object, metav1.UpdateOptions{})
		return err
	}))
}

// UpdateNode changes a node's metadata or spec. A NodeOption will do as the change.
func (c *Cluster) UpdateNode(name string, change func(*v1.Node)) {
	c.t.Helper()
	update(c, c.Client.CoreV1().Nodes(), name, change)
}

// UpdatePod changes a pod's metadata or spec. A PodOption will do as the change.
func (c *Cluster) UpdatePod(pod *v1.Pod, change func(*v1.Pod)) {
	c.t.Helper()
	update(c, c.Client.CoreV1().Pods(pod.Namespace), pod.Name, change)
}

// UpdateDeployment changes a Deployment.
func (c *Cluster) UpdateDeployment(deployment *appsv1.Deployment, change func(*appsv1.Deployment)) {
	c.t.Helper()
	update(c, c.Client.AppsV1().Deployments(deployment.Namespace), deployment.Name, change)
}

// Scale sets a Deployment's replicas.
func (c *Cluster) Scale(deployment *appsv1.Deployment, replicas int32) {
	c.t.Helper()
	c.UpdateDeployment(deployment, func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })
}

// DeletePod deletes a pod with that grace period. With 0 it goes at once, kubelet or not.
func (c *Cluster) DeletePod(pod *v1.Pod, graceSeconds int64) {
	c.t.Helper()
	require.NoError(c.t, c.Client.CoreV1().Pods(pod.Namespace).Delete(c.Ctx, pod.Name, *metav1.NewDeleteOptions(graceSeconds)))
}
