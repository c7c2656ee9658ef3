package controlplane

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/scale"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/controller/daemon"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/disruption"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/job"
	"k8s.io/kubernetes/pkg/controller/namespace"
	"k8s.io/kubernetes/pkg/controller/replicaset"
	"k8s.io/kubernetes/pkg/controller/replication"
	"k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/controller/statefulset"
	"k8s.io/kubernetes/pkg/controller/tainteviction"
	"k8s.io/kubernetes/pkg/controller/volume/ephemeral"
)

// Controller names one of kube-controller-manager's controllers.
type Controller string

// The controllers that StartControllers can run.
const (
	Deployments            Controller = "deployment"
	ReplicaSets            Controller = "replicaset"
	ReplicationControllers Controller = "replicationcontroller"
	StatefulSets           Controller = "statefulset"
	DaemonSets             Controller = "daemonset"
	Jobs                   Controller = "job"
	Disruption             Controller = "disruption"
	GarbageCollector       Controller = "garbagecollector"
	Namespaces             Controller = "namespace"
	ServiceAccounts        Controller = "serviceaccount"
	TaintEviction          Controller = "taint-eviction"
	EphemeralVolumes       Controller = "ephemeral-volume"
)

const (
	workers         = 5
	discoveryPeriod = 30 * time.Second
)

type runFunc func(context.Context)

var constructors = map[Controller]func(*manager, context.Context) (runFunc, error){
	Deployments:            (*manager).deployments,
	ReplicaSets:            (*manager).replicaSets,
	ReplicationControllers: (*manager).replicationControllers,
	StatefulSets:           (*manager).statefulSets,
	DaemonSets:             (*manager).daemonSets,
	Jobs:                   (*manager).jobs,
	Disruption:             (*manager).disruption,
	GarbageCollector:       (*manager).garbageCollector,
	Namespaces:             (*manager).namespaces,
	ServiceAccounts:        (*manager).serviceAccounts,
	TaintEviction:          (*manager).taintEviction,
	EphemeralVolumes:       (*manager).ephemeralVolumes,
}

// Controllers is a running set of controllers.
type Controllers struct {
	// Informers holds the controllers' view of the cluster. Others may read it.
	Informers informers.SharedInformerFactory

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// ControllerOptions change how controllers run. The zero value changes nothing.
type ControllerOptions struct {
	// Transform is applied to each object before the controllers see it.
	Transform cache.TransformFunc
	// Release, if set, holds back all controllers but the garbage collector until it is closed.
	Release <-chan struct{}
}

// StartControllers runs the named controllers, or all if none is named, until Stop or the end of
// ctx. It returns once their caches are filled.
func StartControllers(ctx context.Context, config *rest.Config, options ControllerOptions, names ...Controller) (*Controllers, error) {
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(constructors))
	}
	m, err := newManager(config, options.Transform)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	c := &Controllers{Informers: m.informers, cancel: cancel}
	if err := c.start(ctx, m, names, options.Release); err != nil {
		cancel()
		return nil, err
	}
	return c, nil
}

func (c *Controllers) start(ctx context.Context, m *manager, names []Controller, release <-chan struct{}) error {
	runs := make([]runFunc, len(names))
	for i, name := range names {
		construct, ok := constructors[name]
		if !ok {
			return fmt.Errorf("there is no controller %q", name)
		}
		var err error
		if runs[i], err = construct(m, ctx); err != nil {
			return fmt.Errorf("creating the %s controller: %w", name, err)
		}
	}
	m.informers.Start(ctx.Done())
	close(m.informersStarted)
	m.informers.WaitForCacheSync(ctx.Done())
	for i, run := range runs {
		c.running.Go(func() {
			// The garbage collector is not held back, because it fills its own caches only once it runs.
			if release != nil && names[i] != GarbageCollector {
				select {
				case <-release:
				case <-ctx.Done():
				}
			}
			run(ctx)
		})
	}
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return m.collector == nil || m.collector.IsSynced(klog.FromContext(ctx)), ctx.Err()
	})
}

// Stop ends the controllers and waits for them.
func (c *Controllers) Stop() {
	c.cancel()
	c.running.Wait()
}

// manager holds what the controllers share.
type manager struct {
	config           *rest.Config
	client           kubernetes.Interface
	metadata         metadata.Interface
	mapper           *restmapper.DeferredDiscoveryRESTMapper
	informers        informers.SharedInformerFactory
	informersStarted chan struct{}
	collector        *garbagecollector.GarbageCollector
}

func newManager(config *rest.Config, transform cache.TransformFunc) (*manager, error) {
	client, err := kubernetes.NewForConfig(Protobuf(config))
	if err != nil {
		return nil, err
	}
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &manager{
		config:           config,
		client:           client,
		metadata:         metadataClient,
		mapper:           restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery())),
		informers:        informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(transform)),
		informersStarted: make(chan struct{}),
	}, nil
}

func withWorkers(run func(context.Context, int)) runFunc {
	return func(ctx context.Context) { run(ctx, workers) }
}

