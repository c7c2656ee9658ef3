package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/test/twins"
	"evenkeel.dev/evenkeel/test/twins/live"
)

// TestTwins runs a few short seeds of `make twins`: a config that packs, the default, and listed constraints.
func TestTwins(t *testing.T) {
	tc.ShowLogsOnFailure(t)
	cluster, err := live.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Stop()) })

	for _, seed := range []uint64{1, 9, 17} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			// Only losses matter here, so a win is not repeated.
			result, err := twins.Judge{Run: cluster.Run, LossRounds: 8, WinRounds: 1}.Compare(t.Context(), twins.Generate(seed))
			require.NoError(t, err)
			assert.NotEqual(t, twins.UnlistedLoss, result.Verdict(), result)
		})
	}

	// With claimWait off, a StatefulSet that is made during a drain keeps its volumes in the other zones.
	t.Run("a scheduler that does worse loses", func(t *testing.T) {
		judge := twins.Judge{Run: cluster.Run, LossRounds: 1, Settings: []twins.Setting{{Plugin: "TaintAwareSpread", Arg: "claimWait", Value: `"0s"`}}}
		result, err := judge.Compare(t.Context(), twins.Life{
			Nodes: []twins.Node{{Name: "a0", Zone: "a", CPUs: 4}, {Name: "b1", Zone: "b", CPUs: 4}},
			Workloads: []twins.Workload{{
				Name: "db", Kind: twins.StatefulSet, Replicas: 2, Volume: twins.Zonal, Parallel: true,
				Spread: []twins.Constraint{{Key: v1.LabelTopologyZone, MaxSkew: 1, Hard: true}},
			}},
			Events: []twins.Event{{Kind: twins.Drain, Nodes: []string{"b1"}, During: []twins.Event{{Kind: twins.Deploy, Workload: "db"}}}},
		})
		require.NoError(t, err)
		assert.Equal(t, "seed 0: unlisted loss; skew beyond maxSkew: stock [0], Evenkeel [1] (UNLISTED)", result.Headline())
	})

	// Stock leaves half of web Pending for the control plane's sake, and batch gets that room. The remedy
	// relies on how Evenkeel treats a joining node, so only a real scheduler can test it.
	t.Run("a loss for a tainted domain is credited to it", func(t *testing.T) {
		result, err := twins.Judge{Run: cluster.Run, LossRounds: 1}.Compare(t.Context(), twins.Life{
			Nodes: []twins.Node{{Name: "a0", Zone: "a", CPUs: 4}, {Name: "control-plane", Zone: "a", CPUs: 4, ControlPlane: true}},
			Workloads: []twins.Workload{
				{Name: "web", Kind: twins.Deployment, Replicas: 2, MilliCPU: 2000, Spread: []twins.Constraint{{Key: v1.LabelHostname, MaxSkew: 1, Hard: true}}},
				{Name: "batch", Kind: twins.Deployment, Replicas: 2, MilliCPU: 1000},
			},
			Events: []twins.Event{{Kind: twins.Deploy, Workload: "web"}, {Kind: twins.Deploy, Workload: "batch"}},
		})
		require.NoError(t, err)
		assert.Equal(t, "seed 0: listed loss; Pending: stock [1], Evenkeel [2] (a tainted domain is left out)", result.Headline())
	})
}
