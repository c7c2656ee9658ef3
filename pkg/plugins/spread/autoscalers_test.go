package spread

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	clocktesting "k8s.io/utils/clock/testing"

	"evenkeel.dev/evenkeel/internal/placement/skew"
	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
	"evenkeel.dev/evenkeel/internal/scheduler/autoscaler"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// admitted marks the pod as one whose Honor the admission policy wrote.
func admitted(pod *v1.Pod) *v1.Pod {
	pod.Annotations = map[string]string{wellknown.DefaultedTaintsPolicyAnnotation: "all"}
	return pod
}

func (w *world) honoring(key string) *v1.Pod {
	return sk.Web(sk.Over(key, 1, sk.Hard, sk.TaintsPolicy(v1.NodeInclusionPolicyHonor)))
}

// lopsided has two pods on a tainted node in zone A, room beside them, and one pod in a full zone B.
func lopsided(t *testing.T, taint string) *world {
	w := newWorld(t, "")
	w.addNodes(sk.Node("a1", "A", sk.Tainted(taint)), sk.Node("a2", "A"), sk.Node("b1", "B", sk.RoomFor(1)))
	w.place("a1 a1 b1")
	return w
}

func (w *world) disagreement(pod *v1.Pod) *skew.Disagreement {
	w.t.Helper()
	cs := w.begin(pod)
	require.Empty(w.t, w.feasible(cs, pod))
	d, err := autoscaler.Disagreement(w.ctx, w.framework, cs, pod)
	require.NoError(w.t, err)
	return d
}

func TestDisagreement(t *testing.T) {
	want := skew.Disagreement{TopologyKey: sk.ZoneKey, Node: "a2", Domain: "A", Uncounted: 2, TaintedNodes: []string{"a1"}, Allowed: []string{"B"}}
	t.Run("over pods on a cordoned node", func(t *testing.T) {
		w := lopsided(t, v1.TaintNodeUnschedulable)
		assert.Equal(t, &want, w.disagreement(admitted(w.honoring(sk.ZoneKey))))
		assert.Nil(t, w.disagreement(sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard))), "without the policy an autoscaler counts them too")
	})
	t.Run("over pods on a signalled node, whoever wrote Honor", func(t *testing.T) {
		w, want := lopsided(t, wellknown.FullTaint), want
		want.BySignal = true
		assert.Equal(t, &want, w.disagreement(admitted(w.honoring(sk.ZoneKey))))
		assert.Equal(t, &want, w.disagreement(w.honoring(sk.ZoneKey)))
	})
	t.Run("over a signalled domain", func(t *testing.T) {
		w := newWorld(t, "")
		w.addNodes(sk.Node("full", "A", sk.Tainted(wellknown.FullTaint), sk.RoomFor(0)), sk.Node("roomy", "A"))
		w.place("roomy")
		d := w.disagreement(w.honoring(sk.HostKey))
		require.NotNil(t, d)
		assert.Contains(t, d.Cause(), "leaves out the domain(s) whose nodes are signalled as full (full)")
		assert.Equal(t, "Add a node.", d.Remedy())
	})
}

