package integration

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/testutil"

	"evenkeel.dev/evenkeel/internal/cli/explain"
	"evenkeel.dev/evenkeel/internal/controlplane"
	"evenkeel.dev/evenkeel/internal/controlplane/kubelet"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

func startDensity(c *tc.Cluster, args string) *controlplane.Scheduler {
	return c.StartEvenkeel(tc.PluginConfig(density.Name, args))
}

func cappedAt(n int) tc.NodeOption { return tc.NodeLabel(wellknown.MaxPodsLabel, strconv.Itoa(n)) }

// asStockScheduler returns the cluster as seen with the stock scheduler's permissions.
func asStockScheduler(t *testing.T, c *tc.Cluster) *tc.Cluster {
	limited := c.For(t)
	limited.Config = rest.CopyConfig(c.Config)
	limited.Config.Impersonate.UserName = "system:kube-scheduler"
	return limited
}

// watchFullest returns a function that tells the most pods that any one node has held so far.
func watchFullest(t *testing.T, c *tc.Cluster) func() int {
	var mu sync.Mutex
	perNode, fullest := map[string]int{}, 0
	count := func(obj any, delta int) {
		mu.Lock()
		defer mu.Unlock()
		if pod, ok := obj.(*v1.Pod); ok && pod.Spec.NodeName != "" {
			perNode[pod.Spec.NodeName] += delta
			fullest = max(fullest, perNode[pod.Spec.NodeName])
		}
	}
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	pods := factory.Core().V1().Pods().Informer()
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { count(obj, 1) },
		UpdateFunc: func(before, after any) { count(before, -1); count(after, 1) },
		DeleteFunc: func(obj any) { count(obj, -1) },
	})
	require.NoError(t, err)
	factory.Start(c.Ctx.Done())
	factory.WaitForCacheSync(c.Ctx.Done())
	t.Cleanup(factory.Shutdown)
	return func() int {
		c.Wait("the watch to catch up", func() error {
			actual := c.CountByNode("")
			mu.Lock()
			defer mu.Unlock()
			for node, n := range actual {
				if perNode[node] != n {
					return fmt.Errorf("it has %v, not %v", perNode, actual)
				}
			}
			return nil
		})
		mu.Lock()
		defer mu.Unlock()
		return fullest
	}
}

func waitDensityMetric(c *tc.Cluster, name string, labels map[string]string, want float64) {
	c.Wait(fmt.Sprint(name, labels, " to be ", want), func() error {
		families, err := legacyregistry.DefaultGatherer.Gather()
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				if family.GetName() != name || !testutil.LabelsMatch(metric, labels) {
					continue
				}
				if got := metric.GetGauge().GetValue() + metric.GetCounter().GetValue(); got != want {
					return fmt.Errorf("it is %v", got)
				}
				return nil
			}
		}
		return errors.Join(errors.New("it is not served"), err)
	})
}

func TestDensityD1DefaultCap(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("m7a", tc.Capacity(v1.ResourcePods, "234")))
	c.StartEvenkeel("")
	c.CreatePods(tc.Pods("web", 200)...)
	c.WaitSettled(tc.App("web"), 110, 90)
	explainIn(t, c, "").agreesOnPending("web", "holds 110 pods, and its cap is 110, set by the default of PodDensity maxPods")

	late := c.CreatePods(tc.Pod("late"))[0]
	c.WaitUnschedulable(late, "1 node(s) reached the pod cap of 110 set by the default of PodDensity maxPods")
	event := c.WaitEvent("late", "AutoscalerBlind", "An autoscaler will not add a node")
	assert.Equal(t, v1.EventTypeWarning, event.Type)
	assert.Empty(t, c.GetNode("m7a").Spec.Taints)
}

