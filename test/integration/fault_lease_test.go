package integration

import (
	"strconv"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

// faultFullList is in the log of a new leader that had to list every pod.
const faultFullList = "listing all pods instead"

func faultOnlyOn(node string) tc.PodOption { return tc.NodeSelector(v1.LabelHostname, node) }

// contestNode has a leader choose four pods for the node "capped", and then creates four rivals that a
// new leader would take first. The proxy holds the leader's binds.
func (f *faultCluster) contestNode(leader faultScheduler, class string) {
	f.CreateNodes(tc.Node("capped", cappedAt(4)))
	f.CreatePods(tc.Pods("chosen", 4, faultOnlyOn("capped"))...)
	f.waitAtLeast(4, "binds in flight", func() int { return leader.count(faultBind, faultHeld) })
	ahead := f.CreatePriorityClass(&schedulingv1.PriorityClass{
		ObjectMeta: metav1.ObjectMeta{Name: class}, Value: 1, PreemptionPolicy: new(v1.PreemptNever),
	})
	f.CreatePods(tc.Pods("rival", 4, faultOnlyOn("capped"), ahead)...)
}

// failOverToLaggard kills a leader that has filled a node, while the standby still sees it empty.
// It returns the standby's log.
func (f *faultCluster) failOverToLaggard(endWatches bool, args ...string) string {
	leader := f.startScheduler(args...)
	leader.hold(faultBind)
	f.contestNode(leader, "ahead-"+strconv.FormatBool(endWatches))
	standby := f.startScheduler(args...)
	// A cluster with fewer pods is read in one request.
	f.CreatePods(tc.Pods("padding", 500, tc.SchedulerName("none"), faultOnlyOn("none"))...)
	standby.stallWatches(tc.Timeout)
	standby.endWatches.Store(endWatches)
	leader.release()
	f.WaitBound(tc.App("chosen"), 4)
	f.kill(leader)

	f.waitAtLeast(1, "writes of the new leader", standby.writes)
	renewals := func() int { return standby.count(faultLease, faultPassed) }
	f.waitAtLeast(renewals()+8, "renewals of the lease", renewals)
	assert.Zero(f.t, standby.count(faultBind, faultPassed), "it binds nothing while it lags")
	standby.endWatches.Store(false)
	standby.stallWatches(0)

	f.CreateNodes(tc.Node("spare"))
	f.WaitPodBound(f.CreatePods(tc.Pod("later", faultOnlyOn("spare")))[0])
	f.settle()
	return standby.log()
}

// Before Kubernetes 1.36, an informer's store does not know its resource version.
func faultFailoverWithoutStoreVersion(f *faultCluster) {
	assert.NotContains(f.t, f.failOverToLaggard(false, "--emulated-version=1.34"), faultFullList)
}

func faultFailoverWithoutReplay(f *faultCluster) {
	assert.Contains(f.t, f.failOverToLaggard(true), faultFullList)
}

func faultLeaderIsPaused(f *faultCluster) {
	leader := f.startScheduler("--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s")
	leader.hold(faultBind, faultEviction)

	// The budget allows the eviction of one of two pods, and the leader has chosen the first.
	f.CreateNodes(tc.Nodes("full", 2, havingCPUs(1))...)
	f.CreatePods(
		tc.Pod("guarded-0", tc.InApp("guarded"), tc.OnNode("full-0"), takingCPUs(1)),
		tc.Pod("guarded-1", tc.InApp("guarded"), tc.OnNode("full-1"), takingCPUs(1)))
	_, err := f.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Create(f.Ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "guarded"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{tc.AppLabel: "guarded"}}, MinAvailable: new(intstr.FromInt32(1)),
		},
	}, metav1.CreateOptions{})
	require.NoError(f.t, err)
	f.StartControllers(controlplane.Disruption)
	f.CreatePods(tc.Pod("preemptor", faultOnlyOn("full-0"), takingCPUs(1), f.Priority(1000)))
	f.waitAtLeast(1, "evictions in flight", func() int { return leader.count(faultEviction, faultHeld) })
	f.contestNode(leader, "ahead-of-paused")

	require.NoError(f.t, leader.cmd.Process.Signal(syscall.SIGSTOP))
	urgent := f.CreatePods(tc.Pod("urgent", faultOnlyOn("full-1"), takingCPUs(1), f.Priority(2000)))[0]
	f.startScheduler()
	f.WaitBound(tc.App("rival"), 4)
	f.WaitPodBound(urgent)

	// The API server turns the requests away, which has the leader send them again when it resumes.
	leader.busy.Store(true)
	leader.release()
	require.NoError(f.t, leader.cmd.Process.Signal(syscall.SIGCONT))
	assert.Equal(f.t, 1, leader.waitExit(f.t))
	assert.Zero(f.t, leader.count(faultBind, faultPassed)+leader.count(faultEviction, faultPassed))
	f.settle()
	assert.Len(f.t, f.BoundPods(tc.App("guarded")), 1)
}
