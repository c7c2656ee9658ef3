package plugins

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// rig is a whole scheduler over a fake client. The test runs its cycles.
type rig struct {
	*scheduler.Scheduler
	t        testing.TB
	ctx      context.Context
	stop     func()
	client   *fake.Clientset
	snapshot *schedcache.Snapshot
	// stockSearch and stockCache are the scheduler's own, from before Attach.
	stockSearch upstream.Search
	stockCache  schedcache.Cache
}

// newRig calls Attach unless registry is nil.
func newRig(t testing.TB, cfg *config.KubeSchedulerConfiguration, registry frameworkruntime.Registry, objects ...runtime.Object) *rig {
	ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), logr.Discard()))
	r := &rig{t: t, ctx: ctx, client: fake.NewSimpleClientset(objects...)}
	factory := scheduler.NewInformerFactory(r.client, 0, nil)
	r.stop = func() { cancel(); factory.Shutdown() }
	t.Cleanup(r.stop)
	var err error
	r.Scheduler, err = scheduler.New(ctx, r.client, factory, nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithProfiles(cfg.Profiles...), scheduler.WithFrameworkOutOfTreeRegistry(registry),
		scheduler.WithParallelism(cfg.Parallelism), scheduler.WithExtenders(cfg.Extenders...))
	require.NoError(t, err)
	r.stockSearch, r.stockCache = r.SchedulePod, r.Cache
	if registry != nil {
		Attach(r.Scheduler)
	}
	r.snapshot, err = upstream.SnapshotOf(r.Profiles[cfg.Profiles[0].SchedulerName])
	require.NoError(t, err)
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	require.NoError(t, r.WaitForHandlersSync(ctx))
	return r
}

func queued(pod *v1.Pod) *framework.QueuedPodInfo {
	info, _ := framework.NewPodInfo(pod) // The tests' terms all parse.
	return &framework.QueuedPodInfo{PodInfo: info}
}

// search updates the snapshot, and looks for a node in the pod's profile.
func (r *rig) search(pod *v1.Pod) (fwk.CycleState, scheduler.ScheduleResult, error) {
	require.NoError(r.t, r.Cache.UpdateSnapshot(logr.Discard(), r.snapshot))
	state := framework.NewCycleState()
	result, err := r.SchedulePod(r.ctx, r.Profiles[pod.Spec.SchedulerName], state, queued(pod))
	if _, noFit := errors.AsType[*framework.FitError](err); !noFit {
		require.NoError(r.t, err)
	}
	return state, result, err
}

// assume returns a copy of the pod that has the node.
func (r *rig) assume(state fwk.CycleState, pod *v1.Pod, node string) *v1.Pod {
	assumed := *pod
	assumed.Spec.NodeName = node
	require.NoError(r.t, r.Cache.AssumePod(logr.Discard(), &assumed))
	require.NoError(r.t, r.Profiles[pod.Spec.SchedulerName].RunReservePluginsReserve(r.ctx, state, &assumed, node).AsError())
	return &assumed
}

// searchesBy reads the metric of the paths, by the reason for upstream's or else by "fast".
func searchesBy(t testing.TB) map[string]int {
	families, err := legacyregistry.DefaultGatherer.Gather()
	require.NoError(t, err)
	counts := map[string]int{}
	for _, family := range families {
		if family.GetName() != "evenkeel_node_searches_total" {
			continue
		}
		for _, series := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range series.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			counts[strings.TrimPrefix(labels["path"]+labels["reason"], "upstream")] += int(series.GetCounter().GetValue())
		}
	}
	return counts
}

// countSearches returns a function that gives the rise of searchesBy since then.
func countSearches(t testing.TB) func() map[string]int {
	before := searchesBy(t)
	return func() map[string]int {
		rise := map[string]int{}
		for key, count := range searchesBy(t) {
			if count > before[key] {
				rise[key] = count - before[key]
			}
		}
		return rise
	}
}
