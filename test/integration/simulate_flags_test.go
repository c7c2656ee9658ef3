package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

const simulateNode = `{apiVersion: v1, kind: Node, metadata: {name: a}, status: {capacity: {cpu: "4", memory: 8Gi}}}`

func simulateDeployment(name string, replicas int32) *appsv1.Deployment {
	deployment := tc.Deployment(name, replicas, tc.SchedulerName(v1.DefaultSchedulerName))
	deployment.APIVersion, deployment.Kind = "apps/v1", "Deployment"
	return deployment
}

func simulateFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (c cli) testVolumes(t *testing.T) {
	run := c.simulate(t, "testdata/simulate/volumes").Runs[0]
	require.Equal(t, []string{
		"db 2/0/0, local 1/0/0, scratch 2/0/0, typo 0/1/0",
		"db 1/1/0, local 1/0/0, scratch 2/0/0, typo 0/1/0",
	}, stepSummaries(run))
	assert.Equal(t, []string{
		"volume claims: 1 bound to a volume of the input, 1 given a new volume that any node can use, " +
			"6 given a new volume that keeps its pod to its zone or node",
		"volume claims: the input lacks the StorageClass, so volumes are made where the pod lands, for: gp3, the default class",
	}, run.Steps[0].Notes)
	assert.Contains(t, run.Steps[0].Workloads[3].Reason, `persistentvolumeclaim "gone" not found`)
	assert.Contains(t, run.Steps[1].Workloads[0].Reason, "didn't match PersistentVolume's node affinity")
}

func (c cli) testTwoConfigs(t *testing.T) {
	config := func(name, args string) string {
		return simulateFile(t, name, tc.PluginConfig("PodDensity", "{"+args+"}"))
	}
	web, err := json.Marshal(simulateDeployment("web", 6))
	require.NoError(t, err)
	run := c.command(t, simulateNode+"\n---\n"+string(web), "simulate", "-", "-o", "json", "--fail-on-pending", "--startup-delay", "500ms",
		"--config", config("slow.yaml", "maxStarting: 2"), "--config", config("small.yaml", "maxPods: 4"))
	run.finish(t, 1)
	assert.Equal(t, "evenkeel: 2 pod(s) are pending under small.yaml after the last step\n", run.stderr.String())

	var result report.Report
	require.NoError(t, json.Unmarshal([]byte(run.stdout.String()), &result))
	slow, small := result.Runs[0], result.Runs[1]
	assert.Equal(t, "slow.yaml", slow.Scheduler)
	assert.Equal(t, []string{"web 6/0/0"}, stepSummaries(slow))
	assert.Contains(t, []int{1, 2}, slow.Steps[0].Nodes[0].PeakStarting)
	assert.Contains(t, strings.Join(slow.Steps[0].Notes, "\n"), "were starting at once")
	assert.Equal(t, 4, small.Steps[0].Nodes[0].Cap)
}

func (c cli) testTimeout(t *testing.T) {
	web, err := json.Marshal(simulateDeployment("web", 1))
	require.NoError(t, err)
	run := c.command(t, string(web), "simulate", "-o", "json", "--startup-delay", "1h", "--timeout", "6s", simulateFile(t, "node.yaml", simulateNode), "-")
	run.finish(t, 2)
	assert.Regexp(t, `not quiet under evenkeel after 6s .*Pod default/web-\S+ is starting.*pods of Deployment default/web\n$`, run.stderr.String())
	var result report.Report
	require.NoError(t, json.Unmarshal([]byte(run.stdout.String()), &result))
	require.Len(t, result.Runs[0].Steps, 1, "the step that ended is reported")
}
