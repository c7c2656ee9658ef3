package spread

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	tf "k8s.io/kubernetes/pkg/scheduler/testing/framework"
	"k8s.io/utils/ptr"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

type constraints = []v1.TopologySpreadConstraint

func annotated(key, value string) func(*v1.Pod) {
	return func(pod *v1.Pod) { pod.Annotations = map[string]string{key: value} }
}

func TestFeasibleNodes(t *testing.T) {
	honor, ignore := sk.TaintsPolicy(v1.NodeInclusionPolicyHonor), sk.TaintsPolicy(v1.NodeInclusionPolicyIgnore)
	threeZones := func(third ...func(*v1.Node)) []*v1.Node {
		return []*v1.Node{sk.Node("a", "A"), sk.Node("b", "B"), sk.Node("c", "C", third...)}
	}
	halfTaintedZone := []*v1.Node{sk.Node("a1", "A", sk.Tainted("gpu")), sk.Node("a2", "A"), sk.Node("b", "B")}
	twoHostsAZone := []*v1.Node{sk.Node("a1", "A"), sk.Node("a2", "A"), sk.Node("b1", "B"), sk.Node("b2", "B", sk.RoomFor(0))}

	for _, tc := range []struct {
		name        string
		args        string
		nodes       []*v1.Node
		placed      string
		constraints constraints
		change      func(*v1.Pod)
		want        string
	}{
		{name: "a tainted domain does not count", nodes: threeZones(sk.Tainted("master")), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard)}, want: "a b"},
		{name: "a cordoned domain does not count", nodes: threeZones(sk.Cordoned), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard)}, want: "a b"},
		{name: "a cordoned domain counts under an explicit Honor", nodes: threeZones(sk.Cordoned), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, honor)}},
		{name: "a tainted domain counts under an explicit Ignore", nodes: threeZones(sk.Tainted("master")), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, ignore)}},
		{name: "a tolerated domain counts", nodes: threeZones(sk.Tainted("master")), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard)}, want: "c",
			change: func(pod *v1.Pod) { pod.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}} }},
		{name: "a full domain counts", nodes: threeZones(sk.RoomFor(0)), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard)}},
		{name: "a signalled domain counts", nodes: threeZones(sk.Tainted(wellknown.FullTaint)), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard)}},
		{name: "a signalled domain counts under Honor", nodes: threeZones(sk.Tainted(wellknown.FullTaint)), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, honor)}},
		{name: "an unreachable domain counts toward minDomains", nodes: threeZones(sk.Tainted(v1.TaintNodeUnreachable)), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, sk.MinDomains(3))}, want: "a b"},
		{name: "a cordoned domain counts toward minDomains", nodes: threeZones(sk.Cordoned), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, sk.MinDomains(3))}, want: "a b"},
		{name: "an unreachable control plane does not count toward minDomains",
			nodes: threeZones(sk.Tainted(v1.TaintNodeUnreachable), sk.Tainted("master")), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, sk.MinDomains(3))}},
		{name: "pods on a tainted node count in its domain", nodes: halfTaintedZone, placed: "a1 a1 b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard)}, want: "b"},
		{name: "pods on a tainted node do not count under an explicit Honor", nodes: halfTaintedZone, placed: "a1 a1 b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, honor)}, want: "a2"},
		{name: "an Honor that the policy wrote is read as unset", nodes: halfTaintedZone, placed: "a1 a1 b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, honor)}, want: "b",
			change: annotated(wellknown.DefaultedTaintsPolicyAnnotation, "0")},
		{name: "an Honor beside one that the policy wrote stays explicit", nodes: halfTaintedZone, placed: "a1 a1 b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, honor), sk.Over(sk.HostKey, 9, sk.Hard, honor)}, want: "a2",
			change: annotated(wellknown.DefaultedTaintsPolicyAnnotation, "1")},
		{name: "a mark that is no list stands for every constraint", nodes: halfTaintedZone, placed: "a1 a1 b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, honor)}, want: "b",
			change: annotated(wellknown.DefaultedTaintsPolicyAnnotation, "true")},

		{name: "soft keeps maxSkew", nodes: threeZones(), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft)}, want: "c"},
		{name: "soft leaves the choice within maxSkew to the scores", nodes: threeZones(), placed: "a a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 2, sk.Soft)}, want: "b c"},
		{name: "soft takes the least excess", nodes: threeZones(sk.RoomFor(0)), placed: "a a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft)}, want: "b"},
		{name: "soft takes zone before host in that order", nodes: twoHostsAZone, placed: "a1 a1 b1",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft), sk.Over(sk.HostKey, 1, sk.Soft)}, want: "b1"},
		{name: "soft takes host before zone in that order", nodes: twoHostsAZone, placed: "a1 a1 b1",
			constraints: constraints{sk.Over(sk.HostKey, 1, sk.Soft), sk.Over(sk.ZoneKey, 1, sk.Soft)}, want: "a2"},
		{name: "soft gives way to hard", nodes: twoHostsAZone, placed: "a1 a1 b1",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft), sk.Over(sk.HostKey, 1, sk.Hard)}, want: "a2"},
		{name: "soft takes an unlabelled node last", nodes: []*v1.Node{sk.Node("a", "A"), sk.Node("b", "B", sk.RoomFor(0)), sk.Node("x", "")}, placed: "a",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft)}, want: "a"},
		{name: "soft takes an unlabelled node rather than wait", nodes: []*v1.Node{sk.Node("a", "A", sk.RoomFor(0)), sk.Node("x", "")},
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft)}, want: "x"},
		{name: "soft spreads by host in a cluster without zones", nodes: []*v1.Node{sk.Node("x", ""), sk.Node("y", "")}, placed: "x",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft), sk.Over(sk.HostKey, 1, sk.Soft)}, want: "y"},
		{name: "the arg makes soft a score", args: "softSpread: Score", nodes: threeZones(), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft)}, want: "a b c"},
		{name: "the annotation makes soft a score", nodes: threeZones(), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft)}, want: "a b c", change: annotated(wellknown.SoftSpreadAnnotation, "Score")},
		{name: "the annotation leaves hard alone", nodes: threeZones(), placed: "a b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Hard)}, want: "c", change: annotated(wellknown.SoftSpreadAnnotation, "Score")},
		{name: "the system defaults are a score", nodes: threeZones(), placed: strings.Repeat("a ", 9), want: "a b c"},
		{name: "listed defaults are kept", nodes: threeZones(), placed: "a b", want: "c",
			args: "{defaultingType: List, defaultConstraints: [{topologyKey: " + sk.ZoneKey + ", maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]}"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, tc.args)
			w.addWebService()
			w.addNodes(tc.nodes...)
			w.place(tc.placed)
			pod := sk.Web(tc.constraints...)
			if tc.change != nil {
				tc.change(pod)
			}
			w.requireFeasible(pod, tc.want)
		})
	}
}

