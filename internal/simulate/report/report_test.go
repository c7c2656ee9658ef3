package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func deployment(name string, bound, pending, preempted int, reason string) Workload {
	return Workload{
		WorkloadID: WorkloadID{Namespace: "default", Name: name, Kind: "Deployment"},
		Bound:      bound, Pending: pending, Preempted: preempted, Reason: reason,
	}
}

func table(t *testing.T, runs ...Run) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, WriteTable(&out, Report{Runs: runs}))
	return "\n" + out.String()
}

func TestTableShowsWhatEachStepChanged(t *testing.T) {
	const full = "0/2 nodes are available: 2 Insufficient cpu. preemption: 0/2 nodes are available: 2 No victims."
	nodes := func(pods int) []Node { return []Node{{Name: "a", Pods: 1, Cap: 110}, {Name: "b", Pods: pods, Cap: 50}} }
	run := func(scheduler string, web Workload, pods int, notes ...string) Run {
		return Run{Scheduler: scheduler, Steps: []Step{
			{Name: "nodes", Nodes: nodes(0), Notes: []string{"skipped a kind"}},
			{Name: "apps", Workloads: []Workload{deployment("db", 1, 0, 0, ""), deployment("old", 1, 0, 0, ""), deployment("spare", 2, 0, 0, "")}},
			{Name: "burst", Workloads: []Workload{deployment("db", 1, 0, 0, ""), deployment("spare", 0, 2, 2, full), web}, Nodes: nodes(pods), Notes: notes},
		}}
	}
	require.Equal(t, `
STEP        WORKLOAD      EVENKEEL                STOCK
nodes       (2 nodes)
apps        db            1 bound                 1 bound
            old           1 bound                 1 bound
            spare         2 bound                 2 bound
burst       spare         2 pending, 2 preempted  2 pending, 2 preempted
            web           4 bound                 3 bound, 1 pending
            old           no pods                 no pods
at the end  fullest node  4 pods, cap 50          3 pods, cap 50
spare is pending: 2 Insufficient cpu
web is pending under stock: 2 node(s) had label example.com/a
nodes: skipped a kind
burst under stock: the drain left a pod
`, table(t,
		run("evenkeel", deployment("web", 4, 0, 0, ""), 4),
		run("stock", deployment("web", 3, 1, 0, "0/2 nodes are available: 2 node(s) had label example.com/a."), 3, "the drain left a pod"),
	))
}

func TestTableHasALineForAStepThatChangedNothing(t *testing.T) {
	workloads := []Workload{deployment("web", 1, 0, 0, "")}
	text := table(t, Run{Steps: []Step{{Name: "first", Workloads: workloads}, {Name: "second", Workloads: workloads}}})
	require.Regexp(t, `second +\(same counts\)\n`, text)
}

func TestTableTellsNamesakesApart(t *testing.T) {
	pod, elsewhere := deployment("web", 1, 0, 0, ""), deployment("web", 1, 0, 0, "")
	pod.Kind, elsewhere.Namespace = "Pod", "shop"
	text := table(t, Run{Steps: []Step{{Workloads: []Workload{deployment("web", 1, 0, 0, ""), pod, elsewhere}}}})
	for _, want := range []string{" web (Deployment) ", " web (Pod) ", " shop/web "} {
		require.Contains(t, text, want)
	}
}

func TestALongTableKeepsTroubleAndSumsTheRest(t *testing.T) {
	var workloads []Workload
	for i := range 100 {
		workloads = append(workloads, deployment(fmt.Sprintf("app-%03d", i), 2, 0, 0, ""))
	}
	workloads[99] = deployment("app-099", 0, 1, 0, "no room")
	text := table(t, Run{Steps: []Step{{Workloads: workloads}}})
	require.Regexp(t, `app-099 +1 pending\n`, text)
	require.Regexp(t, `\(60 more\) +120 bound\n`, text)
}

func TestTableKeepsABudgetInTheReason(t *testing.T) {
	const reason = "0/1 nodes are available: 1 Insufficient cpu. preemption: disruption budget db allows no eviction."
	text := table(t, Run{Steps: []Step{{Workloads: []Workload{deployment("web", 0, 1, 0, reason)}}}})
	require.Contains(t, text, "1 Insufficient cpu; preemption: disruption budget db")
}

func TestTableEscapesControlCharacters(t *testing.T) {
	text := table(t, Run{Steps: []Step{{Name: "a\x1b[2J\tb\n", Notes: []string{"\x1b]0;title\a"}}}})
	require.Contains(t, text, `a\x1b[2J\tb\n`)
	require.NotContains(t, text, "\x1b")
}

func TestJSON(t *testing.T) {
	var out strings.Builder
	require.NoError(t, WriteJSON(&out, Report{Runs: []Run{{Scheduler: "evenkeel", Steps: []Step{{
		Name:      "20-app.yaml",
		Workloads: []Workload{deployment("web", 64, 0, 0, "")},
		Nodes:     []Node{{Name: "worker-0", Pods: 4, Cap: 110}},
	}}}}}))
	require.JSONEq(t, `{"runs": [{"scheduler": "evenkeel", "steps": [{"name": "20-app.yaml",
		"workloads": [{"namespace": "default", "name": "web", "kind": "Deployment", "bound": 64, "pending": 0, "preempted": 0}],
		"nodes": [{"name": "worker-0", "pods": 4, "cap": 110}]}]}]}`, out.String())
}
