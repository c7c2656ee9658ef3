package report

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func deployment(name string, bound, pending, preempted int, reason string) Workload {
	w := Workload{WorkloadID: id(name), Bound: bound, Pending: pending, Preempted: preempted, Reason: reason}
	if reason != "" {
		w.Reasons = []Reason{{Message: reason, Pods: pending}}
	}
	return w
}

func id(name string) WorkloadID {
	return WorkloadID{Namespace: "default", Name: name, Kind: "Deployment"}
}

// skewed has a maxSkew of 2 by zone.
func skewedWeb(skew int) Workload {
	w := deployment("web", 9, 0, 0, "")
	w.Spread = []Spread{{TopologyKey: "topology.kubernetes.io/zone", WhenUnsatisfiable: "ScheduleAnyway", MaxSkew: 2, Skew: skew, Domains: 3}}
	return w
}

// runOf has a step, named from 1, for each list of workloads.
func runOf(scheduler string, steps ...[]Workload) Run {
	run := Run{Scheduler: scheduler}
	for i, workloads := range steps {
		run.Steps = append(run.Steps, Step{Name: fmt.Sprint(i + 1), Workloads: workloads})
	}
	return run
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
Difference in burst: web has 0 pending under evenkeel, 1 under stock.
STEP        WORKLOAD      EVENKEEL                STOCK
nodes       (2 nodes)
apps        db            1 bound                 1 bound
            old           1 bound                 1 bound
            spare         2 bound                 2 bound
burst       web           4 bound                 3 bound, 1 pending
            spare         2 pending, 2 preempted  2 pending, 2 preempted
            old           no pods                 no pods
at the end  fullest node  4 pods, cap 50          3 pods, cap 50
web is pending under stock: 2 node(s) had label example.com/a
spare is pending: 2 Insufficient cpu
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

func TestTableKeepsAWaitInTheReason(t *testing.T) {
	const reason = "0/2 nodes are available: 2 skewed. waiting for zone=c: its nodes are joining, and it counts until 2026-01-01T10:00:00Z at the latest, preemption: no victims"
	text := table(t, Run{Steps: []Step{{Workloads: []Workload{deployment("web", 0, 1, 0, reason)}}}})
	require.Contains(t, text, "2 skewed; waiting for zone=c: its nodes are joining\n")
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
		"workloads": [{"namespace": "default", "name": "web", "kind": "Deployment", "bound": 64, "pending": 0, "preempted": 0, "lost": 0}],
		"nodes": [{"name": "worker-0", "pods": 4, "cap": 110}]}]}]}`, out.String())
}

func TestTableShowsSkewAndPreemptors(t *testing.T) {
	batch := deployment("batch", 0, 0, 7, "")
	batch.PreemptedBy = []PodCount{{id("web"), 3}, {id("api"), 2}, {id("db"), 1}}
	require.Equal(t, `
Difference in 2: batch has 7 preempted under a.yaml, 0 under B.yaml.
Difference in 2: web has a skew by zone (max 2) of 0 under a.yaml, 3 under
  B.yaml.
STEP        WORKLOAD        a.yaml                           B.yaml
1           web             9 bound                          9 bound
              skew by zone  0, max 2                         2, max 2
2           batch           7 preempted                      no pods
              preempted     3 by web, 2 by api, 2 by others  none
            web             9 bound                          9 bound
              skew by zone  0, max 2                         3, OVER max 2
at the end  fullest node    no nodes                         no nodes
`, table(t,
		runOf("a.yaml", []Workload{skewedWeb(0)}, []Workload{batch, skewedWeb(0)}),
		runOf("B.yaml", []Workload{skewedWeb(2)}, []Workload{skewedWeb(3)}),
	))
}

func TestTableShowsNodesAgainstTheirCaps(t *testing.T) {
	run := func(scheduler string, small int) Run {
		nodes := []Node{{Name: "large", Pods: 100, Cap: 110}, {Name: "small", Pods: small, Cap: 5}}
		return Run{Scheduler: scheduler, Steps: []Step{{Name: "1", Nodes: nodes}, {Name: "2", Nodes: nodes}}}
	}
	require.Equal(t, `
