package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// test/peers shows that Karpenter adds no node for such a pod.
func TestSpreadWarnsWhereAnAutoscalerCountsOtherwise(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("a1", tc.Zone("a"), tc.Cordoned(), tc.Taint(v1.TaintNodeUnschedulable, v1.TaintEffectNoSchedule)), tc.Node("a2", tc.Zone("a")), tc.Node("b1", tc.Zone("b")))
	c.CreatePods(tc.Pods("web", 4, tc.OnNode("a1"))...)
	c.CreatePods(tc.Pod("filler", tc.OnNode("b1"), tc.Request(v1.ResourceCPU, "16")))
	c.InstallHonorPolicy()
	c.StartEvenkeel("")
	web := func(name string, options ...tc.PodOption) *v1.Pod {
		return c.CreatePods(tc.Pod(name, append(options, tc.InApp("web"), tc.Request(v1.ResourceCPU, "16"), tc.HardSpread(v1.LabelTopologyZone, 1))...))[0]
	}

	// No kubelet runs, so the victim stays and the preemptor keeps waiting with its nomination.
	preemptor := c.WaitPod(web("preemptor", c.Priority(1000)), "nominated", func(pod *v1.Pod) bool { return pod.Status.NominatedNodeName == "b1" })
	stranded := web("stranded")
	event := c.WaitEvent(stranded.Name, spread.ReasonAutoscalerDisagrees, `4 matching pod(s) on tainted nodes in "a" (a1)`)
	assert.Equal(t, v1.EventTypeWarning, event.Type)
	assert.Contains(t, event.Message, "Add a node in a domain that the pod may use: b.")
	assert.Empty(t, c.Events(preemptor.Name, spread.ReasonAutoscalerDisagrees), "it needs no new node")

	c.CreateNodes(tc.Nodes("added", 2, tc.Zone("b"))...)
	assert.Contains(t, c.WaitPodBound(stranded), "added")
}
