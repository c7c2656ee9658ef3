package spread

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

func (w *world) upstream() *podtopologyspread.PodTopologySpread {
	plugin, err := podtopologyspread.New(w.ctx, &config.PodTopologySpreadArgs{DefaultingType: config.SystemDefaulting}, w.framework, w.plugin.planner.Features)
	require.NoError(w.t, err)
	return plugin.(*podtopologyspread.PodTopologySpread)
}

func TestHardVerdictsEqualUpstreams(t *testing.T) {
	w := newWorld(t, "")
	upstream := w.upstream()
	verdicts := map[fwk.Code]int{}
	for seed := range 5000 {
		d := sk.NewDice(seed)
		pods := w.populate(d)
		pod := d.Pod()
		pod.Spec.TopologySpreadConstraints = d.Constraints(sk.Hard, sk.Honor, sk.Ignore)

		nodes, cs := w.nodes(), framework.NewCycleState()
		for _, plugin := range []fwk.PreFilterPlugin{upstream, w.plugin} {
			_, status := plugin.PreFilter(w.ctx, cs, pod, nodes)
			require.NoError(t, status.AsError(), "seed %d", seed)
		}
		compare := func(cs fwk.CycleState, info fwk.NodeInfo) {
			want, got := upstream.Filter(w.ctx, cs, pod, info), w.plugin.Filter(w.ctx, cs, pod, info)
			require.True(t, want.Code() == got.Code() && want.Message() == got.Message(), "seed %d, node %s: upstream says %v, we say %v", seed, info.Node().Name, want, got)
			verdicts[got.Code()]++
		}
		for _, info := range nodes {
			compare(cs, info)
		}

		// Upstream's dry runs subtract pods that it never counted: terminating ones, and all under an empty selector.
		if len(pods) == 0 || slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
			return c.LabelSelector != nil && c.LabelSelector.Size() == 0
		}) {
			continue
		}
		info, dryRun := w.nodeInfo(pods[0].Spec.NodeName), cs.Clone()
		for _, victim := range info.GetPods() {
			if victim.GetPod().DeletionTimestamp == nil {
				must(w, upstream.RemovePod(w.ctx, dryRun, pod, victim, info).AsError())
				must(w, w.plugin.RemovePod(w.ctx, dryRun, pod, victim, info).AsError())
				compare(dryRun, info)
			}
		}
	}
	for _, code := range []fwk.Code{fwk.Success, fwk.Unschedulable, fwk.UnschedulableAndUnresolvable} {
		assert.Greater(t, verdicts[code], 1000, "the clusters must exercise %v", code)
	}
}

func TestScoresEqualUpstreams(t *testing.T) {
	type scorer interface {
		fwk.PreScorePlugin
		fwk.ScorePlugin
	}
	w := newWorld(t, "softSpread: Score")
	w.addWebService()
	upstream := w.upstream()
	compared := 0
	for seed := range 2000 {
		d := sk.NewDice(seed)
		pod := sk.Web()
		if d.OneIn(3) {
			w.populate(d, func(n *v1.Node) { n.Spec = v1.NodeSpec{} })
		} else {
			w.populate(d, func(n *v1.Node) {
				if n.Name == "n0" {
					// With no node that has every key, we spread where upstream gives up.
					*n = *sk.Node("n0", "A", func(n *v1.Node) { n.Labels[sk.RackKey] = "r1" })
				}
			})
			pod.Spec.TopologySpreadConstraints = d.Constraints(sk.Soft, sk.Honor, sk.Ignore)
		}
		var candidates []fwk.NodeInfo
		for _, name := range w.feasible(w.begin(pod), pod) {
			candidates = append(candidates, w.nodeInfo(name))
		}

		scoresOf := func(plugin scorer) fwk.NodeScoreList {
			cs := framework.NewCycleState()
			must(w, plugin.PreScore(w.ctx, cs, pod, candidates).AsError())
			scores := make(fwk.NodeScoreList, len(candidates))
			for i, info := range candidates {
				score, status := plugin.Score(w.ctx, cs, pod, info)
				must(w, status.AsError())
				scores[i] = fwk.NodeScore{Name: info.Node().Name, Score: score}
			}
			must(w, plugin.ScoreExtensions().NormalizeScore(w.ctx, cs, pod, scores).AsError())
			return scores
		}
		want := scoresOf(upstream)
		require.Equal(t, want, scoresOf(w.plugin), "seed %d", seed)
		if slices.ContainsFunc(want, func(s fwk.NodeScore) bool { return s.Score != want[0].Score }) {
			compared++
		}
	}
	assert.Greater(t, compared, 1000, "the clusters must give nodes different scores")
}

// The filters must pass exactly those nodes that have the least excess of all that fit.
func TestSoftConstraintsPassTheBestFeasibleNodes(t *testing.T) {
	w := newWorld(t, "")
	exceeded := 0
	for seed := range 3000 {
		d := sk.NewDice(seed)
		w.populate(d, func(n *v1.Node) { sk.RoomFor(d.IntN(10))(n) })
		pod := d.Pod()
		fits := w.feasible(w.begin(pod), pod)

		pod.Spec.TopologySpreadConstraints = d.Constraints(sk.Soft, nil, sk.Honor, sk.Ignore)
		cs := w.begin(pod)
		var best []string
		var least Excess
		for _, name := range fits {
			excess := SoftExcess(cs, w.nodeInfo(name).Node())
			if order := excess.Compare(least); best == nil || order < 0 {
				best, least = []string{name}, excess
			} else if order == 0 {
				best = append(best, name)
			}
		}
		require.Equal(t, best, w.feasible(cs, pod), "seed %d", seed)
		if !least.None() {
			exceeded++
		}
	}
	assert.Greater(t, exceeded, 200, "the clusters must force some excess")
}
