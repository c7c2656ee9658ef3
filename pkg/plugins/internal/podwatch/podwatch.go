// Package podwatch delivers the scheduler's pod events with their types, and by pod and not by name.
package podwatch

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"
)

// Handler gets one Added and one Deleted for each pod, and Updated in between. Updated may be nil.
type Handler struct {
	Added, Updated, Deleted func(*v1.Pod)
}

// Watch adds the handler to the scheduler's pod informer.
func Watch(handle fwk.Handle, h Handler) (cache.ResourceEventHandlerRegistration, error) {
	return handle.SharedInformerFactory().Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { h.Added(obj.(*v1.Pod)) },
		UpdateFunc: func(oldObj, obj any) {
			old, pod := oldObj.(*v1.Pod), obj.(*v1.Pod)
			if old.UID != pod.UID {
				// A relist reports a pod that was recreated under its name as an update.
				h.Deleted(old)
				h.Added(pod)
			} else if h.Updated != nil {
				h.Updated(pod)
			}
		},
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			if pod, ok := obj.(*v1.Pod); ok {
				h.Deleted(pod)
			}
		},
	})
}
