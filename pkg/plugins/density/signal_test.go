package density

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clienttesting "k8s.io/client-go/testing"
	fwk "k8s.io/kube-scheduler/framework"
)

const signalArgs = "{signalAutoscaler: true, maxPods: 2}"

func refusedBy(plugin string) *fwk.Status {
	return fwk.NewStatus(fwk.Unschedulable, "no").WithPlugin(plugin)
}

func (f *fixture) patches() int {
	n := 0
	for _, action := range f.client.Actions() {
		if action.Matches("patch", "nodes") {
			n++
		}
	}
	return n
}

// failPatches makes the next n writes to nodes fail.
func (f *fixture) failPatches(n int32, err error) {
	var failed atomic.Int32
	f.client.PrependReactor("patch", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
		return failed.Add(1) <= n, nil, err
	})
}

// signalledFixture has the full, signalled node n, its pods, and a pod that waits for it.
func signalledFixture(t *testing.T) (f *fixture, running []*v1.Pod, waiting *v1.Pod) {
	f, waiting = newFixture(t, signalArgs), newPod("waiting")
	f.put(newNode("n", nil))
	running = f.fill("n", 2)
	f.refuse(waiting, nil)
	f.pass(time.Minute)
	require.True(t, f.signalled("n"))
	return f, running, waiting
}

func TestSignalMarksOnlyNodesThatWouldTakeThePod(t *testing.T) {
	f := newFixture(t, signalArgs)
	other := v1.Taint{Key: "other", Value: "kept", Effect: v1.TaintEffectPreferNoSchedule}
	f.put(withTaints(newNode("n", nil), other), newNode("wrong-kind", nil))
	f.fill("n", 2)
	f.fill("wrong-kind", 2)
	f.StartLeading()
	f.pass(time.Minute)
	require.Zero(t, f.patches(), "no pod waits")

	f.refuse(newPod("p"), map[string]*fwk.Status{"wrong-kind": refusedBy("NodeAffinity")})
	f.pass(0)
	assert.Equal(t, []v1.Taint{other, fullTaint}, f.node("n").Spec.Taints)
	assert.False(t, f.signalled("wrong-kind"))
	assert.Equal(t, 1, gauge(t, signalledNodes))
	assert.Empty(t, f.takeEvents())
}

func TestNoSignal(t *testing.T) {
	for name, refuse := range map[string]func(f *fixture){
		"if a later filter refuses the node too": func(f *fixture) {
			f.laterFilter = refusedBy("Custom")
			f.refuse(newPod("p"), nil)
		},
		"for a nominated pod": func(f *fixture) {
			f.refuse(newPod("p", func(p *v1.Pod) { p.Status.NominatedNodeName = "n" }), nil)
		},
		"while another node only waits for pods to start": func(f *fixture) {
			f.put(newNode("busy", nil), newPod("starting", on("busy")))
			f.refuse(newPod("p"), nil)
		},
	} {
		for _, signal := range []bool{true, false} {
			t.Run(fmt.Sprint(name, "/", signal), func(t *testing.T) {
				f := newFixture(t, fmt.Sprintf("{maxPods: 2, maxStarting: 1, signalAutoscaler: %t}", signal))
				f.put(newNode("n", nil))
				f.fill("n", 2)
				refuse(f)
				f.pass(time.Minute)
				assert.Zero(t, f.patches())
				assert.Empty(t, f.takeEvents())
			})
		}
	}
}

func TestSignalDoesNotFlapWhileSlotsAreRefilled(t *testing.T) {
	f, running, _ := signalledFixture(t)
	for i := range 5 {
		f.remove(running[0])
		f.pass(0)
		f.pass(refillTime - time.Second)
		running[0] = newPod(fmt.Sprint("refill", i), on("n"))
		f.put(running[0])
		f.pass(time.Minute)
	}
	assert.True(t, f.signalled("n"))
	assert.Equal(t, 1, f.patches())
}

func TestSignalGoesWhenThePodIsWithdrawn(t *testing.T) {
	f, _, waiting := signalledFixture(t)
	f.remove(waiting)
	f.pass(0)
	require.True(t, f.signalled("n"))
	f.pass(settleTime)
	assert.False(t, f.signalled("n"))
	assert.Empty(t, f.monitor.waiting.requests)
}

func TestAnsweredSignalStaysUntilThereIsRoom(t *testing.T) {
	f, running, _ := signalledFixture(t)
	f.put(newNode("new", nil), newPod("waiting", on("new")))
	f.pass(0)
	f.pass(time.Hour)
	require.True(t, f.signalled("n"))

	f.remove(running[0])
	f.pass(0)
	f.pass(settleTime)
	require.False(t, f.signalled("n"))

	f.put(running[0])
	f.pass(time.Hour)
	assert.False(t, f.signalled("n"), "full again, but no pod waits")
}

