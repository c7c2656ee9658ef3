package recovery

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"evenkeel.dev/evenkeel/internal/scheduler/readback"
)

const (
	pollEvery  = 10 * time.Millisecond
	retryEvery = time.Second
	// complainEvery is how often a catch-up that goes on is logged as an error.
	complainEvery = 30 * time.Second
)

// catchUp brings a new leader level with the last one's binds and evictions. A standby's watch can
// be far behind, above all when an API server's failure made it the leader.
type catchUp struct {
	client   corev1client.PodsGetter
	progress *progress
	assigned schedcache.Cache

	// cause is what the catch-up last had to wait for.
	cause atomic.Pointer[error]
}

// run returns nil once the scheduler's cache has every change to a bound pod that was made before
// the call. It fails only when ctx ends: a scheduler that gave up waiting could pass any limit.
func (c *catchUp) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c.cause.Store(new(errors.New("the API server has not said which pods have changed")))
	go c.complain(ctx)

	var changes []change
	if err := wait.PollUntilContextCancel(ctx, retryEvery, true, func(ctx context.Context) (bool, error) {
		var err error
		if changes, err = c.missed(ctx); err != nil {
			c.cause.Store(new(fmt.Errorf("listing pods: %w", err)))
		}
		return err == nil, nil
	}); err != nil {
		return err
	}
	for _, missed := range changes {
		if err := c.waitForStore(ctx, missed); err != nil {
			return err
		}
	}
	return c.waitForScheduler(ctx)
}

func (c *catchUp) waitForStore(ctx context.Context, missed change) error {
	var askedAt time.Time
	return c.waitUntil(ctx, "the watch of pods", missed.name, func() bool {
		if c.stored(missed) {
			return true
		}
		if c.storedPod(missed.name, missed.uid) != nil || time.Since(askedAt) < retryEvery {
			return false
		}
		// A pod that is not in the store has yet to arrive, or has arrived and gone again.
		askedAt = time.Now()
		pod, err := readback.Pod(ctx, c.client.Pods(missed.name.Namespace), missed.name.Name, missed.uid)
		missed.gone = err == nil && (pod == nil || podutil.IsPodTerminal(pod))
		return c.stored(missed)
	})
}

// stored reports whether the informer's store has a change, or a later one.
func (c *catchUp) stored(want change) bool {
	if atLeast(c.progress.version(), want.version) {
		return true
	}
	pod := c.storedPod(want.name, want.uid)
	if want.gone {
		return pod == nil
	}
	return pod != nil && !older(pod.ResourceVersion, want.version)
}

func (c *catchUp) storedPod(name cache.ObjectName, uid types.UID) *v1.Pod {
	obj, _, _ := c.progress.store.GetByKey(name.String()) // An informer's store returns no errors.
	if pod, ok := obj.(*v1.Pod); ok && pod.UID == uid {
		return pod
	}
	return nil
}

// waitForScheduler waits for what the informer has stored, and not yet told the scheduler.
func (c *catchUp) waitForScheduler(ctx context.Context) error {
	var pods []*v1.Pod
	for _, obj := range c.progress.store.List() {
		pods = append(pods, obj.(*v1.Pod))
	}
	for _, node := range c.assigned.Dump().Nodes {
		for _, info := range node.GetPods() {
			if pod := info.GetPod(); c.storedPod(cache.MetaObjectToName(pod), pod.UID) == nil {
				pods = append(pods, pod)
			}
		}
	}
	for _, pod := range pods {
		if err := c.waitUntil(ctx, "the scheduler's cache", cache.MetaObjectToName(pod), func() bool { return c.delivered(pod) }); err != nil {
			return err
		}
	}
	return nil
}

// delivered reports whether the scheduler's cache has this version of a bound pod, or has followed
// the store in dropping it.
func (c *catchUp) delivered(pod *v1.Pod) bool {
	if pod.Spec.NodeName == "" {
		return true
	}
	cached, err := c.assigned.GetPod(pod)
	if c.storedPod(cache.MetaObjectToName(pod), pod.UID) == nil {
		return err != nil
	}
	return err == nil && !older(cached.ResourceVersion, pod.ResourceVersion)
}

func (c *catchUp) waitUntil(ctx context.Context, lagging string, pod cache.ObjectName, done func() bool) error {
	for !done() {
		c.cause.Store(new(fmt.Errorf("%s lacks a change to pod %s", lagging, pod)))
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollEvery):
		}
	}
	return nil
}

// complain logs the cause until ctx ends. It runs beside the catch-up, which may be stuck in a request.
func (c *catchUp) complain(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(complainEvery):
			klog.FromContext(ctx).Error(*c.cause.Load(), "Scheduling no pod until the cache has caught up with the last leader")
		}
	}
}
