package density

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	daemoncontroller "k8s.io/kubernetes/pkg/controller/daemon"
)

const heldText = "for DaemonSet pods"

func TestDaemonSetsBelongWhereTheirControllerSays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	key := func() string {
		return pick("a", "b", v1.TaintNodeUnschedulable, v1.TaintNodeNotReady, v1.TaintNodeNetworkUnavailable)
	}
	effect := func() v1.TaintEffect { return v1.TaintEffect(pick("NoSchedule", "NoExecute", "PreferNoSchedule")) }
	outcomes := map[bool]int{}
	for range 3000 {
		node, ds := newNode(pick("n", "m"), map[string]string{"os": pick("linux", "windows"), "zone": pick("x", "y")}), newDaemonSet("agent")
		spec := &ds.Spec.Template.Spec
		spec.NodeName, spec.HostNetwork = pick("", "", "", "n"), random.IntN(2) == 0
		for range random.IntN(3) {
			node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key(), Effect: effect()})
			spec.Tolerations = append(spec.Tolerations, v1.Toleration{Key: key(), Operator: v1.TolerationOpExists, Effect: effect()})
		}
		if random.IntN(3) == 0 {
			spec.NodeSelector = map[string]string{"os": "linux"}
		}
		if random.IntN(3) == 0 {
			requirement := v1.NodeSelectorRequirement{Key: "zone", Operator: v1.NodeSelectorOperator(pick("In", "NotIn", "Gt")), Values: []string{"x"}}
			spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
				NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{requirement}}},
			}}}
		}
		want, _ := daemoncontroller.NodeShouldRunDaemonPod(klog.Background(), node, ds)
		daemons := newCatalog(klog.Background(), []*appsv1.DaemonSet{ds}, nil)
		require.Equal(t, want, len(daemons.on(node)) == 1, "%v\n%v", node, ds)
		require.Equal(t, want, len(daemons.on(withTaints(node, fullTaint))) == 1, "the signal must make no difference")
		outcomes[want]++
	}
	assert.Greater(t, min(outcomes[true], outcomes[false]), 500)
}

func TestWhatIsHeld(t *testing.T) {
	class := func(name string) podOption { return func(p *v1.Pod) { p.Spec.PriorityClassName = name } }
	limitsOnly := func(p *v1.Pod) { p.Spec.Containers[0].Resources.Limits = quantities("cpu", "4") }
	elsewhere := func(p *v1.Pod) { p.Spec.NodeSelector = map[string]string{"os": "windows"} }
	type options = []podOption
	for name, tt := range map[string]struct {
		cap         string
		daemon, pod options
		held        bool
	}{
		"the last slot":                        {"1", nil, nil, true},
		"only one slot":                        {"2", nil, nil, false},
		"its CPU":                              {"9", options{asks("cpu", "4")}, options{asks("cpu", "11")}, true},
		"no more than its CPU":                 {"9", options{asks("cpu", "4")}, options{asks("cpu", "10")}, false},
		"its memory":                           {"9", options{asks("memory", "4Gi")}, options{asks("memory", "61Gi")}, true},
		"its extended resources":               {"9", options{asks("example.com/gpu", "1")}, options{asks("example.com/gpu", "1")}, true},
		"requests that default to limits":      {"9", options{limitsOnly}, options{asks("cpu", "11")}, true},
		"nothing if it could never fit":        {"1", options{asks("cpu", "17")}, options{asks("cpu", "1")}, false},
		"nothing if the node lacks a resource": {"1", options{asks("example.com/fpga", "1")}, nil, false},
		"nothing if it belongs elsewhere":      {"1", options{elsewhere}, nil, false},
		"against its own priority":             {"1", options{class("high")}, options{withPriority(100)}, true},
		"not against a higher priority":        {"1", options{class("high")}, options{withPriority(101)}, false},
		"at the default class's priority":      {"1", nil, options{withPriority(10)}, true},
		"not above the default class":          {"1", nil, options{withPriority(11)}, false},
		"at a system class's priority":         {"1", options{class("system-node-critical")}, options{withPriority(1e9)}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "reserved: {cpu: 2}")
			f.put(newNode("n", capped(tt.cap), "example.com/gpu", "1"), newDaemonSet("agent", tt.daemon...),
				&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 100},
				&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "usual"}, Value: 10, GlobalDefault: true})
			if status := f.filter(newPod("p", tt.pod...), "n"); tt.held {
				requireRefused(t, status, fwk.Unschedulable, heldText)
			} else {
				assert.Nil(t, status)
			}
		})
	}
}

