package audit

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"evenkeel.dev/evenkeel/internal/cli/junit"
	"evenkeel.dev/evenkeel/internal/cli/output"
)

func written(t *testing.T, write func(io.Writer, Report) error, r Report) []byte {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, write(&out, r))
	return out.Bytes()
}

func TestHealthyClusterPassesEveryCheck(t *testing.T) {
	w := &world{}
	w.nodes("a b c")
	w.nodes("a-master", taint(masterTaint))
	w.pods("etcd", "a-master", withPriority(2_000_001_000), inNamespace("kube-system"), ownedBy(kindNode, "a-master"))
	w.deployment("coredns", "a b", withPriority(2_000_000_000), inNamespace("kube-system"))
	w.deployment("web", "a b c", withPriority(100_000), cpu("1"), spreadBy(zone, hard))
	w.deployment("spare", "a b c -", placeholder, cpu("10"))
	w.pods("queued", pending, gated, unanswered, scheduler("batch"))
	w.budget("web", appSelector("web"))
	w.hpa(85)
	w.lease("evenkeel", 0)
	w.lease("kube-scheduler", 0)
	w.nodeUses("a", "1")
	w.podUses("web-4", "1")

	report := w.audit(t)
	assert.Empty(t, report.Findings)
	assert.Empty(t, report.Skipped)
	assert.Len(t, report.Checks, len(checks))
	assert.Contains(t, string(written(t, output.WriteJSON[Report], report)), `"findings": []`)
	assert.Contains(t, string(written(t, WriteTable, report)), fmt.Sprintf("No findings. Checks: %d passed, 0 failed, 0 skipped.", len(checks)))
}

func TestNamespaceKeepsItsOwnFindingsAndTheNodes(t *testing.T) {
	w := &world{options: Options{Namespace: "bank"}}
	w.nodes("a", advertises("234"))
	w.deployment("web", "a", withPriority(100_000))
	w.deployment("vault", "a", withPriority(100_000), inNamespace("bank"))
	var objects []string
	for _, f := range w.audit(t).Findings {
		objects = append(objects, f.Object)
	}
	assert.Equal(t, []string{"node/a", "deployment/bank/vault"}, objects)
}

func TestThresholds(t *testing.T) {
	report := Report{Findings: []Finding{{Severity: Warning}, {Severity: Critical}}}
	for text, want := range map[string]int{"info": 2, "warning": 2, "Critical": 1, "error": 1, "never": 0, "none": 0} {
		var err error
		report.FailOn, err = ParseThreshold(text)
		require.NoError(t, err)
		assert.Equal(t, want, report.Failures(), text)
	}
	_, err := ParseThreshold("loud")
	assert.ErrorContains(t, err, "info, warning, critical or never")
}

const hostile = "x'; touch owned; echo \"$(touch owned)`touch owned`<b>&\x1b[2J\ntouch owned"

func TestFormats(t *testing.T) {
	report := Report{
		TakenAt: now, FailOn: Critical,
		Findings: []Finding{
			{Check: "one", Severity: Critical, Object: "pod/a/b", Message: hostile, Fix: "first\nsecond"},
			{Check: "one", Severity: Warning, Object: "pod/a/c", Message: "mild", Fix: "first\nsecond"},
		},
		Skipped: []Skip{{Check: "two", Reason: "forbidden"}},
		Checks:  []Outcome{{"one", Failed}, {"two", Skipped}, {"three", Passed}},
	}

	t.Run("table", func(t *testing.T) {
		table := string(written(t, WriteTable, report))
		assert.NotContains(t, table, "\x1b")
		assert.Equal(t, 1, strings.Count(table, "    first\n    second\n"), "a shared fix is shown once")
		assert.Contains(t, table, "WARNING  one  pod/a/c\n  mild\n")
		assert.Contains(t, table, "two: forbidden")
	})
	t.Run("JSON", func(t *testing.T) {
		var read Report
		require.NoError(t, json.Unmarshal(written(t, output.WriteJSON[Report], report), &read))
		assert.Equal(t, report, read)
	})
	t.Run("JUnit", func(t *testing.T) {
		var read junit.Suites
		require.NoError(t, xml.Unmarshal(written(t, WriteJUnit, report), &read))
		assert.Equal(t, junit.Counts{Name: suiteName, Tests: 4, Failures: 1, Skipped: 1}, read.Suite.Counts)
		cases := read.Suite.Cases
		assert.Equal(t, "one pod/a/b", cases[0].Name)
		assert.Contains(t, cases[0].Failure.Message, "<b>&")
		assert.Nil(t, cases[1].Failure, "it is below --fail-on")
		assert.Contains(t, cases[1].Output, "mild")
		assert.Equal(t, "forbidden", cases[2].Skipped.Message)
	})
	t.Run("Sonobuoy", func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, SubmitToSonobuoy(dir, written(t, WriteSonobuoy, report)))
		path, err := os.ReadFile(filepath.Join(dir, "done"))
		require.NoError(t, err)
		text, err := os.ReadFile(string(path))
		require.NoError(t, err)
		var read sonobuoyItem
		require.NoError(t, yaml.UnmarshalStrict(text, &read))
		statuses := []Status{read.Status}
		for _, item := range read.Items {
			statuses = append(statuses, item.Status)
		}
		assert.Equal(t, []Status{Failed, Failed, Passed, Skipped, Passed}, statuses)
		assert.Equal(t, hostile, read.Items[0].Details["message"])
	})
}

