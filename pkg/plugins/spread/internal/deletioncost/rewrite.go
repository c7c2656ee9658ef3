package deletioncost

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"evenkeel.dev/evenkeel/internal/placement/scaledown"
)

const (
	rewritesPerSecond = 10
	rewriteBurst      = 100
	// rewritesPerTurn keeps a large ReplicaSet from holding up the others.
	rewritesPerTurn = 50

	// After a change, a ReplicaSet is arranged once it has had this long to replace its lost pods. A
	// large one waits longer, since it takes longer to arrange.
	settleTime       = 250 * time.Millisecond
	settleTimePerPod = time.Millisecond
)

var rewrites = metrics.NewCounterVec(&metrics.CounterOpts{
	Namespace:      "evenkeel",
	Name:           "deletion_cost_rewrites_total",
	Help:           "Deletion costs written after a pod was bound, because the order of its ReplicaSet had become uneven.",
	StabilityLevel: metrics.ALPHA,
}, []string{"profile"})

var registerOnce sync.Once

func registerMetrics(profile string) {
	registerOnce.Do(func() { legacyregistry.MustRegister(rewrites) })
	rewrites.WithLabelValues(profile)
}

func (r *Ranker) startRewriter(ctx context.Context) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](time.Second, 5*time.Minute))
	context.AfterFunc(ctx, queue.ShutDown)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = queue
	for _, set := range r.sets {
		r.enqueue(set)
	}
	go func() {
		limiter := flowcontrol.NewTokenBucketRateLimiter(rewritesPerSecond, rewriteBurst)
		for uid, stopped := queue.Get(); !stopped; uid, stopped = queue.Get() {
			if err := r.rewrite(ctx, uid, limiter); err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot rewrite a deletion cost; scaling its ReplicaSet down may end uneven")
				queue.AddRateLimited(uid)
			} else {
				queue.Forget(uid)
			}
			queue.Done(uid)
		}
	}()
}

// Flush does now, at no limited rate, a turn of the rewriting that is due. It reports whether any
// ReplicaSet was stale.
func (r *Ranker) Flush(ctx context.Context) (bool, error) {
	var stale []types.UID
	r.mu.Lock()
	for uid, set := range r.sets {
		if set.stale {
			stale = append(stale, uid)
		}
	}
	r.mu.Unlock()
	for _, uid := range stale {
		if err := r.rewrite(ctx, uid, flowcontrol.NewFakeAlwaysRateLimiter()); err != nil {
			return true, err
		}
	}
	return len(stale) > 0, nil
}

// markStale has a ReplicaSet arranged again, and those that count its pods too. It needs the lock.
func (r *Ranker) markStale(set *replicaSet) {
	r.enqueue(set)
	for _, key := range set.keys {
		for _, sibling := range r.siblings(set, key) {
			r.enqueue(sibling)
		}
	}
}

func (r *Ranker) enqueue(set *replicaSet) {
	if r.queue != nil && set.managed {
		set.stale = true
		r.queue.AddAfter(set.uid, settleTime+time.Duration(r.size(set))*settleTimePerPod)
	}
}

// move is a pod whose rank is wrong.
type move struct {
	uid types.UID
	member
	to int32
}

// rewrite mends the lowest of a ReplicaSet's wrong ranks. Each write comes back as a change of the
// ReplicaSet, and so leads to the next turn.
func (r *Ranker) rewrite(ctx context.Context, uid types.UID, limiter flowcontrol.RateLimiter) error {
	set, moves := r.plan(uid)
	for _, m := range moves[:min(len(moves), rewritesPerTurn)] {
		if err := limiter.Wait(ctx); err != nil {
			return err
		}
		err := r.write(ctx, set.namespace, m)
		if apierrors.IsConflict(err) {
			r.mu.Lock()
			r.enqueue(set)
			r.mu.Unlock()
		} else if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (r *Ranker) plan(uid types.UID) (*replicaSet, []move) {
	r.mu.Lock()
	set := r.sets[uid]
	if set == nil {
		r.mu.Unlock()
		return nil, nil
	}
	set.departed, set.stale = nil, false
	uids, spreads, pods := r.snapshot(set)
	moves := make([]move, len(uids))
	for i, uid := range uids {
		moves[i] = move{uid: uid, member: set.members[uid]}
	}
	r.mu.Unlock()

	for i, rank := range scaledown.Arrange(spreads, pods) {
		moves[i].to = min(rank, maxRank)
	}
	moves = slices.DeleteFunc(moves, func(m move) bool { return m.fixed || m.binding || m.to == m.rank })
	slices.SortFunc(moves, func(a, b move) int { return cmp.Compare(a.to, b.to) })
	return set, moves
}

// write patches only the version of the pod whose cost was seen to be ours. It goes through the
// status subresource, which takes annotations too, and which the scheduler's built-in role may patch.
func (r *Ranker) write(ctx context.Context, namespace string, m move) error {
	pod, err := r.pods.Pods(namespace).Get(m.name)
	if err != nil {
		return err
	}
	if _, fixed := rankOf(pod); fixed || pod.UID != m.uid || pod.DeletionTimestamp != nil {
		return nil
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: pod.ResourceVersion, Annotations: annotationsFor(m.to)},
	})
	if err != nil {
		return err
	}
	if _, err := r.handle.ClientSet().CoreV1().Pods(namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
		return err
	}
	rewrites.WithLabelValues(r.handle.ProfileName()).Inc()
	klog.FromContext(ctx).V(3).Info("Rewrote a deletion cost", "pod", klog.KObj(pod), "from", -m.rank, "to", -m.to)
	return nil
}
