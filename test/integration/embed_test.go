package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

func TestABuildWithItsOwnPluginIsTheWholeScheduler(t *testing.T) {
	binary := schedulerBinary(buildOnce(t, "embed", "./test/integration/testdata/embed"))
	c := tc.New(t)
	c.CreateNodes(tc.Node("open", tc.NodeLabel(wellknown.MaxPodsLabel, "2")), tc.Node("closed", tc.NodeLabel("closed", "true")))
	run := binary.start(t, "-v=2", "--config", writeSchedulerConfig(t, c.Kubeconfig(), `
profiles:
- schedulerName: evenkeel
  plugins: {multiPoint: {enabled: [{name: ClosedNodes}]}}
`))
	c.CreatePods(tc.Pods("web", 3)...)
	c.WaitSettled(tc.App("web"), 2, 1)
	assert.Equal(t, []int{2}, c.CountByNode("").Sorted())
	assert.Contains(t, run.log(), "The cache has caught up with the last leader")
}

func TestTheLogSaysWhy(t *testing.T) {
	for verbosity, namesNodes := range map[string]bool{"3": false, "5": true} {
		t.Run("v="+verbosity, func(t *testing.T) {
			c := tc.New(t)
			c.StartKubelet()
			c.CreateNodes(tc.Nodes("worker", 2, tc.NodeLabel(wellknown.MaxPodsLabel, "1"))...)
			c.CreateNodes(tc.Node("large", tc.NodeLabel(wellknown.MaxPodsLabel, "2")))
			run := buildSchedulerBinary(t).start(t, "-v="+verbosity, "--kubeconfig", c.Kubeconfig())
			c.CreatePods(tc.Pods("web", 5, tc.SoftSpread(v1.LabelHostname, 1))...)
			c.WaitSettled(tc.App("web"), 4, 1)
			c.WaitPodBound(c.CreatePods(tc.Pod("urgent", c.Priority(1000)))[0])

			run.waitLog(t, `"Preempting"`)
			for _, line := range []string{
				`"Placed the pod by a tier" .*pod="default/web-\d" node="\S+" tier="a soft maxSkew" detail="kubernetes.io/hostname"`,
				`"A limit refused the pod on some nodes" .*pod="default/web-\d" limit="cap" reason="node\(s\) reached the pod cap of`,
				`"Preempting" .*pod="default/urgent" node="\S+" victims=\["default/web-\d"\] .*realVictims=1`,
			} {
				assert.Regexp(t, line, run.log())
			}
			for _, line := range []string{"A tier ruled out a node", "A limit refused a node", "Searched a node for victims"} {
				assert.Equal(t, namesNodes, strings.Contains(run.log(), line), line)
			}
		})
	}
}
