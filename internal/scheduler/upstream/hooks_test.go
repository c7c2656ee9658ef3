package upstream

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// spy reports the calls that reach it.
type spy struct {
	framework.Framework
	name  string
	calls chan<- string
}

func (s spy) RunPreFilterPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	s.calls <- s.name + " PreFilter"
	return s.Framework.RunPreFilterPlugins(ctx, state, pod)
}

func (s spy) GetNodeHint(context.Context, *v1.Pod, fwk.PodSignature, fwk.CycleState, int64) string {
	s.calls <- s.name + " hint"
	return ""
}

func (s spy) RunFilterPluginsWithNominatedPods(context.Context, fwk.CycleState, *v1.Pod, fwk.NodeInfo) *fwk.Status {
	s.calls <- s.name + " Filter"
	return nil
}

func (s spy) StoreScheduleResults(context.Context, fwk.PodSignature, string, string, framework.SortedScoredNodes, int64) {
	s.calls <- s.name + " results"
}

func (s spy) RunBindPlugins(context.Context, fwk.CycleState, *v1.Pod, string) *fwk.Status {
	s.calls <- s.name + " Bind"
	return nil
}

func TestTheSchedulerGoesThroughEveryHook(t *testing.T) {
	w, calls := newWorld(t, nil, newNode("a"), newPod("web", "1").Obj()), make(chan string, 100)
	for _, name := range []string{"earlier", "later"} {
		BeforeFirstPod(w.Scheduler, func(context.Context) bool { calls <- name; return true })
	}
	WrapProfiles(w.Scheduler, func(f framework.Framework) framework.Framework { return spy{f, "profile", calls} })
	WrapSearch(w.Scheduler, func(f framework.Framework) framework.Framework { return spy{f, "search", calls} })
	AfterNodeRemoved(w.Scheduler, func(_ klog.Logger, node *v1.Node) { calls <- "removed " + node.Name })
	w.run()
	for _, want := range []string{"later", "earlier", "search PreFilter", "profile PreFilter", "search hint", "search Filter", "search results", "profile Bind"} {
		require.Equal(t, want, next(t, calls))
	}
	require.NoError(t, w.client.CoreV1().Nodes().Delete(w.ctx, "a", metav1.DeleteOptions{}))
	assert.Equal(t, "removed a", next(t, calls))
}

// refuser is a PostFilter plugin whose dry run PodDensity has refused.
type refuser struct{}

func (refuser) Name() string { return "Refuser" }

func (refuser) PostFilter(_ context.Context, state fwk.CycleState, _ *v1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	RetryOnEventsOf(state, fwk.NewStatus(fwk.Unschedulable).WithPlugin("PodDensity"))
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

func TestTheQueueLearnsOfARefusalInADryRun(t *testing.T) {
	registry := frameworkruntime.Registry{"Refuser": func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return refuser{}, nil }}
	w := newWorld(t, registry, newNode("a"), newPod("large", "3").Obj())
	ExposeDiagnosis(w.Scheduler)
	failed, handle := make(chan sets.Set[string], 10), w.FailureHandler
	w.FailureHandler = func(ctx context.Context, f framework.Framework, pod *framework.QueuedPodInfo, status *fwk.Status, nominating *fwk.NominatingInfo, start time.Time) {
		handle(ctx, f, pod, status, nominating, start)
		if queued, ok := w.SchedulingQueue.GetPod("large", "default", nil); ok {
			failed <- queued.UnschedulablePlugins.Clone()
		}
	}
	w.run()
	assert.Equal(t, sets.New(names.NodeResourcesFit, "PodDensity"), next(t, failed))
}

func TestPluginsOfHasEveryPluginThatCanRefuse(t *testing.T) {
	w := newWorld(t, nil)
	enabled := w.profile.ListPlugins()
	for _, plugin := range slices.Concat(enabled.PreEnqueue.Enabled, enabled.PreFilter.Enabled, enabled.Filter.Enabled) {
		assert.Contains(t, PluginsOf(w.profile), plugin.Name)
	}
}
