package spread

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

// What a Meter counts must predict what Filter does.
func TestMeterAgreesWithFilter(t *testing.T) {
	w, refused := newWorld(t, "{}"), 0
	for seed := range 200 {
		d := sk.NewDice(seed)
		pods := w.populate(d)
		var nodes []*v1.Node
		for _, info := range w.nodes() {
			nodes = append(nodes, info.Node())
		}
		pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard, sk.TaintsPolicy(v1.NodeInclusionPolicyHonor), sk.MinDomains(1+d.Int32N(3))))
		if d.OneIn(2) {
			pod.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = nil
		}
		skews, err := NewMeter(nodes, pods).Measure(pod, Args{})
		require.NoError(t, err)
		usable := skews[0].Usable

		feasible := w.feasible(w.begin(pod), pod)
		open := sk.Web()
		for _, name := range w.feasible(w.begin(open), open) {
			zone, ok := w.nodeInfo(name).Node().Labels[sk.ZoneKey]
			fits := ok && usable.Pods[zone]+1-(usable.Most-usable.Skew) <= 1
			require.Equal(t, fits, slices.Contains(feasible, name), "seed %d, node %s: %+v", seed, name, usable)
			if ok && !fits {
				refused++
			}
		}
	}
	assert.Greater(t, refused, 20)
}
