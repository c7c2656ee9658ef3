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

	"evenkeel.dev/evenkeel/internal/placement/harm"
)

const (
	// sweepEvery is how often waiting pods are checked for a reason to try them again.
	sweepEvery = 200 * time.Millisecond
)

// A podRef identifies a pod without keeping it in memory.
type podRef struct {
	namespace, name string
	uid             types.UID
}

func refOf(pod *v1.Pod) podRef { return podRef{pod.Namespace, pod.Name, pod.UID} }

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
			selector := harm.BudgetSelector(pdb)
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
		case r.wakeUp.armed && pl.cluster.worthRetrying(r, now) && !pl.stock.Executor.IsPodRunningPreemption(ref.uid):
			r.wakeUp.armed = false
			due[nameOf(pod)] = pod
		case r.wakeUp.armed && slices.ContainsFunc(r.wakeUp.budgets, podsChanged):
			r.wakeUp.at = now // at the next sweep, when the scheduler's cache has the change too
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
	case r.backsOff(now):
		return false
	case !r.wakeUp.at.IsZero() && !now.Before(r.wakeUp.at):
		return true
	case r.wakeUp.tolerations != nil && r.wakeUp.tolerations != c.classes.current():
		return true
	case len(r.nomination.awaited) > 0 && c.isGone(r.nomination.node):
		return true // no kubelet is left to finish the victims
	}
	return slices.ContainsFunc(r.wakeUp.budgets, c.changed) || len(r.nomination.awaited) > 0 && c.waitIsOver(r)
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
	for _, ref := range r.nomination.awaited {
		pod := c.pod(ref)
		if pod == nil {
			continue
		}
		allGone = false
		if pod.DeletionTimestamp == nil {
			if _, underWay := c.ledger.on(r.nomination.node)[ref.uid]; !underWay {
				return true
			}
		}
	}
	return allGone
}
