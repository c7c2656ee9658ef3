// Package recovery keeps the scheduler's cache true through faults. Every limit is judged on that
// cache, so a pod that is missing from it is a cap that can be passed.
package recovery

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientfeatures "k8s.io/client-go/features"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/podwatch"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// SettleFailedBinds has sched keep a pod's place until it knows that the pod is not bound.
func SettleFailedBinds(sched *scheduler.Scheduler) {
	upstream.WrapProfiles(sched, func(profile framework.Framework) framework.Framework {
		return settlingBinds{Framework: profile, backoff: bindBackoffFor(profile.ListPlugins().Bind)}
	})
}

// CatchUpAfterFailover has sched see all of the last leader's binds before it takes its first pod.
func CatchUpAfterFailover(sched *scheduler.Scheduler) {
	// All profiles have the same client and informers.
	handle := slices.Collect(maps.Values(sched.Profiles))[0]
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
	upstream.BeforeFirstPod(sched, func(ctx context.Context) bool {
		began := time.Now()
		if c.run(ctx) != nil {
			return false
		}
		klog.FromContext(ctx).V(2).Info("The cache has caught up with the last leader", "took", time.Since(began))
		return true
	})
}

// RetryAfterNodeDeletion announces a node's deletion again once it has left the cache. The scheduler
// does so before, so a pod that waits for an empty domain to go can be retried too soon, and then
// not for 5 minutes.
func RetryAfterNodeDeletion(sched *scheduler.Scheduler) {
	upstream.AfterNodeRemoved(sched, func(logger klog.Logger, node *v1.Node) {
		sched.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Delete}, node, nil, nil)
	})
}
