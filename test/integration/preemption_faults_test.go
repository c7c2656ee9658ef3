package integration

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/metrics/legacyregistry"

	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

func TestPreemptionGuarantees(t *testing.T) {
	runInArenas(t, []arenaCase{
		{"a burst evicts what it needs and ends up spread", burstEndsSpread},
		{"a burst leaves each workload a replica", burstLeavesReplicas},
		{"a burst keeps a live budget", burstKeepsLiveBudget},
		{"two profiles share a budget", profilesShareBudget},
		{"a failed eviction is retried with back-off", failedEviction},
		{"a namesake is spared the condition", func(a *arena) { namesakeIsSpared(a, http.MethodPatch) }},
		{"a namesake is spared the deletion", func(a *arena) { namesakeIsSpared(a, http.MethodDelete) }},
		{"a toleration holds until it is lifted", tolerationHolds},
		{"a stale nomination is dropped", staleNomination},
		{"a stock scheduler takes the room", stockTakesTheRoom},
		{"the stock scheduler's role is enough", stockRoleIsEnough},
	})
}

type interceptor func(*http.Request) (*http.Response, error)

func (i interceptor) RoundTrip(request *http.Request) (*http.Response, error) { return i(request) }

func (a *arena) startEvenkeelWith(change func(*rest.Config)) {
	spec, err := controlplane.Evenkeel(nil)
	require.NoError(a.t, err)
	config := rest.CopyConfig(a.Config)
	change(config)
	sched, err := controlplane.StartScheduler(a.Ctx, config, spec)
	require.NoError(a.t, err)
	a.t.Cleanup(sched.Stop)
}

// startIntercepted runs Evenkeel, and calls before ahead of each of its requests with that method
// for a pod of that name. An error fails the request. It returns the count of those answered.
func (a *arena) startIntercepted(method, pod string, before func() error) *atomic.Int32 {
	var answered atomic.Int32
	a.startEvenkeelWith(func(config *rest.Config) {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return interceptor(func(request *http.Request) (*http.Response, error) {
				if request.Method == method && strings.Contains(request.URL.Path, "/pods/"+pod) {
					if err := before(); err != nil {
						return nil, err
					}
					defer answered.Add(1)
				}
				return next.RoundTrip(request)
			})
		})
	})
	return &answered
}

// victimsCounted reads the metric for victims of a kind, as it is served.
func (a *arena) victimsCounted(kind string) int {
	families, err := legacyregistry.DefaultGatherer.Gather()
	require.NoError(a.t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "evenkeel_preemption_victims_total" && metric.GetLabel()[0].GetValue() == kind {
				return int(metric.GetCounter().GetValue())
			}
		}
	}
	require.FailNow(a.t, "victims are not counted", kind)
	return 0
}

// The kubelet removes victims at once, so that some have gone before their preemptor is back in the
// queue. One that was missed would wait for five minutes.
func burstEndsSpread(a *arena) {
	for i := range 30 {
		node := a.CreateNodes(tc.Node(fmt.Sprintf("node-%d", i), havingCPUs(8), tc.Zone(fmt.Sprint(i/10))))[0]
		a.running(node.Name, time.Duration(i)*time.Minute, tc.Pods("on-"+node.Name, 8, takingCPUs(1), tc.InApp("low"))...)
	}
	a.StartKubelet()
	a.StartEvenkeel("")
	before := a.victimsCounted("real")
	a.CreatePods(tc.Pods("web", 60, takingCPUs(2), a.preemptor, tc.SoftSpread(v1.LabelTopologyZone, 1))...)
	a.WaitBound(tc.App("web"), 60)
	assert.Len(a.t, a.BoundPods(tc.App("low")), 240-120)
	assert.Equal(a.t, []int{20, 20, 20}, a.CountByLabel(tc.App("web"), v1.LabelTopologyZone).Sorted())
	assert.GreaterOrEqual(a.t, a.victimsCounted("real")-before, 120) // other tests may add to it
}

