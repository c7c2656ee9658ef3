package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

func (c cli) testLosses(t *testing.T) {
	run := c.command(t, "", "simulate", "-o", "json", "--fail-on-pending", "--fail-on-lost", "--fail-on-blocked-drain", "testdata/simulate/losses")
	run.finish(t, 1)
	assert.Equal(t, "evenkeel: 21 pod(s) were lost under evenkeel; 1 pod(s) blocked a drain under evenkeel\n", run.stderr.String())
	var result report.Report
	require.NoError(t, json.Unmarshal([]byte(run.stdout.String()), &result))

	var mishaps []string
	for _, step := range result.Runs[0].Steps {
		var parts []string
		for _, w := range step.Workloads {
			if w.Lost+w.Stranded+w.Undrained > 0 {
				parts = append(parts, fmt.Sprintf("%s %d/%d/%d", w.Name, w.Lost, w.Stranded, w.Undrained))
			}
		}
		mishaps = append(mishaps, strings.Join(parts, ", "))
	}
	assert.Equal(t, []string{
		"",
		"",
		"agent 1/0/0, tainted 1/0/0",
		"drained 1/0/0, guarded 0/0/1",
		"agent 1/0/0, deleted 1/0/0",
		"agent 2/2/0, guarded 1/0/0, patient 1/1/0, web 12/0/0",
		"agent 0/1/0, patient 0/1/0",
		"",
	}, mishaps, "lost/stranded/undrained")
	steps := stepSummaries(result.Runs[0])
	assert.Contains(t, steps[0], "web 12/0/0", "a node has ephemeral storage")
	assert.Equal(t, steps[0], steps[1], "an empty List changes nothing")
	assert.Equal(t, "agent 0/0/0, guarded 0/0/0, patient 0/0/0, web 0/12/0", steps[5], "nothing is bound in a total outage")
	assert.Equal(t, "agent 1/0/0, patient 1/0/0, web 12/0/0", steps[7])
}

func (c cli) testSameConfig(t *testing.T) {
	runs := c.simulate(t, "--compare", "--same-config", "--config", "testdata/simulate/profiles.config.yaml", "testdata/simulate/profiles.yaml").Runs
	for i, wantCaps := range [][]int{{234, 234, 234, 2}, {234, 234, 234, 110}} {
		step := runs[i].Steps[0]
		assert.Equal(t, []string{"batch 3/0/0, web 1/0/0"}, stepSummaries(runs[i]), "an extender's resources keep no pod out")
		assert.Contains(t, step.Notes, "the extenders of the config are not called, so nothing limits example.com/unlisted, example.com/listed")
		var caps, pods []int
		for _, node := range step.Nodes {
			caps, pods = append(caps, node.Cap), append(pods, node.Pods)
		}
		assert.Equal(t, wantCaps, caps, "%s: the profile batch has no caps", runs[i].Scheduler)
		assert.ElementsMatch(t, []int{3, 0, 0, 1}, pods, "%s packs", runs[i].Scheduler)
	}
}

func (c cli) testKeptSchedulerNames(t *testing.T) {
	idle := simulateDeployment("idle", 0)
	idle.Spec.Template.Spec.SchedulerName = "from-a-step"
	manifest, err := json.Marshal(idle)
	require.NoError(t, err)
	c.keep(t, func(client kubernetes.Interface) {
		pods := client.CoreV1().Pods(metav1.NamespaceDefault)
		nodeOf := func(name string) string {
			pod, err := pods.Get(t.Context(), name, metav1.GetOptions{})
			if err != nil {
				return ""
			}
			return pod.Spec.NodeName
		}
		// The scheduler takes pods in order, so it has passed over the first once it has bound the others.
		names := []string{"unknown", "from-a-step", "default-scheduler", "evenkeel"}
		for _, name := range names {
			_, err := pods.Create(t.Context(), tc.Pod(name, tc.SchedulerName(name)), metav1.CreateOptions{})
			require.NoError(t, err)
		}
		for _, name := range names[1:] {
			require.Eventually(t, func() bool { return nodeOf(name) == "a" }, tc.Timeout, tc.Timeout/1000, name)
		}
		assert.Empty(t, nodeOf("unknown"))
	}, simulateFile(t, "steps.yaml", simulateNode+"\n---\n"+string(manifest)))
}
