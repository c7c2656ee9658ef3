package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/controlplane/kubelet"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

// In these cases the node lacks CPU, so PodDensity is asked only in preemption's dry runs.
func TestPreemptorIsWokenWhenDensityAllows(t *testing.T) {
	runInArenas(t, []arenaCase{
		{"the cap's label is raised", func(a *arena) {
			a.blockByDensity("{}", "pod cap of 1", cappedAt(1))
			a.UpdateNode("node", cappedAt(2))
			assert.Equal(a.t, []string{"victim"}, a.land(tc.App("preemptor"), 1))
		}},
		{"a label selects a rule that reserves less", func(a *arena) {
			a.blockByDensity("{reserved: {cpu: 500m}, rules: [{nodeSelector: {matchLabels: {pool: lean}}, reserved: {cpu: 0}}]}", "PodDensity reserved")
			a.UpdateNode("node", tc.NodeLabel("pool", "lean"))
			assert.Equal(a.t, []string{"victim"}, a.land(tc.App("preemptor"), 1))
		}},
		{"the node's capacity grows", func(a *arena) {
			a.running("node", time.Hour, tc.Pod("idle", takingCPUs(0), a.preemptor))
			a.blockByDensity("{podsPerCore: 1}", "pod cap of 2")
			node := a.GetNode("node")
			node.Status.Capacity[v1.ResourceCPU] = resource.MustParse("3")
			_, err := a.Client.CoreV1().Nodes().UpdateStatus(a.Ctx, node, metav1.UpdateOptions{})
			require.NoError(a.t, err)
			assert.Equal(a.t, []string{"victim"}, a.land(tc.App("preemptor"), 1))
		}},
		{"a hold ends with its DaemonSet", func(a *arena) {
			a.CreateDaemonSet(tc.DaemonSet("agent", a.preemptor))
			a.blockByDensity("{}", "for DaemonSet pods", cappedAt(2))
			require.NoError(a.t, a.Client.AppsV1().DaemonSets(metav1.NamespaceDefault).Delete(a.Ctx, "agent", metav1.DeleteOptions{}))
			assert.Equal(a.t, []string{"victim"}, a.land(tc.App("preemptor"), 1))
		}},
		{"a budget suffices under a higher cap", budgetSufficesUnderHigherCap},
		{"a start-up slot comes free", startUpSlotComesFree},
	})
}

// blockByDensity returns once a preemptor has found that evicting the pod "victim" would not help.
func (a *arena) blockByDensity(args, reason string, options ...tc.NodeOption) {
	a.CreateNodes(tc.Node("node", append([]tc.NodeOption{havingCPUs(2)}, options...)...))
	a.running("node", time.Hour, tc.Pod("victim", takingCPUs(1)), tc.Pod("peer", takingCPUs(1), a.preemptor))
	startDensity(a.Cluster, args)
	message := a.WaitUnschedulable(a.CreatePods(tc.Pod("preemptor", takingCPUs(1), a.preemptor))[0], reason)
	require.Contains(a.t, message, "0/1 nodes are available: 1 Insufficient cpu.")
}

func budgetSufficesUnderHigherCap(a *arena) {
	a.CreateNodes(tc.Node("node", havingCPUs(2), cappedAt(1)))
	a.running("node", time.Hour, tc.Pods("web", 2, takingCPUs(1))...)
	a.budget("web", 1)
	a.countBudget(1)
	a.StartEvenkeel("")
	a.WaitUnschedulable(a.CreatePods(tc.Pod("preemptor", takingCPUs(1), a.preemptor))[0], "allows too few evictions")
	a.UpdateNode("node", cappedAt(2))
	assert.Len(a.t, a.land(tc.App("preemptor"), 1), 1)
}

func startUpSlotComesFree(a *arena) {
	a.CreateNodes(tc.Node("node", havingCPUs(2)))
	a.running("node", time.Hour, tc.Pod("victim", takingCPUs(1)))
	k := a.StartHeldKubelet(kubelet.Hold{Starting: func(pod *v1.Pod) bool { return pod.Name == "slow" }})
	a.CreatePods(tc.Pod("slow", tc.OnNode("node"), takingCPUs(1), a.preemptor))
	startDensity(a.Cluster, "{maxStarting: 1}")
	pod := a.CreatePods(tc.Pod("preemptor", takingCPUs(1), a.preemptor))[0]
	a.WaitUnschedulable(pod, "waiting for pods to start on node node")
	k.SetHold(kubelet.Hold{})
	a.WaitPodBound(pod)
}