// addWebService gives web pods a selector for the default constraints.
func (w *world) addWebService() {
	require.NoError(w.t, w.informers.Core().V1().Services().Informer().GetStore().Add(&v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec:       v1.ServiceSpec{Selector: map[string]string{"app": "web"}},
	}))
}

func TestHardConstraintsOnlyBreakTies(t *testing.T) {
	w := newWorld(t, "")
	w.addNodes(sk.Node("a", "A"), sk.Node("b", "B"), sk.Node("c", "C"))
	w.place("a a a b")
	pod := sk.Web(sk.Over(sk.ZoneKey, 5, sk.Hard))
	cs := w.begin(pod)
	require.True(t, w.plugin.PreScore(w.ctx, cs, pod, nil).IsSuccess())
	scores := fwk.NodeScoreList{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	require.NoError(t, w.plugin.NormalizeScore(w.ctx, cs, pod, scores).AsError())
	assert.Equal(t, fwk.NodeScoreList{{Name: "a"}, {Name: "b"}, {Name: "c", Score: 1}}, scores)
}

func TestPackingLeavesTiesAlone(t *testing.T) {
	w := newWorld(t, "packing: true")
	w.addNodes(sk.Node("a", "A"), sk.Node("b", "B"))
	for when, want := range map[v1.UnsatisfiableConstraintAction]fwk.Code{sk.Hard: fwk.Skip, sk.Soft: fwk.Success} {
		pod := sk.Web(sk.Over(sk.ZoneKey, 5, when))
		assert.Equal(t, want, w.plugin.PreScore(w.ctx, w.begin(pod), pod, nil).Code(), when)
	}
}

func TestNominatedPods(t *testing.T) {
	for _, tc := range []struct {
		name     string
		placed   string
		to       string
		priority int32
		when     v1.UnsatisfiableConstraintAction
		want     string
	}{
		{name: "count in their whole domain", to: "a1", when: sk.Hard, want: "b"},
		{name: "count for soft constraints", to: "a1", when: sk.Soft, want: "b"},
		{name: "count once on their own node", placed: "b", to: "a1", when: sk.Hard, want: "a1 a2"},
		{name: "do not raise the minimum of a hard constraint", placed: "a1", to: "b", when: sk.Hard, want: "b"},
		{name: "do not count against a higher priority", to: "a1", priority: -1, when: sk.Hard, want: "a1 a2 b"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, "")
			w.addNodes(sk.Node("a1", "A"), sk.Node("a2", "A"), sk.Node("b", "B"))
			w.place(tc.placed)
			nominee := sk.Web()
			nominee.Spec.Priority = &tc.priority
			w.nominate(nominee, tc.to)
			// The second cycle no longer asks about every node.
			for range 2 {
				w.requireFeasible(sk.Web(sk.Over(sk.ZoneKey, 1, tc.when)), tc.want)
			}
		})
	}
}

