package spread

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

// cyclePlugin is what this plugin and upstream's have in common.
type cyclePlugin interface {
	fwk.PreFilterPlugin
	fwk.FilterPlugin
	fwk.PreScorePlugin
	fwk.ScorePlugin
}

// BenchmarkCycle times one plugin's share of a cycle for a pod that is spread hard by zone and soft
// by host. Each cycle follows a placement, and 200 workloads take turns. The other pods are unrelated.
func BenchmarkCycle(b *testing.B) {
	for _, size := range []struct{ nodes, pods int }{{500, 5000}, {5000, 5000}, {5000, 50_000}, {5000, 150_000}, {15_000, 150_000}} {
		b.Run(fmt.Sprintf("nodes=%d/pods=%d", size.nodes, size.pods), func(b *testing.B) {
			w := newWorld(b, "")
			for i := range size.nodes {
				w.addNodes(sk.Node(fmt.Sprint("n", i), fmt.Sprint("z", i%3)))
			}
			for i := range size.pods {
				pod := sk.Web()
				pod.Labels["app"] = fmt.Sprint("other-", i/50)
				w.bind(pod, fmt.Sprint("n", i%size.nodes))
			}
			b.Run("evenkeel", func(b *testing.B) { w.benchmarkCycles(b, w.plugin) })
			b.Run("stock", func(b *testing.B) { w.benchmarkCycles(b, w.upstream()) })
		})
	}
}

func (w *world) benchmarkCycles(b *testing.B, plugin cyclePlugin) {
	const workloads, sample = 200, 500
	placed := make([]*v1.Pod, workloads)
	cycle := func(i int) {
		app := fmt.Sprint("app-", i%workloads)
		own := func(c *v1.TopologySpreadConstraint) { c.LabelSelector.MatchLabels["app"] = app }
		pod := sk.Web(sk.Over(sk.ZoneKey, 2, sk.Hard, own), sk.Over(sk.HostKey, 1, sk.Soft, own))
		pod.Labels["app"] = app

		nodes, cs := w.nodes(), framework.NewCycleState()
		_, status, _ := w.framework.RunPreFilterPlugins(w.ctx, cs, sk.Web())
		must(w, status.AsError())
		_, status = plugin.PreFilter(w.ctx, cs, pod, nodes)
		must(w, status.AsError())
		// The search's dry run needs the other filters' state, and must not skip this plugin.
		cs.GetSkipFilterPlugins().Delete(Name)

		candidates := make([]fwk.NodeInfo, 0, sample)
		for j := 0; j < len(nodes) && len(candidates) < sample; j++ {
			if info := nodes[(i*sample+j)%len(nodes)]; plugin.Filter(w.ctx, cs, pod, info).IsSuccess() {
				candidates = append(candidates, info)
			}
		}
		must(w, plugin.PreScore(w.ctx, cs, pod, candidates).AsError())
		scores := make(fwk.NodeScoreList, len(candidates))
		for j, info := range candidates {
			scores[j].Name = info.Node().Name
			scores[j].Score, _ = plugin.Score(w.ctx, cs, pod, info)
		}
		must(w, plugin.ScoreExtensions().NormalizeScore(w.ctx, cs, pod, scores).AsError())

		if previous := placed[i%workloads]; previous != nil {
			must(w, w.cache.RemovePod(w.logger, previous))
		}
		placed[i%workloads] = w.bind(pod, scores[0].Name)
	}
	cycle(0)
	b.ReportAllocs()
	for i := 1; b.Loop(); i++ {
		cycle(i)
	}
	for _, pod := range placed {
		if pod != nil {
			must(w, w.cache.RemovePod(w.logger, pod))
		}
	}
}
