package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

const (
	// burstSize makes 1,922 pods on 218 nodes.
	burstSize = 31
	// burstChurnRounds is how often pods and nodes are replaced while the API server is slow.
	burstChurnRounds = 5
	// burstBindsPerRound keeps the faults going. Preemptors come first in the queue, so the faults would
	// otherwise end before most other pods have had their turn.
	burstBindsPerRound = 100
	// burstHeapShare is how much of the heap's growth may stay. Go's maps keep their size when emptied.
	burstHeapShare = 0.2
)

// BenchmarkBurst is `make burst`. It is a benchmark so that `make test` compiles it, and does not run it.
func BenchmarkBurst(b *testing.B) {
	f := newFaultCluster(b, tc.New(b))
	f.StartControllers(controlplane.Disruption)
	sched, probe := soakStartScheduler(b, f)
	measure := func(when string, sample soakSample) soakSample {
		b.Logf("%-8s heap %.1f MiB: events %.1f, histograms %.1f, the rest %.1f; %d goroutines", when,
			soakMiB(sample.heap), soakMiB(sample.events), soakMiB(sample.histograms), soakMiB(sample.rest()), sample.goroutines)
		return sample
	}

	// The scheduler's snapshot, and the indexes made from it, hold on to deleted pods until the next
	// cycle. So a small scene comes before both of the samples that are compared.
	smallScene := func(name string) {
		s := f.newScene(name, 1, 1)
		s.waitBudgetCounted()
		f.CreatePods(slices.Concat(s.waves[:]...)...)
		s.finish()
		faultClear(b, f.Cluster, "")
	}
	defer burstSaveHeapIfFailed(b, probe)

	smallScene("before")
	before := measure("before", soakMeasure(b, probe))

	s := f.newScene("burst", burstSize, 1)
	s.waitBudgetCounted()
	binds := func() int { return sched.count(faultBind, faultPassed) }
	bindsBefore := binds()
	first := f.CreatePods(s.waves[0]...)
	sched.delay.Store(int64(time.Second))
	parts := slices.Collect(slices.Chunk(s.waves[1], len(s.waves[1])/burstChurnRounds+1))
	for round, part := range parts {
		sent := binds()
		sched.stallWatches(2 * time.Second)
		second := f.CreatePods(part...)
		s.churn(round, slices.Concat(first[20*round:][:20], second[:20]))
		f.waitAtLeast(max(sent+1, bindsBefore+(round+1)*burstBindsPerRound), "binds through the slow API server", binds)
	}
	require.Positive(b, f.checked().Pending(), "the burst was over before the faults")
	b.Logf("%d binds were sent by the end of the faults", binds()-bindsBefore)
	f.CreatePods(s.waves[2]...)
	sched.delay.Store(0)

	// The checker's search for a pod that fits is slow while hundreds with a hard spread wait.
	for _, app := range []string{"zonal", "hostly", "soft"} {
		f.WaitBound(s.app(app), len(f.ListPods(s.app(app))))
	}
	s.settle()
	assert.GreaterOrEqual(b, len(f.BoundPods(s.app("dense"))), 2*burstSize*faultLabelCap)
	assert.Len(b, f.BoundPods(s.app("urgent")), s.allowed())
	b.Logf("%d binds and %d evictions were checked", f.checker.Binds, f.checker.Evictions)
	full := measure("at rest", soakMeasure(b, probe))

	faultClear(b, f.Cluster, "")
	measure("emptied", soakMeasure(b, probe))
	smallScene("after")
	var after soakSample
	f.Wait("the scheduler's memory to come down", func() error {
		after = soakMeasure(b, probe)
		if kept := after.rest() - before.rest(); float64(kept) > burstHeapShare*float64(full.rest()-before.rest()) ||
			after.goroutines > before.goroutines+soakGoroutineMargin {
			return fmt.Errorf("it has %.1f MiB and %d goroutines more than before", soakMiB(kept), after.goroutines-before.goroutines)
		}
		return nil
	})
	measure("after", after)
	sched.stop(b)
	b.ReportMetric(0, "ns/op")
}

func burstSaveHeapIfFailed(b *testing.B, probe rest.Interface) {
	if !b.Failed() {
		return
	}
	profile, err := probe.Get().AbsPath("/debug/pprof/heap").Param("debug", "1").DoRaw(b.Context())
	require.NoError(b, err)
	path := filepath.Join(binaryRoot, "bin", "burst.heap")
	require.NoError(b, os.WriteFile(path, profile, 0o600))
	b.Log("the scheduler's heap profile is in", path)
}

// churn deletes pods, bound or not, replaces a node of two pools, and cordons another.
func (s *faultScene) churn(round int, doomed []*v1.Pod) {
	for _, pod := range doomed {
		s.DeletePod(pod, 0)
	}
	for _, name := range []string{fmt.Sprint("a-", round), fmt.Sprint("capped-", round)} {
		require.NoError(s.t, s.Client.CoreV1().Nodes().Delete(s.Ctx, s.named(name), metav1.DeleteOptions{}))
	}
	s.UpdateNode(s.named(fmt.Sprint("b-", round)), tc.Cordoned())
	s.CreateNodes(tc.Node(s.named(fmt.Sprint("a-new-", round)), s.nodesIn("spread"), tc.Zone("a")))
	s.CreateNodes(s.cappedNodes(fmt.Sprint("capped-new-", round), 1)...)
}