func TestDensityD2RulesAndLabel(t *testing.T) {
	c := tc.New(t)
	family := tc.NodeLabel("family", "m7a")
	c.CreateNodes(tc.Node("family", family), tc.Node("labelled", family, cappedAt(7)),
		tc.Node("few-addresses", tc.Capacity(v1.ResourcePods, "17")),
		tc.Node("small", tc.Capacity(v1.ResourceCPU, "2"), tc.NodeLabel(wellknown.MaxPodsLabel, "many")))
	const args = "{podsPerCore: 10, rules: [{nodeSelector: {matchLabels: {family: m7a}}, maxPods: 30}]}"
	startDensity(c, args)
	c.CreatePods(tc.Pods("web", 100)...)
	c.WaitSettled(tc.App("web"), 74, 26)
	assert.Equal(t, tc.Counts{"family": 30, "labelled": 7, "few-addresses": 17, "small": 20}, c.CountByNode(""))
	assert.Equal(t, v1.EventTypeWarning, c.WaitEvent("small", "InvalidMaxPodsLabel", `"many"`).Type)
	explainIn(t, c, tc.PluginConfig(density.Name, args)).agreesOnPending("web", "cap is 30, set by PodDensity rules[0].maxPods",
		"cap is 7, set by the node label", "cap is 17, set by the kubelet", "cap is 20, set by PodDensity podsPerCore")
}

func TestDensityD3WakesOnAnyRoom(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("node", cappedAt(3)))
	others := c.CreatePods(tc.Pods("other", 3, tc.OnNode("node"), tc.SchedulerName("another"))...)
	c.StartEvenkeel("")
	for i, makeRoom := range []func(){
		func() { c.DeletePod(others[0], 0) },
		func() {
			others[1].Status.Phase = v1.PodSucceeded
			_, err := c.Client.CoreV1().Pods("default").UpdateStatus(c.Ctx, others[1], metav1.UpdateOptions{})
			require.NoError(t, err)
		},
		func() { c.UpdateNode("node", cappedAt(4)) },
		func() { c.CreateNodes(tc.Node("new", cappedAt(1))) },
		func() { c.UpdateNode("node", func(n *v1.Node) { delete(n.Labels, wellknown.MaxPodsLabel) }) },
	} {
		pod := c.CreatePods(tc.Pod(fmt.Sprint("waiting-", i)))[0]
		c.WaitUnschedulable(pod, "set by the node label evenkeel.dev/max-pods")
		e := explainIn(t, c, "")
		e.agreesOnPending(pod.Name, "set by the node label evenkeel.dev/max-pods")
		makeRoom()
		node := c.WaitPodBound(pod)
		e.agreesOnNode(e.explain(pod), node, true)
	}
}

func TestDensityD4HoldsRoomForDaemonSets(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("node", tc.Capacity(v1.ResourcePods, "10")))
	c.CreateDaemonSet(tc.DaemonSet("logs"))
	c.CreateDaemonSet(tc.DaemonSet("metrics"))
	c.CreateDaemonSet(tc.DaemonSet("elsewhere", tc.NodeSelector("os", "windows")))
	c.CreateDaemonSet(tc.DaemonSet("huge", tc.Request(v1.ResourceCPU, "100")))
	c.StartEvenkeel("")
	c.CreatePods(tc.Pods("web", 12)...)
	c.WaitSettled(tc.App("web"), 8, 4)
	explainIn(t, c, "").agreesOnPending("web", "holds 8 pods under a cap of 10", "2 slots held for DaemonSets", "default/logs", "default/metrics")

	require.NoError(t, c.Client.AppsV1().DaemonSets("default").Delete(c.Ctx, "metrics", metav1.DeleteOptions{}))
	c.WaitSettled(tc.App("web"), 9, 3)

	c.StartControllers(controlplane.DaemonSets)
	c.WaitBound(tc.App("logs"), 1)
	c.WaitSettled(tc.App("web"), 9, 3)
}