Difference in 1: nodes over their cap: 0 under enforce, 1 under warn.
STEP        WORKLOAD       ENFORCE        WARN
1           (2 nodes)      1 at cap       1 OVER cap
2           (same counts)
at the end  fullest node   5 pods, cap 5  8 pods, cap 5
over the cap at the end under warn: small (8 pods, cap 5)
`, table(t, run("enforce", 5), run("warn", 8)))
}

func TestTableGivesEachReasonForTheLastStepThatHadIt(t *testing.T) {
	waiting := func(reason string) []Workload { return []Workload{deployment("web", 0, 1, 0, reason)} }
	last := waiting("no disk")
	last[0].Reasons = append(last[0].Reasons, Reason{Message: "no port", Pods: 1})
	text := table(t, runOf("evenkeel", waiting("no room"), waiting("no room"), nil, last, last))
	require.True(t, strings.HasSuffix(text, `no nodes
web is pending: no disk
web is pending: no port
web was pending after 2: no room
`), text)
}

func TestManyDifferencesAreCutToTheLargest(t *testing.T) {
	var bound, pending []Workload
	for i := range 25 {
		name := fmt.Sprint("app-", i)
		bound, pending = append(bound, deployment(name, i+1, 0, 0, "")), append(pending, deployment(name, 0, i+1, 0, "no room"))
	}
	text := table(t, runOf("a", bound), runOf("b", pending))
	require.True(t, strings.HasPrefix(text, "\nDifference in 1: app-24 has 0 pending under a, 25 under b.\n"), text)
	require.Contains(t, text, "For 15 more differences,")
	require.Contains(t, text, "For 15 more workloads with pending pods,")
}

func TestDifferences(t *testing.T) {
	const web = `"step": "1", "workload": {"namespace": "default", "name": "web", "kind": "Deployment"}`
	for _, test := range []struct {
		name string
		a, b Workload
		want string
	}{
		{"other words for the same count are none", deployment("web", 1, 1, 0, "a"), deployment("web", 1, 1, 0, "b"), ``},
		{"skews within maxSkew are chance", skewedWeb(0), skewedWeb(2), ``},
		{"the same excess is none", skewedWeb(3), skewedWeb(3), ``},
		{"a constraint that one run lacks is none", deployment("web", 9, 0, 0, ""), skewedWeb(3), ``},
		{
			"a skew past maxSkew", skewedWeb(1), skewedWeb(3),
			`{` + web + `, "measure": "skew", "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 2, "values": [1, 3]}`,
		},
		{"more pods lost", Workload{WorkloadID: id("web"), Lost: 1}, Workload{WorkloadID: id("web"), Lost: 3}, `{` + web + `, "measure": "lost", "values": [1, 3]}`},
		{"pending pods stand for the bound ones", deployment("web", 3, 0, 0, ""), deployment("web", 1, 2, 0, ""), `{` + web + `, "measure": "pending", "values": [0, 2]}`},
		{
			"a lost pod that nothing replaces", deployment("web", 1, 0, 0, ""), deployment("web", 0, 0, 1, ""),
			`{` + web + `, "measure": "preempted", "values": [0, 1]}, {` + web + `, "measure": "bound", "values": [1, 0]}`,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			runs := []Run{runOf("a", []Workload{test.a}), runOf("b", []Workload{test.b})}
			var out strings.Builder
			require.NoError(t, WriteJSON(&out, Report{Runs: runs}))
			require.True(t, strings.HasPrefix(out.String(), "{\n  \"differences\""))
			var document struct{ Differences json.RawMessage }
			require.NoError(t, json.Unmarshal([]byte(out.String()), &document))
			assert.JSONEq(t, "["+test.want+"]", string(document.Differences))
			assert.Equal(t, test.want == "", strings.HasPrefix(table(t, runs...), "\nNo difference between a and b.\n"))
		})
	}
}

func TestPendingCountsTheLastStepOfEachRun(t *testing.T) {
	waiting := []Workload{deployment("api", 0, 2, 0, ""), deployment("web", 1, 3, 0, "")}
	report := Report{Runs: []Run{runOf("a", waiting, nil), runOf("b", nil, waiting), runOf("c")}}
	require.Equal(t, []int{0, 5, 0}, report.Pending())
}

func TestRunsAreComparedAsFarAsAllOfThemGot(t *testing.T) {
	text := table(t, runOf("a", nil, []Workload{deployment("late", 1, 0, 0, "")}), runOf("b", nil))
	require.Contains(t, text, "(0 nodes)")
	require.NotContains(t, text, "late")
}

