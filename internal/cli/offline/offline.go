// Package offline runs the real scheduler framework, with the plugins of a configuration, over a snapshot of a
// cluster. Its client reaches no API server and it calls no extender, so nothing that a plugin does can leave
// the process.
//
// It shares the snapshot's objects and never changes them. Nothing here is safe for concurrent use.
//
// A refusal is a plugin's status other than Success. A placeholder is a pod that only holds room for others (see
// harm.IsPlaceholder).
package offline

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

// spareStockName names the stock profile if the configuration serves default-scheduler itself. It is not a valid
// scheduler name, so no pod asks for it.
const spareStockName = "(stock)"

// Scheduler is a scheduler that has seen a snapshot, and takes no pod from its queue.
type Scheduler struct {
	// Now is the time at which Room judges a placeholder's preemption toleration. New sets it to the present.
	Now time.Time

	profiles []*Profile
	stock    *Profile
	cluster  *snapshot.Cluster
	cache    schedcache.Cache
	snapshot *schedcache.Snapshot
	budgets  cache.Store
	// nominated are the nodes that some pod is nominated to.
	nominated sets.Set[string]
	// placeholders are by node name.
	placeholders map[string][]fwk.PodInfo

	stores  map[reflect.Type]cache.Store
	holders holders
	// nextNode is where Choose goes on looking for nodes.
	nextNode int
}

// New builds the profiles of cfg, which comes from plugins.LoadConfig, and shows them the cluster.
// It leaves nothing running, so a Scheduler needs no closing.
func New(ctx context.Context, cluster *snapshot.Cluster, cfg *config.KubeSchedulerConfiguration) (*Scheduler, error) {
	cfg, err := withStockProfile(cfg)
	if err != nil {
		return nil, err
	}
	// The informers are stopped on return. They keep their contents, and a snapshot never changes.
	ctx, stop := context.WithCancel(withoutLogs(ctx))
	client := newClient()
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	defer stop()
	serve(factory, client, cluster)

	s := &Scheduler{Now: time.Now(), cluster: cluster, nominated: nominatedNodes(cluster.Pods), stores: storesOf(factory), holders: newHolders()}
	discard := func(string) events.EventRecorderLogger { return &events.FakeRecorder{} }
	sched, err := scheduler.New(ctx, client, factory, nil, discard,
		scheduler.WithComponentConfigVersion(cfg.APIVersion),
		scheduler.WithProfiles(cfg.Profiles...),
		scheduler.WithFrameworkOutOfTreeRegistry(plugins.Registry()),
		scheduler.WithParallelism(cfg.Parallelism),
		scheduler.WithExtenders(WithoutEndpoints(cfg.Extenders)...),
	)
	if err != nil {
		return nil, fmt.Errorf("building the scheduler's profiles: %w", err)
	}
	s.cache, s.budgets = sched.Cache, factory.Policy().V1().PodDisruptionBudgets().Informer().GetStore()
	for _, profile := range cfg.Profiles {
		s.profiles = append(s.profiles, newProfile(s, sched.Profiles[profile.SchedulerName]))
	}
	last := len(s.profiles) - 1
	s.profiles, s.stock = s.profiles[:last], s.profiles[last]
	if s.snapshot, err = upstream.SnapshotOf(s.stock.framework); err != nil {
		return nil, err
	}

	factory.StartWithContext(ctx)
	if err := factory.WaitForCacheSyncWithContext(ctx).Err; err != nil {
		return nil, err
	}
	if err := sched.WaitForHandlersSync(ctx); err != nil {
		return nil, err
	}
	s.dateHolds()
	if err := s.refresh(); err != nil {
		return nil, err
	}
	s.placeholders = placeholdersOn(s.Nodes())
	return s, nil
}

// withoutLogs keeps the plugins' logs out of a command's output.
func withoutLogs(ctx context.Context) context.Context { return klog.NewContext(ctx, logr.Discard()) }

// withStockProfile returns a copy of cfg whose last profile is kube-scheduler's default one.
func withStockProfile(cfg *config.KubeSchedulerConfiguration) (*config.KubeSchedulerConfiguration, error) {
	defaults, err := latest.Default()
	if err != nil {
		return nil, err
	}
	stock := defaults.Profiles[0]
	if slices.ContainsFunc(cfg.Profiles, func(p config.KubeSchedulerProfile) bool { return p.SchedulerName == stock.SchedulerName }) {
		stock.SchedulerName = spareStockName
	}
	cfg = cfg.DeepCopy()
	cfg.Profiles = append(cfg.Profiles, stock)
	return cfg, nil
}

// WithoutEndpoints returns extenders that are never called. They keep their managed resources, which
// NodeResourcesFit may have to ignore.
func WithoutEndpoints(extenders []config.Extender) []config.Extender {
	var kept []config.Extender
	for _, extender := range extenders {
		kept = append(kept, config.Extender{ManagedResources: extender.ManagedResources})
	}
	return kept
}

func nominatedNodes(pods []*v1.Pod) sets.Set[string] {
	nodes := sets.New[string]()
	for _, pod := range pods {
		if pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "" {
			nodes.Insert(pod.Status.NominatedNodeName)
		}
	}
	return nodes
}

// dateHolds does at once what PodDensity does in the background once its informers have synced.
func (s *Scheduler) dateHolds() {
	for _, p := range s.profiles {
		if inspector, ok := p.plugins[density.Name].(densityInspector); ok {
			inspector.DateHolds()
			return // All profiles share their holds.
		}
	}
}

func (s *Scheduler) refresh() error { return s.cache.UpdateSnapshot(logr.Discard(), s.snapshot) }

// ProfileFor returns the configuration's profile that serves pod, or else its first one.
func (s *Scheduler) ProfileFor(pod *v1.Pod) *Profile {
	for _, p := range s.profiles {
		if p.Name() == pod.Spec.SchedulerName {
			return p
		}
	}
	return s.profiles[0]
}

// Stock returns the default profile of kube-scheduler, which has none of Evenkeel's plugins.
func (s *Scheduler) Stock() *Profile { return s.stock }

// Nodes returns the nodes with their pods, finished ones aside. The caller must not change them.
func (s *Scheduler) Nodes() []fwk.NodeInfo {
	// A snapshot's List has no way to fail.
	nodes, _ := s.snapshot.List()
	return nodes
}

// Node returns the node of that name, or nil.
func (s *Scheduler) Node(name string) fwk.NodeInfo {
	node, err := s.snapshot.Get(name)
	if err != nil {
		return nil
	}
	return node
}
