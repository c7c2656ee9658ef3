package drill

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "evenkeel.dev/evenkeel/internal/cli/study/studytest"
)

var (
	threeZones  = st.Zones(4, 4, "a", "b", "c")
	threeNodes  = st.Zones(1, 4, "a", "b", "c")
	fragileApps = st.Step(
		st.Deployment("web", 6, "1", st.Spread("web", st.Zone, "")),
		st.Deployment("search", 2, "1", "nodeSelector: {"+st.Zone+": a}"),
		st.Deployment("ledger", 1, "1", ""),
		st.Budget("ledger", "ledger", "minAvailable: 1"))
)

func drillOf(t *testing.T, flags string, steps ...string) (Report, int) {
	t.Helper()
	return st.Report[Report](t, NewCommand(), append(strings.Fields(flags), st.Files(t, steps...)...)...)
}

// summary gives each finding as "verdict name kind", and the number of its targets.
func summary(run *Run) (findings []string) {
	for _, f := range run.Findings {
		findings = append(findings, fmt.Sprintf("%s %s %s %d", f.Verdict, f.Name, f.Failure, len(f.Targets)))
	}
	return findings
}

func TestFragileApps(t *testing.T) {
	r, status := drillOf(t, "--compare", threeZones, fragileApps)
	assert.Equal(t, 1, status)
	require.Equal(t, []string{"down search zone 1", "blocks ledger drain 1", "gap ledger zone 1", "gap ledger node 1"}, summary(&r.Run))
	require.Len(t, r.Drills, 3+12+12)
	assert.Equal(t, []string{"a"}, r.Findings[0].Targets)
	assert.Contains(t, r.Findings[0].Cause, st.Zone+"=a")
	assert.Equal(t, `kubectl patch deployment/search -n default -p '{"spec":{"template":{"spec":{"nodeSelector":{"topology.kubernetes.io/zone":null}}}}}'`, r.Findings[0].Fix.Command)
	assert.Equal(t, `kubectl patch deployment/ledger -n default -p '{"spec":{"replicas":2}}'`, r.Findings[1].Fix.Command)
	for _, zone := range r.Drills[:3] {
		web := zone.Workloads[slices.IndexFunc(zone.Workloads, func(w Result) bool { return w.Name == "web" })]
		assert.Equal(t, Result{ID: web.ID, Verdict: OK, Lost: 2, Ready: 6}, web)
	}
	// Stock goes on counting the zone of the lost nodes.
	i := slices.Index(summary(r.Stock), "short web zone 3")
	require.GreaterOrEqual(t, i, 0, "%v", summary(r.Stock))
	assert.Contains(t, r.Stock.Findings[i].Fix.Command, `"nodeTaintsPolicy":"Honor"`)
}

