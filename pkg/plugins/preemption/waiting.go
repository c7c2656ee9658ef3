package preemption

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

const (
	// sweepEvery is how often waiting pods are checked for a reason to try them again.
	sweepEvery = 200 * time.Millisecond

	// After a failed eviction a pod waits firstRetry, and twice as long each time up to lastRetry.
	firstRetry = time.Second
	lastRetry  = time.Minute

	// After maxRounds of evictions that brought it no room a pod pauses for firstPause, and twice as
	// long after each further round up to lastPause.
	maxRounds  = 3
	firstPause = 2 * time.Minute
	lastPause  = 30 * time.Minute
)

// A podRef identifies a pod without keeping it in memory.
type podRef struct {
	namespace, name string
	uid             types.UID
}

func refOf(pod *v1.Pod) podRef { return podRef{pod.Namespace, pod.Name, pod.UID} }

// A record is what we remember of a pending pod between its scheduling cycles.
type record struct {
	node      string      // where it is nominated
	victims   []types.UID // of its last round
	awaited   []podRef    // those and the other pods whose room it counts on
	inherited bool        // the nomination is not ours, so neither list is known

	rounds    int  // of evictions
	unlanded  bool // the last round has yet to bring it room, or be lost
	freed     bool // that round has evicted somebody
	failures  int  // rounds in a row with a failed eviction
	failed    bool // the last one had
	notBefore time.Time
	whyNot    string

	displaceBy time.Time // if not zero, when it stops displacing placeholders
	aheadSince time.Time // if not zero, since when it waits only for other nominated pods
	blocked    string    // the message, while protections stop it

	// While asleep, the pod is woken at retryAt, or when awaited or one of these changes.
	asleep      bool
	retryAt     time.Time
	budgets     []*policyv1.PodDisruptionBudget
	tolerations *tolerations
}

func (r *record) evicted(d departure) bool {
	return r.inherited && d.preempted || slices.Contains(r.victims, d.info.GetPod().UID)
}

func (r *record) awaits(d departure) bool {
	return r.inherited || slices.Contains(r.awaited, refOf(d.info.GetPod()))
}

// pauseAfter returns how long the pod must evict nobody, now that it has lost a nomination.
func (r *record) pauseAfter(lost loss) time.Duration {
	if lost == notLost || lost == outranked || !r.unlanded || r.rounds < maxRounds {
		return 0
	}
	return doubled(firstPause, r.rounds-maxRounds, lastPause)
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 16), limit)
}

// waiting holds the records of the pods that are nominated, backing off or blocked.
type waiting struct {
	mu      sync.Mutex
	records map[podRef]*record
	// changed has, by namespace, the labels of the pods that a budget may guard differently than
	// at the last sweep.
	changed map[string][]labels.Set
}

// podChanged notes a change that can free a victim although its budget's status stays the same:
// one pod fails as another gets ready, say, or one is labelled a placeholder.
func (w *waiting) podChanged(before, after *v1.Pod) {
	if before == nil || after == nil || before.Spec.NodeName == "" ||
		podutil.IsPodReady(before) == podutil.IsPodReady(after) && maps.Equal(before.Labels, after.Labels) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.records) == 0 {
		return
	}
	if w.changed == nil {
		w.changed = map[string][]labels.Set{}
	}
	w.changed[before.Namespace] = append(w.changed[before.Namespace], before.Labels)
}

// takeChanges returns a test for the budgets whose pods have changed. w.mu must be held.
func (w *waiting) takeChanges() func(*policyv1.PodDisruptionBudget) bool {
	changed, known := w.changed, map[types.UID]bool{}
	w.changed = nil
	return func(pdb *policyv1.PodDisruptionBudget) bool {
		if _, ok := known[pdb.UID]; !ok && len(changed[pdb.Namespace]) > 0 {
			selector := selectorOf(pdb)
			known[pdb.UID] = slices.ContainsFunc(changed[pdb.Namespace], func(l labels.Set) bool { return selector.Matches(l) })
		}
		return known[pdb.UID]
	}
}

