package simulate

import (
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// reasonTaintEviction is the reason of the DisruptionTarget condition that the taint eviction controller sets.
const reasonTaintEviction = "DeletionByTaintManager"

// podSet has the workload of each of its pods, so that a pod counts once and after it has gone. The zero value is empty.
type podSet struct {
	mu   sync.Mutex
	pods map[types.UID]report.WorkloadID
}

func (s *podSet) add(pod *v1.Pod, workload report.WorkloadID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pods == nil {
		s.pods = map[types.UID]report.WorkloadID{}
	}
	s.pods[pod.UID] = workload
}

// take returns the pods that were added since the last call.
func (s *podSet) take() (pods map[types.UID]report.WorkloadID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pods, s.pods = s.pods, nil
	return pods
}

// noteLost records a pod that a failed or deleted node, or a drain, is taking.
func (v *view) noteLost(pod *v1.Pod) {
	if snapshot.IsActive(pod) {
		v.lost.add(pod, v.workloadOf(pod))
	}
}

// noteTaintEviction records a deleted pod if a NoExecute taint took it.
func (v *view) noteTaintEviction(pod *v1.Pod) {
	_, condition := podutil.GetPodCondition(&pod.Status, v1.DisruptionTarget)
	// A DaemonSet's controller may be the first to delete its pod, and sets no condition.
	if condition != nil && condition.Reason == reasonTaintEviction || snapshot.HasController(pod, "DaemonSet") && v.hasEvictingTaint(pod) {
		v.lost.add(pod, v.workloadOf(pod))
	}
}

func (v *view) hasEvictingTaint(pod *v1.Pod) bool {
	node, exists := v.nodes.get("", pod.Spec.NodeName)
	return exists && slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Effect == v1.TaintEffectNoExecute && !corev1helpers.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, &taint, true)
	})
}

// countLosses adds the pods that were lost, or that a drain had to leave, since the last call.
func (c *cluster) countLosses(t workloadOutcomes) {
	for uid, id := range c.view.lost.take() {
		// A pod that was stranded before this step had nothing left to lose.
		if !c.stranded.Has(uid) {
			t.of(id).Lost++
		}
	}
	for _, id := range c.view.undrained.take() {
		t.of(id).Undrained++
	}
}