func TestVerdicts(t *testing.T) {
	apart := st.Affinity("podAntiAffinity", "web", st.Host)
	unready := st.Step(st.Running("web-1", "apps/v1 ReplicaSet web", "a-0", true), st.Running("web-2", "apps/v1 ReplicaSet web", "b-0", false))
	kafka := st.Step(st.Running("kafka-0", "example.com/v1 Brokers kafka", "a-0", true), st.Running("kafka-1", "example.com/v1 Brokers kafka", "b-0", true))
	const indexed = "completionMode: Indexed, completions: 3, parallelism: 3, "
	onDisruption := func(action string) string {
		return "podFailurePolicy: {rules: [{action: " + action + ", onPodConditions: [{type: DisruptionTarget}]}]}"
	}
	for name, test := range map[string]struct {
		nodes, only string
		steps       []string
		want        []string
		// cause and fix are parts of those of the first finding, and note of some note.
		cause, fix, note string
	}{
		"replicas with room are ok": {steps: []string{st.Deployment("web", 3, "1", "")}},
		"a budget that allows one eviction lets a drain end": {
			steps: []string{st.Step(st.Deployment("web", 6, "1", ""), st.Budget("web", "web", "maxUnavailable: 1"))},
		},
		"a bare pod never comes back": {
			steps: []string{"{apiVersion: v1, kind: Pod, metadata: {name: db}, spec: {containers: [{name: c, image: db}]}}"},
			want:  []string{"down db zone 1", "down db node 1", "down db drain 1"}, cause: "no controller",
		},
		"DaemonSet and static pods go with their node, but take its room": {
			only: "node", steps: []string{st.Step(st.Deployment("web", 3, "2", ""), st.Workload("DaemonSet", "agent", "1", "", ""),
				"{apiVersion: v1, kind: Pod, metadata: {name: etcd, annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: a-0, containers: [{name: c, image: etcd}]}}")},
			want: []string{"short web node 3"}, cause: "Insufficient cpu on 2 nodes", fix: "add 1 node like",
		},
		"the spare room must be outside each zone": {
			only: "zone", steps: []string{st.Deployment("web", 12, "1", "")},
			want: []string{"short web zone 3"}, cause: "4 of 12 pods", fix: "add 2 nodes like a-0, b-0",
		},
		"a Job starts again": {only: "node", steps: []string{st.Workload("Job", "batch", "1", "", "")}, want: []string{"gap batch node 1"}},
		"a Job without retries fails": {
			only: "drain", steps: []string{st.Workload("Job", "batch", "1", "backoffLimit: 0, parallelism: 3", "")},
			want: []string{"down batch drain 3"}, cause: "backoffLimit", fix: "podFailurePolicy",
		},
		"an index without retries fails alone": {
			only: "node", steps: []string{st.Workload("Job", "batch", "1", indexed+"backoffLimitPerIndex: 0", "")},
			want: []string{"short batch node 3"}, cause: "backoffLimitPerIndex",
		},
		"an index with retries starts again": {only: "node", steps: []string{st.Workload("Job", "batch", "1", indexed+"backoffLimitPerIndex: 1", "")}},
		"a policy fails the index": {
			only: "node", steps: []string{st.Workload("Job", "batch", "1", indexed+"backoffLimitPerIndex: 1, "+onDisruption("FailIndex"), "")},
			want: []string{"short batch node 3"}, cause: "fails the index",
		},
		"a policy fails the Job": {
			only: "node", steps: []string{st.Workload("Job", "batch", "1", indexed+onDisruption("FailJob"), "")},
			want: []string{"down batch node 3"}, cause: "fails the Job",
		},
		"a policy ignores the loss": {only: "node", steps: []string{st.Workload("Job", "batch", "1", indexed+"backoffLimit: 0, "+onDisruption("Ignore"), "")}},
		"an autoscaler's minimum counts": {
			steps: []string{st.Step(st.Workload("Deployment", "web", "1", "", ""), st.Autoscaler("web", 3), st.Budget("web", "web", "minAvailable: 1"))},
			note:  "minReplicas: deploy/web",
		},
		"an autoscaler may come before its workload": {steps: []string{st.Autoscaler("web", 3), st.Deployment("web", 1, "1", "")}, note: "minReplicas: deploy/web"},
		"an autoscaler lowers nothing, and wakes nothing": {
			steps: []string{st.Step(st.Deployment("web", 3, "1", ""), st.Autoscaler("web", 1), st.Deployment("idle", 0, "64", ""), st.Autoscaler("idle", 2), st.Autoscaler("none", 2))},
		},
		"a percentage is rounded up": {
			only: "drain", steps: []string{st.Step(st.Deployment("web", 3, "1", ""), st.Budget("web", "web", "minAvailable: 67%"))}, want: []string{"blocks web drain 3"},
		},
		"a budget can size an operator's kind": {only: "drain", steps: []string{st.Step(kafka, st.Budget("kafka", "kafka", "maxUnavailable: 1"))}},
		"unless its status says otherwise": {
			only: "drain", want: []string{"blocks kafka drain 2"}, cause: "cannot tell how many",
			steps: []string{st.Step(kafka, `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: kafka, uid: kafka}, spec: {selector: {}, maxUnavailable: 1},
  status: {conditions: [{type: DisruptionAllowed, status: "False", reason: SyncFailed}]}}`)},
		},
		"so its budget is not changed to one that needs its size": {
			only: "drain", steps: []string{st.Step(kafka, st.Budget("kafka", "kafka", "minAvailable: 2"))}, want: []string{"blocks kafka drain 2"}, fix: "lower what it needs",
		},
		"a budget cannot size a Job": {
			only: "drain", steps: []string{st.Step(st.Workload("Job", "batch", "1", "", ""), st.Budget("batch", "batch", "maxUnavailable: 1"))},
			want: []string{"blocks batch drain 1"}, cause: "cannot tell how many",
		},
		"a zonal volume survives its node, but not its zone": {
			nodes: threeZones, steps: []string{st.StatefulSet("db", 3, "zonal", "", st.Spread("db", st.Zone, ""))},
			want: []string{"short db zone 3"}, cause: "can reach its volume (" + st.Zone, note: "out of service",
		},
		"a local volume does not survive its node": {
			nodes: threeZones, only: "node,drain", steps: []string{st.Step(st.LocalClass, st.StatefulSet("db", 1, "local", "", ""))},
			want: []string{"down db node 1", "down db drain 1"}, cause: st.Host,
		},
		"an ordered StatefulSet waits for its lowest ordinal": {
			nodes: st.Zones(1, 4, "a", "b"), only: "zone", steps: []string{st.StatefulSet("db", 4, "zonal", "", st.Spread("db", st.Zone, ""))},
			want: []string{"short db zone 2"}, cause: "2 of 4 pods do not come back: no node in service can reach its volume",
		},
		"a drain waits for a replacement that never comes": {
			nodes: st.Zones(1, 2, "a", "b"), only: "drain", steps: []string{st.Step(st.Deployment("web", 4, "1", ""), st.Budget("web", "web", "maxUnavailable: 1"))},
			want: []string{"blocks web drain 2"}, cause: "needs 3 ready pods, and has 3; 1 of 4 pods does not come back", fix: "add 1 node",
		},
		"two budgets on one pod stop a drain": {
			only: "drain", steps: []string{st.Step(st.Deployment("web", 3, "1", ""), st.Budget("one", "web", "maxUnavailable: 1"), st.Budget("two", "web", "maxUnavailable: 1"))},
			want: []string{"blocks web drain 3"}, cause: "more than one budget: one, two",
		},
		"a pod that is not ready uses up the budget": {
			only: "drain", steps: []string{st.Step(unready, st.Budget("web", "web", "minAvailable: 2"))}, want: []string{"blocks web drain 2"},
		},
		"AlwaysAllow lets that pod go": {
			only: "drain", steps: []string{st.Step(unready, st.Budget("web", "web", "minAvailable: 2, unhealthyPodEvictionPolicy: AlwaysAllow"))},
			want: []string{"blocks web drain 1"},
		},
		"a workload of which no pod is ready is down already": {
			only: "drain", steps: []string{st.Step(st.Running("web-1", "apps/v1 ReplicaSet web", "a-0", false), st.Budget("web", "web", "minAvailable: 1"))},
			want: []string{"down web before 0", "blocks web drain 1"}, cause: "none is ready",
		},
		"a single writer gets a looser budget, and no second replica": {
			only: "drain", steps: []string{st.Step(st.Workload("Deployment", "web", "1", "strategy: {type: Recreate}", ""), st.Budget("web", "web", "minAvailable: 1"))},
			want: []string{"blocks web drain 1"}, fix: "allow one eviction",
		},
		"replacements preempt another workload": {
			nodes: st.Zones(1, 2, "a", "b"), only: "zone",
			steps: []string{st.Step(st.Class("high", 10), st.Deployment("web", 2, "1", "priorityClassName: high"), st.Deployment("batch", 2, "1", ""))},
			want:  []string{"down batch zone 2"}, cause: "preempted by deploy/web",
		},
		"preemption keeps a budget": {
			nodes: st.Zones(1, 2, "a", "b"), only: "zone",
			steps: []string{st.Step(st.Class("high", 10), st.Deployment("web", 2, "1", "priorityClassName: high"), st.Deployment("batch", 2, "1", ""), st.Budget("batch", "batch", "maxUnavailable: 1"))},
			want:  []string{"short batch zone 2", "short web zone 2"},
		},
		"placeholders make way, and get no verdict": {
			nodes: st.Zones(1, 2, "a", "b"), only: "zone",
			steps: []string{st.Step(st.Class("spare", -1), st.Deployment("web", 2, "1", ""), strings.Replace(st.Deployment("spare", 2, "1", "priorityClassName: spare"), "image: app", "image: pause", 1))},
		},
		"pods that are Pending already are said once": {
			steps: []string{st.Step(st.Deployment("web", 3, "1", ""), st.Deployment("huge", 1, "64", ""))},
			want:  []string{"down huge before 0"}, cause: "Insufficient cpu on 3 nodes",
		},
		"a dump keeps its placements": {
			only: "node", steps: []string{st.Step(st.Running("web-1", "apps/v1 ReplicaSet web", "a-0", true), st.Running("web-2", "apps/v1 ReplicaSet web", "a-0", true))},
			want: []string{"gap web node 1"}, cause: "all 2 ready replicas run on that node",
		},
		"an operator's pod is taken to come back": {
			only: "node", steps: []string{st.Running("kafka-0", "core.strimzi.io/v1beta2 StrimziPodSet kafka", "a-0", true)},
			want: []string{"gap kafka node 1"}, note: "by their operators: strimzipodset/kafka",
		},
		"required anti-affinity needs a spare node": {
			only: "node", steps: []string{st.Deployment("web", 3, "1", apart)}, want: []string{"short web node 3"}, cause: "anti-affinity", fix: "add 1 node",
		},
		"a pod that tolerates everything stays on its lost node": {
			only: "node", steps: []string{st.Deployment("web", 3, "1", "tolerations: [{operator: Exists}]")}, want: []string{"short web node 3"}, cause: "for ever",
		},
		"an explicit Ignore counts the lost zone": {
			only: "zone", steps: []string{st.Deployment("web", 3, "1", st.Spread("web", st.Zone, "nodeTaintsPolicy: Ignore"))},
			want: []string{"short web zone 3"}, fix: "leave lost nodes out",
		},
		"full nodes do not hide a constraint": {
			nodes: st.Zones(1, 1, "a", "b", "c"), only: "zone", steps: []string{st.Deployment("web", 3, "1", st.Spread("web", st.Zone, "nodeTaintsPolicy: Ignore"))},
			want: []string{"short web zone 3"}, cause: "room would not help", fix: "DoNotSchedule",
		},
		"a hard-spread-timeout runs out": {
			only: "zone", steps: []string{strings.Replace(st.Deployment("web", 3, "1", st.Spread("web", st.Zone, "nodeTaintsPolicy: Ignore")),
				"metadata: {labels", "metadata: {annotations: {evenkeel.dev/hard-spread-timeout: 5m}, labels", 1)},
		},
		"one zone is all there is to lose": {
			nodes: st.Zones(3, 4, "a"), steps: []string{st.Deployment("web", 2, "1", "")}, want: []string{"down web zone 1"}, cause: "no node is left",
		},
		"nodes without zones are named": {
			nodes: st.Pool("worker", 3, 4, "", ""), steps: []string{st.Deployment("web", 2, "1", "")}, note: "lost with no zone",
		},
		"Helm's hooks are left out": {
			steps: []string{st.Step(st.Deployment("web", 3, "1", ""), "{apiVersion: v1, kind: Pod, metadata: {name: probe, annotations: {helm.sh/hook: test}}, spec: {containers: [{name: c, image: app}]}}")},
			note:  "hooks, which end by themselves: probe",
		},
		"a later step scales": {
			only: "node", steps: []string{st.Deployment("web", 3, "1", ""), "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1}}"},
			want: []string{"gap web node 1"},
		},
		"a later manifest removes what it lacks": {
			only: "zone", steps: []string{st.Deployment("web", 2, "1", "nodeSelector: {"+st.Zone+": a}"), st.Deployment("web", 2, "1", "")},
		},
		"a drill can start from an outage": {
			only: "zone", steps: []string{st.Deployment("web", 2, "1", ""), st.Act("fail", "a-0"), st.Act("drain", "b-0")}, want: []string{"down web zone 1"},
		},
		"a node that has recovered takes pods": {
			only: "zone", steps: []string{st.Deployment("web", 2, "1", ""), st.Act("fail", "a-0"), st.Act("delete", "b-0"), st.Act("recover", "a-0")}, want: []string{"gap web zone 1"},
		},
		"a node that is applied again keeps its room for pods": {only: "node", steps: []string{threeNodes, st.Deployment("web", 3, "1", "")}},
		"a LimitRange sets requests": {
			only: "node", steps: []string{st.Step(`{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, defaultRequest: {memory: 10Gi}}]}}`,
				st.Deployment("web", 3, "1", ""))},
			want: []string{"short web node 3"}, cause: "Insufficient memory",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, status := drillOf(t, "--only="+cmp.Or(test.only, "zone,node,drain"), append([]string{cmp.Or(test.nodes, threeNodes)}, test.steps...)...)
			require.Equal(t, test.want, summary(&r.Run), "%+v", r.Findings)
			assert.Contains(t, strings.Join(r.Notes, "\n"), test.note)
			if len(test.want) == 0 || strings.HasPrefix(test.want[0], "gap") {
				assert.Equal(t, 0, status)
			} else {
				assert.Equal(t, 1, status)
			}
			if len(test.want) > 0 {
				assert.Contains(t, r.Findings[0].Cause, test.cause)
				assert.Contains(t, r.Findings[0].Fix.Text, test.fix)
			}
		})
	}
}

