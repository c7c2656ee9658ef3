package upstream

import (
	"context"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	schedmetrics "k8s.io/kubernetes/pkg/scheduler/metrics"
	st "k8s.io/kubernetes/pkg/scheduler/testing"
)

// world is upstream's own scheduler with its default profile, over a fake client.
type world struct {
	*scheduler.Scheduler
	t         *testing.T
	ctx       context.Context
	client    *fake.Clientset
	informers informers.SharedInformerFactory
	snapshot  *schedcache.Snapshot
	profile   framework.Framework
}

func newWorld(t *testing.T, extra frameworkruntime.Registry, objects ...runtime.Object) *world {
	schedmetrics.Register()
	w := &world{t: t, ctx: klog.NewContext(t.Context(), logr.Discard()), client: fake.NewClientset(objects...)}
	w.informers = scheduler.NewInformerFactory(w.client, 0, nil)
	cfg, err := latest.Default()
	require.NoError(t, err)
	for name := range extra {
		multi := &cfg.Profiles[0].Plugins.MultiPoint
		multi.Enabled = append(multi.Enabled, config.Plugin{Name: name})
	}
	w.Scheduler, err = scheduler.New(w.ctx, w.client, w.informers, nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithProfiles(cfg.Profiles...), scheduler.WithFrameworkOutOfTreeRegistry(extra))
	require.NoError(t, err)
	w.profile = w.Profiles[v1.DefaultSchedulerName]
	w.snapshot, err = SnapshotOf(w.profile)
	require.NoError(t, err)
	return w
}

// fill starts the informers, and takes a snapshot.
func (w *world) fill() {
	w.informers.Start(w.ctx.Done())
	w.informers.WaitForCacheSync(w.ctx.Done())
	require.NoError(w.t, w.WaitForHandlersSync(w.ctx))
	require.NoError(w.t, w.Cache.UpdateSnapshot(logr.Discard(), w.snapshot))
}

func (w *world) run() {
	w.fill()
	go w.Run(w.ctx)
}

func (w *world) preFilter(pod *v1.Pod) fwk.CycleState {
	state := framework.NewCycleState()
	_, status, _ := w.profile.RunPreFilterPlugins(w.ctx, state, pod)
	require.NoError(w.t, status.AsError())
	return state
}

func (w *world) node(name string) fwk.NodeInfo {
	node, err := w.snapshot.Get(name)
	require.NoError(w.t, err)
	return node
}

func newNode(name string) *v1.Node {
	return st.MakeNode().Name(name).Label(v1.LabelHostname, name).Capacity(map[v1.ResourceName]string{v1.ResourceCPU: "2", v1.ResourcePods: "2"}).Obj()
}

func newPod(name, cpu string) *st.PodWrapper {
	return st.MakePod().Namespace("default").Name(name).UID(name).SchedulerName(v1.DefaultSchedulerName).Label("app", "web").
		Req(map[v1.ResourceName]string{v1.ResourceCPU: cpu})
}

// next returns what a running scheduler sends, and fails the test if it sends nothing.
func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		require.FailNow(t, "upstream no longer does what this seam relies on")
	}
	return value
}
