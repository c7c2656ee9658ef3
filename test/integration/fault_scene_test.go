package integration

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/internal/testcluster/invariant"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const (
	faultSceneLabel = "scene"
	faultPoolLabel  = "pool"
	faultDefaultCap = 30
	faultLabelCap   = 8
)

// faultCluster is a cluster whose whole history goes through the invariant checker.
type faultCluster struct {
	*tc.Cluster
	t       testing.TB
	history *tc.History
	checker *invariant.Checker
}

// newFaultCluster takes a cluster with no node, pod or budget.
func newFaultCluster(t testing.TB, c *tc.Cluster) *faultCluster {
	f := &faultCluster{Cluster: c, t: t, history: c.StartHistory(), checker: invariant.New(faultDefaultCap)}
	c.StartKubelet()
	c.StartControllers(controlplane.ReplicaSets)
	return f
}

// checked returns the checker, up to date.
func (f *faultCluster) checked() *invariant.Checker {
	f.checker.Observe(f.history.Read()...)
	return f.checker
}

// settle waits until every pod that fits is bound, and fails if a promise was broken on the way.
func (f *faultCluster) settle() {
	f.t.Helper()
	f.Wait("the cluster to come to rest", func() error {
		if work := f.checked().Unfinished(); len(work) > 0 {
			return errors.New(strings.Join(work[:min(len(work), 10)], "\n"))
		}
		return nil
	})
	require.Empty(f.t, f.checker.Violations())
}

func (f *faultCluster) waitAtLeast(n int, what string, count func() int) {
	f.t.Helper()
	f.Wait(fmt.Sprintf("%d %s", n, what), func() error {
		if got := count(); got < n {
			return fmt.Errorf("there are %d", got)
		}
		return nil
	})
}

// faultClear deletes the selected budgets, workloads, pods and nodes.
func faultClear(t testing.TB, c *tc.Cluster, selector string) {
	now, selected, ns := *metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: selector}, metav1.NamespaceDefault
	require.NoError(t, c.Client.PolicyV1().PodDisruptionBudgets(ns).DeleteCollection(c.Ctx, now, selected))
	require.NoError(t, c.Client.AppsV1().ReplicaSets(ns).DeleteCollection(c.Ctx, now, selected))
	// On a loaded machine, one request for thousands of pods outlasts the API server's timeout.
	const pageSize = 200
	for range len(c.ListPods(selector)) / pageSize {
		require.NoError(t, c.Client.CoreV1().Pods(ns).DeleteCollection(c.Ctx, now, metav1.ListOptions{LabelSelector: selector, Limit: pageSize}))
	}
	require.NoError(t, c.Client.CoreV1().Pods(ns).DeleteCollection(c.Ctx, now, selected))
	require.NoError(t, c.Client.CoreV1().Nodes().DeleteCollection(c.Ctx, now, selected))
}

// faultScheduler is the real binary, behind a proxy of its own.
type faultScheduler struct {
	*binaryRun
	*faultProxy
}

// startScheduler returns once the process has filled its caches and asks for the lease. That is long,
// so that a loaded machine does not cost a leader its place.
func (f *faultCluster) startScheduler(args ...string) faultScheduler {
	proxy := newFaultProxy(f.t, f.Config)
	config := filepath.Join(f.t.TempDir(), "scheduler.yaml")
	require.NoError(f.t, os.WriteFile(config, fmt.Appendf(nil, `%sclientConnection: {kubeconfig: %q}
leaderElection: {leaseDuration: 10m, renewDeadline: 5m, retryPeriod: 250ms}
`, tc.PluginConfig("PodDensity", fmt.Sprintf("{maxPods: %d, signalAutoscaler: true}", faultDefaultCap)), proxy.kubeconfig), 0o600))
	run := binaryStart(f.t, string(buildSchedulerBinary(f.t)), append([]string{"--config", config, "--secure-port=0"}, args...)...)
	f.waitAtLeast(1, "requests for the lease", func() int { return proxy.count(faultLease, faultPassed) })
	return faultScheduler{run, proxy}
}

// kill sends SIGKILL, and shortens the lease that the process leaves behind to a second.
func (f *faultCluster) kill(s faultScheduler) {
	require.NoError(f.t, s.cmd.Process.Kill())
	<-s.exited
	require.Equal(f.t, "signal: killed", s.cmd.ProcessState.String())
	f.checked().Interrupt()
	_, err := f.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(f.Ctx, wellknown.SchedulerName,
		types.MergePatchType, []byte(`{"spec": {"leaseDurationSeconds": 1}}`), metav1.PatchOptions{})
	require.NoError(f.t, err)
}

// A faultScene presses on each promise in a pool of nodes of its own. For each unit of its size:
//
//	spread  3 nodes in 3 zones  12 pods with a hard spread by zone, 9 with one by host, 6 with a soft one
//	capped  2 nodes capped at 8 30 pods
//	full    2 nodes of 4 CPUs   a ReplicaSet of 8 that fills them, under a budget, and 5 preemptors
//
// The spread pool also has a tainted master in a fourth zone.
type faultScene struct {
	*faultCluster
	name string
	size int
	// waves are the burst, in three equal parts.
	waves [3][]*v1.Pod
}

// allowed is the number of evictions that the budget allows.
func (s *faultScene) allowed() int { return 3*s.size - 1 }

func (s *faultScene) named(suffix string) string { return s.name + "-" + suffix }

func (s *faultScene) app(suffix string) string { return tc.App(s.named(suffix)) }

