package integration

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const faultSize = 3

func TestFaults(t *testing.T) {
	shared := tc.New(t)
	for _, test := range []struct {
		name string
		run  func(*faultCluster)
	}{
		{"the checker catches the stock scheduler", faultStockIsCaught},
		{"kill -9 and restart", faultKill},
		{"failover to a standby that lags", faultFailover},
		{"failover on Kubernetes 1.34", faultFailoverWithoutStoreVersion},
		{"failover when watches end early", faultFailoverWithoutReplay},
		{"a leader is paused past its lease", faultLeaderIsPaused},
		{"writes fail", faultWritesFail},
		{"nodes go in mid-flight", faultNodesGo},
		{"odd pods", faultOddPods},
		{"the API server restarts", faultAPIServerRestarts},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newFaultCluster(t, shared.For(t))) })
		faultClear(t, shared, "")
		require.NoError(t, shared.Client.CoordinationV1().Leases(metav1.NamespaceSystem).
			DeleteCollection(shared.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name=" + wellknown.SchedulerName}))
	}
}

// liveScene has a budget that the disruption controller keeps up to date.
func (f *faultCluster) liveScene() (*faultScene, *controlplane.Controllers) {
	disruption := f.StartControllers(controlplane.Disruption)
	s := f.newScene("burst", faultSize, 1)
	s.waitBudgetCounted()
	return s, disruption
}

// staleScene has a budget whose status shows no eviction until finishStale.
func (f *faultCluster) staleScene() *faultScene {
	s, disruption := f.liveScene()
	disruption.Stop()
	return s
}

func (s *faultScene) finishStale() {
	s.Wait("each preemptor to be bound or to wait for the budget", func() error {
		for _, pod := range s.ListPods(s.app("urgent")) {
			blocked := func(c v1.PodCondition) bool { return strings.Contains(c.Message, "allows too few evictions") }
			if pod.Spec.NodeName == "" && !slices.ContainsFunc(pod.Status.Conditions, blocked) && s.checked().Evictions <= 5*s.size {
				return fmt.Errorf("%s has the conditions %v", pod.Name, pod.Status.Conditions)
			}
		}
		return nil
	})
	s.StartControllers(controlplane.Disruption)
	s.finish()
}

// reachMidBurst returns with the first wave bound, the budget spent, and the second wave's binds on
// the wire: 27 for the spread pool, 18 that fill the capped one, and 3 of preemptors.
func (s *faultScene) reachMidBurst(sched faultScheduler) {
	s.send(0)
	s.settle()
	sched.hold(faultBind)
	s.send(1)
	s.waitAtLeast(48, "binds in flight", func() int { return sched.count(faultBind, faultHeld) })
	require.Equal(s.t, s.allowed(), s.checked().Evictions)
	require.GreaterOrEqual(s.t, s.checker.Pending(), len(s.waves[1]))
}

// The stock scheduler knows no cap, breaks a budget if it must, and takes the master for a zone.
func faultStockIsCaught(f *faultCluster) {
	f.StartStock(wellknown.SchedulerName)
	s, _ := f.liveScene()
	s.CreatePods(slices.Concat(s.waves[:]...)...)
	s.WaitBound(s.app("dense"), 30*s.size)
	s.waitAtLeast(s.allowed()+1, "evictions", func() int { return s.checked().Evictions })
	s.WaitSettled(s.app("zonal"), 3, 12*s.size-3)

	// It does keep a hard spread, so that is passed by hand.
	for _, pod := range tc.Pods("piled", 2, s.podsIn("spread"), tc.HardSpread(v1.LabelTopologyZone, 1), tc.SchedulerName("none")) {
		f.CreatePods(pod)
		binding := &v1.Binding{ObjectMeta: pod.ObjectMeta, Target: v1.ObjectReference{Name: s.named("a-0")}}
		require.NoError(f.t, f.Client.CoreV1().Pods(pod.Namespace).Bind(f.Ctx, binding, metav1.CreateOptions{}))
	}

	violations := strings.Join(s.checked().Violations(), "\n")
	assert.Contains(f.t, violations, "piled-1 passed maxSkew 1")
	assert.Contains(f.t, violations, "past its cap of 8")
	assert.Contains(f.t, violations, "left the budget burst-guarded short by 1")
	assert.Regexp(f.t, `burst-zonal-\d+ fits`, strings.Join(s.checker.Unfinished(), "\n"))
}

func faultKill(f *faultCluster) {
	first := f.startScheduler()
	s := f.staleScene()
	s.reachMidBurst(first)
	f.kill(first)

	second := f.startScheduler()
	s.send(2)
	s.finishStale()
	assert.GreaterOrEqual(f.t, second.count(faultBind, faultPassed), 48)
}

