package integration

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/retry"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/explain"
	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// An arena is a cluster for a preemption test. Unless the test starts a kubelet, a victim that was
// running stays terminating, so that who was evicted can be read off the pods.
type arena struct {
	*tc.Cluster
	t         *testing.T
	preemptor tc.PodOption
}

func newArena(t *testing.T) *arena {
	c := tc.New(t)
	return &arena{Cluster: c, t: t, preemptor: c.Priority(1000)}
}

// runInArenas runs each case in the same cluster, emptied, as starting one is most of their time.
func runInArenas(t *testing.T, cases []arenaCase) {
	shared := newArena(t)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.run(&arena{Cluster: shared.For(t), t: t, preemptor: shared.preemptor}) })
		now, all, ns := *metav1.NewDeleteOptions(0), metav1.ListOptions{}, metav1.NamespaceDefault
		client, ctx := shared.Client, shared.Ctx
		require.NoError(t, client.AppsV1().Deployments(ns).DeleteCollection(ctx, now, all))
		require.NoError(t, client.AppsV1().ReplicaSets(ns).DeleteCollection(ctx, now, all))
		require.NoError(t, client.AppsV1().DaemonSets(ns).DeleteCollection(ctx, now, all))
		require.NoError(t, client.PolicyV1().PodDisruptionBudgets(ns).DeleteCollection(ctx, now, all))
		require.NoError(t, client.CoreV1().Pods(ns).DeleteCollection(ctx, now, all))
		require.NoError(t, client.CoreV1().Nodes().DeleteCollection(ctx, now, all))
		require.NoError(t, client.CoreV1().Events(ns).DeleteCollection(ctx, now, all))
	}
}

type arenaCase struct {
	name string
	run  func(*arena)
}

func takingCPUs(n int) tc.PodOption { return tc.Request(v1.ResourceCPU, strconv.Itoa(n)) }

func havingCPUs(n int) tc.NodeOption { return tc.Capacity(v1.ResourceCPU, strconv.Itoa(n)) }

func withGrace(seconds int64) tc.PodOption {
	return func(pod *v1.Pod) { pod.Spec.TerminationGracePeriodSeconds = &seconds }
}

func (a *arena) placeholder() tc.PodOption {
	negative := a.Priority(-1)
	return func(pod *v1.Pod) { negative(pod); tc.Image("pause:3.10")(pod) }
}

// running creates pods on a node that have run for that long.
func (a *arena) running(node string, age time.Duration, pods ...*v1.Pod) []*v1.Pod {
	for _, pod := range pods {
		pod.Spec.NodeName = node
	}
	return a.CreateRunningPods(time.Now().Add(-age), pods...)
}

// victims returns the pods that are terminating because of preemption.
func (a *arena) victims() (victims []*v1.Pod) {
	for _, pod := range a.ListPods("") {
		_, condition := podutil.GetPodCondition(&pod.Status, v1.DisruptionTarget)
		if pod.DeletionTimestamp != nil && condition != nil && condition.Reason == v1.PodReasonPreemptionByScheduler {
			victims = append(victims, pod)
		}
	}
	return victims
}

// land lets victims go until n of the selected pods are bound, and returns the victims' names.
func (a *arena) land(selector string, n int) (names []string) {
	a.t.Helper()
	a.Wait(fmt.Sprintf("%d of %q to be bound", n, selector), func() error {
		bound := len(a.BoundPods(selector))
		for _, victim := range a.victims() {
			names = append(names, victim.Name)
			a.DeletePod(victim, 0)
		}
		if bound != n {
			return fmt.Errorf("%d are, after evicting %v", bound, names)
		}
		return nil
	})
	slices.Sort(names)
	return names
}

// preemptWith creates a pod of priority 1000, and returns who was evicted to bind it.
func (a *arena) preemptWith(options ...tc.PodOption) []string {
	a.t.Helper()
	a.CreatePods(tc.Pod("preemptor", append(options, a.preemptor)...))
	return a.land(tc.App("preemptor"), 1)
}

func (a *arena) waitNominated(pod *v1.Pod, node string) {
	a.t.Helper()
	a.WaitPod(pod, fmt.Sprintf("nominated to %q", node), func(pod *v1.Pod) bool { return pod.Status.NominatedNodeName == node })
}

// budget creates the budget "guard" over an app, or over all pods for "".
func (a *arena) budget(app string, minAvailable int32) {
	selector := &metav1.LabelSelector{}
	if app != "" {
		selector.MatchLabels = map[string]string{tc.AppLabel: app}
	}
	_, err := a.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Create(a.Ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "guard"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: ptr.To(intstr.FromInt32(minAvailable))},
	}, metav1.CreateOptions{})
	require.NoError(a.t, err)
}

