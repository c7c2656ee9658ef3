package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/test/twins"
	"evenkeel.dev/evenkeel/test/twins/live"
)

// TestTwins runs the first few seeds of `make twins`.
func TestTwins(t *testing.T) {
	tc.ShowLogsOnFailure(t)
	cluster, err := live.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Stop()) })

	for seed := uint64(1); seed <= 4; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			// Only losses matter here, so a win is not repeated.
			result, err := twins.Judge{Run: cluster.Run, LossRounds: 8, WinRounds: 1}.Compare(t.Context(), twins.Generate(seed))
			require.NoError(t, err)
			assert.NotEqual(t, twins.UnlistedLoss, result.Verdict(), result)
		})
	}

	t.Run("a scheduler that does worse loses", func(t *testing.T) {
		judge := twins.Judge{Run: cluster.Run, LossRounds: 2, Settings: []twins.Setting{{Plugin: "PodDensity", Arg: "maxPods", Value: "1"}}}
		result, err := judge.Compare(t.Context(), twins.Life{
			Nodes:     []twins.Node{{Name: "a0", Zone: "a", CPUs: 4}},
			Workloads: []twins.Workload{{Name: "web", Kind: twins.Deployment, Replicas: 3}},
			Events:    []twins.Event{{Kind: twins.Deploy, Workload: "web"}},
		})
		require.NoError(t, err)
		assert.Equal(t, "seed 0: unlisted loss; Pending: stock [0 0], Evenkeel [2 2] (UNLISTED)", result.Headline())
	})
}
