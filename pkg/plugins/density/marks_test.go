package density

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// autoscaler spells out the names that users and nodes already carry.
type autoscaler struct {
	// nodeLabels make a node this autoscaler's.
	nodeLabels                map[string]string
	annotation, label, optOut string
}

func forEachAutoscaler(t *testing.T, test func(t *testing.T, a, other autoscaler)) {
	karpenter := autoscaler{map[string]string{"karpenter.sh/nodepool": "a"}, "karpenter.sh/do-not-disrupt", "evenkeel.dev/protected", "allowKarpenterDisruption"}
	clusterAutoscaler := autoscaler{nil, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "evenkeel.dev/scale-down-disabled", "allowClusterAutoscalerScaleDown"}
	t.Run("Karpenter", func(t *testing.T) { test(t, karpenter, clusterAutoscaler) })
	t.Run("cluster-autoscaler", func(t *testing.T) { test(t, clusterAutoscaler, karpenter) })
}

func (a autoscaler) node(name string) *v1.Node { return newNode(name, maps.Clone(a.nodeLabels)) }

// signalledNode is a node as an earlier leader left it.
func (a autoscaler) signalledNode(name string) *v1.Node {
	node := withTaints(a.node(name), fullTaint)
	metav1.SetMetaDataLabel(&node.ObjectMeta, a.label, "true")
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, a.annotation, "true")
	return node
}

func (f *fixture) changeNode(name string, change func(*v1.Node)) {
	node := f.node(name).DeepCopy()
	change(node)
	f.put(node)
	f.pass(0)
}

func TestFullNodesAreProtected(t *testing.T) {
	forEachAutoscaler(t, func(t *testing.T, a, other autoscaler) {
		allowing := func(optOut string) string { return "{signalAutoscaler: true, maxPods: 2, " + optOut + ": true}" }
		valued := func(value string) map[string]string { return map[string]string{a.annotation: value} }
		for name, tt := range map[string]struct {
			args             string
			users, whileFull map[string]string
		}{
			"by default":                         {signalArgs, nil, valued("true")},
			"unless it is turned off":            {allowing(a.optOut), nil, nil},
			"whatever the other autoscaler gets": {allowing(other.optOut), nil, valued("true")},
			"and a user's true is kept":          {signalArgs, valued("true"), valued("true")},
			"and a user's false is kept":         {signalArgs, valued("false"), valued("false")},
		} {
			t.Run(name, func(t *testing.T) {
				f, node, pod := newFixture(t, tt.args), a.node("n"), newPod("p")
				node.Annotations = tt.users
				f.put(node)
				f.fill("n", 2)
				f.refuse(pod, nil)
				f.pass(time.Minute)
				require.True(t, f.signalled("n"))
				assert.Equal(t, tt.whileFull, f.node("n").Annotations)

				f.put(newDaemonSet("agent"))
				f.pass(0)
				require.False(t, f.signalled("n"))
				assert.Equal(t, tt.whileFull, f.node("n").Annotations, "a DaemonSet's rollout must not start a drain")

				f.remove(pod)
				f.pass(0)
				f.pass(settleTime)
				assert.Equal(t, tt.users[a.annotation], f.node("n").Annotations[a.annotation])
				assert.NotContains(t, f.node("n").Labels, a.label)
			})
		}
	})
}

func TestNewLeaderKeepsProtectedNodesThatAreStillFull(t *testing.T) {
	forEachAutoscaler(t, func(t *testing.T, a, _ autoscaler) {
		f := newFixture(t, signalArgs)
		for name, pods := range map[string]int{"full": 2, "roomy": 1} {
			f.put(a.signalledNode(name))
			f.fill(name, pods)
		}
		f.StartLeading()
		f.pass(0)
		f.pass(handoverTime)
		assert.Equal(t, a.signalledNode("full"), f.node("full"))
		assert.Zero(t, marksOn(f.node("roomy")))
		assert.Empty(t, f.node("roomy").Annotations)
	})
}

