// Package recovery keeps the scheduler's cache true through faults. Every limit is judged on that
// cache, so a pod that is missing from it is a cap that can be passed.
package recovery

import (
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	clientfeatures "k8s.io/client-go/features"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/podwatch"
)

// Attach has sched settle each bind that fails, catch up with the last leader before it takes its
// first pod, and retry waiting pods once a deleted node has left its cache.
func Attach(sched *scheduler.Scheduler) {
	var handle fwk.Handle
	for name, profile := range sched.Profiles {
		sched.Profiles[name], handle = settlingBinds{Framework: profile, backoff: bindBackoff}, profile
	}
	sched.Cache = wakingCache{Cache: sched.Cache, queue: sched.SchedulingQueue}

	pods := handle.SharedInformerFactory().Core().V1().Pods().Informer()
	c := &catchUp{
		client:   handle.ClientSet().CoreV1(),
		progress: &progress{store: pods.GetStore(), lastReceived: pods.LastSyncResourceVersion},
		assigned: sched.Cache,
	}
	if !clientfeatures.FeatureGates().Enabled(clientfeatures.AtomicFIFO) {
		// This fails only if the informer has stopped. Without the handler, the catch-up lists all pods.
		utilruntime.HandleError(podwatch.OnChange(pods, c.progress.podChanged))
	}

	caughtUp, next := false, sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		if !caughtUp {
			began := time.Now()
			if caughtUp = c.run(klog.NewContext(wait.ContextForChannel(sched.StopEverything), logger)) == nil; !caughtUp {
				return nil, nil // The scheduler is stopping, and this is what a closed queue returns.
			}
			logger.V(2).Info("The cache has caught up with the last leader", "took", time.Since(began))
		}
		return next(logger)
	}
}

// wakingCache announces a node's deletion again. The scheduler does so before it removes the node,
// so a pod that waits for an empty domain to go can be retried too soon, and then not for 5 minutes.
type wakingCache struct {
	schedcache.Cache
	queue queue.SchedulingQueue
}

func (c wakingCache) RemoveNode(logger klog.Logger, node *v1.Node) error {
	err := c.Cache.RemoveNode(logger, node)
	c.queue.MoveAllToActiveOrBackoffQueue(logger, fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Delete}, node, nil, nil)
	return err
}
