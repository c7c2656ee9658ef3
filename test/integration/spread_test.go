package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/testutil"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// zonedNodes builds n nodes in each of the zones a, b and c. The options apply to zone c.
func zonedNodes(n int, third ...tc.NodeOption) []*v1.Node {
	return slices.Concat(tc.Nodes("a", n, tc.Zone("a")), tc.Nodes("b", n, tc.Zone("b")), tc.Nodes("c", n, append(third, tc.Zone("c"))...))
}

func workersAndMasters(workers, masters int) []*v1.Node {
	return append(tc.Nodes("worker", workers), tc.Nodes("master", masters, tc.Master())...)
}

// fillNode takes a share of a node's CPU and memory, in sixteenths.
func fillNode(node string, sixteenths int) *v1.Pod {
	return tc.Pod("filler-"+node, tc.InApp("filler"), tc.OnNode(node),
		tc.Request(v1.ResourceCPU, fmt.Sprint(sixteenths)), tc.Request(v1.ResourceMemory, fmt.Sprintf("%dGi", 4*sixteenths)))
}

func preferZoneA(pod *v1.Pod) {
	pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{Weight: 100, Preference: v1.NodeSelectorTerm{
			MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelTopologyZone, Operator: v1.NodeSelectorOpIn, Values: []string{"a"}}},
		}}},
	}}
}

