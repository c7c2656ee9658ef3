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
)

// waiter is a pod whose last attempt this plugin helped to fail.
type waiter struct {
	plugin          *plugin
	namespace, name string
	limit           limit
	// warned is the reason of the event that the pod got for this wait.
	warned string
	// claim is nil unless the pod asks for the autoscaler signal.
	claim *claim

	// The pod is woken at retryAt, or, if it was held, once holdsVersion is out of date.
	retryAt      time.Time
	held         bool
	holdsVersion int64
}

// claim says that pods of one size wait for some full nodes. Replicas share one, which keeps
// thousands of pods that wait for thousands of nodes small. It never changes.
type claim struct {
	plugin *plugin
	demand demand
	nodes  sets.Set[string]
}

// claimKey narrows the search for an equal claim.
type claimKey struct {
	milliCPU, memory int64
	nodes            uint64
}

// waitlist is written by PostFilter, and reviewed by the monitor.
type waitlist struct {
	mu     sync.Mutex
	pods   map[types.UID]*waiter
	claims map[claimKey][]*claim
	// answered are the claims of pods that have found room since the last review, and now wait only
	// for others to start there.
	answered []*claim
}

var claimSeed = maphash.MakeSeed()

// put records w, with a claim on the full nodes if there are any, and returns what it replaces.
func (l *waitlist) put(uid types.UID, w *waiter, d demand, full []string) *waiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pods == nil {
		l.pods, l.claims = map[types.UID]*waiter{}, map[claimKey][]*claim{}
	}
	if len(full) > 0 {
		w.claim = l.claimFor(w.plugin, d, full)
	}
	previous := l.pods[uid]
	l.pods[uid] = w
	if previous != nil && previous.claim != nil && w.limit == limitStarting {
		l.answered = append(l.answered, previous.claim)
	}
	return previous
}

func (l *waitlist) claimFor(pl *plugin, d demand, full []string) *claim {
	key := claimKey{milliCPU: d.requests.MilliCPU, memory: d.requests.Memory}
	for _, node := range full {
		key.nodes += maphash.String(claimSeed, node)
	}
	for _, c := range l.claims[key] {
		if c.plugin == pl && len(c.nodes) == len(full) && c.nodes.HasAll(full...) && reflect.DeepEqual(c.demand, d) {
			return c
		}
	}
	c := &claim{plugin: pl, demand: d, nodes: sets.New(full...)}
	l.claims[key] = append(l.claims[key], c)
	return c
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
	// open claims have a pod that still waits. answered ones have a pod that has just been bound.
	open, answered sets.Set[*claim]
}

type waitKey struct {
	plugin *plugin
	limit  limit
}

// reviewWaiters drops the pods that no longer wait, and wakes those whose refusal has lapsed.
func (m *monitor) reviewWaiters(now time.Time) waits {
	sum := waits{counts: map[waitKey]int{}, open: sets.New[*claim](), answered: sets.New[*claim]()}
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
			sum.answered.Insert(w.claim)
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
			sum.open.Insert(w.claim)
		}
	}
	sum.answered.Insert(l.answered...)
	l.answered = nil
	sum.open.Delete(nil)
	sum.answered.Delete(nil)
	l.keepClaims(sum.open)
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

func (l *waitlist) keepClaims(open sets.Set[*claim]) {
	for key, claims := range l.claims {
		if claims = slices.DeleteFunc(claims, func(c *claim) bool { return !open.Has(c) }); len(claims) > 0 {
			l.claims[key] = claims
		} else {
			delete(l.claims, key)
		}
	}
}
