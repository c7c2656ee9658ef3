package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
)

func TestReportDescribesTheCluster(t *testing.T) {
	run := reportCLI(t).simulate(t, "--config", "testdata/report-config.yaml", "testdata/report").Runs[0]
	require.Equal(t, []string{
		"batch 1/0/0, web 5/0/0",
		"batch 0/0/1, web 5/0/0, urgent 1/0/0",
		"cache 1/0/0, web 5/0/0, urgent 1/0/0",
	}, stepSummaries(run))
	batch := report.WorkloadID{Namespace: "default", Name: "batch", Kind: "Pod"}
	web := report.WorkloadID{Namespace: "default", Name: "web", Kind: "Deployment"}
	urgent := report.WorkloadID{Namespace: "shop", Name: "urgent", Kind: "Pod"}

	assert.Equal(t, []report.Node{
		{Name: "a", Zone: "a", Pods: 5, Cap: 110, Workloads: []report.PodCount{{WorkloadID: web, Pods: 4}, {WorkloadID: batch, Pods: 1}}},
		{Name: "b", Zone: "b", Pods: 1, Cap: 110, Workloads: []report.PodCount{{WorkloadID: web, Pods: 1}}},
		{Name: "c", Zone: "c", Cap: 7, Cordoned: true, Taints: []string{"team=data:NoSchedule"}},
	}, run.Steps[0].Nodes)
	assert.Equal(t, []report.Spread{
		{TopologyKey: "topology.kubernetes.io/zone", WhenUnsatisfiable: "ScheduleAnyway", MaxSkew: 1, Skew: 3, Domains: 2},
	}, reportWorkload(t, run.Steps[0], "web").Spread)

	assert.Equal(t, []report.Victim{
		{Pod: report.Pod{Name: "batch", Workload: batch}, Node: "a", By: &report.Pod{Name: "urgent", Workload: urgent}},
	}, run.Steps[1].Victims)
	assert.Equal(t, []report.PodCount{{WorkloadID: urgent, Pods: 1}}, reportWorkload(t, run.Steps[1], "batch").PreemptedBy)
	assert.Empty(t, run.Steps[2].Victims)

	assert.Equal(t, []report.Spread{
		{TopologyKey: "kubernetes.io/hostname", WhenUnsatisfiable: "ScheduleAnyway", MaxSkew: 4, Skew: 1, Domains: 2},
	}, reportWorkload(t, run.Steps[2], "cache").Spread)
	assert.Empty(t, reportWorkload(t, run.Steps[2], "urgent").Spread)
}