func TestSignalStaysWhileTheNewNodeStartsItsPods(t *testing.T) {
	f, pod := newFixture(t, "{signalAutoscaler: true, maxPods: 2, maxStarting: 1}"), newPod("p")
	f.put(newNode("n", nil))
	f.fill("n", 2)
	f.refuse(pod, nil)
	f.pass(time.Minute)
	require.True(t, f.signalled("n"))

	f.put(newNode("new", nil), newPod("starting", on("new"), scheduled(f.clock.Now())))
	f.refuse(pod, nil)
	f.pass(0)
	f.pass(time.Minute)
	assert.True(t, f.signalled("n"))
	assert.False(t, f.signalled("new"))
}

func TestSignalOnAClosedNode(t *testing.T) {
	for name, pods := range map[string]int{"that was in use": 1, "that may have been born closed": 0} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, signalArgs)
			f.put(newNode("n", nil), newNode("closed", capped("0")))
			f.fill("n", 2)
			f.fill("closed", pods)
			f.refuse(newPod("p"), nil)
			f.pass(time.Minute)
			assert.True(t, f.signalled("n"))
			assert.Equal(t, pods > 0, f.signalled("closed"))
			if pods > 0 {
				assert.Empty(t, f.takeEvents())
			} else {
				f.requireEvent(eventSignalIneffective, "pod cap of 0")
			}
		})
	}
}

func TestSignalForReservedLastsWhileThePodWaits(t *testing.T) {
	f := newFixture(t, "{signalAutoscaler: true, reserved: {cpu: 2}}")
	f.put(newNode("n", nil))
	f.fill("n", 1, asks("cpu", "13"))
	f.refuse(newPod("p", asks("cpu", "2")), nil)
	f.pass(time.Minute)
	require.True(t, f.signalled("n"))

	f.put(newNode("new", nil), newPod("p", on("new")))
	f.pass(0)
	f.pass(settleTime)
	assert.False(t, f.signalled("n"))
}

func TestSignalYieldsToAMissingDaemonSetPod(t *testing.T) {
	f, _, _ := signalledFixture(t)
	f.put(newDaemonSet("tolerant", toleratesAll))
	f.pass(0)
	require.True(t, f.signalled("n"), "its controller creates the pod anyway")

	agent := newDaemonSet("agent")
	f.put(agent)
	f.pass(0)
	require.False(t, f.signalled("n"))
	require.Empty(t, f.takeEvents())
	f.pass(time.Hour)
	require.False(t, f.signalled("n"))
	f.requireEvent(eventSignalBlocked, "DaemonSet default/agent")

	f.put(newPod("agent", ownedBy(agent), meantFor("n"), func(p *v1.Pod) { p.CreationTimestamp.Time = f.clock.Now() }))
	f.pass(holdTimeout - time.Second)
	require.False(t, f.signalled("n"), "the stock scheduler may be about to bind it")
	f.pass(time.Second)
	assert.True(t, f.signalled("n"), "a pod that stays pending must not stop the cluster from growing")
}

func TestSignalYieldsToARolloutThatItWouldStall(t *testing.T) {
	for name, tt := range map[string]struct {
		update appsv1.RollingUpdateDaemonSet
		yields bool
	}{
		"surge":          {appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))}, true},
		"a percentage":   {appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("10%"))}, true},
		"a fixed number": {appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromInt32(1))}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f, _, _ := signalledFixture(t)
			version := func(generation string) *appsv1.DaemonSet {
				ds := newDaemonSet("agent")
				ds.Annotations = map[string]string{appsv1.DeprecatedTemplateGeneration: generation}
				ds.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.RollingUpdateDaemonSetStrategyType, RollingUpdate: &tt.update}
				return ds
			}
			f.put(version("1"), newPod("agent", on("n"), ownedBy(version("1")), func(p *v1.Pod) { p.Labels = map[string]string{"pod-template-generation": "1"} }))
			f.pass(0)
			require.True(t, f.signalled("n"))
			f.put(version("2"))
			f.pass(0)
			require.Equal(t, !tt.yields, f.signalled("n"))
			f.pass(holdTimeout)
			assert.True(t, f.signalled("n"))
		})
	}
}