func TestSpreadPlacement(t *testing.T) {
	const zone, host = v1.LabelTopologyZone, v1.LabelHostname
	replicasOn := func(node string, n int) []*v1.Pod { return tc.Pods("old-"+node, n, tc.InApp("web"), tc.OnNode(node)) }
	heavyAffinity := tc.ConfigHeader + `profiles: [{schedulerName: evenkeel, plugins: {score: {enabled: [{name: NodeAffinity, weight: 100}]}}}]`

	for _, test := range []struct {
		name, config string
		nodes        []*v1.Node
		existing     []*v1.Pod
		replicas     int
		options      []tc.PodOption
		pending      int
		// want is the distribution over the node label by.
		by   string
		want []int
	}{
		{name: "S2 masters are no domains", nodes: workersAndMasters(16, 3),
			replicas: 64, options: []tc.PodOption{tc.HardSpread(host, 1)}, by: host, want: slices.Repeat([]int{4}, 16)},
		{name: "S3 an explicit Ignore counts the master", nodes: workersAndMasters(3, 1),
			replicas: 7, options: []tc.PodOption{tc.HardSpread(host, 1, tc.TaintsPolicy(v1.NodeInclusionPolicyIgnore))},
			pending: 4, by: host, want: []int{1, 1, 1}},
		{name: "S4 soft holds against a fuller node", nodes: zonedNodes(1), existing: []*v1.Pod{fillNode("c-0", 13)},
			replicas: 60, options: []tc.PodOption{tc.SoftSpread(zone, 1)}, by: zone, want: []int{20, 20, 20}},
		{name: "soft holds against a heavy preference", config: heavyAffinity, nodes: zonedNodes(2),
			replicas: 30, options: []tc.PodOption{tc.SoftSpread(zone, 1), preferZoneA}, by: zone, want: []int{10, 10, 10}},
		{name: "the annotation lets the preference win", config: heavyAffinity, nodes: zonedNodes(2), replicas: 30,
			options: []tc.PodOption{tc.SoftSpread(zone, 1), preferZoneA, tc.Annotation(wellknown.SoftSpreadAnnotation, "Score")},
			by:      zone, want: []int{30}},
		{name: "soft holds by zone and host together", nodes: zonedNodes(4), existing: []*v1.Pod{fillNode("c-0", 13), fillNode("a-1", 15)},
			replicas: 36, options: []tc.PodOption{tc.SoftSpread(zone, 1), tc.SoftSpread(host, 1)}, by: host, want: slices.Repeat([]int{3}, 12)},
		{name: "S6 soft finds a small zone among 5,000 nodes",
			nodes:    slices.Concat(tc.Nodes("a", 2490, tc.Zone("a")), tc.Nodes("b", 2490, tc.Zone("b")), tc.Nodes("c", 20, tc.Zone("c"))),
			replicas: 30, options: []tc.PodOption{tc.SoftSpread(zone, 1)}, by: zone, want: []int{10, 10, 10}},
		{name: "S7 an unreachable zone counts toward minDomains", nodes: zonedNodes(1, tc.Taint(v1.TaintNodeUnreachable, v1.TaintEffectNoSchedule)),
			replicas: 6, options: []tc.PodOption{tc.HardSpread(zone, 1, tc.MinDomains(3))}, by: zone, want: []int{3, 3}},
		{name: "a control-plane zone does not count toward minDomains", nodes: zonedNodes(1, tc.Master()),
			replicas: 6, options: []tc.PodOption{tc.HardSpread(zone, 1, tc.MinDomains(3))}, pending: 4, by: zone, want: []int{1, 1}},
		{name: "S8 pods on a tainted node count",
			nodes:    []*v1.Node{tc.Node("a-0", tc.Zone("a"), tc.Taint("repair", v1.TaintEffectNoSchedule)), tc.Node("a-1", tc.Zone("a")), tc.Node("b-0", tc.Zone("b"))},
			existing: append(replicasOn("a-0", 2), replicasOn("b-0", 2)...),
			replicas: 2, options: []tc.PodOption{tc.HardSpread(zone, 1)}, by: zone, want: []int{3, 3}},
		{name: "S11 tolerated masters are domains", nodes: workersAndMasters(3, 3),
			replicas: 12, options: []tc.PodOption{tc.HardSpread(host, 1), tc.Tolerate(tc.MasterTaint)}, by: host, want: slices.Repeat([]int{2}, 6)},
		{name: "a capped zone stays a domain", nodes: zonedNodes(1, tc.NodeLabel(wellknown.MaxPodsLabel, "1")),
			replicas: 9, options: []tc.PodOption{tc.HardSpread(zone, 1)}, pending: 4, by: zone, want: []int{2, 2, 1}},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := tc.New(t)
			c.CreateNodes(test.nodes...)
			c.CreatePods(test.existing...)
			before := len(c.BoundPods(tc.App("web")))
			c.StartEvenkeel(test.config)
			c.CreatePods(tc.Pods("web", test.replicas, test.options...)...)

			c.WaitSettled(tc.App("web"), before+test.replicas-test.pending, test.pending)
			assert.Equal(t, test.want, c.CountByLabel(tc.App("web"), test.by).Sorted())

			e := explainIn(t, c, test.config)
			if test.pending > 0 {
				e.agreesOnPending("web", "the skew would be 2, and maxSkew is 1")
			}
			e.predictsNext(test.options...)
		})
	}
}

func TestSpreadByHostBesideMasters(t *testing.T) {
	for name, constraint := range map[string]tc.PodOption{
		"S1 soft": tc.SoftSpread(v1.LabelHostname, 2),
		"S2 hard": tc.HardSpread(v1.LabelHostname, 2),
	} {
		t.Run(name, func(t *testing.T) {
			c := tc.New(t)
			c.CreateNodes(workersAndMasters(16, 3)...)
			for i := range 8 {
				c.CreatePods(fillNode(fmt.Sprint("worker-", i), 12))
			}
			c.StartEvenkeel("")
			c.CreatePods(tc.Pods("web", 64, constraint)...)
			c.WaitBound(tc.App("web"), 64)
			assert.LessOrEqual(t, c.CountByNode(tc.App("web")).Skew(16), 2)
			explainIn(t, c, "").predictsNext(constraint)
		})
	}
}

// schedulerCounter reads a counter of the profile evenkeel, over all schedulers of this process.
func schedulerCounter(t *testing.T, name, label, value string) float64 {
	t.Helper()
	values, err := testutil.GetCounterValuesFromGatherer(legacyregistry.DefaultGatherer, name, map[string]string{"profile": wellknown.SchedulerName}, label)
	if err != nil {
		return 0
	}
	return values[value]
}

