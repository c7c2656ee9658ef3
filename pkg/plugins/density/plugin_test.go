package density

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/testutil"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

func requireRefused(t *testing.T, status *fwk.Status, code fwk.Code, text string) {
	t.Helper()
	require.Equal(t, code, status.Code(), status.Message())
	require.Contains(t, status.Message(), text)
}

func gauge(t *testing.T, g metrics.GaugeMetric) int {
	t.Helper()
	value, err := testutil.GetGaugeMetricValue(g)
	require.NoError(t, err)
	return int(value)
}

// without is a preemption dry run that takes victims off a clone of the node.
func (f *fixture) without(state fwk.CycleState, pod *v1.Pod, node string, victims ...*v1.Pod) *fwk.Status {
	state, clone := state.Clone(), f.nodeInfo(node).Snapshot()
	for _, victim := range victims {
		require.NoError(f.t, clone.RemovePod(f.monitor.logger, victim))
		if extensions := f.PreFilterExtensions(); extensions != nil {
			require.Nil(f.t, extensions.RemovePod(f.t.Context(), state, pod, &framework.PodInfo{Pod: victim}, clone))
		}
	}
	return f.Filter(f.t.Context(), state, pod, clone)
}

func TestARequestThatOverflowsIsRefused(t *testing.T) {
	f := newFixture(t, "")
	preFilter := func(pod *v1.Pod) *fwk.Status {
		_, status := f.PreFilter(t.Context(), framework.NewCycleState(), pod, nil)
		return status
	}
	requireRefused(t, preFilter(newPod("p", asks("cpu", "1e16"))), fwk.UnschedulableAndUnresolvable, "Insufficient cpu")

	pod := newPod("p", asks("cpu", "9e15", "memory", "7Ei"))
	require.Nil(t, preFilter(pod))
	pod = newPod("p", asks("memory", "7Ei"))
	pod.Spec.Containers = append(pod.Spec.Containers, pod.Spec.Containers[0])
	requireRefused(t, preFilter(pod), fwk.UnschedulableAndUnresolvable, "Insufficient memory")
}

func TestFilterKeepsTheCap(t *testing.T) {
	f := newFixture(t, "")
	f.put(newNode("n", capped("3")), newNode("closed", capped("0")))
	f.fill("n", 2)
	require.Nil(t, f.filter(newPod("p"), "n"))

	f.fill("n", 1, terminating)
	requireRefused(t, f.filter(newPod("p"), "n"), fwk.Unschedulable, "pod cap of 3 set by the node label evenkeel.dev/max-pods")
	requireRefused(t, f.filter(newPod("p"), "closed"), fwk.UnschedulableAndUnresolvable, "pod cap of 0")
	requireRefused(t, f.filter(newPod("p", withPriority(scheduling.HighestUserDefinablePriority)), "n"), fwk.Unschedulable, "pod cap")
	assert.Nil(t, f.filter(newPod("p", withPriority(scheduling.SystemCriticalPriority)), "n"))
	assert.Nil(t, f.filter(newPod("p", ownedBy(newDaemonSet("agent"))), "n"))
	assert.Nil(t, f.filter(newPod("resized", on("n")), "n"))

	f.put(newNode("n", capped("4")))
	assert.Nil(t, f.filter(newPod("p"), "n"))
}