func TestDensityHoldsRequestsByPriority(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("node"))
	equal, higher := c.Priority(100), c.Priority(101)
	c.CreateDaemonSet(tc.DaemonSet("agent", equal, tc.Request(v1.ResourceCPU, "4")))
	c.StartEvenkeel("")
	c.CreatePods(tc.Pods("web", 13, equal, tc.Request(v1.ResourceCPU, "1"))...)
	c.WaitSettled(tc.App("web"), 12, 1)

	c.WaitPodBound(c.CreatePods(tc.Pod("urgent", higher, tc.Request(v1.ResourceCPU, "4")))[0])
	c.WaitSettled(tc.App("web"), 12, 1)
}

func TestDensityD5Reserved(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("node"))
	startDensity(c, `{reserved: {cpu: "2"}}`)
	c.CreatePods(tc.Pods("web", 20, tc.Request(v1.ResourceCPU, "1"))...)
	c.WaitSettled(tc.App("web"), 14, 6)
	explainIn(t, c, tc.PluginConfig(density.Name, `{reserved: {cpu: "2"}}`)).agreesOnPending("web", "cpu is 1 short", "the 2 that PodDensity reserves")

	for _, pod := range c.BoundPods(tc.App("web"))[:2] {
		pod = c.GetPod(pod)
		tc.Request(v1.ResourceCPU, "500m")(pod)
		_, err := c.Client.CoreV1().Pods(pod.Namespace).UpdateResize(c.Ctx, pod.Name, pod, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	c.WaitSettled(tc.App("web"), 15, 5)

	node := c.GetNode("node")
	node.Status.Allocatable[v1.ResourceCPU] = resource.MustParse("17")
	_, err := c.Client.CoreV1().Nodes().UpdateStatus(c.Ctx, node, metav1.UpdateOptions{})
	require.NoError(t, err)
	c.WaitSettled(tc.App("web"), 16, 4)
}

func TestDensityD6MaxStarting(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("node"))
	k := c.StartHeldKubelet(kubelet.Hold{Starting: kubelet.All})
	startDensity(c, "{maxStarting: 5, signalAutoscaler: true}")
	c.CreatePods(tc.Pods("web", 30)...)
	c.WaitSettled(tc.App("web"), 5, 25)
	e := explainIn(t, c, tc.PluginConfig(density.Name, "{maxStarting: 5, signalAutoscaler: true}"))
	e.agreesOnPending("web", "maxStarting is 5, and the node has 5 pods not yet Ready")

	first := c.BoundPods(tc.App("web"))[0]
	k.SetHold(kubelet.Hold{Starting: func(pod *v1.Pod) bool { return pod.Name != first.Name }})
	c.WaitSettled(tc.App("web"), 6, 24)
	assert.Empty(t, c.GetNode("node").Spec.Taints)

	k.SetHold(kubelet.Hold{})
	c.WaitReady(tc.App("web"), 30)
	assert.Empty(t, c.Events("", "AutoscalerBlind"))
	e.predictsNext()
}

func TestDensityStuckPodStopsCountingAndNobodyIsEvicted(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("busy"), tc.Node("full", cappedAt(1)))
	urgent := c.Priority(1000)
	c.CreateRunningPods(time.Now(), tc.Pod("bystander", tc.OnNode("full")))
	stuck := c.CreatePods(tc.Pod("stuck", tc.OnNode("busy")))[0]
	startDensity(c, "{maxStarting: 1}")
	pod := c.CreatePods(tc.Pod("urgent", urgent))[0]
	c.WaitUnschedulable(pod, "1 node(s) reached the limit of 1 starting pod(s) (PodDensity maxStarting)")

	// Backdate the stuck pod to just short of its three minutes. Once the marker shows that the
	// scheduler has seen that, a rising cap has it try the waiting pod again, too early. After that,
	// only the passing of time can wake the pod.
	stuck.Status.Conditions = []v1.PodCondition{{
		Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(4*time.Second - 3*time.Minute)),
	}}
	_, err := c.Client.CoreV1().Pods("default").UpdateStatus(c.Ctx, stuck, metav1.UpdateOptions{})
	require.NoError(t, err)
	c.WaitUnschedulable(c.CreatePods(tc.Pod("marker", tc.NodeSelector("no", "node")))[0], "")
	c.UpdateNode("busy", cappedAt(50))
	c.UpdateNode("busy", cappedAt(60))

	assert.Equal(t, "busy", c.WaitPodBound(pod))
	assert.Equal(t, tc.Counts{"busy": 2, "full": 1}, c.CountByNode(""))
}