func TestHTMLKeepsTextAsText(t *testing.T) {
	const text = `</script><marquee>`
	workload := deployment(text, 1, 1, 0, text)
	step := Step{Name: text, Notes: []string{text}, Workloads: []Workload{workload}, Nodes: []Node{{Name: text, Zone: text, Taints: []string{text}}}}
	var out strings.Builder
	require.NoError(t, WriteHTML(&out, Report{Runs: []Run{{Scheduler: text, Steps: []Step{step}}}}))
	assert.NotContains(t, out.String(), "<marquee")
	assert.NotRegexp(t, `https?://`, out.String())

	_, data, _ := strings.Cut(out.String(), `id="picture">`)
	data, _, _ = strings.Cut(data, "</script>")
	var drawn picture
	require.NoError(t, json.Unmarshal([]byte(data), &drawn))
	assert.Equal(t, []string{text}, drawn.Steps[0].Nodes[0][0].Taints)
	assert.Equal(t, text, drawn.Workloads[0].Label)
}

func TestRealWorkDiffersAheadOfPlaceholders(t *testing.T) {
	spare := deployment("spare", 0, 50, 0, "")
	spare.Placeholder = true
	text := table(t,
		runOf("a", []Workload{spare, deployment("web", 1, 0, 0, "")}),
		runOf("b", []Workload{deployment("spare", 50, 0, 0, ""), deployment("web", 0, 1, 0, "")}))
	require.Regexp(t, `^\nDifference in 1: web .*\nDifference in 1: spare .*\nSTEP.*\n1 +web `, text)
}

func TestAnOutageNeverReadsAsUnchanged(t *testing.T) {
	step := func(name string, down bool, workloads ...Workload) Step {
		return Step{Name: name, Workloads: workloads, Nodes: []Node{{Name: "a", Cap: 110, Down: down}}}
	}
	agent := Workload{WorkloadID: id("agent"), Lost: 1, Stranded: 1}
	require.Equal(t, `
STEP        WORKLOAD      EVENKEEL
nodes       (1 node)
fail        (1 node)      1 DOWN
recover     agent         1 bound
            (1 node)      none down
again       agent         1 lost, 1 stranded
            (1 node)      1 DOWN
at the end  fullest node  every node is DOWN
`, table(t, Run{Scheduler: "evenkeel", Steps: []Step{
		step("nodes", false), step("fail", true), step("recover", false, deployment("agent", 1, 0, 0, "")), step("again", true, agent),
	}}))
}

func TestTableShowsPodsThatCameBackOrBlockedADrain(t *testing.T) {
	web := Workload{WorkloadID: id("web"), Bound: 3}
	moved, stuck := web, web
	moved.Lost, stuck.Undrained = 2, 1
	text := table(t, runOf("evenkeel", []Workload{web}, []Workload{moved}, []Workload{stuck}, []Workload{web}))
	require.Regexp(t, `\n2 +web +3 bound, 2 lost\n3 +web +3 bound, 1 undrained\n4 +\(same counts\)`, text)
}

func TestRunsDifferInTheNodesThatTheyUse(t *testing.T) {
	using := func(scheduler string, used int) Run {
		nodes, proxies := make([]Node, 30), make([]Workload, 30)
		for i := range nodes {
			proxies[i] = Workload{WorkloadID: WorkloadID{Name: fmt.Sprint("kube-proxy-", i), Kind: "Pod"}, Bound: 1, Static: true}
			nodes[i] = Node{Cap: 110, Workloads: []PodCount{{WorkloadID{Name: "agent", Kind: "DaemonSet"}, 1}, {proxies[i].WorkloadID, 1}}}
			if i < used {
				nodes[i].Workloads = append(nodes[i].Workloads, PodCount{id("web"), 1})
			}
		}
		return Run{Scheduler: scheduler, Steps: []Step{{Name: "1", Nodes: nodes, Workloads: proxies}}}
	}
	require.Contains(t, table(t, using("a", 1), using("b", 9)), "Difference in 1: nodes in use: 1 under a, 9 under b.")
	require.Regexp(t, `(?s)No difference.*nodes in use +28 +30\n`, table(t, using("a", 28), using("b", 30)))
	require.NotContains(t, table(t, using("a", 9), using("b", 9)), "nodes in use")
}
