package spread

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

// cordonWatch retries waiting pods when a node is cordoned. That can take a domain out and raise the
// minimum, but the framework has an event only for an uncordon.
type cordonWatch struct {
	logger    klog.Logger
	activator fwk.PodActivator
	pods      corelisters.PodLister

	mu sync.Mutex
	// waiting are the unbound pods, by UID, whose hard constraints a cordon may ease.
	waiting map[string]*v1.Pod
	// unseen are the cordoned nodes that no snapshot has yet shown as such.
	unseen sets.Set[string]
}

func watchCordons(logger klog.Logger, handle fwk.Handle) (*cordonWatch, error) {
	core := handle.SharedInformerFactory().Core().V1()
	w := &cordonWatch{
		logger:    logger,
		activator: handle,
		pods:      core.Pods().Lister(),
		waiting:   map[string]*v1.Pod{},
		unseen:    sets.New[string](),
	}
	if err := onPodChange(handle, func(pod *v1.Pod, waiting bool) {
		if !waiting {
			w.mu.Lock()
			defer w.mu.Unlock()
			delete(w.waiting, string(pod.UID))
		}
	}); err != nil {
		return nil, err
	}
	_, err := core.Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(old, obj any) {
			if node := obj.(*v1.Node); node.Spec.Unschedulable != old.(*v1.Node).Spec.Unschedulable {
				w.set(node.Name, node.Spec.Unschedulable)
			}
		},
		DeleteFunc: func(obj any) {
			if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj); err == nil {
				w.set(name, false)
			}
		},
	})
	return w, err
}

func (w *cordonWatch) set(node string, cordoned bool) {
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

// watch retries the pod at the next cordon. This handler can run before the scheduler's own, so if
// the cycle's snapshot lacks a cordon that has already been announced, it asks for a retry at once;
// that has no effect on a cycle that succeeds.
func (w *cordonWatch) watch(pod *v1.Pod, ix *index) {
	w.mu.Lock()
	// A pod that is gone from the store may have had its last event, which would leave it here.
	if current, err := w.pods.Pods(pod.Namespace).Get(pod.Name); err == nil && current.UID == pod.UID && current.Spec.NodeName == "" {
		w.waiting[string(pod.UID)] = pod
	}
	for name := range w.unseen {
		if entry := ix.byName[name]; entry != nil && entry.node.Spec.Unschedulable {
			w.unseen.Delete(name)
		}
	}
	behind := w.unseen.Len() > 0
	w.mu.Unlock()
	if behind {
		w.activator.Activate(w.logger, map[string]*v1.Pod{string(pod.UID): pod})
	}
}
