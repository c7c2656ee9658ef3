package simulate

import (
	"context"
	"runtime/metrics"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

const (
	sampleInterval = 5 * time.Millisecond
	// The cluster counts as still after stillRounds times idleSamples samples with an idle process and no
	// change.
	stillRounds = 3
	idleSamples = 6
)

// settle returns once the cluster is quiet.
//
// On a loaded machine, no length of time without a change proves that nothing is in progress. But every
// component runs in this process, so work in progress shows as a running or runnable goroutine, however slow the
// machine is. That misses work that waits on a timer, such as a back-off, which unfinished finds in the objects
// and in the scheduler's queue.
func (c *cluster) settle(ctx context.Context) error {
	c.waitingFor = ""
	for {
		changes, err := c.waitUntilStill(ctx)
		if err != nil {
			return err
		}
		if err := c.housekeep(ctx); err != nil {
			return err
		}
		if reason := c.unfinished(); reason != "" {
			c.waitingFor = reason
			// kube-scheduler misses the wake-up of a preemptor whose victim was already gone.
			c.retryParked(ctx, func(pod *v1.Pod) bool { return pod.Status.NominatedNodeName != "" })
		} else if c.view.changes.Load() == changes {
			return nil
		}
	}
}

// retryParked has the scheduler try unschedulable pods again now, as it would within five minutes.
func (c *cluster) retryParked(ctx context.Context, selected func(*v1.Pod) bool) {
	pods := map[string]*v1.Pod{}
	for _, pod := range c.running.SchedulingQueue.UnschedulablePods() {
		if selected(pod) {
			pods[string(pod.UID)] = pod
		}
	}
	c.running.SchedulingQueue.Activate(klog.FromContext(ctx), pods)
}

// waitUntilStill returns the number of changes at which the cluster stood still.
func (c *cluster) waitUntilStill(ctx context.Context) (int64, error) {
	changes := c.view.changes.Load()
	for idle := 0; idle < stillRounds*idleSamples; {
		if err := sleep(ctx, sampleInterval); err != nil {
			return 0, err
		}
		c.showProgress()
		if now := c.view.changes.Load(); now != changes {
			changes, idle = now, 0
			continue
		}
		if !processIdle() {
			continue
		}
		// Bytes in a socket belong to no goroutine until the runtime polls the network, which a
		// round trip makes it do.
		if idle%idleSamples == 0 {
			if err := c.client.Discovery().RESTClient().Get().AbsPath("/livez/ping").Do(ctx).Error(); err != nil {
				return 0, err
			}
		}
		idle++
	}
	return changes, nil
}

// processIdle reports whether the caller is the only goroutine with work to do.
func processIdle() bool {
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()+samples[1].Value.Uint64() <= 1
}

// housekeep does the work of the controllers that are not run.
func (c *cluster) housekeep(ctx context.Context) error {
	if err := c.removeOrphans(ctx); err != nil {
		return err
	}
	if err := c.taintCordons(ctx); err != nil {
		return err
	}
	if err := c.flushDeletionCosts(ctx); err != nil {
		return err
	}
	return c.bindClaims(ctx)
}

// flushDeletionCosts has the spread plugin write its delayed pod-deletion-cost updates now. In a real cluster,
// seconds would pass before the next scale-down.
func (c *cluster) flushDeletionCosts(ctx context.Context) error {
	for _, profile := range c.running.Profiles {
		for _, plugin := range profile.EnqueueExtensions() {
			if plugin, ok := plugin.(*spread.Plugin); ok {
				stale, err := plugin.FlushDeletionCosts(ctx)
				if err != nil {
					return err
				}
				if stale {
					c.view.changes.Add(1)
				}
			}
		}
	}
	return nil
}

// removeOrphans deletes the pods of deleted nodes, as a real cluster does after about a minute.
func (c *cluster) removeOrphans(ctx context.Context) error {
	return c.deletePods(ctx, slices.DeleteFunc(c.view.pods.list(), func(pod *v1.Pod) bool {
		return pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil || c.view.hasNode(pod.Spec.NodeName)
	}))
}

// deletePods deletes the pods of nodes that are down or gone.
func (c *cluster) deletePods(ctx context.Context, pods []*v1.Pod) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelWrites)
	for _, pod := range pods {
		c.view.noteLost(pod)
		group.Go(func() error {
			c.view.changes.Add(1)
			options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
			// A pod with a finalizer, as a Job's has, needs its kubelet to give it a final phase. Any other pod
			// is deleted at once, which saves two writes.
			if len(pod.Finalizers) == 0 {
				options.GracePeriodSeconds = new(int64(0))
			}
			return ignoreStale(c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options))
		})
	}
	return group.Wait()
}

// ignoreStale drops the errors that mean that the object has changed since it was read.
func ignoreStale(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
