package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
)

const neverQuiet = "testdata/simulate/never-quiet.yaml"

// cli is the path of a freshly built evenkeel.
type cli string

// cliRun is one run of it, with a temporary directory of its own.
type cliRun struct {
	*exec.Cmd
	tmp            string
	stdout, stderr strings.Builder
}

func (c cli) command(t *testing.T, stdin string, args ...string) *cliRun {
	// t.TempDir would be too long for a socket, and that is a case of its own.
	tmp, err := os.MkdirTemp("", "cli")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(tmp)) })
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte("reading this file is an error"), 0o600))

	run := &cliRun{Cmd: exec.CommandContext(t.Context(), string(c), args...), tmp: tmp}
	run.Env = []string{"TMPDIR=" + tmp, "HOME=" + tmp, "KUBECONFIG=" + kubeconfig}
	run.Stdin, run.Stdout, run.Stderr = strings.NewReader(stdin), &run.stdout, &run.stderr
	return run
}

// finish waits for the exit status, and checks that no file is left.
func (r *cliRun) finish(t *testing.T, wantStatus int) {
	t.Helper()
	if r.Process == nil {
		require.NoError(t, r.Start())
	}
	err := r.Wait()
	require.Equal(t, wantStatus, r.ProcessState.ExitCode(), "%v: %s", err, &r.stderr)
	left, err := os.ReadDir(r.tmp)
	require.NoError(t, err)
	require.Empty(t, left)
}

func (c cli) simulate(t *testing.T, args ...string) report.Report {
	t.Helper()
	run := c.command(t, "", append([]string{"simulate", "-o", "json"}, args...)...)
	run.finish(t, 0)
	require.Empty(t, run.stderr.String())
	var result report.Report
	require.NoError(t, json.Unmarshal([]byte(run.stdout.String()), &result))
	return result
}

// stepSummaries gives each step as "name bound/pending/preempted" for each workload.
func stepSummaries(run report.Run) []string {
	var steps []string
	for _, step := range run.Steps {
		var workloads []string
		for _, w := range step.Workloads {
			workloads = append(workloads, fmt.Sprintf("%s %d/%d/%d", w.Name, w.Bound, w.Pending, w.Preempted))
		}
		steps = append(steps, strings.Join(workloads, ", "))
	}
	return steps
}

func TestCLI(t *testing.T) {
	binary := cli(buildOnce(t, "evenkeel", "evenkeel.dev/evenkeel/cmd/evenkeel"))

	t.Run("later steps change, drain and delete", binary.testChanges)
	t.Run("pods before any node", func(t *testing.T) {
		const example = "../../examples/dense-node/"
		run := binary.simulate(t, "--timeout=2m", example+"20-app.yaml", example+"10-node.yaml").Runs[0]
		require.Equal(t, []string{"api 0/200/0", "api 110/90/0"}, stepSummaries(run))
		assert.Contains(t, run.Steps[0].Workloads[0].Reason, "no nodes available")
	})
	t.Run("a snapshot's pods stay put", binary.testSnapshotsStayPut)
	t.Run("what-ifs on a snapshot", binary.testWhatIfs)
	t.Run("replace", binary.testReplace)
	t.Run("from a cluster", binary.testFromCluster)
	t.Run("dumps", binary.testDumps)
	t.Run("nothing found", binary.testNothingFound)
	t.Run("losses", binary.testLosses)
	t.Run("the same config for stock", binary.testSameConfig)
	t.Run("scheduler names in a kept cluster", binary.testKeptSchedulerNames)
	t.Run("volumes", binary.testVolumes)
	t.Run("two configs", binary.testTwoConfigs)
	t.Run("timeout", binary.testTimeout)
	t.Run("errors", binary.testErrors)
	t.Run("an awkward temporary directory", binary.testAwkwardTempDir)
	t.Run("signals", binary.testSignals)
	t.Run("version", func(t *testing.T) {
		run := binary.command(t, "", "version")
		run.finish(t, 0)
		require.Regexp(t, `^evenkeel \S+\n$`, run.stdout.String())
	})
}