func burstLeavesReplicas(a *arena) {
	for i, node := range a.CreateNodes(tc.Nodes("node", 5, havingCPUs(3))...) {
		a.running(node.Name, time.Duration(i)*time.Hour, a.replicas(fmt.Sprintf("app%d", i), 3)...)
	}
	a.StartEvenkeel("")
	a.CreatePods(tc.Pods("preemptor", 10, takingCPUs(1), a.preemptor)...)
	assert.Len(a.t, a.land(tc.App("preemptor"), 10), 10)
	for i := range 5 {
		assert.Len(a.t, a.BoundPods(tc.App(fmt.Sprintf("app%d", i))), 1)
	}
}

func burstKeepsLiveBudget(a *arena) {
	a.CreateNodes(tc.Nodes("node", 10, havingCPUs(2))...)
	a.budget("web", 14)
	a.StartKubelet()
	a.StartEvenkeel("")
	a.StartControllers(controlplane.Deployments, controlplane.ReplicaSets, controlplane.Disruption)
	a.CreateDeployment(tc.Deployment("web", 20, takingCPUs(1)))
	a.WaitReady(tc.App("web"), 20)

	a.CreatePods(tc.Pods("preemptor", 15, takingCPUs(1), a.preemptor)...)
	a.WaitSettled(tc.App("preemptor"), 6, 9)
	assert.Len(a.t, a.BoundPods(tc.App("web")), 14)
	a.relaxBudget("guard", 9)
	a.WaitSettled(tc.App("preemptor"), 11, 4)
	assert.Len(a.t, a.BoundPods(tc.App("web")), 9)
}

func profilesShareBudget(a *arena) {
	a.CreateNodes(tc.Node("node", havingCPUs(2)))
	a.running("node", time.Hour, tc.Pods("web", 2, takingCPUs(1))...)
	a.budget("web", 1)
	a.countBudget(1)
	a.StartEvenkeel(tc.ConfigHeader + "profiles: [{schedulerName: evenkeel}, {schedulerName: default-scheduler}]")
	pods := tc.Pods("preemptor", 2, takingCPUs(1), a.preemptor)
	pods[1].Spec.SchedulerName = v1.DefaultSchedulerName
	a.CreatePods(pods...)
	assert.Len(a.t, a.land(tc.App("preemptor"), 1), 1)
	a.WaitSettled(tc.App("preemptor"), 1, 1)
	assert.Empty(a.t, a.victims())
}

func failedEviction(a *arena) {
	a.CreateNodes(tc.Node("node", havingCPUs(1)))
	a.running("node", time.Hour, tc.Pod("victim", takingCPUs(1)))
	var mu sync.Mutex
	var tries []time.Time
	a.startIntercepted(http.MethodDelete, "victim", func() error {
		mu.Lock()
		defer mu.Unlock()
		if tries = append(tries, time.Now()); len(tries) < 3 {
			return errors.New("out of order")
		}
		return nil
	})
	assert.Equal(a.t, []string{"victim"}, a.preemptWith(takingCPUs(1)))
	a.WaitEvent("preemptor", "PreemptionFailed", "could not evict default/victim")
	mu.Lock()
	defer mu.Unlock()
	require.Len(a.t, tries, 3)
	assert.GreaterOrEqual(a.t, tries[1].Sub(tries[0]), time.Second)
	assert.GreaterOrEqual(a.t, tries[2].Sub(tries[1]), 2*time.Second)
}

// The victim is recreated elsewhere between the decision and the request.
func namesakeIsSpared(a *arena, method string) {
	a.CreateNodes(tc.Node("node", havingCPUs(1)), tc.Node("away", tc.Master()))
	victim := a.running("node", time.Hour, tc.Pod("db-0", takingCPUs(1)))[0]
	decided, recreated := make(chan struct{}), make(chan struct{})
	var once sync.Once
	answered := a.startIntercepted(method, "db-0", func() error {
		once.Do(func() { close(decided) })
		select {
		case <-recreated:
			return nil
		case <-a.Ctx.Done():
			return a.Ctx.Err()
		}
	})
	preemptor := a.CreatePods(tc.Pod("preemptor", takingCPUs(1), a.preemptor))[0]
	a.waitNominated(preemptor, "node")
	<-decided
	a.DeletePod(victim, 0)
	namesake := a.running("away", 0, tc.Pod("db-0", takingCPUs(1)))[0]
	close(recreated)

	require.Eventually(a.t, func() bool { return answered.Load() > 0 }, tc.Timeout, 10*time.Millisecond)
	a.WaitPodBound(preemptor)
	assert.Equal(a.t, namesake.ResourceVersion, a.GetPod(namesake).ResourceVersion)
}

