package density

import (
	"hash/maphash"
	"reflect"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// waiter is a pod whose last attempt this plugin helped to fail.
type waiter struct {
	plugin          *plugin
	namespace, name string
	limit           refusal.Kind
	// warned is the reason of the event that the pod got for this wait.
	warned string
	// request is nil unless the pod asks for the autoscaler signal.
	request *signalRequest

	// The pod is woken at retryAt, or, if it was held, once holdsVersion is out of date.
	retryAt      time.Time
	held         bool
	holdsVersion int64
}

// signalRequest says that pods of one size wait for some full nodes. Replicas share one, which keeps
// thousands of pods that wait for thousands of nodes small. It never changes.
type signalRequest struct {
	plugin *plugin
	demand demand
	nodes  sets.Set[string]
}

// requestKey narrows the search for an equal request.
type requestKey struct {
	milliCPU, memory int64
	nodes            uint64
}

// waitlist is written by PostFilter, and reviewed by the monitor.
type waitlist struct {
	mu       sync.Mutex
	pods     map[types.UID]*waiter
	requests map[requestKey][]*signalRequest
	// fulfilled are the requests of pods that have found room since the last review, and now wait only
	// for others to start there.
	fulfilled []*signalRequest
}

var requestSeed = maphash.MakeSeed()

// put records w, with a request for the signal on the full nodes if there are any, and returns what it replaces.
func (l *waitlist) put(uid types.UID, w *waiter, d demand, full []string) *waiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pods == nil {
		l.pods, l.requests = map[types.UID]*waiter{}, map[requestKey][]*signalRequest{}
	}
	if len(full) > 0 {
		w.request = l.requestFor(w.plugin, d, full)
	}
	previous := l.pods[uid]
	l.pods[uid] = w
	if previous != nil && previous.request != nil && w.limit == refusal.Starting {
		l.fulfilled = append(l.fulfilled, previous.request)
	}
	return previous
}

func (l *waitlist) requestFor(pl *plugin, d demand, full []string) *signalRequest {
	key := requestKey{milliCPU: d.requests.MilliCPU, memory: d.requests.Memory}
	for _, node := range full {
		key.nodes += maphash.String(requestSeed, node)
	}
	for _, r := range l.requests[key] {
		if r.plugin == pl && len(r.nodes) == len(full) && r.nodes.HasAll(full...) && reflect.DeepEqual(r.demand, d) {
			return r
		}
	}
	r := &signalRequest{plugin: pl, demand: d, nodes: sets.New(full...)}
	l.requests[key] = append(l.requests[key], r)
	return r
}

func (l *waitlist) remove(uid types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.pods, uid)
}

func (l *waitlist) wakeAllAt(at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.pods {
		w.retryAt = at
	}
}

// waits sums up the waitlist at one moment.
type waits struct {
	counts map[waitKey]int
	// open requests have a pod that still waits, and fulfilled ones have a pod that has just been bound.
	open, fulfilled sets.Set[*signalRequest]
}

type waitKey struct {
	plugin *plugin
	limit  refusal.Kind
}

// reviewWaiters drops the pods that no longer wait, and wakes those whose refusal has lapsed.
func (m *monitor) reviewWaiters(now time.Time) waits {
	sum := waits{counts: map[waitKey]int{}, open: sets.New[*signalRequest](), fulfilled: sets.New[*signalRequest]()}
	wake := map[*plugin]map[string]*v1.Pod{}
	holdsVersion := m.holdsVersion.Load()

	l := &m.waiting
	l.mu.Lock()
	for uid, w := range l.pods {
		pod, err := m.pods.Pods(w.namespace).Get(w.name)
		if err != nil || pod.UID != uid || pod.DeletionTimestamp != nil {
			delete(l.pods, uid)
			continue
		}
		if pod.Spec.NodeName != "" {
			delete(l.pods, uid)
			sum.fulfilled.Insert(w.request)
			continue
		}
		if w.takeWakeUp(now, holdsVersion) {
			if wake[w.plugin] == nil {
				wake[w.plugin] = map[string]*v1.Pod{}
			}
			wake[w.plugin][string(uid)] = pod
		}
		// A nominated pod has its room coming, and autoscalers skip it.
		if pod.Status.NominatedNodeName == "" {
			sum.counts[waitKey{w.plugin, w.limit}]++
			sum.open.Insert(w.request)
		}
	}
	sum.fulfilled.Insert(l.fulfilled...)
	l.fulfilled = nil
	sum.open.Delete(nil)
	sum.fulfilled.Delete(nil)
	l.keepRequests(sum.open)
	l.mu.Unlock()

	for pl, pods := range wake {
		pl.handle.Activate(m.logger, pods)
	}
	return sum
}

// takeWakeUp is true once for each failed attempt, when it is worth repeating.
func (w *waiter) takeWakeUp(now time.Time, holdsVersion int64) bool {
	due := !w.retryAt.IsZero() && !now.Before(w.retryAt) || w.held && w.holdsVersion != holdsVersion
	if due {
		w.retryAt, w.held = time.Time{}, false
	}
	return due
}

func (l *waitlist) keepRequests(open sets.Set[*signalRequest]) {
	for key, requests := range l.requests {
		if requests = slices.DeleteFunc(requests, func(r *signalRequest) bool { return !open.Has(r) }); len(requests) > 0 {
			l.requests[key] = requests
		} else {
			delete(l.requests, key)
		}
	}
}
