package recovery

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
)

// unfinished selects the pods that the scheduler's informer watches.
const unfinished = "status.phase!=" + string(v1.PodSucceeded) + ",status.phase!=" + string(v1.PodFailed)

const (
	pollEvery  = 10 * time.Millisecond
	retryEvery = 500 * time.Millisecond
)

// catchUp returns once the scheduler's cache has every bind that was stored before the call. A
// standby's watch can be far behind, above all when an API server's failure made it the leader.
func catchUp(ctx context.Context, client kubernetes.Interface, store cache.Store, assigned schedcache.Cache) error {
	var target string
	var lastErr error
	if err := wait.PollUntilContextCancel(ctx, retryEvery, true, func(ctx context.Context) (bool, error) {
		target, lastErr = latestChange(ctx, client.CoreV1().Pods(metav1.NamespaceAll), store.LastStoreSyncResourceVersion())
		return lastErr == nil, nil
	}); err != nil {
		return fmt.Errorf("reading the latest change to a pod: %w", errors.Join(lastErr, err))
	}
	if err := poll(ctx, func() bool { return !older(store.LastStoreSyncResourceVersion(), target) }); err != nil {
		return fmt.Errorf("waiting for the watch of pods to reach version %s: %w", target, err)
	}

	// The informer fills its store first, and tells the scheduler afterwards.
	pods := store.List()
	return poll(ctx, func() bool {
		for len(pods) > 0 && delivered(pods[0].(*v1.Pod), store, assigned) {
			pods = pods[1:]
		}
		return len(pods) == 0
	})
}

// latestChange returns the version that a store at version seen has to reach.
//
// A list's own version will not do: it counts the writes to all kinds, and a watch of pods gets there
// only with the next change to a pod. Listing every pod is too slow for a failover. So a second watch
// replays what the store has missed, and ends after a second if there is no more.
func latestChange(ctx context.Context, pods corev1client.PodInterface, seen string) (string, error) {
	list, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", err
	}
	if len(list.Items) == 0 || !older(seen, list.ResourceVersion) {
		return seen, nil
	}
	replay, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: seen, FieldSelector: unfinished, TimeoutSeconds: new(int64(1))})
	if err != nil {
		return "", err
	}
	defer replay.Stop()
	for event := range replay.ResultChan() {
		pod, ok := event.Object.(*v1.Pod)
		if !ok {
			return "", apierrors.FromObject(event.Object)
		}
		if seen = pod.ResourceVersion; !older(seen, list.ResourceVersion) {
			break
		}
	}
	return seen, ctx.Err()
}

// delivered reports whether the scheduler's cache has this version of a pod, or has no need of it.
func delivered(pod *v1.Pod, store cache.Store, assigned schedcache.Cache) bool {
	if pod.Spec.NodeName == "" {
		return true
	}
	if cached, err := assigned.GetPod(pod); err == nil {
		return !older(cached.ResourceVersion, pod.ResourceVersion)
	}
	current, exists, err := store.Get(pod)
	return err != nil || !exists || current.(*v1.Pod).UID != pod.UID
}

// older is false if either version is unknown, as a store's is with the AtomicFIFO gate off.
func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

func poll(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, pollEvery, true, func(context.Context) (bool, error) { return done(), nil })
}