// countBudget runs the disruption controller until the budget allows that many, and leaves it stale.
func (a *arena) countBudget(allowed int32) {
	controllers := a.StartControllers(controlplane.Disruption)
	defer controllers.Stop()
	a.Wait("the budget to be counted", func() error {
		pdb, err := a.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Get(a.Ctx, "guard", metav1.GetOptions{})
		if err == nil && (pdb.Status.ObservedGeneration != pdb.Generation || pdb.Status.DisruptionsAllowed != allowed) {
			err = fmt.Errorf("its status is %v", &pdb.Status)
		}
		return err
	})
}

func (a *arena) relaxBudget(name string, minAvailable int32) {
	budgets := a.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault)
	require.NoError(a.t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pdb, err := budgets.Get(a.Ctx, name, metav1.GetOptions{})
		if err == nil {
			pdb.Spec.MinAvailable = ptr.To(intstr.FromInt32(minAvailable))
			_, err = budgets.Update(a.Ctx, pdb, metav1.UpdateOptions{})
		}
		return err
	}))
}

func TestPreemptionCases(t *testing.T) {
	runInArenas(t, []arenaCase{
		{"P3 one big victim and not four small", oneBigVictim},
		{"P4 a budget that allows nothing", budgetThatAllowsNothing},
		{"P4 an empty selector", budgetOverEverything},
		{"P4 a system-critical pod breaks it", budgetBrokenByCriticalPod},
		{"P5 a stale budget is spent once", staleBudget},
		{"explain knows of a debit that the cluster does not show", explainsSpentBudget},
		{"P6 not the only replica", notTheOnlyReplica},
		{"P7 a terminating pod is enough", terminatingPodIsEnough},
		{"P8 a placeholder yields to soft spread", placeholderYields},
		{"P8 but is not waited for past its time", placeholderThatStays},
		{"P9 not the DaemonSet pod", notTheDaemonSetPod},
		{"a slot under the cap", slotUnderTheCap},
		{"P1 placeholders absorb a burst", placeholdersAbsorbABurst},
		{"P2 ten placeholders among 1000 nodes", placeholdersAmongManyNodes},
	})
}

func placeholdersAbsorbABurst(a *arena) {
	memory, size := tc.Capacity(v1.ResourceMemory, "32Gi"), tc.Request(v1.ResourceMemory, "8Gi")
	a.CreateNodes(tc.Nodes("old", 10, memory)...)
	a.StartControllers(controlplane.Deployments, controlplane.ReplicaSets)
	a.StartKubelet()
	a.StartEvenkeel("")
	backend := a.CreateDeployment(tc.Deployment("backend", 40, size))
	a.WaitReady(tc.App("backend"), 40)
	before := a.ListPods(tc.App("backend"))
	a.CreateDeployment(tc.Deployment("spare", 12, size, a.placeholder()))
	a.WaitSettled(tc.App("spare"), 0, 12)
	a.CreateNodes(tc.Nodes("new", 3, memory)...)
	a.WaitReady(tc.App("spare"), 12)

	e := a.explainer()
	foreseen := e.explain(e.nextReplica("backend"))
	require.Equal(a.t, explain.Preempts, foreseen.Verdict)
	require.Len(a.t, foreseen.Preemption.Victims, 1)
	assert.True(a.t, foreseen.Preemption.Victims[0].Placeholder)

	a.Scale(backend, 52)
	a.WaitReady(tc.App("backend"), 52)
	a.WaitSettled(tc.App("spare"), 0, 12)
	for _, pod := range before {
		assert.Nil(a.t, a.GetPod(pod).DeletionTimestamp)
	}
	e.agreesOnPending("spare", "13 nodes: Insufficient memory", "no pod in its way has a lower priority")
}

func placeholdersAmongManyNodes(a *arena) {
	nodes, placeholder := tc.Nodes("node", 1000, havingCPUs(1)), a.placeholder()
	var pods []*v1.Pod
	var placeholders []string
	for i, node := range a.CreateNodes(nodes...) {
		pod := tc.Pod("on-"+node.Name, takingCPUs(1), tc.OnNode(node.Name))
		if i%100 == 37 {
			placeholder(pod)
			placeholders = append(placeholders, pod.Name)
		}
		pods = append(pods, pod)
	}
	a.CreateRunningPods(time.Now(), pods...)
	a.StartEvenkeel("")
	preemptors := tc.Pods("preemptor", 11, takingCPUs(1), a.preemptor)
	foreseen := explainVictims(a.explainer().explain(preemptors[0]))
	require.Len(a.t, foreseen, 1)
	assert.Contains(a.t, placeholders, foreseen[0])
	a.CreatePods(preemptors[:10]...)
	assert.ElementsMatch(a.t, placeholders, a.land(tc.App("preemptor"), 10))
	assert.Len(a.t, a.landAsExplained(preemptors[10], 11), 1)
}