func TestDensityD7PreemptionFreesASlot(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("node", cappedAt(5)))
	c.CreateRunningPods(time.Now(), tc.Pods("low", 5, tc.OnNode("node"))...)
	fullest := watchFullest(t, c)
	k := c.StartHeldKubelet(kubelet.Hold{Stopping: kubelet.All})
	c.StartEvenkeel("")
	e, preemptor := explainIn(t, c, ""), tc.Pod("preemptor", c.Priority(1000))
	foreseen := explainVictims(e.explain(preemptor))
	preemptor = c.CreatePods(preemptor)[0]
	c.WaitPod(preemptor, "nominated", func(pod *v1.Pod) bool { return pod.Status.NominatedNodeName == "node" })

	// The freed slot is the preemptor's, however many others want it.
	c.CreatePods(tc.Pods("rival", 10)...)
	c.WaitSettled(tc.App("rival"), 0, 10)
	c.WaitBound(tc.App("low"), 4)
	e.agreesOnPending("rival", "its cap is 5")
	waiting := e.explain(preemptor)
	assert.Equal(t, explain.Waits, waiting.Verdict)
	require.Len(t, foreseen, 1)
	assert.Equal(t, []string{"default/" + foreseen[0]}, waiting.Preemption.Leaving)
	k.SetHold(kubelet.Hold{})
	c.WaitPodBound(preemptor)
	c.WaitSettled("", 5, 10)
	assert.Len(t, c.BoundPods(tc.App("low")), 4)
	assert.Equal(t, 5, fullest())
	assert.Empty(t, c.Events("preemptor", "AutoscalerBlind"))
}

func TestDensityNodeOverItsCapTakesOnlyExemptPods(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("node", cappedAt(2)))
	c.CreateRunningPods(time.Now(), tc.Pods("old", 4, tc.OnNode("node"))...)
	c.StartControllers(controlplane.DaemonSets)
	startDensity(c, `{reserved: {cpu: "16"}, maxStarting: 1}`)
	c.CreateDaemonSet(tc.DaemonSet("agent"))
	c.CreatePods(tc.Pod("critical", tc.PriorityClass("system-cluster-critical")), tc.Pod("ordinary"))
	c.WaitSettled("", 6, 1)
	c.WaitSettled(tc.App("ordinary"), 0, 1)
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestDensityCapHoldsThroughFailedBindsAndRestarts(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Nodes("node", 4)...)
	fullest := watchFullest(t, c)

	var binds atomic.Int32
	var inFlight sync.RWMutex
	flaky := c.For(t)
	flaky.Config = rest.CopyConfig(c.Config)
	flaky.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(r *http.Request) (*http.Response, error) {
			if !strings.HasSuffix(r.URL.Path, "/binding") {
				return next.RoundTrip(r)
			}
			if binds.Add(1)%3 == 0 {
				return nil, errors.New("injected failure")
			}
			inFlight.RLock()
			defer inFlight.RUnlock()
			return next.RoundTrip(r)
		})
	})
	sched := startDensity(flaky, "{maxPods: 20}")
	for round := range 3 {
		c.CreatePods(tc.Pods(fmt.Sprint("burst", round), 40)...)
		// A successor starts only after the lease has run out, by when no bind is on the wire.
		inFlight.Lock()
		sched.Stop()
		inFlight.Unlock()
		sched = startDensity(flaky, "{maxPods: 20}")
	}
	c.WaitSettled("", 80, 40)
	assert.Equal(t, 20, fullest())
	assert.Greater(t, binds.Load(), int32(110))
}