// An autoscaler sees room where upstream's filters pass. The test's framework has upstream's
// TaintToleration, so a signalled node takes no pod here, as if it were at its cap.
func TestDisagreementIsFoundWheneverUpstreamSeesRoom(t *testing.T) {
	w := newWorld(t, "")
	upstream, outcomes := w.upstream(), map[bool]int{}
	for seed := range 5000 {
		d := sk.NewDice(seed)
		w.populate(d, func(n *v1.Node) {
			if d.OneIn(3) {
				sk.Tainted(wellknown.FullTaint)(n)
			}
			if d.OneIn(3) {
				sk.RoomFor(0)(n)
			}
		})
		pod := d.Pod()
		pod.Spec.TopologySpreadConstraints = d.Constraints(sk.Hard, sk.Honor)
		if d.OneIn(2) {
			admitted(pod)
		}
		cs := w.begin(pod)
		if len(w.feasible(cs, pod)) > 0 {
			continue
		}

		others, nodes, upstreamState := cs.Clone(), w.nodes(), framework.NewCycleState()
		others.SetSkipFilterPlugins(cs.GetSkipFilterPlugins().Union(sets.New(Name)))
		_, status := upstream.PreFilter(w.ctx, upstreamState, pod, nodes)
		require.NoError(t, status.AsError())
		seesRoom := slices.ContainsFunc(nodes, func(n fwk.NodeInfo) bool {
			return upstream.Filter(w.ctx, upstreamState, pod, n).IsSuccess() && w.framework.RunFilterPlugins(w.ctx, others, pod, n).IsSuccess()
		})
		found, err := autoscaler.Disagreement(w.ctx, w.framework, cs, pod)
		require.NoError(t, err)
		require.Equal(t, seesRoom, found != nil, "seed %d", seed)
		outcomes[seesRoom]++
	}
	assert.Greater(t, min(outcomes[true], outcomes[false]), 20, "the clusters must exercise both outcomes: %v", outcomes)
}

func TestDisagreementWarning(t *testing.T) {
	type scene struct {
		*world
		pod   *v1.Pod
		clock *clocktesting.FakeClock
	}
	store := func(s scene, pod *v1.Pod) {
		require.NoError(s.t, s.informers.Core().V1().Pods().Informer().GetStore().Update(pod))
	}
	fail := func(s scene) { s.plugin.PostFilter(s.ctx, s.begin(s.pod), s.pod, framework.NewDefaultNodeToStatus()) }
	start := func(t *testing.T) scene {
		w := lopsided(t, v1.TaintNodeUnschedulable)
		s := scene{w, admitted(w.honoring(sk.ZoneKey)), clocktesting.NewFakeClock(time.Now())}
		w.plugin.warnings.clock = s.clock
		store(s, s.pod)
		fail(s)
		return s
	}

	t.Run("is sent once, and again before it expires", func(t *testing.T) {
		s := start(t)
		for range 3 {
			fail(s)
			s.clock.Step(warningDelay)
		}
		require.Len(t, s.events.Events, 1)
		assert.Equal(t, "Warning AutoscalerDisagrees An autoscaler may add no node for this pod. The DoNotSchedule spread over topology.kubernetes.io/zone rules out node a2, "+
			`but an autoscaler sees room there: under nodeTaintsPolicy Honor it leaves out 2 matching pod(s) on tainted nodes in "A" (a1), which Evenkeel counts. `+
			"Add a node in a domain that the pod may use: B. With nodeTaintsPolicy: Ignore both count alike; evenkeel audit says whether that is safe here.", <-s.events.Events)
		s.clock.Step(warningInterval)
		fail(s)
		s.clock.Step(warningDelay)
		assert.Len(t, s.events.Events, 1)
	})
	for name, meanwhile := range map[string]func(s scene, pod *v1.Pod){
		"is bound":     func(_ scene, pod *v1.Pod) { pod.Spec.NodeName = "b1" },
		"is nominated": func(_ scene, pod *v1.Pod) { pod.Status.NominatedNodeName = "b1" },
		"is made anew": func(_ scene, pod *v1.Pod) { pod.UID = "other" },
		"no longer fits in an autoscaler's eyes": func(s scene, _ *v1.Pod) {
			s.cache.UpdateNode(s.logger, sk.Node("a2", "A"), sk.Node("a2", "A", sk.RoomFor(0)))
			fail(s)
		},
	} {
		t.Run("is dropped if the pod "+name, func(t *testing.T) {
			s := start(t)
			pod := s.pod.DeepCopy()
			meanwhile(s, pod)
			store(s, pod)
			s.clock.Step(warningDelay)
			assert.Empty(t, s.events.Events)
			assert.Empty(t, s.plugin.warnings.byPod)
		})
	}
}