func oneBigVictim(a *arena) {
	a.CreateNodes(tc.Node("node", havingCPUs(8)))
	a.running("node", time.Hour, tc.Pod("big", takingCPUs(4)))
	a.running("node", time.Minute, tc.Pods("small", 4, takingCPUs(1))...)
	a.StartEvenkeel("")
	assert.Equal(a.t, []string{"big"}, a.preemptAsExplained(takingCPUs(4)))
	a.WaitEvent("big", "Preempted", "on node node")
	event := a.WaitEvent("preemptor", "Preempting", "preempting 1 victim on node node (the least harm")
	assert.Contains(a.t, event.Message, "default/big (priority 0)")
}

func guardedNode(a *arena, app string) {
	a.CreateNodes(tc.Node("node", havingCPUs(1)))
	a.running("node", time.Hour, tc.Pod("web", takingCPUs(1)))
	a.budget(app, 1)
	a.countBudget(0)
	a.StartEvenkeel("")
}

func budgetThatAllowsNothing(a *arena) {
	guardedNode(a, "web")
	pod := a.CreatePods(tc.Pod("preemptor", takingCPUs(1), a.preemptor))[0]
	a.WaitUnschedulable(pod, "PodDisruptionBudget default/guard")
	a.WaitEvent("preemptor", "PreemptionBlocked", "default/guard")
	a.WaitSettled(tc.App("preemptor"), 0, 1)
	a.explainer().agreesOnPending("preemptor", "default/guard allows 0 disruptions", "allowed 1 more disruption, it would evict default/web")
	require.Empty(a.t, a.victims())

	a.relaxBudget("guard", 0)
	a.StartControllers(controlplane.Disruption)
	assert.Equal(a.t, []string{"web"}, a.land(tc.App("preemptor"), 1))
}

func budgetOverEverything(a *arena) {
	guardedNode(a, "")
	a.WaitUnschedulable(a.CreatePods(tc.Pod("preemptor", takingCPUs(1), a.preemptor))[0], "default/guard")
	require.Empty(a.t, a.victims())
	a.explainer().agreesOnPending("preemptor", "default/guard allows 0 disruptions")
	require.NoError(a.t, a.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Delete(a.Ctx, "guard", metav1.DeleteOptions{}))
	assert.Equal(a.t, []string{"web"}, a.land(tc.App("preemptor"), 1))
}

func budgetBrokenByCriticalPod(a *arena) {
	guardedNode(a, "web")
	assert.Equal(a.t, []string{"web"}, a.landAsExplained(tc.Pod("critical", takingCPUs(1), tc.PriorityClass("system-cluster-critical")), 1))
	a.WaitEvent("critical", "Preempting", "breaks PodDisruptionBudget default/guard")
}

func staleBudget(a *arena) {
	a.CreateNodes(tc.Nodes("node", 3, havingCPUs(1))...)
	web := tc.Pods("web", 2, takingCPUs(1))
	a.running("node-0", time.Minute, web[0])
	a.running("node-1", time.Hour, web[1])
	a.running("node-2", time.Hour, tc.Pod("other", takingCPUs(1), a.Priority(10)))
	a.budget("web", 1)
	a.countBudget(1)
	a.StartEvenkeel("")
	e, next := a.explainer(), tc.Pod("next", takingCPUs(1), a.preemptor)
	assert.Equal(a.t, []string{"web-0"}, explainVictims(e.explain(next)))
	a.CreatePods(tc.Pods("preemptor", 2, takingCPUs(1), a.preemptor)...)
	a.WaitBound("", 1)
	a.Wait("both preemptors to be nominated", func() error {
		if slices.ContainsFunc(a.ListPods(tc.App("preemptor")), func(pod *v1.Pod) bool { return pod.Status.NominatedNodeName == "" }) {
			return errors.New("one is not")
		}
		return nil
	})
	assert.Equal(a.t, []string{"default/guard"}, e.explain(next).Preemption.Budgets, "while the victims terminate")
	assert.Equal(a.t, []string{"other", "web-0"}, a.land(tc.App("preemptor"), 2))

	a.WaitUnschedulable(a.CreatePods(tc.Pod("late", takingCPUs(1), a.preemptor))[0], "default/guard")
	assert.Empty(a.t, a.victims())
	e.agreesOnPending("late", "default/guard allows 0 disruptions")
}