func TestAlwaysAllowIsTheFixForAPodThatIsNotReady(t *testing.T) {
	r, _ := drillOf(t, "--only=drain", threeNodes, st.Step(st.Running("web-1", "apps/v1 ReplicaSet web", "a-0", false), st.Budget("web", "web", "minAvailable: 1")))
	require.Equal(t, []string{"down web before 0", "blocks web drain 1"}, summary(&r.Run))
	assert.Equal(t, Fix{
		Text: "let pods that are not ready be evicted", Then: OK,
		Command: `kubectl patch poddisruptionbudget/web -n default -p '{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}'`,
	}, r.Findings[1].Fix)
}

func TestADrillListsEveryWorkload(t *testing.T) {
	r, _ := drillOf(t, "", threeZones, fragileApps)
	untouched := 0
	for _, d := range r.Drills {
		require.Len(t, d.Workloads, 3, "%s %s", d.Kind, d.Target)
		for _, w := range d.Workloads {
			if w.Untouched {
				untouched++
				assert.Equal(t, Result{ID: w.ID, Verdict: OK, Ready: map[string]int{"web": 6, "search": 2, "ledger": 1}[w.Name], Untouched: true}, w)
			}
		}
	}
	assert.Len(t, gridOf(r).Runs[0].Cells, 3*len(r.Drills)-untouched)

	// In a large cluster, only the zone drills do.
	r, _ = drillOf(t, "--only=zone,node", st.Zones(maxNodesListed, 4, "a", "b"), st.Deployment("web", 1, "1", ""))
	listed := map[Kind]int{}
	for _, d := range r.Drills {
		listed[d.Kind] += len(d.Workloads)
	}
	assert.Equal(t, map[Kind]int{Zone: 2, Node: 1}, listed)
}

