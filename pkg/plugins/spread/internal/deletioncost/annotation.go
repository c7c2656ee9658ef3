package deletioncost

import (
	"strconv"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/placement/scaledown"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// maxRank bounds the costs to [-maxRank, -1].
const maxRank int32 = 100_000

// annotationsFor gives a rank as a deletion cost. The controller deletes the lowest costs first.
func annotationsFor(rank int32) map[string]string {
	cost := strconv.Itoa(int(-min(rank, maxRank)))
	return map[string]string{v1.PodDeletionCost: cost, wellknown.DeletionCostAnnotation: cost}
}

// rankOf reads a pod's rank. It is fixed unless the pod's cost is still the one that Evenkeel wrote,
// or the pod has never had one.
func rankOf(pod *v1.Pod) (rank int32, fixed bool) {
	cost, hasCost := pod.Annotations[v1.PodDeletionCost]
	written, wasWritten := pod.Annotations[wellknown.DeletionCostAnnotation]
	fixed = hasCost != wasWritten || cost != written
	if value, err := strconv.ParseInt(cost, 10, 32); err == nil && value < 0 {
		return int32(min(-value, int64(maxRank)+1)), fixed
	}
	return scaledown.Unranked, fixed
}

func hasCost(pod *v1.Pod) bool {
	_, ok := pod.Annotations[v1.PodDeletionCost]
	return ok
}
