// Package recovery keeps the scheduler's cache true through faults. Every limit is judged on that
// cache, so a pod that is missing from it is a cap that can be passed.
package recovery

import (
	"context"
	"errors"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// catchUpTimeout outlasts the longest pause of an informer that has lost its watch.
const catchUpTimeout = 90 * time.Second

// Attach has sched settle each bind that fails, catch up with the last leader before it takes its
// first pod, and retry waiting pods once a deleted node has left its cache.
func Attach(sched *scheduler.Scheduler) {
	var handle fwk.Handle
	for name, profile := range sched.Profiles {
		sched.Profiles[name], handle = settlingBinds{Framework: profile, backoff: bindBackoff}, profile
	}
	sched.Cache = wakingCache{Cache: sched.Cache, queue: sched.SchedulingQueue}

	var first sync.Once
	next := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		first.Do(func() {
			ctx, cancel := context.WithTimeout(wait.ContextForChannel(sched.StopEverything), catchUpTimeout)
			defer cancel()
			pods := handle.SharedInformerFactory().Core().V1().Pods().Informer().GetStore()
			if err := catchUp(ctx, handle.ClientSet(), pods, sched.Cache); err != nil && !errors.Is(err, context.Canceled) {
				logger.Error(err, "Cannot confirm that the cache has the last leader's binds; scheduling even so")
			}
		})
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