func TestDensityScoreAndProfiles(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("a-small", cappedAt(5)), tc.Node("b-large"), tc.Node("c-small", cappedAt(5)))
	c.StartEvenkeel(tc.ConfigHeader + `profiles:
- schedulerName: evenkeel
- schedulerName: density-strict
  pluginConfig: [{name: PodDensity, args: {maxPods: 6}}]
`)
	c.CreatePods(tc.Pods("web", 4)...)
	c.WaitBound(tc.App("web"), 4)
	assert.Equal(t, tc.Counts{"b-large": 4}, c.CountByNode(""))

	c.CreatePods(tc.Pods("strict", 15, tc.SchedulerName("density-strict"))...)
	c.WaitSettled(tc.App("strict"), 12, 3)
	waitDensityMetric(c, "evenkeel_density_nodes_at_cap", map[string]string{"profile": "density-strict"}, 3)
	waitDensityMetric(c, "evenkeel_density_waiting_pods", map[string]string{"profile": "density-strict", "limit": "cap"}, 3)
	assert.Equal(t, "b-large", c.WaitPodBound(c.CreatePods(tc.Pod("one-more"))[0]))
}

func TestDensityWarnMode(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("small", cappedAt(2)), tc.Node("large", cappedAt(6)))
	// Counters outlive a test, so the profile's name must be new.
	profile := fmt.Sprint("warn-", time.Now().UnixNano())
	c.StartEvenkeel(strings.Replace(tc.PluginConfig(density.Name, "{mode: Warn, signalAutoscaler: true}"), "evenkeel", profile, 1))
	c.CreatePods(tc.Pods("fits", 8, tc.SchedulerName(profile))...)
	c.WaitBound("", 8)
	assert.Equal(t, tc.Counts{"small": 2, "large": 6}, c.CountByNode(""))

	c.CreatePods(tc.Pods("surplus", 3, tc.SchedulerName(profile))...)
	c.WaitBound("", 11)
	assert.Equal(t, v1.EventTypeWarning, c.WaitEvent("surplus-0", "DensityLimitExceeded", "pod cap of").Type)
	waitDensityMetric(c, "evenkeel_density_limit_exceeded_total", map[string]string{"profile": profile, "limit": "cap"}, 3)
	waitDensityMetric(c, "evenkeel_density_nodes_at_cap", map[string]string{"profile": profile}, 2)
	assert.Empty(t, c.GetNode("small").Spec.Taints)
}

func TestDensityWorksWithTheStockRoleAndHoldsOnceAllowed(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("node", cappedAt(2)))
	c.CreateDaemonSet(tc.DaemonSet("agent"))
	asStockScheduler(t, c).StartEvenkeel("")
	c.CreatePods(tc.Pods("web", 2)...)
	c.WaitBound(tc.App("web"), 2)

	meta := metav1.ObjectMeta{Name: "read-daemonsets"}
	_, err := c.Client.RbacV1().ClusterRoles().Create(c.Ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"apps"}, Resources: []string{"daemonsets"}, Verbs: []string{"list", "watch"}},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = c.Client.RbacV1().ClusterRoleBindings().Create(c.Ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "system:kube-scheduler"}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	c.UpdateNode("node", cappedAt(3))
	c.Wait("the last slot to be held", func() error {
		probe := c.WaitPod(c.CreatePods(tc.Pod("probe"))[0], "tried", func(pod *v1.Pod) bool { return len(pod.Status.Conditions) > 0 })
		c.DeletePod(probe, 0)
		if message := probe.Status.Conditions[0].Message; !strings.Contains(message, "DaemonSet pods") {
			return fmt.Errorf("the probe has the node %q and the message %q", probe.Spec.NodeName, message)
		}
		return nil
	})
}