func TestWhatFailsAlreadyIsOKInNoDrill(t *testing.T) {
	r, _ := drillOf(t, "", threeNodes, st.Step(st.Running("crashing-1", "apps/v1 ReplicaSet crashing", "a-0", false), st.Deployment("huge", 1, "64", "")))
	assert.Equal(t, []string{"down crashing before 0", "down huge before 0"}, summary(&r.Run))
	for _, d := range r.Drills {
		require.Len(t, d.Workloads, 2)
		for _, w := range d.Workloads {
			assert.Equal(t, Down, w.Verdict)
			assert.Contains(t, w.Cause, "before any failure")
		}
	}
}

// A drill that left anything behind would change those that follow it.
func TestDrillsDoNotAffectOneAnother(t *testing.T) {
	steps := []string{st.Zones(2, 4, "a", "b", "c"), fragileApps, st.Step(st.Class("high", 10), st.Deployment("api", 9, "1", "priorityClassName: high"),
		st.StatefulSet("db", 3, "zonal", "", ""), st.Workload("Job", "batch", "100m", "backoffLimit: 1, parallelism: 3", ""))}
	all, _ := drillOf(t, "", steps...)
	drains, _ := drillOf(t, "--only=drain", steps...)
	assert.Equal(t, drains.Drills, all.Drills[3+6:])
}

