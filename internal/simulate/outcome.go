package simulate

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/simulate/report"
)

type tally struct {
	report.Workload
	reasons map[string]int
}

type tallies map[report.WorkloadID]*tally

func (t tallies) of(id report.WorkloadID) *tally {
	if t[id] == nil {
		t[id] = &tally{Workload: report.Workload{WorkloadID: id}, reasons: map[string]int{}}
	}
	return t[id]
}

// declare gives the workloads in s an entry even if they have no pod.
func declare[T metav1.Object](t tallies, kind string, s store[T]) {
	for _, object := range s.list() {
		if metav1.GetControllerOfNoCopy(object) == nil {
			t.of(report.WorkloadID{Namespace: object.GetNamespace(), Name: object.GetName(), Kind: kind})
		}
	}
}

// outcome counts the pods of a quiet cluster, and the victims since the last call.
func (v *view) outcome(capOf func(*v1.Node) int) report.Step {
	t := tallies{}
	declare(t, "Deployment", v.deployments)
	declare(t, "ReplicaSet", v.replicaSets)
	declare(t, "ReplicationController", v.controllers)
	declare(t, "StatefulSet", v.statefulSets)
	declare(t, "DaemonSet", v.daemonSets)
	declare(t, "Job", v.jobs)

	podsOn := map[string]int{}
	for _, pod := range v.pods.list() {
		if !isActive(pod) {
			continue
		}
		workload := t.of(v.workloadOf(pod))
		if pod.Spec.NodeName == "" {
			workload.Pending++
			workload.reasons[pendingReason(pod)]++
		} else {
			workload.Bound++
			podsOn[pod.Spec.NodeName]++
		}
	}
	v.mu.Lock()
	for _, id := range v.preempted {
		t.of(id).Preempted++
	}
	clear(v.preempted)
	v.mu.Unlock()

	step := report.Step{Workloads: []report.Workload{}, Nodes: []report.Node{}}
	for _, id := range slices.SortedFunc(maps.Keys(t), report.WorkloadID.Compare) {
		t[id].Reason = commonest(t[id].reasons)
		step.Workloads = append(step.Workloads, t[id].Workload)
	}
	for _, node := range v.nodes.list() {
		step.Nodes = append(step.Nodes, report.Node{Name: node.Name, Pods: podsOn[node.Name], Cap: capOf(node)})
	}
	slices.SortFunc(step.Nodes, func(a, b report.Node) int { return cmp.Compare(a.Name, b.Name) })
	return step
}

func isActive(pod *v1.Pod) bool { return pod.DeletionTimestamp == nil && !podutil.IsPodTerminal(pod) }

func pendingReason(pod *v1.Pod) string {
	if _, condition := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); condition != nil {
		return condition.Message
	}
	return "the scheduler holds it back, as it does for a resource claim that does not exist"
}

func commonest(counts map[string]int) string {
	best := ""
	for _, text := range slices.Sorted(maps.Keys(counts)) {
		if counts[text] > counts[best] {
			best = text
		}
	}
	return best
}
