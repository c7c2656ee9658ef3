package upstream

import (
	"context"
	"fmt"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// counting counts the calls that a cycle should make once.
type counting struct {
	framework.Framework
	preFilters, preScores int
}

func (c *counting) RunPreFilterPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	c.preFilters++
	return c.Framework.RunPreFilterPlugins(ctx, state, pod)
}

func (c *counting) RunPreScorePlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	c.preScores++
	return c.Framework.RunPreScorePlugins(ctx, state, pod, nodes)
}

func TestUpstreamsSearchTakesOverACycleThatHasBegun(t *testing.T) {
	w, chosen := newWorld(t, nil, newNode("a"), newNode("b"), newPod("web", "1").Obj()), make(chan string, 10)
	ReplaceSearch(w.Scheduler, func(stock Search) Search {
		return func(ctx context.Context, f framework.Framework, state fwk.CycleState, pod *framework.QueuedPodInfo) (scheduler.ScheduleResult, error) {
			calls := &counting{Framework: f}
			begun := Begin(ctx, calls, state, pod.Pod)
			begun.RunPreScorePlugins(ctx, state, pod.Pod, nil)
			result, err := stock(ctx, begun, state, pod)
			chosen <- fmt.Sprint(result.FeasibleNodes, calls.preFilters, calls.preScores, err)
			return result, err
		}
	})
	w.run()
	assert.Equal(t, "2 1 1 <nil>", next(t, chosen))
}

func TestSampleSizeIsUpstreams(t *testing.T) {
	w, nodes := newWorld(t, nil), 0
	info, err := framework.NewPodInfo(newPod("web", "1").Obj())
	require.NoError(t, err)
	for _, size := range []int{50, 150, 1000, 6000} {
		for ; nodes < size; nodes++ {
			w.Cache.AddNode(logr.Discard(), newNode(fmt.Sprint(nodes)))
		}
		require.NoError(t, w.Cache.UpdateSnapshot(logr.Discard(), w.snapshot))
		result, err := w.SchedulePod(w.ctx, w.profile, framework.NewCycleState(), &framework.QueuedPodInfo{PodInfo: info})
		require.NoError(t, err)
		assert.Equal(t, result.FeasibleNodes, SampleSize(w.profile, size))
	}
}