func TestFilterKeepsReservedFree(t *testing.T) {
	container := func(cpu string) v1.Container {
		return v1.Container{Resources: v1.ResourceRequirements{Requests: quantities("cpu", cpu)}}
	}
	initContainer := func(cpu string, policy *v1.ContainerRestartPolicy) podOption {
		return func(p *v1.Pod) {
			p.Spec.InitContainers = []v1.Container{container(cpu)}
			p.Spec.InitContainers[0].RestartPolicy = policy
		}
	}
	// 2 CPUs and 2Gi are left.
	for name, tt := range map[string]struct {
		option podOption
		want   fwk.Code
	}{
		"an exact fit":                   {asks("cpu", "2", "memory", "2Gi"), fwk.Success},
		"a millicore more":               {asks("cpu", "2001m"), fwk.Unschedulable},
		"too much memory":                {asks("memory", "2049Mi"), fwk.Unschedulable},
		"more than an empty node has":    {asks("cpu", "15"), fwk.UnschedulableAndUnresolvable},
		"an init container runs alone":   {initContainer("2", nil), fwk.Success},
		"a large init container":         {initContainer("3", nil), fwk.Unschedulable},
		"a sidecar runs beside the rest": {initContainer("2", new(v1.ContainerRestartPolicyAlways)), fwk.Unschedulable},
		"overhead":                       {func(p *v1.Pod) { p.Spec.Overhead = quantities("cpu", "1500m") }, fwk.Unschedulable},
		"pod-level requests":             {func(p *v1.Pod) { p.Spec.Resources = new(container("3").Resources) }, fwk.Unschedulable},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "reserved: {cpu: 2, memory: 2Gi}")
			f.put(newNode("n", nil))
			f.fill("n", 1, asks("cpu", "12", "memory", "60Gi"))
			status := f.filter(newPod("p", asks("cpu", "1"), tt.option), "n")
			require.Equal(t, tt.want, status.Code())
			if tt.want != fwk.Success {
				assert.Contains(t, status.Message(), "2 CPU and 2Gi memory free (PodDensity reserved)")
			}
		})
	}
}

func TestReservedAdmitsAPodThatAsksForNone(t *testing.T) {
	f := newFixture(t, "reserved: {cpu: 2}")
	f.put(newNode("n", nil))
	f.fill("n", 1, asks("cpu", "15"))
	assert.Nil(t, f.filter(newPod("p", asks("memory", "1Gi")), "n"))
}

func TestMaxStartingCounts(t *testing.T) {
	longAgo := epoch.Add(-time.Hour)
	old := func(p *v1.Pod) { p.CreationTimestamp.Time = longAgo }
	for name, tt := range map[string]struct {
		options []podOption
		counts  bool
	}{
		"a pod that was just bound":          {[]podOption{old, scheduled(epoch)}, true},
		"a pod just created with its node":   {nil, true},
		"not a ready pod":                    {[]podOption{scheduled(epoch), ready}, false},
		"not a terminating pod":              {[]podOption{scheduled(epoch), terminating}, false},
		"not a pod that is stuck":            {[]podOption{scheduled(longAgo)}, false},
		"not one created there and is stuck": {[]podOption{old}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "maxStarting: 1")
			f.put(newNode("n", nil), newPod("other", append(tt.options, on("n"))...))
			if status := f.filter(newPod("p"), "n"); tt.counts {
				requireRefused(t, status, fwk.UnschedulableAndUnresolvable, "1 starting pod(s) (PodDensity maxStarting)")
			} else {
				assert.Nil(t, status)
			}
		})
	}

	t.Run("an assumed pod however long it waited, but not a nominated one", func(t *testing.T) {
		f := newFixture(t, "maxStarting: 1")
		f.put(newNode("n", nil), newPod("other", old))
		state, _ := f.begin(newPod("p"))
		nominated, assumed := f.nodeInfo("n").Snapshot(), f.nodeInfo("n").Snapshot()
		nominated.AddPodInfo(&framework.PodInfo{Pod: newPod("other", old)})
		assumed.AddPodInfo(&framework.PodInfo{Pod: newPod("other", old, on("n"))})
		assert.Nil(t, f.Filter(t.Context(), state, newPod("p"), nominated))
		requireRefused(t, f.Filter(t.Context(), state, newPod("p"), assumed), fwk.UnschedulableAndUnresolvable, "maxStarting")
	})
}

func TestPodIsWokenWhenAStuckPodStopsCounting(t *testing.T) {
	f := newFixture(t, "maxStarting: 2")
	f.put(newNode("n", nil), newPod("first", on("n"), scheduled(epoch.Add(-time.Minute))), newPod("second", on("n"), scheduled(epoch)))
	f.refuse(newPod("p"), nil)

	f.pass(startTimeout - time.Minute - time.Second)
	require.Empty(t, f.woken)
	assert.Equal(t, 1, gauge(t, waitingPods.WithLabelValues(f.profile, "starting")))
	f.pass(time.Second)
	assert.Equal(t, []string{"p"}, f.woken)
	assert.Nil(t, f.filter(newPod("p"), "n"))
	assert.Empty(t, f.takeEvents())
}

