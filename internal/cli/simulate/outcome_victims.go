package simulate

import (
	"cmp"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
)

// reasonPreempted is the reason of the scheduler's event about a victim.
const reasonPreempted = "Preempted"

// victims collects the preempted pods. A pod's deletion shows that it was preempted, and the
// scheduler's event names the preemptor. The two come in either order. The zero value is empty.
type victims struct {
	mu   sync.Mutex
	lost map[types.UID]report.Victim
	by   map[types.UID]*report.Pod
}

// noteDeleted records pod if it went as a victim.
func (v *view) noteDeleted(pod *v1.Pod) {
	if _, c := podutil.GetPodCondition(&pod.Status, v1.DisruptionTarget); c == nil || c.Reason != v1.PodReasonPreemptionByScheduler {
		return
	}
	v.victims.mu.Lock()
	defer v.victims.mu.Unlock()
	if v.victims.lost == nil {
		v.victims.lost = map[types.UID]report.Victim{}
	}
	v.victims.lost[pod.UID] = report.Victim{Pod: v.identify(pod), Node: pod.Spec.NodeName}
}

// onEvent takes each of the scheduler's events.
func (v *view) onEvent(regarding, related runtime.Object, reason string) {
	victim, isPod := regarding.(*v1.Pod)
	// The preemptor comes in a wrapper of upstream's, and may be a pod group.
	named, isNamed := related.(metav1.Object)
	if reason != reasonPreempted || !isPod || !isNamed {
		return
	}
	preemptor, ok := v.pods.get(named.GetNamespace(), named.GetName())
	if !ok || preemptor.UID != named.GetUID() {
		return
	}
	by := v.identify(preemptor)
	v.victims.mu.Lock()
	defer v.victims.mu.Unlock()
	if v.victims.by == nil {
		v.victims.by = map[types.UID]*report.Pod{}
	}
	v.victims.by[victim.UID] = &by
}

func (v *view) identify(pod *v1.Pod) report.Pod {
	return report.Pod{Name: pod.Name, Workload: v.workloadOf(pod)}
}

// take returns the victims since the last call.
func (v *victims) take() []report.Victim {
	v.mu.Lock()
	defer v.mu.Unlock()
	var taken []report.Victim
	for uid, victim := range v.lost {
		victim.By = v.by[uid]
		taken = append(taken, victim)
	}
	v.lost, v.by = nil, nil
	slices.SortFunc(taken, func(a, b report.Victim) int {
		return cmp.Or(a.Workload.Compare(b.Workload), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node))
	})
	return taken
}