// Names in a file are not validated, and a scheduler's name or a condition's message is free text.
func TestFixesKeepUsersTextAsText(t *testing.T) {
	w := &world{}
	w.nodes("a", advertises("234"), label(karpenterPoolLabel, hostile), taint(hostile))
	w.deployment("web", "-", inNamespace(hostile), scheduler(hostile), unanswered, withPriority(100_000))
	w.pods("tool", "-", inNamespace(hostile), scheduler(hostile), unanswered)
	w.hpa(96).Spec.ScaleTargetRef.Name = hostile

	findings := w.audit(t).Findings
	require.GreaterOrEqual(t, len(findings), 7)
	for _, f := range findings {
		dir := t.TempDir()
		// The second run takes # for a command, as an interactive zsh does.
		for _, fix := range []string{f.Fix, strings.ReplaceAll("\n"+f.Fix, "\n#", "\n:")} {
			shell := exec.CommandContext(t.Context(), "sh", "-ec", `kubectl() { printf '%s\n' "$@" >>args; }`+"\n"+fix)
			shell.Dir = dir
			output, err := shell.CombinedOutput()
			require.NoError(t, err, "%s\n%s", fix, output)
		}
		assert.NoFileExists(t, filepath.Join(dir, "owned"), f.Fix)
		args, err := os.ReadFile(filepath.Join(dir, "args"))
		require.NoError(t, err)
		assert.Contains(t, string(args), "x'; touch owned; echo", f.Fix)
	}
}

func TestEverydayFindingsKeepUsersTextAsText(t *testing.T) {
	w := &world{}
	w.nodes("a", label(zone, hostile))
	w.nodes("b")
	w.deployment("web", "a a", inNamespace(hostile))
	w.pods("odd", "a a", ownedBy(hostile, hostile), func(p *v1.Pod) { p.Labels["team"] = hostile })
	w.pods("stuck", pending, inNamespace(hostile), func(p *v1.Pod) { setMessage(p, hostile) })
	w.budget(hostile, appSelector("odd")).Spec.MaxUnavailable.IntVal = 0
	// A scheduler with that name runs, and is offered in the place of one that does not.
	w.pods("served", "b", scheduler("a"+hostile))
	w.pods("job", pending, scheduler("retired"), unanswered, ownedBy(kindJob, "job"))
	w.hpa(96).Spec.ScaleTargetRef.Kind = "--kubeconfig=other"

	report, dir := w.audit(t), t.TempDir()
	var found []string
	for _, f := range report.Findings {
		found = append(found, f.Check)
		for _, fix := range []string{f.Fix, strings.ReplaceAll("\n"+f.Fix, "\n#", "\n:")} {
			shell := exec.CommandContext(t.Context(), "sh", "-ec", `kubectl() { printf '%s\n' "$@"; }`+"\n"+fix)
			shell.Dir = dir
			args, err := shell.CombinedOutput()
			require.NoError(t, err, "%s\n%s", fix, args)
			assert.NotContains(t, string(args), "--kubeconfig")
		}
	}
	assert.Subset(t, found, []string{"replicas-together", "workload-pending", "budget-blocks-drain", "pod-no-scheduler", "hpa-stuck"})
	assert.NoFileExists(t, filepath.Join(dir, "owned"))
	table := string(written(t, WriteTable, report))
	assert.NotContains(t, table, "\x1b")
	assert.NotContains(t, table, "\ntouch")
	var suites struct {
		Cases []struct{} `xml:"testsuite>testcase"`
	}
	require.NoError(t, xml.Unmarshal(written(t, WriteJUnit, report), &suites))
	assert.Len(t, suites.Cases, len(report.testCases()))
}