// explainsSpentBudget has the victim replaced before the budget's status is written, so that its counts are right again.
func explainsSpentBudget(a *arena) {
	a.CreateNodes(append(tc.Nodes("node", 2, havingCPUs(1)), tc.Node("away", tc.Master()))...)
	web := tc.Pods("web", 3, takingCPUs(1))
	a.running("node-0", time.Minute, web[0])
	a.running("node-1", time.Hour, web[1])
	a.budget("web", 1)
	a.countBudget(1)
	a.StartEvenkeel("")
	assert.Equal(a.t, []string{"web-0"}, a.preemptWith(takingCPUs(1)))
	a.running("away", 0, web[2])

	a.WaitUnschedulable(a.CreatePods(tc.Pod("late", takingCPUs(1), a.preemptor))[0], "default/guard")
	a.explainer().agreesOnPending("late", "default/guard allows 0 disruptions: its status says 1")
}

func (a *arena) replicas(name string, n int) []*v1.Pod {
	return tc.Pods(name, n, takingCPUs(1), tc.OwnedBy("ReplicaSet", a.CreateReplicaSet(tc.ReplicaSet(name, int32(n)))))
}

func notTheOnlyReplica(a *arena) {
	a.CreateNodes(tc.Node("node", havingCPUs(2)), tc.Node("away", tc.Master()))
	web := a.replicas("web", 5)
	a.running("node", time.Hour, web[0])
	a.running("away", time.Hour, web[1:]...)
	a.running("node", time.Minute, a.replicas("only", 1)...)
	a.StartEvenkeel("")
	assert.Equal(a.t, []string{"web-0"}, a.preemptAsExplained(takingCPUs(1)))
}

func terminatingPodIsEnough(a *arena) {
	a.CreateNodes(tc.Node("node", havingCPUs(2)))
	leaving := a.running("node", time.Hour, tc.Pod("leaving", takingCPUs(1)))[0]
	a.running("node", time.Minute, tc.Pod("healthy", takingCPUs(1)))
	a.DeletePod(leaving, 100)
	a.StartEvenkeel("")
	pod := tc.Pod("preemptor", takingCPUs(1), a.preemptor)
	foreseen := a.explainer().explain(pod)
	assert.Equal(a.t, explain.Waits, foreseen.Verdict)
	a.waitNominated(a.CreatePods(pod)[0], foreseen.Target)
	a.DeletePod(leaving, 0)
	assert.Empty(a.t, a.land(tc.App("preemptor"), 1))
}

// skewedZones has 5 replicas in zone a, whose last room holds a placeholder, and 6 in zone b. It
// returns one more, which has yet to be created.
func skewedZones(a *arena, placeholderGrace int64) *v1.Pod {
	a.CreateNodes(tc.Node("a", havingCPUs(6), tc.Zone("a")), tc.Node("b", tc.Zone("b")))
	web := tc.Pods("web", 12, takingCPUs(1), tc.SoftSpread(v1.LabelTopologyZone, 1))
	a.running("a", time.Hour, web[:5]...)
	a.running("b", time.Hour, web[5:11]...)
	a.running("a", time.Hour, tc.Pod("spare", takingCPUs(1), a.placeholder(), withGrace(placeholderGrace)))
	a.StartEvenkeel("")
	return web[11]
}

func placeholderYields(a *arena) {
	assert.Equal(a.t, []string{"spare"}, a.landAsExplained(skewedZones(a, 100), 12))
	assert.Equal(a.t, tc.Counts{"a": 6, "b": 6}, a.CountByNode(tc.App("web")))
}

func placeholderThatStays(a *arena) {
	a.CreatePods(skewedZones(a, 1))
	a.WaitBound(tc.App("web"), 12)
	assert.Len(a.t, a.victims(), 1)
	assert.Equal(a.t, tc.Counts{"a": 5, "b": 7}, a.CountByNode(tc.App("web")))
}

func notTheDaemonSetPod(a *arena) {
	a.CreateNodes(tc.Node("node", havingCPUs(2)), tc.Node("away", tc.Master()))
	web := a.replicas("web", 2)
	agents := tc.Pods("agent", 2, takingCPUs(1), tc.OwnedBy("DaemonSet", a.CreateDaemonSet(tc.DaemonSet("agent"))))
	a.running("node", time.Hour, web[0])
	a.running("node", time.Minute, agents[0])
	a.running("away", time.Hour, web[1], agents[1])
	a.StartEvenkeel("")
	assert.Equal(a.t, []string{"web-0"}, a.preemptAsExplained(takingCPUs(1)))
}

func slotUnderTheCap(a *arena) {
	a.CreateNodes(tc.Node("node", tc.Capacity(v1.ResourcePods, "300"), tc.NodeLabel(wellknown.MaxPodsLabel, "248")))
	a.running("node", time.Hour, tc.Pods("old", 247)...)
	a.running("node", time.Minute, tc.Pods("young", 3)...)
	a.StartEvenkeel("")
	assert.Equal(a.t, []string{"young-0", "young-1", "young-2"}, a.preemptAsExplained())
}
