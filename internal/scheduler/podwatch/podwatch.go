// Package podwatch delivers informer events with their types, and the scheduler's pod events by pod
// and not by name.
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
	return handle.SharedInformerFactory().Core().V1().Pods().Informer().AddEventHandler(typed(func(before, after *v1.Pod) {
		// A relist reports a pod that was recreated under its name as an update.
		if before != nil && after != nil && before.UID == after.UID {
			if h.Updated != nil {
				h.Updated(after)
			}
			return
		}
		if before != nil {
			h.Deleted(before)
		}
		if after != nil {
			h.Added(after)
		}
	}))
}

// OnPending calls handler for every pod event, and says whether the pod still waits for a node.
func OnPending(handle fwk.Handle, handler func(pod *v1.Pod, pending bool)) error {
	exists := func(pod *v1.Pod) { handler(pod, pod.Spec.NodeName == "") }
	_, err := Watch(handle, Handler{Added: exists, Updated: exists, Deleted: func(pod *v1.Pod) { handler(pod, false) }})
	return err
}

// OnChange calls changed for every event of informer. before is nil for an addition, and after
// for a deletion.
func OnChange[T any](informer cache.SharedIndexInformer, changed func(before, after *T)) error {
	_, err := informer.AddEventHandler(typed(changed))
	return err
}

func typed[T any](changed func(before, after *T)) cache.ResourceEventHandler {
	cast := func(obj any) *T {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		t, _ := obj.(*T)
		return t
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(nil, cast(obj)) },
		UpdateFunc: func(before, after any) { changed(cast(before), cast(after)) },
		DeleteFunc: func(obj any) { changed(cast(obj), nil) },
	}
}