func TestNobodyIsEvictedForMaxStarting(t *testing.T) {
	f := newFixture(t, "maxStarting: 1")
	starting := newPod("starting", on("full"), scheduled(epoch))
	f.put(newNode("full", capped("2")), starting, newNode("busy", nil), newPod("other", on("busy"), scheduled(epoch)))
	running, pod := f.fill("full", 1)[0], newPod("p", withPriority(1000))

	state, _ := f.begin(pod)
	requireRefused(t, f.Filter(t.Context(), state, pod, f.nodeInfo("full")), fwk.Unschedulable, "pod cap")
	assert.Nil(t, f.without(state, pod, "full", running), "one victim frees a slot; the starting pod need not go too")

	requireRefused(t, f.Filter(t.Context(), state, pod, f.nodeInfo("busy")), fwk.UnschedulableAndUnresolvable, "maxStarting")
	requireRefused(t, f.without(state, pod, "full", running), fwk.UnschedulableAndUnresolvable, "need not evict")
}

func (f *fixture) score(pod *v1.Pod, node string) int64 {
	state, _ := f.begin(pod)
	score, status := f.Score(f.t.Context(), state, pod, f.nodeInfo(node))
	require.Nil(f.t, status)
	return score
}

func TestScoreFavoursDistanceFromTheCap(t *testing.T) {
	f := newFixture(t, "")
	f.put(newNode("roomy", capped("100")), newNode("small", capped("10")), newNode("half", capped("10")), newNode("closed", capped("0")))
	f.fill("half", 4)
	for node, want := range map[string]int64{"roomy": 99, "small": 90, "half": 50, "closed": 0} {
		assert.Equal(t, want, f.score(newPod("p"), node), node)
		assert.Equal(t, want, f.score(newPod("p", withPriority(scheduling.SystemCriticalPriority)), node), node)
	}
}

func TestWarnModeScoresAndReportsButRefusesNothing(t *testing.T) {
	f := newFixture(t, "{mode: Warn, maxPods: 4, reserved: {cpu: 2}}")
	for node, pods := range map[string]int{"empty": 0, "last-slot": 3, "full": 4, "over": 9} {
		f.put(newNode(node, nil))
		f.fill(node, pods)
	}
	f.put(newNode("no-cpu", nil, "cpu", "2"))
	pod := newPod("p", asks("cpu", "1"))
	for node, want := range map[string]int64{"empty": 87, "last-slot": 50, "no-cpu": 25, "full": 20, "over": 10} {
		assert.Nil(t, f.filter(pod, node))
		assert.Equal(t, want, f.score(pod, node), node)
	}

	bind := func(node string) {
		state, _ := f.begin(pod)
		require.Nil(t, f.Reserve(t.Context(), state, pod, node))
		require.Empty(t, f.takeEvents(), "the bind may still fail")
		f.PostBind(t.Context(), state, pod, node)
	}
	counted := func() float64 {
		value, err := testutil.GetCounterMetricValue(limitsExceeded.WithLabelValues(f.profile, "cap"))
		require.NoError(t, err)
		return value
	}
	before := counted()
	bind("last-slot")
	assert.Empty(t, f.takeEvents())
	bind("full")
	f.requireEvent(eventLimitExceeded, "refused node full: node(s) reached the pod cap of 4")
	bind("no-cpu")
	f.requireEvent(eventLimitExceeded, "PodDensity reserved")
	assert.InDelta(t, 1, counted()-before, 0)
}

func TestSignatureSeparatesPodsThatAreJudgedDifferently(t *testing.T) {
	f := newFixture(t, "")
	sign := func(pod *v1.Pod) string {
		fragments, status := f.SignPod(t.Context(), pod)
		require.Nil(t, status)
		data, err := json.Marshal(fragments)
		require.NoError(t, err)
		return string(data)
	}
	assert.Equal(t, sign(newPod("a")), sign(newPod("b")))
	for _, option := range []podOption{withPriority(1), asks("cpu", "1"), asks("example.com/gpu", "1"), ownedBy(newDaemonSet("agent"))} {
		assert.NotEqual(t, sign(newPod("a")), sign(newPod("b", option)))
	}
}