func TestSpreadS5ExceedsWithoutFailingACycle(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(zonedNodes(1, tc.Capacity(v1.ResourceCPU, "1"))...)
	c.StartEvenkeel("")
	failed := func() float64 {
		return schedulerCounter(t, "scheduler_schedule_attempts_total", "result", "unschedulable")
	}
	exceeded := func() float64 {
		return schedulerCounter(t, "evenkeel_soft_skew_exceeded_total", "profile", wellknown.SchedulerName)
	}
	failedBefore, exceededBefore := failed(), exceeded()

	c.CreatePods(tc.Pods("web", 9, tc.SoftSpread(v1.LabelTopologyZone, 1), tc.Request(v1.ResourceCPU, "1"))...)
	c.WaitBound(tc.App("web"), 9)
	assert.Equal(t, tc.Counts{"a": 4, "b": 4, "c": 1}, c.CountByLabel(tc.App("web"), v1.LabelTopologyZone))

	// 2/2/1 is within maxSkew; the last four pods are not.
	c.Wait("an event on each pod past maxSkew", func() error {
		if events := c.Events("", spread.ReasonSoftSkewExceeded); len(events) != 4 {
			return fmt.Errorf("there are %d", len(events))
		}
		return nil
	})
	for _, event := range c.Events("", spread.ReasonSoftSkewExceeded) {
		assert.Contains(t, event.Message, "maxSkew 1 over "+v1.LabelTopologyZone)
		assert.Contains(t, event.Message, `"c" holds 1 and could not take it: 1 Insufficient cpu`)
	}
	assert.InDelta(t, 4, exceeded()-exceededBefore, 0)
	assert.Zero(t, failed()-failedBefore)
	assert.Empty(t, c.Events("", "FailedScheduling"))
	explainIn(t, c, "").predictsNext(tc.SoftSpread(v1.LabelTopologyZone, 1), tc.Request(v1.ResourceCPU, "1"))
}

func TestSpreadHoldsOnTheFastPath(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(slices.Concat(tc.Nodes("a", 150, tc.Zone("a")), tc.Nodes("b", 150, tc.Zone("b")), tc.Nodes("c", 5, tc.Zone("c")))...)
	c.CreatePods(tc.Pods("web", 200, tc.SoftSpread(v1.LabelTopologyZone, 3), preferZoneA)...)
	hits := func() float64 { return schedulerCounter(t, "evenkeel_node_searches_total", "path", "fast") }
	before := hits()

	c.StartEvenkeel("")
	c.WaitBound(tc.App("web"), 200)
	assert.LessOrEqual(t, c.CountByLabel(tc.App("web"), v1.LabelTopologyZone).Skew(3), 3)
	assert.Greater(t, hits(), before)
}

func TestTheSpreadScoreFollowsEachPlacement(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(zonedNodes(10)...)
	// A node takes one replica, so only the scores of other nodes can keep the zones even.
	options := []tc.PodOption{tc.InApp("web"), tc.Request(v1.ResourceCPU, "9")}
	c.CreatePods(tc.Pod("in-b", append(options, tc.OnNode("b-0"))...), tc.Pod("in-c", append(options, tc.OnNode("c-0"))...))
	c.StartEvenkeel(tc.PluginConfig(spread.Name, "{softSpread: Score}"))

	c.CreatePods(tc.Pods("web", 10, append(options, tc.SoftSpread(v1.LabelTopologyZone, 1))...)...)
	c.WaitBound(tc.App("web"), 12)
	assert.Equal(t, []int{4, 4, 4}, c.CountByLabel(tc.App("web"), v1.LabelTopologyZone).Sorted())
}

