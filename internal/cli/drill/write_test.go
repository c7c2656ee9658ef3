package drill

import (
	"encoding/xml"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/cli/junit"
	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/output"
)

const hostile = "</script><img src=x onerror=alert(1)>]]>&'\"$(touch x)`id`;\x1b[2J\u202e"

func written(t *testing.T, write func(io.Writer, Report) error, r Report) string {
	var text strings.Builder
	require.NoError(t, write(&text, r))
	return text.String()
}

func TestJUnitFailsWhatTheExitStatusDoes(t *testing.T) {
	r, _ := drillOf(t, "--compare --only=zone,drain", threeZones, fragileApps)
	var read junit.Suites
	require.NoError(t, xml.Unmarshal([]byte(written(t, WriteJUnit, r)), &read))
	assert.Equal(t, junit.Counts{Name: "evenkeel-drill", Tests: 3 + 3 + 2, Failures: 2, Skipped: 1}, read.Counts)
	assert.Equal(t, "deploy/search", read.Suite.Cases[0].Name)
	assert.Contains(t, read.Suite.Cases[0].Failure.Text, r.Findings[0].Fix.Command)
}

func TestTextFromTheClusterStaysText(t *testing.T) {
	id := model.ID{Namespace: hostile, Name: hostile, Kind: hostile}
	run := Run{
		Scheduler: "evenkeel", Workloads: []model.ID{id}, Notes: []string{hostile},
		Findings: []Finding{{ID: id, Failure: Zone, Verdict: Down, Targets: []string{hostile}, Cause: hostile, Fix: Fix{Text: hostile, Command: hostile}}},
		Drills:   []Drill{{Kind: Zone, Target: hostile, Workloads: []Result{{ID: id, Verdict: Down, Cause: hostile}}}},
	}
	r := Report{Run: run, Stock: &run}
	for _, text := range []string{written(t, WriteTable, r), written(t, WriteJUnit, r)} {
		assert.NotContains(t, text, "\x1b")
		assert.NotContains(t, text, "\u202e")
	}
	var read junit.Suites
	require.NoError(t, xml.Unmarshal([]byte(written(t, WriteJUnit, r)), &read))
	assert.Contains(t, read.Suite.Cases[0].Name, "</script><img src=x onerror=alert(1)>]]>&")
	page := written(t, WriteHTML, r)
	assert.NotContains(t, page, "<img")
	assert.Equal(t, 2, strings.Count(page, "</script>"))
}

func TestAFixIsOneCommandInAShell(t *testing.T) {
	const name = "a b'; echo \"$(id)\" `id` #"
	d := &appsv1.Deployment{TypeMeta: metav1.TypeMeta{Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: name}}
	p := patch{object: d, json: output.JSON(name)}
	words, err := exec.CommandContext(t.Context(), "sh", "-c", `kubectl() { printf '%s\n' "$@"; }; `+p.fix(OK).Command).Output()
	require.NoError(t, err)
	assert.Equal(t, strings.Join([]string{"patch", "deployment/" + name, "-n", name, "-p", p.json, ""}, "\n"), string(words))

	d.OwnerReferences = []metav1.OwnerReference{{Kind: "Grafana", Name: "main", Controller: new(true)}}
	assert.Empty(t, p.fix(OK).Command, "its operator would take the change back")
	assert.Contains(t, p.fix(OK).Text, "Grafana main")
}

func TestTheTableStaysShort(t *testing.T) {
	var r Report
	nodes := make([]string, 1000)
	for i := range nodes {
		nodes[i] = fmt.Sprint("node-", i)
		r.Findings = append(r.Findings, Finding{ID: model.ID{Namespace: "shop", Name: fmt.Sprint("app-", i), Kind: "Deployment"}, Failure: Node, Verdict: Short, Targets: nodes})
	}
	r.Findings = append(r.Findings, Finding{ID: model.ID{Name: "ledger"}, Failure: Drain, Verdict: Blocks, Targets: nodes[:1]})
	text := written(t, WriteTable, r)
	assert.Less(t, strings.Count(text, "\n"), 40)
	assert.Contains(t, text, "ledger")
	assert.Contains(t, text, "node node-0 or any of 999 others is lost")
	assert.Contains(t, text, "and 995 more")
}