func TestUnreadableLabelIsReportedOnceByTheLeader(t *testing.T) {
	f := newFixture(t, "")
	f.put(newNode("n", capped("ten")))
	f.pass(time.Second)
	require.Empty(t, f.takeEvents())

	f.StartLeading()
	f.pass(time.Second)
	f.requireEvent(eventInvalidLabel, `evenkeel.dev/max-pods="ten" is not a number of pods and is ignored; the cap is 110`)
	f.put(newNode("n", capped("ten")))
	f.pass(time.Second)
	assert.Empty(t, f.takeEvents())
}

func TestGaugesAndMemoryFollowTheCluster(t *testing.T) {
	f := newFixture(t, "maxPods: 1")
	node, pod := newNode("n", nil), newPod("p")
	f.put(node, newDaemonSet("agent"))
	f.fill("n", 1)
	f.refuse(pod, nil)
	f.pass(time.Second)
	assert.Equal(t, 1, gauge(t, nodesAtCap.WithLabelValues(f.profile)))
	assert.Equal(t, 1, gauge(t, waitingPods.WithLabelValues(f.profile, "cap")))

	f.remove(pod)
	f.remove(node)
	f.pass(time.Second)
	assert.Zero(t, gauge(t, nodesAtCap.WithLabelValues(f.profile)))
	assert.Zero(t, gauge(t, waitingPods.WithLabelValues(f.profile, "cap")))
	assert.Empty(t, f.monitor.waiting.pods)
	assert.Empty(t, f.monitor.records)
	_, cached := f.nodes.byName.Load("n")
	_, vacant := f.monitor.vacancies.Load("n")
	assert.False(t, cached || vacant)
}

// BenchmarkFilterAndScore reports the cost for one node, with rules and 20 DaemonSets.
func BenchmarkFilterAndScore(b *testing.B) {
	for _, size := range []struct{ nodes, pods int }{{500, 5000}, {5000, 50_000}, {5000, 150_000}, {15_000, 150_000}} {
		b.Run(fmt.Sprintf("nodes=%d/pods=%d", size.nodes, size.pods), func(b *testing.B) {
			f := newFixture(b, "{podsPerCore: 10, rules: [{nodeSelector: {matchLabels: {family: a}}, maxPods: 60, reserved: {cpu: 2}}]}")
			for i := range size.nodes {
				node := newNode(fmt.Sprint("node-", i), map[string]string{"family": string(rune('a' + i%2))})
				require.NoError(b, f.factory.Core().V1().Nodes().Informer().GetStore().Add(node))
			}
			for i := range size.pods {
				require.NoError(b, f.monitor.podIndex.Add(newPod(fmt.Sprint("pod-", i), on(fmt.Sprint("node-", i%size.nodes)))))
			}
			for i := range 20 {
				f.put(newDaemonSet(fmt.Sprint("agent-", i), asks("cpu", "50m")))
			}
			f.monitor.tick()
			pod, ctx := newPod("p", asks("cpu", "100m")), b.Context()
			state, _ := f.begin(pod)
			nodes, err := f.snapshot.List()
			require.NoError(b, err)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				node := nodes[i%len(nodes)]
				if status := f.Filter(ctx, state, pod, node); status != nil {
					b.Fatal(status)
				}
				if _, status := f.Score(ctx, state, pod, node); status != nil {
					b.Fatal(status)
				}
			}
		})
	}
}

func TestJudgeLeavesNoNoteThatWouldStopAPreemption(t *testing.T) {
	f := newFixture(t, "maxStarting: 1")
	f.put(newNode("starting", nil), newNode("full", capped("1")))
	f.put(newPod("other", on("starting"), scheduled(epoch)))
	victims, pod := f.fill("full", 1), newPod("p")
	state, _ := f.begin(pod)

	verdict := f.Judge(state, f.nodeInfo("starting"))
	require.True(t, verdict.Refused)
	assert.True(t, verdict.Until.After(f.Stamp().Now))
	assert.Nil(t, f.without(state, pod, "full", victims...))

	require.NotNil(t, f.Filter(t.Context(), state, pod, f.nodeInfo("starting")))
	assert.NotNil(t, f.without(state, pod, "full", victims...))
}