func TestTerminatingPodsDoNotCount(t *testing.T) {
	w := newWorld(t, "")
	w.addNodes(sk.Node("a", "A"), sk.Node("b", "B"))
	w.place("b")
	leaving := sk.Web()
	leaving.DeletionTimestamp = ptr.To(metav1.Now())
	w.bind(leaving, "b")

	pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard))
	cs := w.begin(pod)
	require.NoError(t, w.plugin.RemovePod(w.ctx, cs, pod, w.info(leaving), w.nodeInfo("b")).AsError())
	assert.Equal(t, []string{"a"}, w.feasible(cs, pod), "evicting a pod that never counted frees nothing")
	w.place("a")
	w.requireFeasible(pod, "a b")
}

func TestDryRuns(t *testing.T) {
	w := newWorld(t, "")
	w.addNodes(sk.Node("a", "A"), sk.Node("b", "B"))
	victim := w.bind(sk.Web(), "a")
	pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Soft))
	cs := w.begin(pod)
	a := w.nodeInfo("a")

	assert.ElementsMatch(t, []string{"a", "b"}, w.feasible(HardOnly(cs), pod))

	clone := cs.Clone()
	require.NoError(t, w.plugin.RemovePod(w.ctx, clone, pod, w.info(victim), a).AsError())
	assert.Equal(t, Excess{0}, SoftExcess(clone, a.Node()))
	require.NoError(t, w.plugin.AddPod(w.ctx, clone, pod, w.info(victim), a).AsError())
	assert.ElementsMatch(t, []string{"a", "b"}, w.feasible(clone, pod), "no victim is taken for a preference")

	assert.Equal(t, Excess{1}, SoftExcess(cs, a.Node()), "a clone's changes stay in the clone")
	assert.Equal(t, []string{"b"}, w.feasible(cs, pod))
}

type displaceOn string

func (d displaceOn) CanDisplace(_ context.Context, _ fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) bool {
	return node.Node().Name == string(d)
}

func TestDisplacing(t *testing.T) {
	for _, tc := range []struct {
		name, placed string
		placeholder  displaceOn
		want         string
	}{
		{name: "refuses the worse nodes", placed: "a", placeholder: "b"},
		{name: "is not for a pod that keeps maxSkew anyway", placeholder: "b", want: "a"},
		{name: "needs a placeholder", placed: "a", want: "a"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, "")
			w.addNodes(sk.Node("a", "A"), sk.Node("b", "B", sk.RoomFor(1)))
			other := sk.Web()
			other.Labels = nil
			w.bind(other, "b")
			w.place(tc.placed)

			pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Soft))
			cs := w.begin(pod)
			OfferDisplacer(cs, tc.placeholder)
			assert.ElementsMatch(t, strings.Fields(tc.want), w.feasible(cs, pod))
			limit, displacing := Displacing(cs)
			assert.Equal(t, tc.want == "", displacing)
			assert.Zero(t, limit.Compare(nil))
		})
	}
}

func TestExtendersCannotFailASoftCycle(t *testing.T) {
	notB := func(_ *v1.Pod, node fwk.NodeInfo) *fwk.Status {
		if node.Node().Name == "b" {
			return fwk.NewStatus(fwk.Unschedulable, "no")
		}
		return nil
	}
	w := newWorld(t, "", &tf.FakeExtender{Predicates: []tf.FitPredicate{notB}})
	w.addNodes(sk.Node("a", "A"), sk.Node("b", "B"), sk.Node("c", "C"))
	w.place("a c c")
	w.requireFeasible(sk.Web(sk.Over(sk.ZoneKey, 1, sk.Soft)), "a")
}

