package upstream

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

func TestSystemDefaultConstraintsAreUpstreams(t *testing.T) {
	w := newWorld(t, nil)
	constraints := reflect.ValueOf(PluginsOf(w.profile)[names.PodTopologySpread]).Elem().FieldByName("defaultConstraints")
	var got []v1.TopologySpreadConstraint
	for _, c := range constraints.Seq2() {
		got = append(got, v1.TopologySpreadConstraint{
			TopologyKey: c.FieldByName("TopologyKey").String(), MaxSkew: int32(c.FieldByName("MaxSkew").Int()),
			WhenUnsatisfiable: v1.UnsatisfiableConstraintAction(c.FieldByName("WhenUnsatisfiable").String()),
		})
	}
	assert.Equal(t, SystemDefaultConstraints, got)
}

func TestTheFactoriesReturnTheirOwnTypes(t *testing.T) {
	w := newWorld(t, nil)
	_, err := NewSpreadFilter(w.ctx, w.profile)
	require.NoError(t, err)
	_, err = NewTaintToleration(w.ctx, nil, w.profile)
	require.NoError(t, err)
	_, err = NewImageLocality(w.ctx, w.profile)
	require.NoError(t, err)
}

func TestNodeResourcesFitCountsFillersAndNamesWhatIsLacking(t *testing.T) {
	w, pod := newWorld(t, nil, newNode("a")), newPod("web", "1").Obj()
	w.fill()
	node := w.node("a").Snapshot()
	lacking := func() (resources []v1.ResourceName) {
		status := w.profile.RunFilterPlugins(w.ctx, w.preFilter(pod), pod, node)
		return slices.DeleteFunc([]v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourcePods}, func(r v1.ResourceName) bool { return !Lacks(status, r) })
	}
	node.AddPodInfo(Filler(&framework.Resource{MilliCPU: 1001}))
	assert.Equal(t, []v1.ResourceName{v1.ResourceCPU}, lacking())
	node.AddPodInfo(Filler(&framework.Resource{}))
	assert.Equal(t, []v1.ResourceName{v1.ResourceCPU, v1.ResourcePods}, lacking())
}

func TestSpreadReadingsFindUpstreamsCounts(t *testing.T) {
	w := newWorld(t, nil, newNode("a"), newNode("b"), newPod("first", "1").Node("a").Obj())
	w.fill()
	pod := skewtest.Web(skewtest.Over(skewtest.HostKey, 1, skewtest.Hard))
	assert.Equal(t, []skew.Reading{{
		TopologyKey: v1.LabelHostname, MaxSkew: 1, MinDomains: 1, Hard: true,
		Domains: map[string]skew.DomainReading{"a": {Pods: 1, Skew: 2}, "b": {Skew: 1}},
	}}, SpreadReadings(w.preFilter(pod), pod))
}