func tolerationHolds(a *arena) {
	const prefix = "preemption-toleration.scheduling.x-k8s.io/"
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "training", Annotations: map[string]string{
		prefix + "minimum-preemptable-priority": "5000", prefix + "toleration-seconds": "-1",
	}}}
	a.CreateNodes(tc.Node("node", havingCPUs(1)))
	a.running("node", time.Hour, tc.Pod("job", takingCPUs(1), a.CreatePriorityClass(class)))
	a.StartEvenkeel("")
	a.WaitUnschedulable(a.CreatePods(tc.Pod("preemptor", takingCPUs(1), a.preemptor))[0], "PriorityClass training tolerates")
	require.Empty(a.t, a.victims())

	class.Annotations = nil
	_, err := a.Client.SchedulingV1().PriorityClasses().Update(a.Ctx, class, metav1.UpdateOptions{})
	require.NoError(a.t, err)
	assert.Equal(a.t, []string{"job"}, a.land(tc.App("preemptor"), 1))
}

func staleNomination(a *arena) {
	a.CreateNodes(tc.Node("first", havingCPUs(1)), tc.Node("second", havingCPUs(1)))
	a.running("first", time.Hour, tc.Pod("stuck", takingCPUs(1), withGrace(1)))
	a.running("second", time.Hour, tc.Pod("other", takingCPUs(1), a.Priority(10)))
	a.StartEvenkeel("")
	pod := a.CreatePods(tc.Pod("preemptor", takingCPUs(1), a.preemptor))[0]
	a.waitNominated(pod, "first")
	a.waitNominated(pod, "second")
	a.WaitEvent("preemptor", "NominationExpired", "first")
	assert.Equal(a.t, []string{"other", "stuck"}, a.land(tc.App("preemptor"), 1))
}

// The stock scheduler does not keep the cap. So it fills each freed slot, here while the victim is
// still terminating, and Evenkeel never gets one.
func stockTakesTheRoom(a *arena) {
	a.CreateNodes(tc.Node("node"))
	a.running("node", time.Hour, tc.Pods("first", 2)...)
	a.StartStock()
	a.StartEvenkeel(tc.PluginConfig("PodDensity", "{maxPods: 2}"))
	pod := a.CreatePods(tc.Pod("preemptor", a.preemptor))[0]
	evictions := 0
	a.Wait("the preemptor to back off", func() error {
		for _, victim := range a.victims() {
			evictions++
			a.WaitPodBound(a.CreatePods(tc.Pod(fmt.Sprintf("replacement-%d", evictions), tc.SchedulerName(v1.DefaultSchedulerName)))[0])
			a.DeletePod(victim, 0)
		}
		if len(a.Events("preemptor", "PreemptionBackOff")) == 0 {
			return fmt.Errorf("it has evicted %d pods", evictions)
		}
		return nil
	})
	a.waitNominated(pod, "")
	assert.Equal(a.t, 3, evictions)
	assert.Empty(a.t, a.victims())

	a.DeletePod(a.BoundPods("")[0], 0)
	assert.Equal(a.t, "node", a.WaitPodBound(pod), "room that comes free is still used")
}

func stockRoleIsEnough(a *arena) {
	a.CreateNodes(tc.Node("node", havingCPUs(1)))
	a.running("node", time.Hour, tc.Pod("victim", takingCPUs(1)))
	a.startEvenkeelWith(func(config *rest.Config) { config.Impersonate.UserName = "system:kube-scheduler" })
	assert.Equal(a.t, []string{"victim"}, a.preemptWith(takingCPUs(1)))
}
