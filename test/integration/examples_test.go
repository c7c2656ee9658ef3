package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
)

const examplesFolder = "../../examples"

func reportCLI(t *testing.T) cli {
	return cli(buildOnce(t, "evenkeel", "evenkeel.dev/evenkeel/cmd/evenkeel"))
}

func reportWorkload(t *testing.T, step report.Step, name string) report.Workload {
	t.Helper()
	for _, workload := range step.Workloads {
		if workload.Name == name {
			return workload
		}
	}
	require.Failf(t, "no such workload", "%s in %s", name, step.Name)
	return report.Workload{}
}

func TestExamples(t *testing.T) {
	tests := map[string]func(t *testing.T, evenkeel, stock report.Run){
		"tainted-masters": exampleTaintedMasters,
		"dense-node":      exampleDenseNode,
		"placeholders":    examplePlaceholders,
		"zone-outage":     exampleZoneOutage,
		"busy-node":       exampleBusyNode,
		"rollout":         exampleRollout,
		"no-duplicates":   exampleNoDuplicates,
		"fragile-shop":    exampleFragileShop,
	}
	folders, err := os.ReadDir(examplesFolder)
	require.NoError(t, err)
	for _, folder := range folders {
		if !folder.IsDir() || folder.Name() == filepath.Base(tiersExample) { // TestServiceTiers runs that one.
			continue
		}
		t.Run(folder.Name(), func(t *testing.T) {
			require.Contains(t, tests, folder.Name(), "every example needs a test")
			example := filepath.Join(examplesFolder, folder.Name())
			args := []string{"--compare", example}
			if _, err := os.Stat(example + ".config.yaml"); err == nil {
				args = append(args, "--config", example+".config.yaml")
			}
			runs := reportCLI(t).simulate(t, args...).Runs
			require.Len(t, runs, 2)
			require.Equal(t, [2]string{"evenkeel", "stock"}, [2]string{runs[0].Scheduler, runs[1].Scheduler})
			tests[folder.Name()](t, runs[0], runs[1])
		})
	}
}

func exampleTaintedMasters(t *testing.T, evenkeel, stock report.Run) {
	require.Equal(t, []string{"", "web 64/0/0"}, stepSummaries(evenkeel))
	require.Equal(t, []string{"", "web 32/32/0"}, stepSummaries(stock))
	assert.Contains(t, stock.Steps[1].Workloads[0].Reason, "didn't match pod topology spread constraints")
	assert.Equal(t, []report.Spread{
		{TopologyKey: "kubernetes.io/hostname", WhenUnsatisfiable: "DoNotSchedule", MaxSkew: 2, Skew: 0, Domains: 16},
	}, stock.Steps[1].Workloads[0].Spread, "the masters are no domains, whichever scheduler ran")
	assert.LessOrEqual(t, evenkeel.Steps[1].Workloads[0].Spread[0].Skew, 2)
}

func exampleDenseNode(t *testing.T, evenkeel, stock report.Run) {
	require.Equal(t, []string{"", "api 110/90/0"}, stepSummaries(evenkeel))
	require.Equal(t, []string{"", "api 200/0/0"}, stepSummaries(stock))
	assert.Contains(t, evenkeel.Steps[1].Workloads[0].Reason, "pod cap of 110")
	assert.Equal(t, [2]int{110, 234}, [2]int{evenkeel.Steps[1].Nodes[0].Cap, stock.Steps[1].Nodes[0].Cap})
}

func exampleBusyNode(t *testing.T, evenkeel, stock report.Run) {
	for _, run := range []report.Run{evenkeel, stock} {
		require.Equal(t, []string{"encoder 2/0/0", "encoder 2/0/0, web 12/0/0"}, stepSummaries(run), run.Scheduler)
	}
	busy := func(run report.Run) report.Node { return run.Steps[1].Nodes[0] }
	assert.Equal(t, 2, busy(evenkeel).Pods)
	assert.Equal(t, &report.Usage{CPUPercent: 93, MemoryPercent: 25}, busy(evenkeel).Usage)
	assert.Greater(t, busy(stock).Usage.CPUPercent, 100)
}

func examplePlaceholders(t *testing.T, evenkeel, stock report.Run) {
	for _, run := range []report.Run{evenkeel, stock} {
		require.Equal(t, []string{
			"backend 40/0/0",
			"backend 40/0/0, placeholder 0/12/0",
			"backend 40/0/0, placeholder 12/0/0",
			"backend 52/0/0, placeholder 0/12/12",
		}, stepSummaries(run), run.Scheduler)
		backend, placeholder := run.Steps[3].Workloads[0], run.Steps[3].Workloads[1]
		assert.Equal(t, []report.PodCount{{WorkloadID: backend.WorkloadID, Pods: 12}}, placeholder.PreemptedBy, run.Scheduler)
		assert.Equal(t, [2]bool{false, true}, [2]bool{backend.Placeholder, placeholder.Placeholder})
	}
}

func exampleZoneOutage(t *testing.T, evenkeel, stock report.Run) {
	const before = "api 18/0/0, placeholder 18/0/0, web 18/0/0"
	require.Equal(t, []string{"", before, "api 18/0/0, placeholder 0/18/12, web 18/0/0"}, stepSummaries(evenkeel))
	assert.Equal(t, []report.Spread{
		{TopologyKey: "topology.kubernetes.io/zone", WhenUnsatisfiable: "DoNotSchedule", MaxSkew: 1, Skew: 0, Domains: 2},
	}, reportWorkload(t, evenkeel.Steps[2], "web").Spread)

	require.Equal(t, before, stepSummaries(stock)[1])
	assert.Equal(t, 6, reportWorkload(t, stock.Steps[2], "web").Pending)
	assert.Equal(t, 18, reportWorkload(t, stock.Steps[2], "api").Bound)
}

// The stock scheduler's skew is a matter of chance, so only Evenkeel's is asserted.
func exampleRollout(t *testing.T, evenkeel, stock report.Run) {
	for _, run := range []report.Run{evenkeel, stock} {
		require.Equal(t, []string{"", "web 30/0/0", "web 30/0/0", "web 12/0/0"}, stepSummaries(run), run.Scheduler)
	}
	for _, step := range evenkeel.Steps[1:] {
		inZone := map[string]int{}
		for _, node := range step.Nodes {
			inZone[node.Zone] += node.Pods
		}
		third := step.Workloads[0].Bound / 3
		assert.Equal(t, map[string]int{"a": third, "b": third, "c": third}, inZone, step.Name)
		assert.Zero(t, step.Workloads[0].Spread[0].Skew, step.Name)
	}
}

func exampleNoDuplicates(t *testing.T, evenkeel, stock report.Run) {
	const tenant = "tenant 4/0/0"
	for _, run := range []report.Run{evenkeel, stock} {
		require.Equal(t, []string{tenant, tenant + ", web 18/0/0", tenant + ", web 18/0/0", tenant + ", web 12/0/0"}, stepSummaries(run), run.Scheduler)
	}
	mostOnANode := func(step report.Step) (most int) {
		for _, node := range step.Nodes {
			for _, count := range node.Workloads {
				most = max(most, count.Pods)
			}
		}
		return most
	}
	for _, step := range evenkeel.Steps[1:] {
		assert.Equal(t, reportWorkload(t, step, "web").Bound/len(step.Nodes), mostOnANode(step), step.Name)
	}
	assert.Greater(t, mostOnANode(stock.Steps[1]), 3)
}