func TestNewLeaderKeepsOnlyTaintsThatAPodWaitsFor(t *testing.T) {
	f := newFixture(t, signalArgs)
	for node, pods := range map[string]int{"wanted": 2, "unwanted": 2, "roomy": 1} {
		f.put(withTaints(newNode(node, nil), fullTaint))
		f.fill(node, pods)
	}
	f.pass(time.Hour)
	f.pass(time.Hour)
	require.Zero(t, f.patches(), "a standby writes nothing")

	f.StartLeading()
	f.pass(0)
	f.pass(handoverTime - time.Second)
	f.refuse(newPod("p"), map[string]*fwk.Status{"unwanted": refusedBy("NodeAffinity"), "roomy": refusedBy("NodeAffinity")})
	f.pass(time.Second)
	assert.Equal(t, []bool{true, false, false}, []bool{f.signalled("wanted"), f.signalled("unwanted"), f.signalled("roomy")})
	assert.True(t, marksOn(f.node("wanted")).noScaleDown)
	assert.Equal(t, 3, f.patches(), "one write for each node")
}

func TestWithTheSignalOffLeftoversAreClearedOnce(t *testing.T) {
	f := newFixture(t, "")
	tainted := withTaints(newNode("n", nil), fullTaint)
	f.put(tainted)
	f.StartLeading()
	f.pass(0)
	require.False(t, f.signalled("n"))

	f.put(tainted)
	f.pass(time.Hour)
	assert.True(t, f.signalled("n"), "another scheduler put it there")
}

func TestForbiddenCleanUpIsReportedAndNotRetried(t *testing.T) {
	f := newFixture(t, "")
	f.failPatches(1000, apierrors.NewForbidden(v1.Resource("nodes"), "n", errors.New("no role")))
	f.put(withTaints(newNode("n", nil), fullTaint))
	f.StartLeading()
	f.pass(0)
	f.pass(time.Hour)
	f.requireEvent(eventSignalForbidden, "kubectl taint node n "+fullTaint.Key+"-")
	assert.Equal(t, 1, f.patches())
}

func TestFailedWriteIsRetried(t *testing.T) {
	f := newFixture(t, signalArgs)
	f.failPatches(2, apierrors.NewServiceUnavailable("restarting"))
	f.put(newNode("n", nil))
	f.fill("n", 2)
	f.refuse(newPod("p"), nil)
	f.pass(0)
	assert.True(t, f.signalled("n"))
}

func TestProfilesShareOneSignal(t *testing.T) {
	strict, _, _ := signalledFixture(t)
	lax := strict.addProfile("lax", "{maxPods: 50}")
	assert.Nil(t, lax.filter(newPod("p"), "n"))
	lax.pass(time.Hour)
	lax.pass(time.Hour)
	assert.True(t, strict.signalled("n"))
	assert.Equal(t, 1, strict.patches())
	assert.Equal(t, 1, gauge(t, nodesAtCap.WithLabelValues(strict.profile)))
	assert.Zero(t, gauge(t, nodesAtCap.WithLabelValues("lax")))
}

func TestReplicasShareOneClaim(t *testing.T) {
	f, _, _ := signalledFixture(t)
	f.refuse(newPod("twin"), nil)
	f.refuse(newPod("urgent", withPriority(5)), nil)
	f.pass(0)
	assert.Len(t, f.monitor.signal.open, 2)
}

func TestPodIsWarnedOnceIfNoAutoscalerWillHelp(t *testing.T) {
	spread := func(policy *v1.NodeInclusionPolicy) podOption {
		return func(p *v1.Pod) {
			p.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{TopologyKey: "zone", WhenUnsatisfiable: v1.DoNotSchedule, NodeTaintsPolicy: policy}}
		}
	}
	for name, tt := range map[string]struct {
		args         string
		pod          podOption
		reason, text string
		signalled    bool
	}{
		"the signal is off":       {"maxPods: 2", asks(), eventAutoscalerBlind, "An autoscaler will not add a node", false},
		"it tolerates the taint":  {signalArgs, toleratesAll, eventSignalIneffective, "tolerates the taint", true},
		"it needs a capped zone":  {signalArgs, spread(new(v1.NodeInclusionPolicyHonor)), eventSignalIneffective, "spread over zone", true},
		"its zone is not dropped": {signalArgs, spread(nil), "", "", true},
		"no such node would do":   {"{signalAutoscaler: true, reserved: {cpu: 2}}", asks("cpu", "15"), eventSignalIneffective, "would refuse it too", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, tt.args)
			f.put(newNode("n", nil), newNode("other-zone", nil))
			f.fill("n", 2)
			for range 3 {
				f.refuse(newPod("p", tt.pod), map[string]*fwk.Status{"other-zone": refusedBy("TaintAwareSpread")})
				f.pass(time.Second)
			}
			assert.Equal(t, tt.signalled, f.signalled("n"))
			if tt.reason == "" {
				assert.Empty(t, f.takeEvents())
			} else {
				f.requireEvent(tt.reason, tt.text)
			}
		})
	}
}