func TestNothingIsHeldForADaemonSetThatCannotFitBesideAnother(t *testing.T) {
	f := newFixture(t, "")
	first, second := newDaemonSet("first", asks("cpu", "10")), newDaemonSet("second", asks("cpu", "10"))
	f.put(newNode("n", nil), first, second)
	assert.Nil(t, f.filter(newPod("p", asks("cpu", "6")), "n"))
	requireRefused(t, f.filter(newPod("p", asks("cpu", "7")), "n"), fwk.Unschedulable, heldText)
	f.fill("n", 1, ownedBy(second), asks("cpu", "10"))
	assert.Nil(t, f.filter(newPod("p", asks("cpu", "6")), "n"))
}

func TestHoldLastsFiveMinutes(t *testing.T) {
	linux := map[string]string{"os": "linux"}
	agent := newDaemonSet("agent", func(p *v1.Pod) { p.Spec.NodeSelector = linux })
	now := func(f *fixture) metav1.Time { return metav1.NewTime(f.clock.Now()) }
	for name, begin := range map[string]func(f *fixture){
		"from a new node": func(f *fixture) {
			f.put(agent)
			f.pass(time.Hour)
			node := newNode("n", linux)
			node.CreationTimestamp = now(f)
			f.put(node)
		},
		"from a new DaemonSet": func(f *fixture) {
			f.put(newNode("n", linux))
			f.pass(time.Hour)
			f.put(agent)
		},
		"from the deletion of its pod": func(f *fixture) {
			f.put(newNode("n", linux), agent)
			pod := f.fill("n", 1, ownedBy(agent))[0]
			f.pass(time.Hour)
			f.remove(pod)
		},
		"from the node's coming to match": func(f *fixture) {
			f.put(newNode("n", nil), agent)
			f.pass(time.Hour)
			f.put(newNode("n", linux))
		},
		"from a pending pod found at start-up": func(f *fixture) {
			f.clock.Step(time.Hour)
			f.put(newNode("n", linux), agent, newPod("agent", ownedBy(agent), meantFor("n"), func(p *v1.Pod) { p.CreationTimestamp = now(f) }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "maxPods: 1")
			begin(f)
			requireRefused(t, f.filter(newPod("p"), "n"), fwk.Unschedulable, heldText) // The monitor has not caught up.
			f.pass(0)
			f.refuse(newPod("p"), nil)
			f.pass(holdTimeout - time.Second)
			requireRefused(t, f.filter(newPod("p"), "n"), fwk.Unschedulable, heldText)
			require.Empty(t, f.woken)

			f.pass(time.Second)
			assert.Equal(t, []string{"p"}, f.woken)
			assert.Nil(t, f.filter(newPod("p"), "n"))
		})
	}
}

func TestRestartDoesNotRenewAHold(t *testing.T) {
	f := newFixture(t, "maxPods: 1")
	f.clock.Step(time.Hour)
	f.put(newNode("n", nil), newDaemonSet("broken"))
	f.refuse(newPod("p"), nil)
	f.pass(0)
	assert.Equal(t, []string{"p"}, f.woken)
	assert.Nil(t, f.filter(newPod("p"), "n"))
}

func TestPodIsWokenWhenTheDaemonSetGoes(t *testing.T) {
	f := newFixture(t, "maxPods: 1")
	agent := newDaemonSet("agent")
	f.put(newNode("n", nil), agent)
	f.pass(0)
	f.refuse(newPod("p"), nil)
	f.monitor.daemonSetChanged(agent, agent.DeepCopy())
	f.pass(time.Second)
	require.Empty(t, f.woken, "a status update changes no hold")

	f.remove(agent)
	f.pass(0)
	assert.Equal(t, []string{"p"}, f.woken)
	assert.Nil(t, f.filter(newPod("p"), "n"))
}

// Dry runs on clones alternate with the real node, and each must be judged by its own pods.
func TestHoldsInDryRuns(t *testing.T) {
	f := newFixture(t, "maxPods: 3")
	agent := newDaemonSet("agent")
	f.put(newNode("n", nil), agent)
	daemonPod, others := f.fill("n", 1, ownedBy(agent))[0], f.fill("n", 2)
	f.pass(time.Hour)
	pod := newPod("p")
	state, _ := f.begin(pod)
	for i := range 4 {
		assert.Nil(t, f.without(state, pod, "n", others[i%2]), fmt.Sprint("round ", i))
		requireRefused(t, f.without(state, pod, "n", daemonPod), fwk.Unschedulable, heldText)
		requireRefused(t, f.Filter(t.Context(), state, pod, f.nodeInfo("n")), fwk.Unschedulable, "pod cap")
	}
	assert.Empty(t, f.takeEvents())
	assert.Empty(t, f.monitor.waiting.pods)
}