func (m *manager) deployments(ctx context.Context) (runFunc, error) {
	apps, core := m.informers.Apps().V1(), m.informers.Core().V1()
	c, err := deployment.NewDeploymentController(ctx, apps.Deployments(), apps.ReplicaSets(), core.Pods(), m.client)
	return withWorkers(c.Run), err
}

func (m *manager) replicaSets(ctx context.Context) (runFunc, error) {
	apps, core := m.informers.Apps().V1(), m.informers.Core().V1()
	c := replicaset.NewReplicaSetController(ctx, apps.ReplicaSets(), core.Pods(), m.client, replicaset.BurstReplicas)
	return withWorkers(c.Run), nil
}

func (m *manager) replicationControllers(ctx context.Context) (runFunc, error) {
	core := m.informers.Core().V1()
	c := replication.NewReplicationManager(ctx, core.Pods(), core.ReplicationControllers(), m.client, replication.BurstReplicas)
	return withWorkers(c.Run), nil
}

func (m *manager) statefulSets(ctx context.Context) (runFunc, error) {
	apps, core := m.informers.Apps().V1(), m.informers.Core().V1()
	c := statefulset.NewStatefulSetController(ctx, core.Pods(), apps.StatefulSets(), core.PersistentVolumeClaims(),
		apps.ControllerRevisions(), m.client)
	return withWorkers(c.Run), nil
}

func (m *manager) daemonSets(ctx context.Context) (runFunc, error) {
	apps, core := m.informers.Apps().V1(), m.informers.Core().V1()
	c, err := daemon.NewDaemonSetsController(ctx, apps.DaemonSets(), apps.ControllerRevisions(), core.Pods(), core.Nodes(),
		m.client, flowcontrol.NewBackOff(time.Second, 15*time.Minute))
	return withWorkers(c.Run), err
}

func (m *manager) jobs(ctx context.Context) (runFunc, error) {
	// The last two informers serve a feature gate that is off.
	c, err := job.NewController(ctx, m.client, m.informers.Core().V1().Pods(), m.informers.Batch().V1().Jobs(), nil, nil)
	return withWorkers(c.Run), err
}

func (m *manager) disruption(ctx context.Context) (runFunc, error) {
	scales, err := scale.NewForConfig(rest.CopyConfig(m.config), m.mapper, dynamic.LegacyAPIPathResolverFunc,
		scale.NewDiscoveryScaleKindResolver(m.client.Discovery()))
	if err != nil {
		return nil, err
	}
	apps, core := m.informers.Apps().V1(), m.informers.Core().V1()
	c := disruption.NewDisruptionController(ctx, core.Pods(), m.informers.Policy().V1().PodDisruptionBudgets(),
		core.ReplicationControllers(), apps.ReplicaSets(), apps.Deployments(), apps.StatefulSets(),
		m.client, m.mapper, scales, m.client.Discovery())
	return withWorkers(c.Run), nil
}

func (m *manager) garbageCollector(ctx context.Context) (runFunc, error) {
	factory := informerfactory.NewInformerFactory(m.informers, metadatainformer.NewSharedInformerFactory(m.metadata, 0))
	c, err := garbagecollector.NewGarbageCollector(ctx, m.client, m.metadata, m.mapper,
		garbagecollector.DefaultIgnoredResources(), factory, m.informersStarted)
	m.collector = c
	return func(ctx context.Context) {
		var syncing sync.WaitGroup
		syncing.Go(func() { c.Sync(ctx, m.client.Discovery(), discoveryPeriod) })
		c.Run(ctx, 4*workers, discoveryPeriod)
		syncing.Wait()
	}, err
}

func (m *manager) namespaces(ctx context.Context) (runFunc, error) {
	c := namespace.NewNamespaceController(ctx, m.client, m.metadata, m.client.Discovery().ServerPreferredNamespacedResources,
		m.informers.Core().V1().Namespaces(), 5*time.Minute, v1.FinalizerKubernetes)
	return withWorkers(c.Run), nil
}

func (m *manager) serviceAccounts(ctx context.Context) (runFunc, error) {
	core := m.informers.Core().V1()
	c, err := serviceaccount.NewServiceAccountsController(klog.FromContext(ctx), core.ServiceAccounts(), core.Namespaces(),
		m.client, serviceaccount.DefaultServiceAccountsControllerOptions())
	return withWorkers(c.Run), err
}

func (m *manager) taintEviction(ctx context.Context) (runFunc, error) {
	core := m.informers.Core().V1()
	// The controller looks pods up by node, and leaves adding that index to others.
	if err := controller.AddPodNodeNameIndexer(core.Pods().Informer()); err != nil {
		return nil, err
	}
	c, err := tainteviction.New(ctx, m.client, core.Pods(), core.Nodes(), string(TaintEviction))
	return c.Run, err
}

func (m *manager) ephemeralVolumes(ctx context.Context) (runFunc, error) {
	core := m.informers.Core().V1()
	c, err := ephemeral.NewController(ctx, m.client, core.Pods(), core.PersistentVolumeClaims())
	if err != nil {
		return nil, err
	}
	return withWorkers(c.Run), nil
}
