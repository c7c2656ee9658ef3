package density

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// wakes passes a change through the plugin's registered events as the scheduling queue does.
func wakes(t *testing.T, plugin fwk.EnqueueExtensions, before, after any) bool {
	t.Helper()
	var happened []fwk.ClusterEvent
	switch after := after.(type) {
	case nil:
		happened = append(happened, framework.EventAssignedPodDelete)
	case *v1.Pod:
		happened = framework.PodSchedulingPropertiesChange(after, before.(*v1.Pod), after.Spec.NodeName == "")
	case *v1.Node:
		happened = []fwk.ClusterEvent{{Resource: fwk.Node, ActionType: fwk.Add}}
		if before != nil {
			happened = framework.NodeSchedulingPropertiesChange(after, before.(*v1.Node))
		}
	}
	registered, err := plugin.EventsToRegister(t.Context())
	require.NoError(t, err)
	for _, event := range happened {
		for _, r := range registered {
			if !framework.MatchClusterEvents(r.Event, event) {
				continue
			}
			if r.QueueingHintFn == nil {
				return true
			}
			hint, err := r.QueueingHintFn(klog.Background(), newPod("waiting"), before, after)
			require.NoError(t, err)
			if hint == fwk.Queue {
				return true
			}
		}
	}
	return false
}

func TestHints(t *testing.T) {
	const args = `{maxStarting: 5, reserved: {cpu: 2}, rules: [
		{nodeSelector: {matchLabels: {pool: fast}}, maxStarting: 0},
		{nodeSelector: {matchLabels: {pool: lean}}, reserved: {cpu: 1}}]}`
	node, bound := newNode("n", nil), newPod("p", on("n"), asks("cpu", "2"))
	labelled := func(key, value string) *v1.Node { return newNode("n", map[string]string{key: value}) }
	resized := func(cpu string) *v1.Pod {
		return newPod("p", on("n"), asks("cpu", cpu), func(p *v1.Pod) { p.Generation = 2 })
	}
	for name, tt := range map[string]struct {
		before, after any
		want          bool
	}{
		"a pod is deleted":              {bound, nil, true},
		"a nomination ends":             {newPod("p"), nil, true},
		"a pod gets ready":              {bound, newPod("p", on("n"), asks("cpu", "2"), ready), true},
		"a starting pod is terminating": {bound, newPod("p", on("n"), asks("cpu", "2"), terminating), true},
		"a pod's status changes":        {bound, newPod("p", on("n"), asks("cpu", "2"), scheduled(epoch)), false},
		"a pod shrinks":                 {bound, resized("1"), true},
		"a pod grows":                   {bound, resized("3"), false},
		"the waiting pod shrinks":       {newPod("p", asks("cpu", "2")), newPod("p", asks("cpu", "1")), true},
		"a node joins":                  {nil, node, true},
		"its cap rises":                 {newNode("n", capped("3")), newNode("n", capped("4")), true},
		"its cap falls":                 {newNode("n", capped("4")), newNode("n", capped("3")), false},
		"its label goes":                {newNode("n", capped("3")), node, true},
		"a rule lifts maxStarting":      {node, labelled("pool", "fast"), true},
		"a rule reserves less":          {node, labelled("pool", "lean"), true},
		"another label changes":         {node, labelled("team", "a"), false},
		"it gains CPUs":                 {node, newNode("n", nil, "cpu", "20"), true},
		"a taint repels a DaemonSet":    {node, withTaints(node, v1.Taint{Key: "a", Effect: v1.TaintEffectNoSchedule}), true},
		"it is signalled":               {node, withTaints(node, fullTaint), false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, args)
			f.put(newDaemonSet("agent"))
			assert.Equal(t, tt.want, wakes(t, f.plugin, tt.before, tt.after))
		})
	}

	t.Run("without maxStarting, a shrinking pod wakes and a ready one does not", func(t *testing.T) {
		f := newFixture(t, "")
		assert.True(t, wakes(t, f.plugin, bound, resized("1")))
		assert.False(t, wakes(t, f.plugin, bound, newPod("p", on("n"), asks("cpu", "2"), ready)))
	})
}

func TestPodIsWokenWhenOnlyCapacityGrows(t *testing.T) {
	f := newFixture(t, "podsPerCore: 1")
	before := newNode("n", nil, "cpu", "1")
	f.put(before)
	f.fill("n", 1)
	f.refuse(newPod("p"), nil)

	after := before.DeepCopy()
	after.Status.Capacity = quantities("cpu", "2")
	f.put(after)
	f.monitor.nodeChanged(before, after)
	f.pass(tickPeriod)
	assert.Equal(t, []string{"p"}, f.woken)
	assert.Nil(t, f.filter(newPod("p"), "n"))
}

func TestTaintTolerationOverlooksOnlyTheSignal(t *testing.T) {
	built, err := NewTaintToleration(t.Context(), nil, nil)
	require.NoError(t, err)
	plugin := built.(*taintToleration)
	assert.Equal(t, TaintTolerationName, plugin.Name())

	node, other := newNode("n", nil), v1.Taint{Key: "other", Effect: v1.TaintEffectNoSchedule}
	filter := func(pod *v1.Pod, taints ...v1.Taint) fwk.Code {
		nodeInfo, before := framework.NewNodeInfo(), pod.DeepCopy()
		nodeInfo.SetNode(withTaints(node, taints...))
		status := plugin.Filter(t.Context(), framework.NewCycleState(), pod, nodeInfo)
		require.Equal(t, before, pod)
		return status.Code()
	}
	tolerant := newPod("p", func(p *v1.Pod) { p.Spec.Tolerations = []v1.Toleration{{Key: "other", Operator: v1.TolerationOpExists}} })
	assert.Equal(t, fwk.Success, filter(newPod("p")))
	assert.Equal(t, fwk.Success, filter(newPod("p"), fullTaint))
	assert.Equal(t, fwk.Success, filter(tolerant, other, fullTaint))
	assert.Equal(t, fwk.UnschedulableAndUnresolvable, filter(newPod("p"), other))
	assert.Equal(t, fwk.UnschedulableAndUnresolvable, filter(newPod("p"), fullTaint, other))
	assert.Equal(t, fwk.UnschedulableAndUnresolvable, filter(newPod("p"), v1.Taint{Key: fullTaint.Key, Effect: v1.TaintEffectNoExecute}))

	assert.True(t, wakes(t, plugin, withTaints(node, other, fullTaint), withTaints(node, fullTaint)))
	assert.False(t, wakes(t, plugin, withTaints(node, other, fullTaint), withTaints(node, other)))
}

func TestPodRefusedOnlyInADryRunIsWokenWhenTheHoldEnds(t *testing.T) {
	f, pod := newFixture(t, "maxPods: 2"), newPod("p")
	f.put(newNode("n", nil), newDaemonSet("agent"), pod)
	f.fill("n", 1)
	f.pass(0)
	state, _ := f.begin(pod)
	require.True(t, f.Filter(t.Context(), state.Clone(), pod, f.nodeInfo("n")).IsRejected())
	statuses := framework.NewDefaultNodeToStatus()
	statuses.Set("n", fwk.NewStatus(fwk.Unschedulable).WithPlugin("NodeResourcesFit"))
	_, status := f.PostFilter(t.Context(), state, pod, statuses)
	require.Equal(t, fwk.Unschedulable, status.Code())

	f.pass(holdTimeout - tickPeriod)
	assert.Empty(t, f.woken)
	f.pass(tickPeriod)
	f.pass(holdTimeout)
	assert.Equal(t, []string{"p"}, f.woken)
}