func TestALargeClusterIsSampled(t *testing.T) {
	// The only room is on one node in 120, which a sample of the first few would miss.
	r, status := drillOf(t, "--only=node", st.Pool("worker", 120, 1, "", ""), st.Deployment("web", 119, "1", ""))
	assert.Equal(t, 0, status)
	assert.Len(t, r.Drills, 120)
	r, _ = drillOf(t, "--only=node", st.Pool("worker", 120, 1, "", ""), st.Deployment("web", 120, "1", ""))
	assert.Equal(t, []string{"short web node 120"}, summary(&r.Run))
}

func TestTheConfigCounts(t *testing.T) {
	web, config := st.Deployment("web", 6, "100m", ""), st.Files(t, st.Config("PodDensity", "{maxPods: 2}"))[0]
	r, _ := drillOf(t, "--only=node --compare --same-config --config="+config, threeNodes, web)
	require.Equal(t, []string{"short web node 3"}, summary(&r.Run))
	assert.Contains(t, r.Findings[0].Cause, "pod cap of 2")
	assert.Equal(t, []string{config}, r.Config.Names)
	assert.Empty(t, r.Stock.Findings)
}

func TestAClusterInfoDumpIsJudgedByItsInstalledConfig(t *testing.T) {
	dump := t.TempDir()
	write := func(path, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dump, path)), 0o750))
		require.NoError(t, os.WriteFile(filepath.Join(dump, path), []byte(text), 0o600))
	}
	const node = `{apiVersion: v1, kind: Node, metadata: {name: %s, uid: %[1]s}, status: {capacity: {cpu: "4", memory: 4Gi}}}`
	write("nodes.yaml", st.Step(fmt.Sprintf(node, "a"), fmt.Sprintf(node, "b")))
	write("default/pods.yaml", st.Step(st.Running("web-1", "apps/v1 ReplicaSet web", "a", true), st.Running("web-2", "apps/v1 ReplicaSet web", "b", true)))
	r, status := st.Report[Report](t, NewCommand(), dump)
	assert.Equal(t, 0, status)
	assert.Equal(t, 2, r.Pods)

	plain, err := os.ReadFile("../../../manifests/plain/scheduler.yaml")
	require.NoError(t, err)
	write("evenkeel-system/deployments.yaml", strings.ReplaceAll(string(plain), "kind: Deployment\nmetadata:\n", "kind: Deployment\nmetadata:\n  uid: scheduler\n"))
	r, _ = st.Report[Report](t, NewCommand(), dump)
	assert.Equal(t, []string{"configmap/evenkeel-system/evenkeel"}, r.Config.Names)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	text := st.Step(threeZones, fragileApps)
	want, _ := drillOf(t, "", text)
	for name, saved := range st.AsSaved(text) {
		got, _ := drillOf(t, "", saved)
		assert.Equal(t, want, got, name)
	}
}

