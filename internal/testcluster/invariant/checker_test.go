package invariant

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"

	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// A story is a history under construction. It starts with the nodes a and b, each of 4 CPUs and with
// a cap of 3, which the scheduler is known to have seen.
type story struct{ *Checker }

func newStory() story {
	s := story{New(3)}
	s.addNode("a")
	s.addNode("b")
	s.prove("b")
	return s
}

func (s story) addNode(name string) {
	s.Observe(watch.Event{Type: watch.Added, Object: &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}},
		Status:     v1.NodeStatus{Allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("110"), v1.ResourceCPU: resource.MustParse("4")}},
	}})
}

// prove shows that the scheduler has seen a node.
func (s story) prove(node string) {
	s.place("probe", node)
	s.remove("probe")
}

func (s story) taint(name, key string) {
	node := s.node(name).DeepCopy()
	node.Spec.Taints = []v1.Taint{{Key: key, Effect: v1.TaintEffectNoSchedule}}
	s.Observe(watch.Event{Type: watch.Modified, Object: node})
}

func (s story) guard(minAvailable int) {
	s.Observe(watch.Event{Type: watch.Added, Object: &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "guard"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MinAvailable: new(intstr.FromInt(minAvailable))},
	}})
}

func (s story) create(name string, options ...func(*v1.Pod)) {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	for _, option := range options {
		option(pod)
	}
	s.Observe(watch.Event{Type: watch.Added, Object: pod})
}

func (s story) change(name string, kind watch.EventType, change func(*v1.Pod)) {
	pod := s.pods[types.UID(name)].DeepCopy()
	change(pod)
	s.Observe(watch.Event{Type: kind, Object: pod})
}

func (s story) bind(name, node string) {
	s.change(name, watch.Modified, func(pod *v1.Pod) {
		pod.Spec.NodeName = node
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
	})
}

func (s story) place(name, node string, options ...func(*v1.Pod)) {
	s.create(name, options...)
	s.bind(name, node)
}

func (s story) fill(node string) {
	for _, suffix := range []string{"1", "2", "3"} {
		s.place(node+suffix, node)
	}
}

func (s story) remove(name string) { s.change(name, watch.Deleted, func(*v1.Pod) {}) }

func (s story) evict(name string) {
	s.change(name, watch.Modified, func(pod *v1.Pod) {
		pod.DeletionTimestamp = &metav1.Time{}
		pod.Status.Conditions = append(pod.Status.Conditions, v1.PodCondition{Type: v1.DisruptionTarget, Reason: v1.PodReasonPreemptionByScheduler})
	})
}

func spread(pod *v1.Pod) {
	pod.Labels = map[string]string{"app": "web"}
	pod.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{
		TopologyKey: v1.LabelHostname, MaxSkew: 1, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
	}}
}

func withPriority(value int32) func(*v1.Pod) {
	return func(pod *v1.Pod) { pod.Spec.Priority = &value }
}

func threeCPUs(pod *v1.Pod) {
	pod.Spec.Containers = []v1.Container{{Resources: v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse("3")}}}}
}

type row struct {
	name string
	tell func(story)
	want string // the one finding, if any
}

func runRows(t *testing.T, findings func(*Checker) []string, rows []row) {
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			s := newStory()
			r.tell(s)
			if found := findings(s.Checker); r.want == "" {
				assert.Empty(t, found)
			} else {
				require.Len(t, found, 1)
				assert.Contains(t, found[0], r.want)
			}
		})
	}
}

func TestViolations(t *testing.T) {
	twoOnA := func(s story) { s.place("1", "a", spread); s.place("2", "a", spread) }
	runRows(t, (*Checker).Violations, []row{
		{"a cap that was passed for a moment", func(s story) { s.fill("a"); s.place("p", "a"); s.remove("a1") }, "p took a past its cap of 3"},
		{"a terminating pod's slot", func(s story) { s.fill("a"); s.evict("a1"); s.place("p", "a") }, "cap of 3"},
		{"not by an exempt pod", func(s story) { s.fill("a"); s.place("p", "a", withPriority(systemCritical)) }, ""},
		{"too much CPU", func(s story) { s.place("1", "a", threeCPUs); s.place("2", "a", threeCPUs) }, "allocatable cpu"},

		{"a taint that was seen", func(s story) { s.taint("a", "x"); s.addNode("c"); s.prove("c"); s.place("p", "a") }, "does not admit it"},
		{"not one that may be on its way", func(s story) { s.taint("a", "x"); s.place("p", "a") }, ""},
		{"nor the autoscaler's", func(s story) { s.taint("a", wellknown.FullTaint); s.addNode("c"); s.prove("c"); s.place("p", "a") }, ""},
		{"a node whose deletion was seen", func(s story) {
			s.Observe(watch.Event{Type: watch.Deleted, Object: s.node("a")})
			s.addNode("c")
			s.prove("c")
			s.place("p", "a")
		}, "is gone"},

		{"a skew that later pods even out", func(s story) { twoOnA(s); s.place("3", "b", spread); s.place("4", "b", spread) }, "2 passed maxSkew 1"},
		{"not binds that overtake each other", func(s story) { s.create("3", spread); twoOnA(s); s.bind("3", "b") }, ""},
		{"a pod that never arrives excuses nothing", func(s story) { s.create("3", spread); twoOnA(s) }, "2 passed maxSkew 1"},
		{"unless its bind was lost", func(s story) { s.create("3", spread); twoOnA(s); s.Interrupt() }, ""},
		{"not a pod that left meanwhile", func(s story) {
			s.place("1", "a", spread)
			s.place("2", "b", spread)
			s.create("3", spread)
			s.remove("2")
			s.bind("3", "a")
		}, ""},
		{"not against a tainted domain", func(s story) { s.taint("b", "x"); twoOnA(s) }, ""},

		{"a budget that was short for a moment", func(s story) { s.fill("a"); s.guard(2); s.evict("a1"); s.evict("a2"); s.fill("b") }, "evicting a2 left the budget guard short by 1"},
		{"not by a deletion", func(s story) { s.fill("a"); s.guard(3); s.remove("a1") }, ""},
	})
}

func TestUnfinished(t *testing.T) {
	full := func(s story) { s.fill("a"); s.taint("b", "x") }
	runRows(t, (*Checker).Unfinished, []row{
		{"a pod that fits", func(s story) { s.fill("a"); s.create("p") }, "p fits b"},
		{"not one that is capped out", func(s story) { full(s); s.create("p") }, ""},
		{"nor one that its spread holds back", func(s story) { s.fill("b"); s.place("1", "a", spread); s.create("2", spread) }, ""},
		{"but one that a taint has freed", func(s story) { s.place("1", "a", spread); s.create("2", spread); s.taint("b", "x") }, "2 fits a"},
		{"a pod that could preempt", func(s story) { full(s); s.guard(2); s.create("p", withPriority(1)) }, "p could preempt on a"},
		{"not against a budget", func(s story) { full(s); s.guard(3); s.create("p", withPriority(1)) }, ""},
		{"a terminating pod", func(s story) { s.fill("a"); s.evict("a1") }, "a1 is terminating"},
		{"a stale autoscaler taint", func(s story) { s.taint("a", wellknown.FullTaint) }, "a is marked as full"},
	})
}
