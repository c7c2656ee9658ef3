package density

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"

	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/internal/scheduler/optional"
	"evenkeel.dev/evenkeel/internal/scheduler/podwatch"
)

// tickPeriod is how often the monitor catches up with changes. Filter never waits for it.
const tickPeriod = 200 * time.Millisecond

// monitor follows the cluster outside the scheduling cycle: when DaemonSet pods went missing, which
// pods wait, and which nodes are full. The profiles of one scheduler share one, because a node has
// one taint however many profiles find it full. It runs on a standby too, which then knows the
// vacancies when it takes over, but writes nothing before it leads.
type monitor struct {
	clock      clock.WithTicker
	logger     klog.Logger
	client     kubernetes.Interface
	pods       corelisters.PodLister
	podIndex   cache.Indexer
	nodes      corelisters.NodeLister
	daemonSets cache.Store
	classes    cache.Store

	// current is nil from a change to the DaemonSets until the next read. catalogMu guards writes.
	current   atomic.Pointer[catalog]
	catalogMu sync.Mutex
	// vacancies maps a node's name to its vacancies.
	vacancies sync.Map
	// holdsVersion grows whenever a hold may have changed, and catalogVersion whenever a DaemonSet has.
	holdsVersion, catalogVersion atomic.Int64

	leadingSince atomic.Pointer[time.Time]
	waiting      waitlist
	signal       *signaller

	mu       sync.Mutex
	profiles []*plugin
	// dirty has the nodes to review at the next tick. allDirty stands for all of them.
	dirty    sets.Set[string]
	allDirty bool

	// Only the goroutine that ticks uses these.
	records map[string]*nodeRecord
	atCap   map[*plugin]sets.Set[string]
}

// newMonitor starts a monitor that runs until ctx ends.
func newMonitor(ctx context.Context, handle fwk.Handle, clk clock.WithTicker) (*monitor, error) {
	m := &monitor{
		clock:    clk,
		logger:   klog.FromContext(ctx).WithName(Name),
		client:   handle.ClientSet(),
		dirty:    sets.New[string](),
		allDirty: true,
		records:  map[string]*nodeRecord{},
		atCap:    map[*plugin]sets.Set[string]{},
	}
	synced, err := m.watch(handle.SharedInformerFactory())
	if err != nil {
		return nil, fmt.Errorf("watching the cluster: %w", err)
	}
	m.signal = newSignaller(m)
	go m.run(ctx, synced)
	return m, nil
}

func (m *monitor) watch(factory informers.SharedInformerFactory) ([]cache.InformerSynced, error) {
	pods, nodes := factory.Core().V1().Pods(), factory.Core().V1().Nodes()
	daemonSets, classes := optional.DaemonSets(factory), optional.PriorityClasses(factory)
	m.pods, m.podIndex, m.nodes = pods.Lister(), pods.Informer().GetIndexer(), nodes.Lister()
	m.daemonSets, m.classes = daemonSets.GetStore(), classes.GetStore()

	if _, indexed := m.podIndex.GetIndexers()[byNode]; !indexed {
		if err := pods.Informer().AddIndexers(cache.Indexers{byNode: indexByNode}); err != nil {
			return nil, err
		}
	}
	err := errors.Join(
		podwatch.OnChange(pods.Informer(), m.podChanged),
		podwatch.OnChange(nodes.Informer(), m.nodeChanged),
		podwatch.OnChange(daemonSets, m.daemonSetChanged),
		podwatch.OnChange(classes, func(_, _ *schedulingv1.PriorityClass) { m.dropCatalog() }),
	)
	return []cache.InformerSynced{pods.Informer().HasSynced, nodes.Informer().HasSynced, daemonSets.HasSynced, classes.HasSynced}, err
}

func (m *monitor) podChanged(before, after *v1.Pod) {
	if before != nil && after != nil && before.UID == after.UID && before.Spec.NodeName == after.Spec.NodeName &&
		before.Generation == after.Generation && workload.DaemonSetOf(before) == nil && workload.DaemonSetOf(after) == nil {
		return
	}
	for _, pod := range []*v1.Pod{before, after} {
		if pod != nil {
			m.touch(nodeOf(pod))
		}
	}
}

func (m *monitor) nodeChanged(before, after *v1.Node) {
	// More CPUs can raise the cap, and the scheduler has no event for a change to capacity alone.
	if before != nil && after != nil && caps.CoreCount(after) > caps.CoreCount(before) {
		m.waiting.wakeAllAt(m.clock.Now().Add(tickPeriod))
	}
	if after != nil {
		m.touch(after.Name)
	} else if before != nil {
		m.touch(before.Name)
	}
}

func (m *monitor) daemonSetChanged(before, after *appsv1.DaemonSet) {
	// Most updates are to the status. The generation grows with the spec, and at deletion.
	if before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation {
		m.dropCatalog()
	}
}

// catalog reads the informers' stores, which are complete before the first scheduling cycle even
// when this plugin's event handlers are still behind.
func (m *monitor) catalog() *catalog {
	if c := m.current.Load(); c != nil {
		return c
	}
	m.catalogMu.Lock()
	defer m.catalogMu.Unlock()
	c := m.current.Load()
	if c == nil {
		c = newCatalog(m.logger, typed[appsv1.DaemonSet](m.daemonSets.List()), typed[schedulingv1.PriorityClass](m.classes.List()))
		m.current.Store(c)
	}
	return c
}

func typed[T any](objects []any) []*T {
	list := make([]*T, 0, len(objects))
	for _, obj := range objects {
		if t, ok := obj.(*T); ok {
			list = append(list, t)
		}
	}
	return list
}

func (m *monitor) dropCatalog() {
	m.catalogMu.Lock()
	m.current.Store(nil)
	m.catalogMu.Unlock()
	m.catalogVersion.Add(1)
	m.holdsVersion.Add(1)
	m.touchAll()
}

func (m *monitor) touch(node string) {
	if node == "" {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dirty.Insert(node)
}

func (m *monitor) touchAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.allDirty = true
}

func (m *monitor) addProfile(pl *plugin) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.profiles = append(slices.Clip(m.profiles), pl)
	m.allDirty = true
}

func (m *monitor) startLeading() {
	if m.leadingSince.Load() == nil && m.leadingSince.CompareAndSwap(nil, new(m.clock.Now())) {
		m.touchAll()
	}
}

func (m *monitor) run(ctx context.Context, synced []cache.InformerSynced) {
	defer m.signal.start(ctx)()
	if !cache.WaitForCacheSync(ctx.Done(), synced...) {
		return
	}
	ticker := m.clock.NewTicker(tickPeriod)
	defer ticker.Stop()
	for {
		m.tick()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
		}
	}
}

func (m *monitor) tick() {
	now := m.clock.Now()
	m.mu.Lock()
	profiles, dirty, all := m.profiles, m.dirty, m.allDirty
	m.dirty, m.allDirty = sets.New[string](), false
	m.mu.Unlock()
	if len(profiles) == 0 {
		return
	}
	if all {
		dirty = dirty.Union(m.allNodes())
	}

	if i := slices.IndexFunc(profiles, func(pl *plugin) bool { return pl.replicas != nil }); i >= 0 {
		profiles[i].replicas.review(now)
	}
	waits := m.reviewWaiters(now)
	m.signal.follow(waits, dirty, now)
	for name := range dirty {
		m.reviewNode(name, profiles, now)
	}
	if m.leadingSince.Load() != nil {
		m.publishGauges(profiles, waits)
	}
	for _, pl := range profiles {
		pl.nodes.refresh(func(name string) bool { return m.records[name] != nil })
	}
}