func TestProtectionPinsNoNodeThatShouldGo(t *testing.T) {
	forEachAutoscaler(t, func(t *testing.T, a, _ autoscaler) {
		readiness := func(status v1.ConditionStatus) func(*v1.Node) {
			return func(n *v1.Node) { n.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: status}} }
		}
		for name, change := range map[string]func(*v1.Node){
			"unreachable": readiness(v1.ConditionUnknown),
			"not ready":   readiness(v1.ConditionFalse),
			"cordoned":    func(n *v1.Node) { n.Spec.Unschedulable = true },
			"closed":      func(n *v1.Node) { maps.Copy(n.Labels, capped("0")) },
		} {
			t.Run(name, func(t *testing.T) {
				f := newFixture(t, signalArgs)
				f.put(a.signalledNode("n"))
				f.fill("n", 2)
				f.StartLeading()
				f.changeNode("n", readiness(v1.ConditionTrue))
				f.pass(time.Hour)
				require.Contains(t, f.node("n").Annotations, a.annotation)

				f.changeNode("n", change)
				assert.Empty(t, f.node("n").Annotations)
				assert.True(t, f.signalled("n"), "the node is still full")
			})
		}
		t.Run("full of pods that no cap refuses", func(t *testing.T) {
			f := newFixture(t, signalArgs)
			f.put(a.signalledNode("n"))
			f.fill("n", 2, withPriority(2000000000))
			f.StartLeading()
			f.pass(0)
			assert.Empty(t, f.node("n").Annotations)
		})
	})
}

func TestUsersAnnotationOutlastsTheSignal(t *testing.T) {
	forEachAutoscaler(t, func(t *testing.T, a, other autoscaler) {
		for name, tt := range map[string]struct {
			edit       func(*v1.Node)
			key, value string
		}{
			"that changes ours":              {func(n *v1.Node) { n.Annotations[a.annotation] = "false" }, a.annotation, "false"},
			"that is ours without its label": {func(n *v1.Node) { delete(n.Labels, a.label) }, a.annotation, "true"},
			"for the other autoscaler":       {func(n *v1.Node) { n.Annotations[other.annotation] = "true" }, other.annotation, "true"},
		} {
			t.Run(name, func(t *testing.T) {
				f := newFixture(t, signalArgs)
				f.put(a.signalledNode("n"))
				running := f.fill("n", 2)
				f.StartLeading()
				f.pass(0)
				f.changeNode("n", tt.edit)
				f.remove(running[0])
				f.pass(0)
				f.pass(time.Minute)
				assert.Zero(t, marksOn(f.node("n")))
				assert.Equal(t, map[string]string{tt.key: tt.value}, f.node("n").Annotations)
			})
		}
	})
}

func TestAnnotationThatPrecedesTheWriteIsNotTakenOver(t *testing.T) {
	forEachAutoscaler(t, func(t *testing.T, a, _ autoscaler) {
		f, node := newFixture(t, signalArgs), a.node("n")
		requested := marksOn(a.signalledNode("n"))
		node.Annotations = map[string]string{a.annotation: "true"}
		f.put(node)
		require.NoError(t, f.monitor.signal.write(t.Context(), node, requested))
		written, err := f.client.CoreV1().Nodes().Get(t.Context(), "n", metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, marks{tainted: true}, marksOn(written))
	})
}

func TestProtectionGoesWithTheSetting(t *testing.T) {
	forEachAutoscaler(t, func(t *testing.T, a, _ autoscaler) {
		for _, args := range []string{"{maxPods: 2}", "{signalAutoscaler: true, maxPods: 2, " + a.optOut + ": true}"} {
			f := newFixture(t, args)
			f.put(a.signalledNode("n"))
			f.fill("n", 2)
			f.StartLeading()
			f.pass(0)
			assert.Empty(t, f.node("n").Annotations, args)
			assert.NotContains(t, f.node("n").Labels, a.label, args)
		}
	})
}

func TestForbiddenCleanUpNamesTheProtection(t *testing.T) {
	forEachAutoscaler(t, func(t *testing.T, a, _ autoscaler) {
		f := newFixture(t, "")
		f.failPatches(1, apierrors.NewForbidden(v1.Resource("nodes"), "n", errors.New("no role")))
		f.put(a.signalledNode("n"))
		f.StartLeading()
		f.pass(0)
		f.requireEvent(eventSignalForbidden, "; kubectl annotate node n "+a.annotation+"-; kubectl label node n "+a.label+"-")
	})
}
