package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/kubectl/pkg/cmd/taint"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const (
	signalOn = "{signalAutoscaler: true}"
	// scaleDownDisabled is cluster-autoscaler's annotation, and scaleDownLabel says that Evenkeel set it.
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	scaleDownLabel    = "evenkeel.dev/scale-down-disabled"
)

func withoutScaleDown(node *v1.Node) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, scaleDownDisabled, "true")
}

var signalTaint = tc.Taint(wellknown.FullTaint, v1.TaintEffectNoSchedule)

func hasSignal(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == wellknown.FullTaint })
}

func waitSignal(c *tc.Cluster, node string, want bool) {
	c.Wait(fmt.Sprintf("the signal on %s to be %t", node, want), func() error {
		if current := c.GetNode(node); hasSignal(current) != want {
			return fmt.Errorf("its taints are %v", current.Spec.Taints)
		}
		return nil
	})
}

func TestDensitySignalComesHoldsAndGoes(t *testing.T) {
	c := tc.New(t)
	pool := tc.NodeLabel("pool", "web")
	created := c.CreateNodes(tc.Node("full", pool, cappedAt(3), tc.Taint("other", v1.TaintEffectPreferNoSchedule)), tc.Node("unrelated", cappedAt(1)))
	c.CreatePods(tc.Pod("filler", tc.OnNode("unrelated")))
	startDensity(c, signalOn)
	c.CreatePods(tc.Pods("web", 9, tc.NodeSelector("pool", "web"))...)
	waitSignal(c, "full", true)
	signalled := c.GetNode("full")
	assert.Equal(t, append(created[0].Spec.Taints, v1.Taint{Key: wellknown.FullTaint, Effect: v1.TaintEffectNoSchedule}), signalled.Spec.Taints)
	assert.Equal(t, map[string]string{scaleDownDisabled: "true"}, signalled.Annotations)

	// Waiting pods take each freed slot in spite of the taint.
	for waiting := 6; waiting > 2; waiting-- {
		c.WaitSettled(tc.App("web"), 3, waiting)
		c.DeletePod(c.BoundPods(tc.App("web"))[0], 0)
	}
	c.WaitSettled(tc.App("web"), 3, 2)
	c.CreateNodes(tc.Node("added", pool))
	c.WaitSettled(tc.App("web"), 5, 0)
	assert.Equal(t, signalled.ResourceVersion, c.GetNode("full").ResourceVersion, "the node was written again")

	c.UpdateNode("full", cappedAt(4))
	waitSignal(c, "full", false)
	assert.Equal(t, created[0].Spec.Taints, c.GetNode("full").Spec.Taints)
	assert.Equal(t, created[0].Annotations, c.GetNode("full").Annotations)
	assert.NotContains(t, c.GetNode("full").Labels, scaleDownLabel)
	assert.Equal(t, created[1].ResourceVersion, c.GetNode("unrelated").ResourceVersion)
	assert.Empty(t, c.Events("", "AutoscalerBlind"))
}

func TestDensitySignalledNodeStillAllowsPreemption(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("node", cappedAt(3)))
	c.StartKubelet()
	startDensity(c, signalOn)
	c.CreatePods(tc.Pods("low", 4)...)
	waitSignal(c, "node", true)
	c.WaitPodBound(c.CreatePods(tc.Pod("preemptor", c.Priority(1000)))[0])
	c.WaitSettled(tc.App("low"), 2, 1)
	assert.True(t, hasSignal(c.GetNode("node")))
}

func TestDensitySignalledZoneStaysADomain(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("a", tc.Zone("a"), cappedAt(1)), tc.Node("b", tc.Zone("b")))
	startDensity(c, signalOn)
	spread := tc.HardSpread(v1.LabelTopologyZone, 1, tc.TaintsPolicy(v1.NodeInclusionPolicyHonor))
	c.CreatePods(tc.Pods("web", 4, spread)...)
	waitSignal(c, "a", true)
	c.WaitSettled(tc.App("web"), 3, 1)

	c.CreatePods(tc.Pod("late", tc.InApp("web"), spread))
	c.WaitEvent("late", "AutoscalerSignalIneffective", "spread over topology.kubernetes.io/zone")
	c.WaitSettled(tc.App("web"), 3, 2)
	c.CreateNodes(tc.Node("a2", tc.Zone("a")))
	c.WaitBound(tc.App("web"), 5)
	assert.Equal(t, []int{3, 2}, c.CountByLabel("", v1.LabelTopologyZone).Sorted())
}

