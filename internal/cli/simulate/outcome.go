package simulate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/harm"
)

// workloadOutcome is a workload's entry in the report, while its pods are being counted.
type workloadOutcome struct {
	report.Workload
	reasons     map[string]int
	preemptedBy podCounts
	// newest is the pod that stands for the workload, or nil if it has none.
	newest *v1.Pod
}

type workloadOutcomes map[report.WorkloadID]*workloadOutcome

func (t workloadOutcomes) of(id report.WorkloadID) *workloadOutcome {
	if t[id] == nil {
		t[id] = &workloadOutcome{Workload: report.Workload{WorkloadID: id}, reasons: map[string]int{}, preemptedBy: podCounts{}}
	}
	return t[id]
}

// declare gives the workloads in s an entry even if they have no pod.
func declare[T metav1.Object](t workloadOutcomes, kind string, s store[T]) {
	for _, object := range s.list() {
		if metav1.GetControllerOfNoCopy(object) == nil {
			t.of(report.WorkloadID{Namespace: object.GetNamespace(), Name: object.GetName(), Kind: kind})
		}
	}
}

// outcome describes a quiet cluster, and the victims and losses since the last call.
func (c *cluster) outcome(ctx context.Context) (report.Step, error) {
	v := c.view
	nodes, pods := v.nodes.list(), v.pods.list()
	slices.SortFunc(nodes, snapshot.CompareNames)
	meter, err := c.newSkewMeter(ctx, nodes, pods)
	if err != nil {
		return report.Step{}, err
	}

	t, podsOn, stranded := v.countPods(pods)
	c.countLosses(t)
	c.stranded = stranded
	step := report.Step{Workloads: []report.Workload{}, Nodes: []report.Node{}, Victims: v.victims.take()}
	for _, victim := range step.Victims {
		workload := t.of(victim.Workload)
		workload.Preempted++
		if victim.By != nil {
			workload.preemptedBy[victim.By.Workload]++
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(t), report.WorkloadID.Compare) {
		workload := t[id].workload()
		if pod := t[id].newest; pod != nil {
			workload.Placeholder, workload.Static, workload.Spread = harm.IsPlaceholder(pod), snapshot.IsStatic(pod), meter.measure(pod)
		}
		step.Workloads = append(step.Workloads, workload)
	}
	capOf := c.scheduler.capsOf(pods)
	for _, node := range nodes {
		step.Nodes = append(step.Nodes, describeNode(node, capOf(node), podsOn[node.Name]))
	}
	return step, nil
}

// countPods counts the active pods by workload, and by node and workload. It also returns those on nodes that are down.
func (v *view) countPods(pods []*v1.Pod) (t workloadOutcomes, podsOn map[string]podCounts, stranded sets.Set[types.UID]) {
	t, podsOn, stranded = workloadOutcomes{}, map[string]podCounts{}, sets.New[types.UID]()
	declare(t, "Deployment", v.deployments)
	declare(t, "ReplicaSet", v.replicaSets)
	declare(t, "ReplicationController", v.controllers)
	declare(t, "StatefulSet", v.statefulSets)
	declare(t, "DaemonSet", v.daemonSets)
	declare(t, "Job", v.jobs)

	for _, pod := range pods {
		if !snapshot.IsActive(pod) {
			continue
		}
		workload := t.of(v.workloadOf(pod))
		if workload.newest == nil || v.isNewer(pod, workload.newest) {
			workload.newest = pod
		}
		node := pod.Spec.NodeName
		if node == "" {
			workload.Pending++
			workload.reasons[pendingReason(pod)]++
			continue
		}
		if known, exists := v.nodes.get("", node); exists && isDown(known) {
			workload.Stranded++
			stranded.Insert(pod.UID)
			continue
		}
		if podsOn[node] == nil {
			podsOn[node] = podCounts{}
		}
		workload.Bound++
		podsOn[node][workload.WorkloadID]++
	}
	return t, podsOn, stranded
}

func isDown(node *v1.Node) bool { return adopt.OutageKey(node) != "" }

func (t *workloadOutcome) workload() report.Workload {
	w := t.Workload
	w.PreemptedBy = t.preemptedBy.sorted()
	for message, pods := range t.reasons {
		w.Reasons = append(w.Reasons, report.Reason{Message: message, Pods: pods})
	}
	slices.SortFunc(w.Reasons, func(a, b report.Reason) int {
		return cmp.Or(cmp.Compare(b.Pods, a.Pods), cmp.Compare(a.Message, b.Message))
	})
	if len(w.Reasons) > 0 {
		w.Reason = w.Reasons[0].Message
	}
	return w
}

func describeNode(node *v1.Node, podCap int, pods podCounts) report.Node {
	described := report.Node{
		Name: node.Name, Cap: podCap, Workloads: pods.sorted(),
		Zone:     cmp.Or(node.Labels[v1.LabelTopologyZone], node.Labels[v1.LabelFailureDomainBetaZone]),
		Cordoned: node.Spec.Unschedulable, Down: isDown(node),
	}
	for _, n := range pods {
		described.Pods += n
	}
	for _, taint := range node.Spec.Taints {
		// This taint only repeats Cordoned.
		if taint.Key != v1.TaintNodeUnschedulable || !described.Cordoned {
			described.Taints = append(described.Taints, taint.ToString())
		}
	}
	return described
}

type podCounts map[report.WorkloadID]int

// sorted returns the largest count first.
func (c podCounts) sorted() []report.PodCount {
	var counts []report.PodCount
	for id, pods := range c {
		counts = append(counts, report.PodCount{WorkloadID: id, Pods: pods})
	}
	slices.SortFunc(counts, func(a, b report.PodCount) int {
		return cmp.Or(cmp.Compare(b.Pods, a.Pods), a.Compare(b.WorkloadID))
	})
	return counts
}

func pendingReason(pod *v1.Pod) string {
	if _, condition := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); condition != nil {
		return condition.Message
	}
	return "the scheduler holds it back, as it does for a resource claim that does not exist"
}