func TestErrors(t *testing.T) {
	web := st.Deployment("web", 1, "1", "")
	for _, test := range []struct{ flags, step, want string }{
		{"", web, "no nodes"},
		{"", threeNodes, "no workload"},
		{"", st.Step(threeNodes, st.Workload("DaemonSet", "agent", "1", "", ""), st.Deployment("web", 0, "1", "")), "no workload"},
		{"", st.Step(threeNodes, "{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: main}, spec: {replicas: 2}}"), "Prometheus"},
		{"", st.Step(threeNodes, st.Deployment("web", 1, "1", "priorityClassName: gold")), "no PriorityClass with name gold"},
		{"", st.Step(threeNodes, web, st.Autoscaler("web", 2_000_000_000)), "deploy/web: its autoscaler's minReplicas"},
		{"--only=zone", st.Step(st.Pool("worker", 2, 4, "", ""), web), "no zone to lose"},
		{"--only=rack", web, `--only is "rack"`},
		{"-o=yaml", web, `--output is "yaml"`},
		{"--same-config", web, "without --compare"},
		{"--context=prod", web, "without --from-cluster"},
	} {
		stdout, status, err := st.Run(t, NewCommand(), append(strings.Fields(test.flags), st.Files(t, test.step)...)...)
		require.ErrorContains(t, err, test.want)
		assert.Equal(t, 2, status, test.want)
		assert.Empty(t, stdout)
	}
}
