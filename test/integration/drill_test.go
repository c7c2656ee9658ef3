package integration

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/cli/drill"
	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	st "evenkeel.dev/evenkeel/internal/cli/study/studytest"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

var fragileShop = filepath.Join(binaryRoot, "examples", "fragile-shop")

// exampleFragileShop checks that only a drill finds fault with it, and that the docs show what the commands print.
func exampleFragileShop(t *testing.T, evenkeel, stock report.Run) {
	assert.Equal(t, []int{0, 0}, report.Report{Runs: []report.Run{evenkeel, stock}}.Pending())
	for _, page := range []string{"drill.md", "capacity.md"} {
		command, output, _ := strings.Cut(chartDocBlock(t, page, "An example"), "\n")
		run := reportCLI(t).command(t, "", strings.Fields(command)[2:]...)
		run.Dir = binaryRoot
		run.finish(t, 1)
		assert.Equal(t, output, run.stdout.String()+run.stderr.String())
	}
}

// drillCluster has two nodes in each of three zones, the real controllers, and Evenkeel for every pod.
func drillCluster(t *testing.T, manifests string) *tc.Cluster {
	c := tc.New(t)
	c.StartControllers()
	c.StartKubelet()
	c.StartEvenkeel(tc.ConfigHeader)
	for _, zone := range []string{"a", "b", "c"} {
		c.CreateNodes(tc.Nodes(zone, 2, tc.Zone(zone))...)
	}
	auditShell(t, c.Kubeconfig(), "kubectl create -f "+manifests)
	waitRolledOut(t, c)
	return c
}

func waitRolledOut(t *testing.T, c *tc.Cluster) {
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		all, err := c.Client.AppsV1().Deployments("").List(c.Ctx, metav1.ListOptions{})
		require.NoError(collect, err)
		for _, d := range all.Items {
			n := *d.Spec.Replicas
			assert.Equal(collect, []int64{d.Generation, int64(n), int64(n), int64(n)},
				[]int64{d.Status.ObservedGeneration, int64(d.Status.Replicas), int64(d.Status.UpdatedReplicas), int64(d.Status.ReadyReplicas)}, d.Name)
		}
	}, tc.Timeout, tc.Timeout/1000)
}

// TestDrillGuides runs the guides on the example's workloads.
func TestDrillGuides(t *testing.T) {
	t.Parallel()
	// step adds the exit status of a command to its output, if that is not 0.
	step := func(t *testing.T, c *tc.Cluster, page, heading string) string {
		return configShell(t, c, page, heading, "\n", " || echo status $?\n")
	}
	t.Run("survive a zone", func(t *testing.T) {
		t.Parallel()
		const page = "survive-a-zone.md"
		c := drillCluster(t, filepath.Join(fragileShop, "20-apps.yaml"))
		found := step(t, c, page, "1. Lose each zone")
		assert.Regexp(t, `(?s)down +deploy/search +zone a is lost.*status 1`, found)
		assert.Contains(t, found, chartDocBlock(t, page, "2. Mend the worst first"))
		assert.NotContains(t, step(t, c, page, "2. Mend the worst first"), "status")
		waitRolledOut(t, c)
		assert.Regexp(t, `^3 nodes needed for 21 pods`, step(t, c, page, "3. Check the room"))
		assert.NotContains(t, step(t, c, page, "4. Keep it so"), "status")
	})
	t.Run("prepare a node upgrade", func(t *testing.T) {
		t.Parallel()
		const page = "node-upgrade.md"
		c := drillCluster(t, filepath.Join(fragileShop, "20-apps.yaml"))
		found := step(t, c, page, "1. Drain each node, on paper")
		assert.Regexp(t, `(?s)blocks +deploy/ledger.*status 1`, found)
		assert.Contains(t, found, chartDocBlock(t, page, "2. Mend what blocks"))
		assert.NotContains(t, step(t, c, page, "2. Mend what blocks"), "status")
		waitRolledOut(t, c)
		assert.NotContains(t, step(t, c, page, "3. Check the room"), "status")
		node := c.BoundPods("app=ledger")[0].Spec.NodeName
		assert.Contains(t, configShell(t, c, page, "4. Drain", "NODE", node), node+" drained")
	})
}

// TestDrillFixesWork applies each kind of command to real controllers, and drills again.
func TestDrillFixesWork(t *testing.T) {
	t.Parallel()
	together := "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: {matchExpressions: [{key: " + st.Zone + ", operator: In, values: [a]}]}}]}}"
	c := drillCluster(t, simulateFile(t, "apps.yaml", st.Step(
		st.Deployment("single", 1, "10m", ""),
		st.Deployment("together", 2, "10m", together),
		st.Deployment("pinned", 2, "10m", "nodeSelector: {"+st.Zone+": a}"),
		st.Deployment("ignoring", 3, "10m", st.Spread("ignoring", st.Zone, "nodeTaintsPolicy: Ignore")),
		st.Deployment("counting", 3, "10m", st.Spread("counting", st.Zone, "nodeTaintsPolicy: Honor, minDomains: 3")),
		st.Deployment("guarded", 3, "10m", ""), st.Budget("guarded", "guarded", "maxUnavailable: 0"))))
	drillNow := func() drill.Report {
		return cliReport[drill.Report](t, reportCLI(t), "drill", "--from-cluster", "--kubeconfig", c.Kubeconfig())
	}
	var fixed, commands []string
	for _, f := range drillNow().Findings {
		if !slices.Contains(fixed, f.Name) {
			assert.Equal(t, drill.OK, f.Fix.Then, "%+v", f)
			fixed, commands = append(fixed, f.Name), append(commands, f.Fix.Command)
		}
	}
	require.ElementsMatch(t, []string{"single", "together", "pinned", "ignoring", "counting", "guarded"}, fixed)
	auditShell(t, c.Kubeconfig(), strings.Join(commands, "\n"))
	waitRolledOut(t, c)
	assert.Empty(t, drillNow().Findings, "after %q", commands)
}
