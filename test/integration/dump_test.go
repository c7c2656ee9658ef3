package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/cli/scenario"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

// testDumps reads what kubectl's own code writes. The nodes have no address, so each log holds an error.
func (c cli) testDumps(t *testing.T) {
	source := tc.New(t)
	source.StartControllers()
	source.StartKubelet()
	source.StartStock()
	source.CreateNodes(tc.Nodes("node", 3)...)
	source.CreateDeployment(simulateDeployment("web", 6))
	source.CreateDaemonSet(tc.DaemonSet("agent", tc.SchedulerName(v1.DefaultSchedulerName)))
	source.WaitReady("", 6+3)
	source.CreatePods(tc.Pod("stray", tc.SchedulerName("nobody")))
	dir := t.TempDir()
	auditShell(t, source.Kubeconfig(), "cd "+dir+`
		for format in json yaml; do
			kubectl cluster-info dump -A -o $format --output-directory folder-$format
			kubectl cluster-info dump -A -o $format > stream-$format
		done`)
	stream, err := os.ReadFile(filepath.Join(dir, "stream-yaml"))
	require.NoError(t, err)
	require.Contains(t, string(stream), "==== START logs for container")

	folder := filepath.Join(dir, "folder-json")
	run := c.simulate(t, folder).Runs[0]
	require.Equal(t, []string{"agent 3/0/0, stray 1/0/0, web 6/0/0"}, stepSummaries(run))

	output := func(args ...string) string {
		command := c.command(t, "", args...)
		command.finish(t, 0)
		return command.stdout.String()
	}
	var firstAudit string
	for _, name := range []string{"folder-json", "folder-yaml", "stream-json", "stream-yaml"} {
		path := filepath.Join(dir, name)
		steps, err := scenario.Load([]string{path}, nil)
		require.NoError(t, err)
		require.Len(t, steps, 1, name)
		assert.Len(t, steps[0].Snapshot.Pods, 10, name)
		assert.Contains(t, steps[0].Notes[0], "saves no disruption budgets", name)

		audit := output("audit", "-f", path, "--fail-on", "never", "--taken-at", "2100-01-01T00:00:00Z")
		if firstAudit == "" {
			firstAudit = audit
		}
		assert.Equal(t, firstAudit, audit, name)
		assert.Contains(t, output("explain", "stray", "--all", "-f", path), "node-2", name)
	}
	assert.Contains(t, firstAudit, "stray")
}

func (c cli) testNothingFound(t *testing.T) {
	for _, args := range [][]string{{"simulate", "-"}, {"audit", "-f", "-"}, {"explain", "web", "-f", "-"}} {
		run := c.command(t, "{apiVersion: v1, kind: List, items: []}", args...)
		run.finish(t, 2)
		assert.Contains(t, run.stderr.String(), "standard input: found no node, pod, workload", args[0])
	}
}