func faultFailover(f *faultCluster) {
	leader := f.startScheduler()
	s := f.staleScene()
	s.reachMidBurst(leader)

	// The standby goes on seeing the second wave wait, and room for it that is taken.
	standby := f.startScheduler()
	standby.stallWatches(time.Hour)
	leader.release()
	s.settle()
	s.waitAtLeast(2*s.size, "nodes with the autoscaler signal", s.tainted)
	leader.hold(faultBind)
	s.send(2)
	s.waitAtLeast(48+27, "binds held in all", func() int { return leader.count(faultBind, faultHeld) })
	require.Zero(f.t, standby.writes(), "only the leader writes")
	f.kill(leader)

	// Its first write is the event that says that it leads.
	f.waitAtLeast(1, "writes of the new leader", standby.writes)
	renewals := func() int { return standby.count(faultLease, faultPassed) }
	f.waitAtLeast(renewals()+6, "renewals of the lease", renewals)
	assert.Zero(f.t, standby.count(faultBind, faultPassed), "it binds nothing while it lags")

	third := f.startScheduler()
	standby.stallWatches(0)
	s.finishStale()

	// No pod waits any more, and all capped nodes but one get room. The leader is stopped before it can
	// remove their taints.
	standby.hold(faultNodeWrite)
	onNode := map[string]*v1.Pod{}
	for _, pod := range s.ListPods(s.app("dense")) {
		if pod.Spec.NodeName == "" {
			s.DeletePod(pod, 0)
		} else if pod.Spec.NodeName != s.named("capped-0") {
			onNode[pod.Spec.NodeName] = pod
		}
	}
	for _, pod := range onNode {
		s.DeletePod(pod, 0)
	}
	require.Zero(f.t, third.writes(), "only the leader writes")
	require.Equal(f.t, 2*s.size, s.tainted())
	standby.stop(f.t)
	f.waitAtLeast(2*s.size-1, "nodes without the autoscaler signal", func() int { return 2*s.size - s.tainted() })
	assert.GreaterOrEqual(f.t, third.count(faultNodeWrite, faultPassed), 2*s.size-1)
	s.settle()
	assert.Equal(f.t, 1, s.tainted(), "the node at its cap keeps the signal, or an autoscaler could drain it at each failover")
}

func faultWritesFail(f *faultCluster) {
	sched := f.startScheduler()
	sched.failOneIn(2)
	s, _ := f.liveScene()
	// All at once, so that a pod is at hand for any room that a failure seems to free.
	s.CreatePods(slices.Concat(s.waves[:]...)...)
	s.finish()
	for _, kind := range []faultRequest{faultBind, faultMark, faultEviction} {
		for _, fate := range faultFailures {
			assert.Positive(f.t, sched.count(kind, fate), "no %s was %s", kind, fate)
		}
	}
	assert.Positive(f.t, sched.count(faultNodeWrite, faultLost))
}

func faultNodesGo(f *faultCluster) {
	sched := f.startScheduler()
	s, _ := f.liveScene()
	s.reachMidBurst(sched)

	deleted := []string{s.named("a-0"), s.named("capped-0")}
	tainted := []string{s.named("c-0"), s.named("c-1"), s.named("c-2")}
	for _, name := range deleted {
		require.NoError(f.t, f.Client.CoreV1().Nodes().Delete(f.Ctx, name, metav1.DeleteOptions{}))
	}
	for _, name := range tainted {
		f.UpdateNode(name, tc.Taint("maintenance", v1.TaintEffectNoSchedule))
	}
	f.UpdateNode(s.named("b-0"), tc.Cordoned())
	// Once a pod is on this node, the checker holds the scheduler to all of the above.
	spare := f.CreateNodes(s.cappedNodes("spare", 1)...)[0]
	before := f.CountByNode("")
	sched.release()
	s.settle()
	after := f.CountByNode("")
	for _, name := range slices.Concat(deleted, tainted) {
		require.Greater(f.t, after[name], before[name], "no bind to %s was in flight", name)
	}
	require.Equal(f.t, faultLabelCap, after[spare.Name])

	s.send(2)
	s.settle()
	assert.Len(f.t, s.BoundPods(s.app("zonal")), 12*s.size)
	assert.Len(f.t, s.BoundPods(s.app("hostly")), 9*s.size)
	assert.Len(f.t, s.BoundPods(s.app("urgent")), s.allowed())

	// An empty zone that can take no pod holds a hard spread back, until its node is deleted.
	closed := f.CreateNodes(tc.Node(s.named("closed"), s.nodesIn("spread"), tc.Zone("d"), tc.NodeLabel(wellknown.MaxPodsLabel, "0")))[0]
	f.CreateNodes(s.cappedNodes("later", 1)...)
	s.settle()
	s.CreatePods(tc.Pods(s.named("late"), 6, s.podsIn("spread"), tc.HardSpread(v1.LabelTopologyZone, 1))...)
	s.WaitSettled(s.app("late"), 2, 4)
	require.NoError(f.t, f.Client.CoreV1().Nodes().Delete(f.Ctx, closed.Name, metav1.DeleteOptions{}))
	s.settle()
	assert.Equal(f.t, []int{3, 3}, s.CountByLabel(s.app("late"), v1.LabelTopologyZone).Sorted())
}