func (s *faultScene) nodesIn(pool string) tc.NodeOption {
	return func(node *v1.Node) { node.Labels[faultSceneLabel], node.Labels[faultPoolLabel] = s.name, s.named(pool) }
}

func (s *faultScene) podsIn(pool string) tc.PodOption {
	return func(pod *v1.Pod) {
		tc.Label(faultSceneLabel, s.name)(pod)
		tc.NodeSelector(faultPoolLabel, s.named(pool))(pod)
	}
}

func (s *faultScene) cappedNodes(prefix string, n int) []*v1.Node {
	return tc.Nodes(s.named(prefix), n, s.nodesIn("capped"), tc.NodeLabel(wellknown.MaxPodsLabel, fmt.Sprint(faultLabelCap)))
}

// newScene creates the nodes and fills the full pool, for which a scheduler has to run.
func (f *faultCluster) newScene(name string, size int, seed uint64) *faultScene {
	s := &faultScene{faultCluster: f, name: name, size: size}
	nodes := append(s.cappedNodes("capped", 2*size), tc.Node(s.named("master"), s.nodesIn("spread"), tc.Zone("m"), tc.Master()))
	for _, zone := range []string{"a", "b", "c"} {
		nodes = append(nodes, tc.Nodes(s.named(zone), size, s.nodesIn("spread"), tc.Zone(zone))...)
	}
	f.CreateNodes(nodes...)
	// These come last, so that filling them shows that the scheduler has seen all the others.
	f.CreateNodes(tc.Nodes(s.named("full"), 2*size, s.nodesIn("full"), havingCPUs(4))...)

	guarded := tc.ReplicaSet(s.named("guarded"), int32(8*size), s.podsIn("full"), takingCPUs(1))
	_, err := f.Client.PolicyV1().PodDisruptionBudgets(guarded.Namespace).Create(f.Ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: guarded.ObjectMeta,
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: guarded.Spec.Selector, MinAvailable: new(intstr.FromInt(8*size - s.allowed()))},
	}, metav1.CreateOptions{})
	require.NoError(f.t, err)
	f.CreateReplicaSet(guarded)
	f.WaitReady(s.app("guarded"), 8*size)

	// A ReplicaSet's pods are bound by the spread plugin, with a deletion cost.
	owner := tc.OwnedBy("ReplicaSet", &metav1.ObjectMeta{Name: s.named("zonal"), UID: types.UID(s.named("zonal"))})
	for _, pods := range [][]*v1.Pod{
		tc.Pods(s.named("zonal"), 12*size, s.podsIn("spread"), tc.HardSpread(v1.LabelTopologyZone, 1), owner),
		tc.Pods(s.named("hostly"), 9*size, s.podsIn("spread"), tc.HardSpread(v1.LabelHostname, 1)),
		tc.Pods(s.named("soft"), 6*size, s.podsIn("spread"), tc.SoftSpread(v1.LabelTopologyZone, 1)),
		tc.Pods(s.named("dense"), 30*size, s.podsIn("capped")),
		tc.Pods(s.named("urgent"), 5*size, s.podsIn("full"), takingCPUs(1), f.Priority(1000)),
	} {
		for i, pod := range pods {
			s.waves[i%len(s.waves)] = append(s.waves[i%len(s.waves)], pod)
		}
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for _, wave := range s.waves {
		random.Shuffle(len(wave), func(i, j int) { wave[i], wave[j] = wave[j], wave[i] })
	}
	return s
}

// send creates a wave's pods one by one. The fewer pods wait at once, the less the checker excuses.
func (s *faultScene) send(wave int) {
	for _, pod := range s.waves[wave] {
		s.CreatePods(pod)
	}
}

func (s *faultScene) waitBudgetCounted() {
	s.waitAtLeast(s.allowed(), "evictions that the budget allows", func() int {
		pdb, err := s.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Get(s.Ctx, s.named("guarded"), metav1.GetOptions{})
		require.NoError(s.t, err)
		return int(pdb.Status.DisruptionsAllowed)
	})
}

// tainted counts the capped nodes that carry the autoscaler signal.
func (s *faultScene) tainted() (count int) {
	nodes, err := s.Client.CoreV1().Nodes().List(s.Ctx, metav1.ListOptions{LabelSelector: faultPoolLabel + "=" + s.named("capped")})
	require.NoError(s.t, err)
	for _, node := range nodes.Items {
		if slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == wellknown.FullTaint }) {
			count++
		}
	}
	return count
}

// finish settles a burst that has left the nodes as they were, which has only one right outcome.
func (s *faultScene) finish() {
	s.t.Helper()
	s.settle()
	assert.Equal(s.t, slices.Repeat([]int{4 * s.size}, 3), s.CountByLabel(s.app("zonal"), v1.LabelTopologyZone).Sorted())
	assert.Equal(s.t, slices.Repeat([]int{3}, 3*s.size), s.CountByNode(s.app("hostly")).Sorted())
	assert.Len(s.t, s.BoundPods(s.app("soft")), 6*s.size)
	assert.Equal(s.t, slices.Repeat([]int{faultLabelCap}, 2*s.size), s.CountByNode(s.app("dense")).Sorted())
	assert.Len(s.t, s.BoundPods(s.app("urgent")), s.allowed())
	assert.Len(s.t, s.BoundPods(s.app("guarded")), 8*s.size-s.allowed())
	s.waitAtLeast(2*s.size, "nodes with the autoscaler signal", s.tainted)
}