// The DaemonSet's pods go to the stock scheduler, which does not overlook the taint.
func TestDensitySignalledNodesAllowDaemonSetRollouts(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Nodes("node", 2, cappedAt(3))...)
	c.StartKubelet()
	c.StartControllers(controlplane.DaemonSets)
	c.StartStock()
	startDensity(c, signalOn)
	waitAllSignalled := func() {
		waitSignal(c, "node-0", true)
		waitSignal(c, "node-1", true)
	}
	waitImage := func(name, image string) {
		c.Wait("every node to run "+image, func() error {
			pods := c.ListPods(tc.App(name))
			if len(pods) != 2 || slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Spec.Containers[0].Image != image || !podutil.IsPodReady(pod) }) {
				return errors.New("the rollout is not done")
			}
			return nil
		})
		waitAllSignalled()
	}
	stock := tc.SchedulerName(v1.DefaultSchedulerName)
	c.CreateDaemonSet(tc.DaemonSet("agent", stock))
	c.WaitReady(tc.App("agent"), 2)
	c.CreatePods(tc.Pods("web", 8)...)
	waitAllSignalled()

	for i, update := range []string{`{"maxUnavailable": 1}`, `{"maxUnavailable": "10%"}`, `{"maxUnavailable": 0, "maxSurge": 1}`} {
		image := fmt.Sprint("agent:", i)
		patch := fmt.Sprintf(`{"spec": {"updateStrategy": {"rollingUpdate": %s},
			"template": {"spec": {"containers": [{"name": "app", "image": %q}]}}}}`, update, image)
		_, err := c.Client.AppsV1().DaemonSets("default").Patch(c.Ctx, "agent", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
		require.NoError(t, err)
		waitImage("agent", image)
		c.WaitSettled(tc.App("web"), 4, 4)
	}

	c.CreateDaemonSet(tc.DaemonSet("newcomer", stock))
	waitImage("newcomer", "app")
}

func TestDensityRestartLeavesNoStaleSignal(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("wanted", cappedAt(1), tc.NodeLabel("pool", "web"), signalTaint),
		tc.Node("roomy", signalTaint, withoutScaleDown, tc.NodeLabel(scaleDownLabel, "true")), tc.Node("unwanted", cappedAt(1), signalTaint, withoutScaleDown))
	c.CreateRunningPods(time.Now(), tc.Pod("a", tc.OnNode("wanted")), tc.Pod("b", tc.OnNode("unwanted")))
	c.CreatePods(tc.Pod("waiting", tc.NodeSelector("pool", "web")))
	sched := startDensity(c, signalOn)
	waitSignal(c, "roomy", false)
	waitSignal(c, "unwanted", false)
	waitSignal(c, "wanted", true)
	assert.NotContains(t, c.GetNode("roomy").Annotations, scaleDownDisabled)
	assert.Contains(t, c.GetNode("unwanted").Annotations, scaleDownDisabled, "a user set it")
	assert.Contains(t, c.GetNode("wanted").Annotations, scaleDownDisabled)
	sched.Stop()

	sched = asStockScheduler(t, c).StartEvenkeel("")
	c.WaitEvent("wanted", "AutoscalerSignalForbidden", "kubectl taint node wanted")
	c.WaitPodBound(c.CreatePods(tc.Pod("unaffected"))[0])
	sched.Stop()

	c.StartEvenkeel("")
	waitSignal(c, "wanted", false)
	assert.NotContains(t, c.GetNode("wanted").Annotations, scaleDownDisabled)
}

func TestDensityDocumentedCommandRemovesEverySignal(t *testing.T) {
	docs, err := os.ReadFile("../../docs/density.md")
	require.NoError(t, err)
	_, command, found := strings.Cut(string(docs), "\nkubectl taint ")
	require.True(t, found)
	command, _, _ = strings.Cut(command, "\n")

	c := tc.New(t)
	c.CreateNodes(tc.Node("a", signalTaint), tc.Node("b"), tc.Node("c", tc.Master(), signalTaint))
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig, flags.CacheDir = new(c.Kubeconfig()), new(t.TempDir())
	var complaints string
	cmdutil.BehaviorOnFatal(func(message string, _ int) { complaints += message })
	t.Cleanup(cmdutil.DefaultBehaviorOnFatal)
	kubectl := taint.NewCmdTaint(cmdutil.NewFactory(flags), genericiooptions.IOStreams{Out: &bytes.Buffer{}, ErrOut: t.Output()})
	kubectl.SetArgs(strings.Fields(command))
	require.NoError(t, kubectl.Execute())

	assert.Contains(t, complaints, "not found", "the docs warn of this, for node b")
	assert.Empty(t, c.GetNode("a").Spec.Taints)
	assert.Equal(t, []v1.Taint{{Key: tc.MasterTaint, Effect: v1.TaintEffectNoSchedule}}, c.GetNode("c").Spec.Taints)
}