func faultAPIServerRestarts(f *faultCluster) {
	sched := f.startScheduler()
	s, _ := f.liveScene()
	s.reachMidBurst(sched)
	f.RestartAPIServer(func() {
		pending, reads := s.checked().Pending(), func() int { return sched.count(faultRead, faultPassed) }
		sched.release()
		f.waitAtLeast(reads()+100, "reads that the API server does not answer", reads)
		require.Equal(f.t, pending, s.checked().Pending())
	})
	s.send(2)
	s.finish()
	sched.stop(f.t)
}

func faultOddPods(f *faultCluster) {
	sched := f.startScheduler()
	// Three zones of two nodes with 50 topology labels each, and a node with none.
	var keys []string
	for i := range 50 {
		keys = append(keys, fmt.Sprintf("example.com/level-%d", i))
	}
	nodes := tc.Nodes("odd", 6, tc.NodeLabel(faultPoolLabel, "odd"), tc.NodeLabel(wellknown.MaxPodsLabel, "many"))
	for i, node := range nodes {
		for _, key := range append(keys, v1.LabelTopologyZone) {
			node.Labels[key] = fmt.Sprint(i % 3)
		}
	}
	bare := tc.Node("bare")
	bare.Labels = map[string]string{faultPoolLabel: "odd"}
	f.CreateNodes(append(nodes, bare)...)
	s, _ := f.liveScene()

	selecting := func(selector *metav1.LabelSelector) tc.PodOption {
		return tc.HardSpread(v1.LabelTopologyZone, 1, func(c *v1.TopologySpreadConstraint) { c.LabelSelector = selector })
	}
	fifty := func(spread func(string, int32, ...tc.SpreadOption) tc.PodOption) tc.PodOption {
		return func(pod *v1.Pod) {
			for _, key := range keys {
				spread(key, 1)(pod)
			}
		}
	}
	unknownDevice := func(pod *v1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = v1.ResourceList{"example.com/device": resource.MustParse("1")}
	}
	const replicas = 6
	odd, high := tc.NodeSelector(faultPoolLabel, "odd"), f.Priority(1000)
	cases := []struct {
		name    string
		bound   int
		options []tc.PodOption
	}{
		{"empty-selector", 6, []tc.PodOption{odd, selecting(&metav1.LabelSelector{})}},
		{"no-selector", 6, []tc.PodOption{odd, selecting(nil)}},
		{"exists-selector", 6, []tc.PodOption{odd, tc.Label("odd", ""), selecting(&metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "odd", Operator: metav1.LabelSelectorOpExists}},
		})}},
		{"hard-missing-label", 0, []tc.PodOption{odd, high, tc.HardSpread("example.com/missing", 1)}},
		{"soft-missing-label", 6, []tc.PodOption{odd, tc.SoftSpread("example.com/missing", 1)}},
		{"fifty-hard", 6, []tc.PodOption{odd, fifty(tc.HardSpread)}},
		{"fifty-soft", 6, []tc.PodOption{odd, fifty(tc.SoftSpread)}},
		{"huge-skew", 6, []tc.PodOption{odd, tc.HardSpread(v1.LabelTopologyZone, math.MaxInt32), tc.SoftSpread(v1.LabelHostname, math.MaxInt32)}},
		{"huge-min-domains", 3, []tc.PodOption{odd, tc.HardSpread(v1.LabelTopologyZone, 1, tc.MinDomains(math.MaxInt32))}},
		{"huge-cpu", 0, []tc.PodOption{high, tc.Request(v1.ResourceCPU, "9e15")}},
		{"huge-memory", 0, []tc.PodOption{high, tc.Request(v1.ResourceMemory, "8Ei")}},
		{"overflowing-cpu", 0, []tc.PodOption{high, tc.Request(v1.ResourceCPU, "1e16")}},
		{"unknown-device", 0, []tc.PodOption{high, unknownDevice}},
		{"no-requests", 6, []tc.PodOption{odd, func(pod *v1.Pod) { pod.Spec.Containers[0].Resources = v1.ResourceRequirements{} }}},
		{"nonsense", 6, []tc.PodOption{
			odd, tc.SoftSpread(v1.LabelTopologyZone, 1), tc.Annotation(wellknown.SoftSpreadAnnotation, "%s\n"),
			tc.Annotation(wellknown.DefaultedTaintsPolicyAnnotation, "-1,99,x"), tc.Label(wellknown.PlaceholderLabel, "maybe"),
		}},
	}
	s.reachMidBurst(sched)
	for _, c := range cases {
		f.CreatePods(tc.Pods(c.name, replicas, c.options...)...)
	}
	sched.release()
	s.send(2)
	s.finish()
	for _, c := range cases {
		f.WaitSettled(tc.App(c.name), c.bound, replicas-c.bound)
	}
	for _, app := range []string{"fifty-hard", "fifty-soft"} {
		assert.Equal(f.t, []int{2, 2, 2}, f.CountByLabel(tc.App(app), keys[49]).Sorted(), app)
	}

	f.CreatePods(tc.Pods("exempt", replicas, s.podsIn("capped"), tc.PriorityClass("system-cluster-critical"))...)
	s.settle()
	assert.Len(f.t, f.BoundPods(tc.App("exempt")), replicas)
	assert.Equal(f.t, s.allowed(), s.checker.Evictions, "no odd pod evicts another")
	sched.stop(f.t)
}
