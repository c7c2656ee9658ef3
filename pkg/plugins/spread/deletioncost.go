package spread

import (
	"context"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"
	"k8s.io/utils/lru"
)

// A ReplicaSet's pods are ranked 1, 2, 3... within each domain, and a pod's deletion cost is minus
// its rank. The controller deletes the lowest costs first, so it takes one layer off every domain
// before it starts on the next: zones at 3/3/2 lose the two pods of rank 3, then those of rank 2.
const (
	unranked int32 = 0
	// maxRank bounds the costs to [-maxRank, -1]. It is also the rank of a pod outside all domains.
	maxRank int32 = 100_000
)

func wantsDeletionCost(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.UID != "" && owner.Kind == "ReplicaSet" && owner.APIVersion == appsv1.SchemeGroupVersion.String() &&
		len(pod.Spec.TopologySpreadConstraints) > 0 && !hasDeletionCost(pod)
}

func hasDeletionCost(pod *v1.Pod) bool {
	_, ok := pod.Annotations[v1.PodDeletionCost]
	return ok
}

// nextRank returns the lowest free rank in the node's domain, so a replacement takes the place of
// the pod that it replaces. Unranked pods are deleted last, and so stand for the lowest ranks.
func nextRank(ix *index, pod *v1.Pod, node *nodeEntry) int32 {
	l := ix.layout(domainRule{key: pod.Spec.TopologySpreadConstraints[0].TopologyKey, taints: v1.NodeInclusionPolicyIgnore})
	domain := l.domainOf[node.position]
	if domain == noDomain {
		return maxRank
	}
	ranks := ix.tally(group{namespace: pod.Namespace, owner: ownerOf(pod)}, l).ranks
	toSkip := ranks[domainRank{domain, unranked}]
	for rank := int32(1); rank < maxRank; rank++ {
		if ranks[domainRank{domain, rank}] > 0 {
			continue
		}
		if toSkip == 0 {
			return rank
		}
		toSkip--
	}
	return maxRank
}

// rankLedger remembers the rank of a pod from Reserve until the snapshot shows its annotation.
// The bound only sheds pods that were deleted in between.
type rankLedger struct{ byUID *lru.Cache }

func newRankLedger() *rankLedger { return &rankLedger{lru.New(1 << 15)} }

func (l *rankLedger) take(pod *v1.Pod, rank int32) { l.byUID.Add(pod.UID, rank) }

func (l *rankLedger) forget(pod *v1.Pod) { l.byUID.Remove(pod.UID) }

// rankOf reads the rank of a pod in the snapshot. Ranks live in the pods, so a restart loses none.
func (l *rankLedger) rankOf(pod *v1.Pod) int32 {
	if len(pod.Spec.TopologySpreadConstraints) == 0 {
		return unranked
	}
	value, annotated := pod.Annotations[v1.PodDeletionCost]
	if !annotated {
		taken, _ := l.byUID.Get(pod.UID)
		rank, _ := taken.(int32)
		return rank
	}
	l.forget(pod)
	if cost, err := strconv.ParseInt(value, 10, 32); err == nil && cost < 0 && cost >= -int64(maxRank) {
		return int32(-cost)
	}
	return unranked
}

// Bind binds a ranked pod with its deletion cost, which the API server copies from the Binding to
// the pod. It leaves every other pod to the next binder.
func (pl *Plugin) Bind(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, nodeName string) *fwk.Status {
	rank := outcomeOf(cs).rank
	if rank == unranked {
		return fwk.NewStatus(fwk.Skip)
	}
	// The Binding holds only for the version of the pod that was seen to have no cost of its own.
	// A conflict means that the informer was behind; it is rare, and costs one read.
	current, err := pl.handle.SharedInformerFactory().Core().V1().Pods().Lister().Pods(pod.Namespace).Get(pod.Name)
	for reread := false; err == nil && current.UID == pod.UID && !hasDeletionCost(current); reread = true {
		err = pl.send(ctx, &v1.Binding{
			ObjectMeta: metav1.ObjectMeta{
				Namespace:       pod.Namespace,
				Name:            pod.Name,
				UID:             pod.UID,
				ResourceVersion: current.ResourceVersion,
				Annotations:     map[string]string{v1.PodDeletionCost: strconv.Itoa(int(-rank))},
			},
			Target: v1.ObjectReference{Kind: "Node", Name: nodeName},
		})
		if !apierrors.IsConflict(err) {
			return fwk.AsStatus(err)
		}
		if !reread {
			current, err = pl.handle.ClientSet().CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		}
	}
	pl.ranks.forget(pod)
	return fwk.NewStatus(fwk.Skip)
}

func (pl *Plugin) send(ctx context.Context, binding *v1.Binding) error {
	cacher := pl.handle.APICacher()
	if cacher == nil {
		return util.BindPod(ctx, pl.handle.ClientSet(), binding)
	}
	done, err := cacher.BindPod(binding)
	if err != nil {
		return err
	}
	return cacher.WaitOnFinish(ctx, done)
}
