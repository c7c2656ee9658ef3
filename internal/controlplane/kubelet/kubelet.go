// Package kubelet stands in for the kubelets of all nodes. It runs no container: it reports bound
// pods that fit as running and ready, and removes terminating ones without waiting for their grace
// period. test/node compares its statuses with those of the kubelet's own code.
package kubelet

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/utils/ptr"
)

const (
	workers       = 8
	maxRetryDelay = time.Second
)

// Hold selects the pods that the kubelet leaves alone. The zero value holds none.
type Hold struct {
	// Starting selects bound pods that stay Pending.
	Starting func(*v1.Pod) bool
	// Stopping selects deleted pods that stay terminating.
	Stopping func(*v1.Pod) bool
	// StartupDelay is how long every other bound pod stays Pending.
	StartupDelay time.Duration
	// Overlooked has the resources for lack of which no pod is rejected.
	Overlooked []v1.ResourceName
}

// All selects every pod.
func All(*v1.Pod) bool { return true }

// Kubelet is the running simulation.
type Kubelet struct {
	client  kubernetes.Interface
	pods    cache.Indexer
	nodes   corelisters.NodeLister
	queue   workqueue.TypedRateLimitingInterface[string]
	hold    atomic.Pointer[Hold]
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// starting has the time at which each pod began its start-up delay, by key.
	starting map[string]start
}

type start struct {
	pod types.UID
	at  time.Time
}

// Start runs the kubelet until Stop. It starts the informers that it needs from factory, which it
// may share with others; they run until ctx ends or the kubelet is stopped.
func Start(ctx context.Context, client kubernetes.Interface, factory informers.SharedInformerFactory, hold Hold) (*Kubelet, error) {
	pods := factory.Core().V1().Pods().Informer()
	if err := controller.AddPodNodeNameIndexer(pods); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	k := &Kubelet{
		client: client,
		pods:   pods.GetIndexer(),
		nodes:  factory.Core().V1().Nodes().Lister(),
		queue:  workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](5*time.Millisecond, maxRetryDelay)),
		cancel: cancel,

		starting: map[string]start{},
	}
	k.hold.Store(&hold)
	context.AfterFunc(ctx, k.queue.ShutDown)

	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    k.enqueue,
		UpdateFunc: func(_, pod any) { k.enqueue(pod) },
		DeleteFunc: k.forget,
	})
	if err != nil {
		cancel()
		return nil, err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	for range workers {
		k.running.Go(func() {
			for k.syncNext(ctx) {
				continue
			}
		})
	}
	return k, nil
}

// SetHold replaces the hold, and deals with the pods that it releases.
func (k *Kubelet) SetHold(hold Hold) {
	k.hold.Store(&hold)
	for _, pod := range k.pods.List() {
		k.enqueue(pod)
	}
}

// Stop ends the kubelet and waits for it.
func (k *Kubelet) Stop() {
	k.cancel()
	k.running.Wait()
}

// HasWork reports whether a kubelet has yet to start or to finish pod.
func HasWork(pod *v1.Pod) bool {
	if pod.Spec.NodeName == "" {
		return false
	}
	if pod.DeletionTimestamp == nil {
		return pod.Status.Phase == v1.PodPending
	}
	return !podutil.IsPodTerminal(pod) || ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
}

func (k *Kubelet) enqueue(obj any) {
	if pod, ok := obj.(*v1.Pod); ok && HasWork(pod) {
		k.queue.Add(cache.MetaObjectToName(pod).String())
	}
}

func (k *Kubelet) forget(obj any) {
	if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj); err == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.starting, key)
	}
}

func (k *Kubelet) syncNext(ctx context.Context) bool {
	key, shutdown := k.queue.Get()
	if shutdown {
		return false
	}
	defer k.queue.Done(key)
	if err := k.sync(ctx, key); err != nil {
		k.queue.AddRateLimited(key)
	} else {
		k.queue.Forget(key)
	}
	return true
}

func (k *Kubelet) sync(ctx context.Context, key string) error {
	obj, _, err := k.pods.GetByKey(key)
	pod, ok := obj.(*v1.Pod)
	if !ok || !HasWork(pod) {
		return err
	}
	hold := k.hold.Load()
	if pod.DeletionTimestamp != nil {
		if hold.Stopping != nil && hold.Stopping(pod) {
			return nil
		}
		return ignoreStale(k.finish(ctx, pod))
	}
	if hold.Starting != nil && hold.Starting(pod) {
		return nil
	}
	// A pod waits for its node to exist.
	node, err := k.nodes.Get(pod.Spec.NodeName)
	if err != nil {
		return err
	}
	return ignoreStale(k.start(ctx, key, pod, node, hold.StartupDelay))
}

func (k *Kubelet) start(ctx context.Context, key string, pod *v1.Pod, node *v1.Node, delay time.Duration) error {
	if admitted, err := k.admit(ctx, pod, node); !admitted {
		return err
	}
	wait := k.untilReady(key, pod.UID, delay)
	if wait <= 0 {
		return k.report(ctx, pod, func(pod *v1.Pod) { MarkRunning(pod, time.Now()) })
	}
	k.queue.AddAfter(key, wait)
	if pod.Status.StartTime != nil {
		return nil
	}
	return k.report(ctx, pod, func(pod *v1.Pod) { markStarting(pod, time.Now()) })
}

// report writes the status that mark gives a copy of pod.
func (k *Kubelet) report(ctx context.Context, pod *v1.Pod, mark func(*v1.Pod)) error {
	pod = pod.DeepCopy()
	mark(pod)
	_, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// untilReady returns what is left of a pod's start-up delay, which begins with the first call for that pod.
func (k *Kubelet) untilReady(key string, pod types.UID, delay time.Duration) time.Duration {
	if delay <= 0 {
		return 0
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.starting[key].pod != pod {
		k.starting[key] = start{pod: pod, at: time.Now()}
	}
	return delay - time.Since(k.starting[key].at)
}

func (k *Kubelet) finish(ctx context.Context, pod *v1.Pod) error {
	// A pod with a finalizer outlives its deletion, and its owner (a Job) waits for a final phase.
	if len(pod.Finalizers) > 0 && !podutil.IsPodTerminal(pod) {
		return k.report(ctx, pod, func(pod *v1.Pod) { markStopped(pod, time.Now()) })
	}
	return k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: ptr.To[int64](0),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
}

// ignoreStale drops the errors that mean that the pod has changed: its next event is on the way.
func ignoreStale(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
