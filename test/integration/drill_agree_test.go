package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"evenkeel.dev/evenkeel/internal/cli/capacity"
	"evenkeel.dev/evenkeel/internal/cli/drill"
	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	st "evenkeel.dev/evenkeel/internal/cli/study/studytest"
)

// One simulation tries many failures at once. Each has an island: a copy of its cluster, in a namespace and on nodes
// of its own. In the manifests of a cluster, island stands for the copy's name.
const island = "ISLAND"

func onIsland(name, manifests string) string { return strings.ReplaceAll(manifests, island, name) }

func islandNode(name, zone string, cpus int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: ISLAND-%s, labels: {island: ISLAND, %s: %s}}, status: {capacity: {cpu: "%d", memory: 64Gi}}}`,
		name, st.Zone, zone, cpus)
}

// inIsland moves a manifest of studytest into the island.
func inIsland(manifest string) string {
	return strings.NewReplacer("metadata: {name: ", "metadata: {namespace: ISLAND, name: ", "uid: ", "uid: ISLAND-",
		"containers: [", "nodeSelector: {island: ISLAND}, containers: [").Replace(manifest)
}

func islandFailure(kind drill.Kind, target string) string {
	switch kind {
	case drill.Zone:
		return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {annotations: {evenkeel.dev/action: fail, evenkeel.dev/selector: 'island=ISLAND,%s=%s'}}}", st.Zone, target)
	case drill.Node:
		return st.Act("fail", target)
	}
	return st.Act("drain", target)
}

// seededDump returns a cluster whose pods lie at random, and the replicas of each workload. Its outcomes do not depend
// on ties: either there is room for all, or the workloads have different priorities and no constraints.
func seededDump(seed uint64) (string, map[string]int) {
	random, full := rand.New(rand.NewPCG(seed, 0)), seed%3 == 0
	var manifests, nodes, slots []string
	for _, zone := range []string{"a", "b", "c"} {
		for i := range 1 + random.IntN(2) {
			name, cpus := fmt.Sprint(zone, i), 32
			if full {
				cpus = 3
			}
			manifests, nodes = append(manifests, islandNode(name, zone, cpus)), append(nodes, island+"-"+name)
			slots = append(slots, slices.Repeat(nodes[len(nodes)-1:], 3)...)
		}
	}
	random.Shuffle(len(slots), func(i, j int) { slots[i], slots[j] = slots[j], slots[i] })
	replicas := map[string]int{}
	for i := range 4 {
		name, owner, spec := fmt.Sprint("app", i), "ReplicaSet", ""
		replicas[name] = 1 + random.IntN(3)
		homes := make([]string, replicas[name])
		for j, k := range random.Perm(len(nodes))[:len(homes)] {
			homes[j] = nodes[k]
		}
		switch kind := random.IntN(6); {
		case full:
			replicas[name] = (len(nodes)*3 - 1) / 4
			homes, slots = slots[:replicas[name]], slots[replicas[name]:]
			spec = fmt.Sprintf("priorityClassName: p%d, priority: %[1]d", i)
		case kind == 0:
			spec = st.Spread(name, st.Zone, "")
		case kind == 1:
			spec = st.Spread(name, st.Host, "")
		case kind == 2:
			spec = st.Affinity("podAntiAffinity", name, st.Host)
		case kind == 3:
			owner, spec = "StatefulSet", "volumes: [{name: data, persistentVolumeClaim: {claimName: data-POD}}]"
		case kind == 4:
			homes = slices.Repeat(homes[:1], len(homes))
			spec = fmt.Sprintf("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%c]}]}]}}}",
				st.Zone, homes[0][len(island)+1])
		default:
			homes = slices.Repeat(homes[:1], len(homes))
		}
		for j, node := range homes {
			pod := fmt.Sprint(name, "-", j)
			manifest := inIsland(st.Running(pod, "apps/v1 "+owner+" "+name, node, true))
			manifests = append(manifests, strings.Replace(manifest, "spec: {", "spec: {"+strings.TrimPrefix(strings.ReplaceAll(spec, "POD", pod)+", ", ", "), 1))
		}
		if budget := []string{"", "minAvailable: 1", "maxUnavailable: 1", "minAvailable: 60%"}[random.IntN(4)]; budget != "" && !full {
			manifests = append(manifests, inIsland(st.Budget(name, name, budget)))
		}
	}
	return st.Step(manifests...), replicas
}

func cliReport[T any](t *testing.T, c cli, args ...string) (result T) {
	t.Helper()
	run := c.command(t, "", append(args, "-o", "json")...)
	_ = run.Run() // The status depends on the verdicts. After an error there is no report.
	require.NoError(t, json.Unmarshal([]byte(run.stdout.String()), &result), run.stderr.String())
	return result
}

// outcome is what both commands can tell of a workload after a failure.
type outcome struct {
	ready   int
	blocked bool
}

func TestDrillAgreesWithSimulate(t *testing.T) {
	t.Parallel()
	c := reportCLI(t)
	var clusters, failures []string
	// want has drill's outcomes under each scheduler, by island and workload.
	want, drained := [2]map[string]outcome{{}, {}}, map[string]bool{}
	for seed := range uint64(9) {
		dump, replicas := seededDump(seed)
		r := cliReport[drill.Report](t, c, "drill", "--compare", simulateFile(t, "dump.yaml", onIsland("x", dump)))
		for i, d := range r.Drills {
			// One zone, node and drain in three.
			if (i+int(seed))%3 != 0 {
				continue
			}
			name := fmt.Sprintf("s%d-%s-%d", seed, d.Kind, i)
			target := strings.Replace(d.Target, "x-", name+"-", 1)
			clusters, failures = append(clusters, onIsland(name, dump)), append(failures, onIsland(name, islandFailure(d.Kind, target)))
			drained[target] = d.Kind == drill.Drain
			for run, d := range []drill.Drill{d, r.Stock.Drills[i]} {
				for app, n := range replicas {
					want[run][name+"/"+app] = outcome{ready: n}
				}
				for _, w := range d.Workloads {
					want[run][name+"/"+w.Name] = outcome{w.Ready, w.Verdict == drill.Blocks}
				}
			}
		}
	}
	// Failures of one action are carried out together.
	slices.SortStableFunc(failures, func(a, b string) int { return strings.Count(a, "action: drain") - strings.Count(b, "action: drain") })
	for i, run := range c.simulate(t, append([]string{"--compare"}, st.Files(t, st.Step(clusters...), st.Step(failures...))...)...).Runs {
		got := simulatedOutcomes(run.Steps[1], drained)
		assert.Equal(t, want[i], got, run.Scheduler)
		hurt := 0
		for _, w := range run.Steps[1].Workloads {
			if w.Pending > 0 || got[w.Namespace+"/"+w.Name].blocked {
				hurt++
			}
		}
		t.Logf("%s: %d outcomes of %d failures; in %d, pods are Pending or a drain is blocked", run.Scheduler, len(got), len(failures), hurt)
		assert.Greater(t, hurt, 10)
	}
	assert.NotEqual(t, want[0], want[1], "the seeds should tell the schedulers apart")
}

func simulatedOutcomes(step report.Step, drained map[string]bool) map[string]outcome {
	outcomes := map[string]outcome{}
	for _, w := range step.Workloads {
		outcomes[w.Namespace+"/"+w.Name] = outcome{ready: w.Bound}
	}
	for _, node := range step.Nodes {
		for _, w := range node.Workloads {
			if key := w.Namespace + "/" + w.Name; drained[node.Name] {
				outcomes[key] = outcome{outcomes[key].ready, true}
			}
		}
	}
	return outcomes
}

// TestCapacityAgreesWithSimulate gives the real scheduler the nodes that capacity asks for, and takes each zone away. It
// also gives it one node fewer than the lower bound.
func TestCapacityAgreesWithSimulate(t *testing.T) {
	t.Parallel()
	c := reportCLI(t)
	steps, failures := []string{st.Class("first", 1)}, []string{}
	// pending says whether an island should have such pods after each step.
	pending := map[string][2]bool{}
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 1))
		cpus := 3 + random.IntN(4)
		apps := st.Step(inIsland(st.Deployment("web", 3+random.IntN(8), "1", "priorityClassName: first, "+st.Spread("web", st.Zone, ""))),
			inIsland(st.Deployment("api", 4+random.IntN(8), "1", "")))
		withNodes := func(name string, zones map[string]int) string {
			var nodes []string
			for zone, n := range zones {
				for i := range n {
					nodes = append(nodes, islandNode(fmt.Sprint(zone, i), zone, cpus))
				}
			}
			return onIsland(name, st.Step(append(nodes, apps)...))
		}
		files := st.Files(t, steps[0], withNodes("x", map[string]int{"a": 1, "b": 1, "c": 1}))
		plain, surviving := cliReport[capacity.Report](t, c, append([]string{"capacity"}, files...)...), cliReport[capacity.Report](t, c, append([]string{"capacity", "--survive=zone"}, files...)...)
		t.Logf("seed %d: %d nodes (at least %d), and %d (%d) to survive a zone", seed, plain.Needed, plain.LowerBound, surviving.Needed, surviving.LowerBound)
		add := func(name string, zones map[string]int, want [2]bool) string {
			name = fmt.Sprint("s", seed, "-", name)
			steps, pending[name] = append(steps, withNodes(name, zones)), want
			return name
		}
		add("enough", plain.Pools[0].Zones, [2]bool{})
		add("too-few", map[string]int{"a": plain.LowerBound - 1}, [2]bool{true, true})
		for _, zone := range []string{"a", "b", "c"} {
			failures = append(failures, onIsland(add("without-"+zone, surviving.Pools[0].Zones, [2]bool{}), islandFailure(drill.Zone, zone)))
		}
	}
	got := map[string][2]bool{}
	for i, step := range c.simulate(t, st.Files(t, st.Step(steps...), st.Step(failures...))...).Runs[0].Steps {
		for _, w := range step.Workloads {
			after := got[w.Namespace]
			after[i] = after[i] || w.Pending > 0
			got[w.Namespace] = after
		}
	}
	assert.Equal(t, pending, got)
}