func TestALostBestNodeRetriesAndThenRelaxes(t *testing.T) {
	w := newWorld(t, "")
	w.addNodes(sk.Node("a", "A"), sk.Node("b", "B"))
	w.place("a")
	pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Soft))
	for attempt := 1; attempt <= 2; attempt++ {
		cs := w.begin(pod)
		require.Equal(t, []string{"b"}, w.feasible(cs, pod))
		_, status := w.plugin.PostFilter(w.ctx, cs, pod, nil)
		assert.Equal(t, fwk.UnschedulableAndUnresolvable, status.Code(), "this code stops preemption")
		assert.Len(t, w.queue.activated, attempt)
	}
	w.requireFeasible(pod, "a b")
}

func TestAPodGroupCycleSeesPodsAssumedInTheSnapshot(t *testing.T) {
	w := newWorld(t, "")
	w.addNodes(sk.Node("a", "A"), sk.Node("b", "B"))
	pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard))
	w.requireFeasible(pod, "a b")

	sibling := sk.Web()
	sibling.Spec.NodeName = "a"
	require.NoError(t, w.snapshot.AssumePod(w.info(sibling).(*framework.PodInfo)))
	cs := framework.NewCycleState()
	cs.SetPodGroupSchedulingCycle(framework.NewCycleState())
	_, status, _ := w.framework.RunPreFilterPlugins(w.ctx, cs, pod)
	require.NoError(t, status.AsError())
	assert.Equal(t, []string{"b"}, w.feasible(cs, pod))

	require.NoError(t, w.snapshot.ForgetPod(w.logger, sibling))
	w.requireFeasible(pod, "a b")
}

func TestABadSelectorNamesItsField(t *testing.T) {
	w := newWorld(t, "")
	pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard), sk.Over(sk.HostKey, 1, sk.Hard, func(c *v1.TopologySpreadConstraint) {
		c.LabelSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "app", Operator: "Near"}}
	}))
	_, status := w.plugin.PreFilter(w.ctx, framework.NewCycleState(), pod, nil)
	assert.Equal(t, fwk.UnschedulableAndUnresolvable, status.Code())
	assert.Contains(t, status.Message(), "spec.topologySpreadConstraints[1].labelSelector")
}

func TestExceededEvent(t *testing.T) {
	for _, tc := range []struct {
		name, placed, chosen string
		nodes                []*v1.Node
		constraints          constraints
		want                 []string
	}{
		{name: "none within maxSkew", nodes: []*v1.Node{sk.Node("a", "A"), sk.Node("b", "B")}, placed: "a", chosen: "b",
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft)}},
		{name: "names the constraint and what refused the better domain", placed: "a", chosen: "a",
			nodes:       []*v1.Node{sk.Node("a", "A"), sk.Node("b1", "B", sk.RoomFor(0)), sk.Node("b2", "B", sk.RoomFor(0))},
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft)},
			want: []string{`Warning SoftSkewExceeded Exceeded maxSkew 1 over topology.kubernetes.io/zone: the skew is 2 with this pod in "A". ` +
				`"B" holds 0 and could not take it: 2 Too many pods.`}},
		{name: "blames an earlier constraint", placed: "a1 a1 b", chosen: "b",
			nodes:       []*v1.Node{sk.Node("a1", "A"), sk.Node("a2", "A"), sk.Node("b", "B")},
			constraints: constraints{sk.Over(sk.ZoneKey, 1, sk.Soft), sk.Over(sk.HostKey, 1, sk.Soft)},
			want: []string{`Warning SoftSkewExceeded Exceeded maxSkew 1 over kubernetes.io/hostname: the skew is 2 with this pod in "b". ` +
				`"a2" holds 0 and could not take it: 1 node(s) would exceed an earlier constraint by more.`}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, "")
			w.addNodes(tc.nodes...)
			w.place(tc.placed)
			pod := sk.Web(tc.constraints...)
			w.plugin.PostBind(w.ctx, w.assume(pod, tc.chosen), pod, tc.chosen)
			close(w.events.Events)
			var got []string
			for event := range w.events.Events {
				got = append(got, event)
			}
			assert.Equal(t, tc.want, got)
		})
	}
}
