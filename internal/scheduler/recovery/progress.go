package recovery

import (
	"cmp"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"
)

// progress knows a resource version up to which an informer's store has every change.
//
// The store knows that itself only with the AtomicFIFO gate, which is off before Kubernetes 1.36. The
// informer's own version runs ahead of its store, and the newest pod's proves nothing during a relist,
// whose pods come in any order. But the informer keeps the order in which it received changes: once
// it delivers one that is newer than a version it had received, all up to that version are stored.
type progress struct {
	store cache.Store
	// lastReceived is the informer's LastSyncResourceVersion.
	lastReceived func() string

	mu sync.Mutex
	// received is an earlier answer of lastReceived, and becomes stored at the next newer change.
	received, stored string
}

func (p *progress) podChanged(before, after *v1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pod := cmp.Or(after, before); p.received == "" || pod != nil && older(p.received, pod.ResourceVersion) {
		p.stored, p.received = p.received, p.lastReceived()
	}
}

// version is empty if none is known yet.
func (p *progress) version() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return cmp.Or(p.store.LastStoreSyncResourceVersion(), p.stored)
}

// older is false if either version is unknown.
func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// atLeast is false if either version is unknown.
func atLeast(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order >= 0
}
