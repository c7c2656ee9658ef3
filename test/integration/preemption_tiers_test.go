package integration

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/cli/simulate"
	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

const (
	tiersManifests = "../../manifests/tiers"
	tiersExample   = "../../examples/service-tiers"
)

func TestServiceTiers(t *testing.T) {
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return data
	}
	run := func(t *testing.T, config []byte, paths ...string) []string {
		steps, err := scenario.Load(paths, nil)
		require.NoError(t, err)
		spec, err := controlplane.Evenkeel(config)
		require.NoError(t, err)
		scheduler, err := simulate.EvenkeelWith("evenkeel", spec.Config)
		require.NoError(t, err)
		result, err := simulate.Run(t.Context(), simulate.Options{Steps: steps, Schedulers: []simulate.Scheduler{scheduler}, StepTimeout: tc.Timeout})
		require.NoError(t, err)
		return stepSummaries(result.Runs[0])
	}

	t.Run("the example displaces placeholders first and reporting second", func(t *testing.T) {
		require.Equal(t, string(read(tiersManifests+"/classes.yaml")), string(read(tiersExample+"/10-classes.yaml")))
		assert.Equal(t, []string{
			"",
			"catalog 8/0/0, checkout 6/0/0, placeholder 4/0/0, reports 6/0/0",
			"catalog 8/0/0, checkout 10/0/0, placeholder 0/4/4, reports 6/0/0",
			"catalog 8/0/0, checkout 14/0/0, placeholder 0/4/0, reports 2/4/4",
		}, run(t, nil, tiersExample))
	})
	t.Run("with the shipped configuration only critical breaks a budget", func(t *testing.T) {
		steps := run(t, read(tiersManifests+"/scheduler/config.yaml"), "testdata/tiers/node.yaml", tiersManifests, "testdata/tiers/pods")
		assert.Equal(t, []string{
			"placeholder 4/0/0, report 1/0/0",
			"placeholder 0/4/4, report 1/0/0, standard 1/0/0",
			"placeholder 0/4/0, report 1/0/0, standard 1/0/0, standard-late 0/1/0",
			"critical 1/0/0, placeholder 0/4/0, report 0/0/1, standard 1/0/0, standard-late 0/1/0",
		}, steps[3:])
	})
}