// Each change has to wake the pod: the wait is shorter than the queue's own periodic retry.
func TestSpreadWakesAWaitingPod(t *testing.T) {
	c := tc.New(t)
	sched := c.StartEvenkeel("")
	type scene struct {
		*tc.Cluster
		// The pod may use the nodes busy, which holds the sibling, and full, which has no room.
		app, busy, full string
		sibling, pod    *v1.Pod
	}
	for i, test := range []struct {
		name   string
		change func(scene)
	}{
		{"the full node is tainted", func(s scene) { s.UpdateNode(s.full, tc.Taint("repair", v1.TaintEffectNoSchedule)) }},
		{"the full node is cordoned", func(s scene) { s.UpdateNode(s.full, tc.Cordoned()) }},
		{"the full node leaves the pod's pool", func(s scene) { s.UpdateNode(s.full, tc.NodeLabel("pool", "other")) }},
		{"the full node joins the other zone", func(s scene) { s.UpdateNode(s.full, tc.Zone("a")) }},
		{"the full node is deleted", func(s scene) {
			assert.NoError(t, s.Client.CoreV1().Nodes().Delete(s.Ctx, s.full, metav1.DeleteOptions{}))
		}},
		{"a node joins", func(s scene) { s.CreateNodes(tc.Node(s.app+"-new", tc.Zone("b"), tc.NodeLabel("pool", s.app))) }},
		{"the sibling is deleted", func(s scene) { s.DeletePod(s.sibling, 0) }},
		{"the sibling starts terminating", func(s scene) { s.DeletePod(s.sibling, 3600) }},
		{"the sibling is relabelled", func(s scene) { s.UpdatePod(s.sibling, tc.InApp("other")) }},
		{"a sibling arrives on the full node", func(s scene) { s.CreatePods(tc.Pod(s.app+"-new", tc.InApp(s.app), tc.OnNode(s.full))) }},
		{"the pod is relabelled", func(s scene) { s.UpdatePod(s.pod, tc.InApp("other")) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			app := fmt.Sprint("app", i)
			s := scene{Cluster: c.For(t), app: app, busy: app + "-busy", full: app + "-full"}
			pool := tc.NodeLabel("pool", app)
			s.CreateNodes(tc.Node(s.busy, tc.Zone("a"), pool), tc.Node(s.full, tc.Zone("b"), pool, tc.Capacity(v1.ResourceCPU, "1m")))
			s.WaitSchedulerSeesNodes(sched)
			s.sibling = s.CreatePods(tc.Pod(app+"-sibling", tc.InApp(app), tc.OnNode(s.busy)))[0]
			s.pod = s.CreatePods(tc.Pod(app, tc.NodeSelector("pool", app), tc.HardSpread(v1.LabelTopologyZone, 1)))[0]
			s.WaitUnschedulable(s.pod, "topology spread constraints")

			test.change(s)
			require.NotEqual(t, s.full, s.WaitPodBound(s.pod))
		})
	}
}

func TestSpreadCountsANomineeInItsWholeZone(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("a-0", tc.Zone("a")), tc.Node("a-1", tc.Zone("a"), tc.Capacity(v1.ResourceCPU, "8")), tc.Node("b-0", tc.Zone("b")))
	high := c.Priority(1000)
	c.CreatePods(fillNode("a-0", 16), tc.Pod("tenant", high, tc.OnNode("b-0"), tc.Request(v1.ResourceCPU, "8")))
	c.StartEvenkeel("")

	// With no kubelet the victim stays, and so does the nomination.
	nominee := c.CreatePods(tc.Pod("nominee", tc.InApp("web"), high, tc.Request(v1.ResourceCPU, "12")))[0]
	c.WaitPod(nominee, "is nominated", func(pod *v1.Pod) bool { return pod.Status.NominatedNodeName == "a-0" })

	pod := c.CreatePods(tc.Pod("web", high, tc.HardSpread(v1.LabelTopologyZone, 1), preferZoneA))[0]
	assert.Equal(t, "b-0", c.WaitPodBound(pod))
}