// get returns a copy of a pod's record.
func (w *waiting) get(pod *v1.Pod) record {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r := w.records[refOf(pod)]; r != nil {
		return *r
	}
	return newRecord(pod)
}

func newRecord(pod *v1.Pod) record {
	return record{node: pod.Status.NominatedNodeName, inherited: pod.Status.NominatedNodeName != ""}
}

func (w *waiting) update(pod *v1.Pod, change func(*record)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.records[refOf(pod)]
	if r == nil {
		fresh := newRecord(pod)
		r = &fresh
		w.records[refOf(pod)] = r
	}
	change(r)
}

// sweepUntilDone wakes waiting pods. The queue cannot: it sends a pod only the events of the filters
// that refused it, drops those that come while its evictions run, and knows nothing of budgets or
// deadlines. Comparing states, rather than handling events, leaves no moment at which one is missed.
func (pl *Plugin) sweepUntilDone(ctx context.Context) {
	ticker := pl.clock.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
			if due := pl.sweep(); len(due) > 0 {
				pl.handle.Activate(klog.FromContext(ctx), due)
			}
		}
	}
}

// sweep forgets the pods that are no longer pending, and returns those to try again.
func (pl *Plugin) sweep() map[string]*v1.Pod {
	now := pl.clock.Now()
	pl.cluster.releaseIfIdle(now)
	pl.waiting.mu.Lock()
	defer pl.waiting.mu.Unlock()
	due, podsChanged := map[string]*v1.Pod{}, pl.waiting.takeChanges()
	for ref, r := range pl.waiting.records {
		switch pod := pl.cluster.pod(ref); {
		case pod == nil || pod.Spec.NodeName != "":
			delete(pl.waiting.records, ref)
		case r.asleep && pl.cluster.worthRetrying(r, now) && !pl.stock.Executor.IsPodRunningPreemption(ref.uid):
			r.asleep = false
			due[nameOf(pod)] = pod
		case r.asleep && slices.ContainsFunc(r.budgets, podsChanged):
			r.retryAt = now // at the next sweep, when the scheduler's cache has the change too
		}
	}
	return due
}

func (c *cluster) pod(ref podRef) *v1.Pod {
	if pod, err := c.pods.Pods(ref.namespace).Get(ref.name); err == nil && pod.UID == ref.uid {
		return pod
	}
	return nil
}

func (c *cluster) worthRetrying(r *record, now time.Time) bool {
	switch {
	case now.Before(r.notBefore):
		return false
	case !r.retryAt.IsZero() && !now.Before(r.retryAt):
		return true
	case r.tolerations != nil && r.tolerations != c.classes.current.Load():
		return true
	case len(r.awaited) > 0 && c.isGone(r.node):
		return true // no kubelet is left to finish the victims
	}
	return slices.ContainsFunc(r.budgets, c.changed) || len(r.awaited) > 0 && c.waitIsOver(r)
}

func (c *cluster) isGone(node string) bool {
	_, err := c.nodes.Get(node)
	return err != nil
}

func (c *cluster) changed(was *policyv1.PodDisruptionBudget) bool {
	pdb, err := c.pdbs.PodDisruptionBudgets(was.Namespace).Get(was.Name)
	return err != nil || pdb.ResourceVersion != was.ResourceVersion
}

// waitIsOver reports whether the awaited pods have all gone, or one is staying after all.
func (c *cluster) waitIsOver(r *record) bool {
	allGone := true
	for _, ref := range r.awaited {
		pod := c.pod(ref)
		if pod == nil {
			continue
		}
		allGone = false
		if pod.DeletionTimestamp == nil {
			if _, evicting := c.ledger.on(r.node)[ref.uid]; !evicting {
				return true
			}
		}
	}
	return allGone
}