func (c cli) testChanges(t *testing.T) {
	run := c.simulate(t, "testdata/simulate/changes").Runs[0]
	require.Equal(t, []string{
		"agent 3/0/0, train 0/2/0, db 3/0/0, web 3/0/0",
		"agent 3/0/0, train 2/0/0, db 3/0/0, web 6/0/0",
		"agent 3/0/0, train 2/0/0, db 3/0/0, web 6/0/0",
		"agent 2/0/0, db 3/0/0, web 6/0/0",
	}, stepSummaries(run))
	assert.Contains(t, run.Steps[0].Workloads[1].Reason, "didn't match Pod's node affinity/selector")
	assert.Equal(t, 50, run.Steps[1].Nodes[0].Cap)

	drained := run.Steps[2]
	assert.Equal(t, 2, drained.Nodes[1].Pods, "the agent, and the pod that the budget protects")
	require.Len(t, drained.Notes, 1)
	assert.Contains(t, drained.Notes[0], "shop/db on node-1: The disruption budget db needs 3 healthy pods")
	assert.Len(t, run.Steps[3].Nodes, 2)
}

func (c cli) testErrors(t *testing.T) {
	deployment := func(labels, spec string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
			template: {metadata: {labels: {` + labels + `}}, spec: {containers: [{name: a, image: a}], ` + spec + `}}}}`
	}
	const hook = "helm.sh/hook: pre-upgrade"
	job := func(name, annotations, image string) string {
		return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {%s}}, "+
			"spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: %s}]}}}}\n---\n", name, annotations, image)
	}
	for _, test := range []struct{ name, args, stdin, want string }{
		{"unknown flag", "simulate --fast -", "", "unknown flag: --fast"},
		{"unknown format", "simulate -o xml -", "", `--output is "xml"`},
		{"no step", "simulate", "", "no step given"},
		{"a cluster's flag alone", "simulate --context prod -", "", "--context has no effect without --from-cluster"},
		{"the same config for nobody", "simulate --same-config -", "", "--same-config has no effect without --compare"},
		{"three configs", "simulate --config a --config b --config c -", "", "--config is given 3 times"},
		{"missing config", "simulate --config gone.yaml -", "", "gone.yaml: no such file or directory"},
		{"missing file", "simulate gone.yaml", "", "gone.yaml: no such file or directory"},
		{"bad YAML", "simulate -", "a: [", "standard input: document 1: line 1:"},
		{"invalid", "simulate -", deployment("app: other", ""), `standard input: document 1 (line 1): Deployment "web": spec.template.metadata.labels`},
		{
			"the API server refuses to change a Job, unless it is a hook", "simulate -",
			job("hook", hook, "a") + job("hook", hook, "b") + job("plain", "", "a") + job("plain", "", "b"),
			`standard input: document 4 (line 7): Job "plain": Job.batch "plain" is invalid: spec.template`,
		},
		{"pods refused by admission", "simulate -", deployment("app: web", "priorityClassName: gone"), "no PriorityClass with name gone"},
		{"never quiet", "simulate --timeout 1s " + neverQuiet, "", "never-quiet.yaml: not quiet under evenkeel after 1s"},
	} {
		t.Run(test.name, func(t *testing.T) {
			run := c.command(t, test.stdin, strings.Fields(test.args)...)
			run.finish(t, 2)
			assert.Empty(t, run.stdout.String())
			assert.Contains(t, run.stderr.String(), test.want)
			assert.Equal(t, 1, strings.Count(run.stderr.String(), "\n"), "one line, and no logs: %s", &run.stderr)
		})
	}
}

func (c cli) testAwkwardTempDir(t *testing.T) {
	run := c.command(t, "", "simulate", "../../examples/dense-node/10-node.yaml")
	run.tmp = filepath.Join(run.tmp, strings.Repeat("long, 100% ", 12))
	require.NoError(t, os.Mkdir(run.tmp, 0o700))
	run.Env = append(run.Env, "TMPDIR="+run.tmp)
	run.finish(t, 0)
	require.Regexp(t, `10-node.yaml +\(1 node\)`, run.stdout.String())
}
