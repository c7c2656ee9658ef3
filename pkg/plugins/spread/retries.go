package spread

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

// retries has waiting pods tried again after two changes for which the framework has no event: a
// cordon, and the end of a wait for a domain. Either can take a domain out and raise the minimum.
type retries struct {
	logger    klog.Logger
	activator fwk.PodActivator
	pods      corelisters.PodLister

	mu sync.Mutex
	// waiting are the unbound pods, by UID, whose hard constraints a cordon may ease.
	waiting map[string]*v1.Pod
	// timers are those of the unbound pods, by UID, that wait for a domain.
	timers map[types.UID]*time.Timer
	// unseen are the cordoned nodes that no snapshot has yet shown as such.
	unseen sets.Set[string]
}

func newRetries(ctx context.Context, handle fwk.Handle) (*retries, error) {
	core := handle.SharedInformerFactory().Core().V1()
	w := &retries{
		logger:    klog.FromContext(ctx),
		timers:    map[types.UID]*time.Timer{},
		activator: handle,
		pods:      core.Pods().Lister(),
		waiting:   map[string]*v1.Pod{},
		unseen:    sets.New[string](),
	}
	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for uid := range w.timers {
			w.stopTimer(uid)
		}
	})
	if err := onPodChange(handle, func(pod *v1.Pod, waiting bool) {
		if !waiting {
			w.mu.Lock()
			defer w.mu.Unlock()
			delete(w.waiting, string(pod.UID))
			w.stopTimer(pod.UID)
		}
	}); err != nil {
		return nil, err
	}
	_, err := core.Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(old, obj any) {
			if node := obj.(*v1.Node); node.Spec.Unschedulable != old.(*v1.Node).Spec.Unschedulable {
				w.setCordon(node.Name, node.Spec.Unschedulable)
			}
		},
		DeleteFunc: func(obj any) {
			if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj); err == nil {
				w.setCordon(name, false)
			}
		},
	})
	return w, err
}

func (w *retries) setCordon(node string, cordoned bool) {
	var wake map[string]*v1.Pod
	w.mu.Lock()
	if cordoned {
		w.unseen.Insert(node)
		wake, w.waiting = w.waiting, map[string]*v1.Pod{}
	} else {
		w.unseen.Delete(node)
	}
	w.mu.Unlock()
	if len(wake) > 0 {
		w.activator.Activate(w.logger, wake)
	}
}

// stopTimer needs the lock.
func (w *retries) stopTimer(pod types.UID) {
	if timer := w.timers[pod]; timer != nil {
		timer.Stop()
		delete(w.timers, pod)
	}
}

// watch retries the pod at the next cordon, and at the given time unless that is zero. The cordon
// handler can run before the scheduler's own, so if the cycle's snapshot lacks a cordon that has
// already been announced, watch asks for a retry at once; that has no effect on a cycle that succeeds.
func (w *retries) watch(pod *v1.Pod, ix *index, at time.Time) {
	retry := func() { w.activator.Activate(w.logger, map[string]*v1.Pod{string(pod.UID): pod}) }
	w.mu.Lock()
	w.stopTimer(pod.UID)
	// A pod that is gone from the store may have had its last event, which would leave it here.
	if current, err := w.pods.Pods(pod.Namespace).Get(pod.Name); err == nil && current.UID == pod.UID && current.Spec.NodeName == "" {
		w.waiting[string(pod.UID)] = pod
		if !at.IsZero() {
			w.timers[pod.UID] = time.AfterFunc(time.Until(at), retry)
		}
	}
	for name := range w.unseen {
		if entry := ix.byName[name]; entry != nil && entry.node.Spec.Unschedulable {
			w.unseen.Delete(name)
		}
	}
	behind := w.unseen.Len() > 0
	w.mu.Unlock()
	if behind {
		retry()
	}
}
