package controlplane

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"
)

// SchedulerSpec says which scheduler to run.
type SchedulerSpec struct {
	// Config is defaulted and valid. Its client connection and leader election are not used.
	Config *config.KubeSchedulerConfiguration
	// Registry holds the plugins that upstream lacks.
	Registry frameworkruntime.Registry
	// Attach, if set, is called before the scheduler runs.
	Attach func(*scheduler.Scheduler)
	// CatchAll, if set, names the profile that also takes the pods of schedulers that Config lacks.
	CatchAll string
	// Catches, if set, limits CatchAll to the scheduler names for which it returns true.
	Catches func(schedulerName string) bool
	// SeeNode, if set, changes the scheduler's copy of each node.
	SeeNode func(*v1.Node)
	// Observe, if set, is told of each event as the scheduler records it.
	Observe func(regarding, related runtime.Object, reason string)
	// DropEvents keeps the scheduler from writing its events to the API server.
	DropEvents bool
}

// Stock returns kube-scheduler with its defaults. It serves the given scheduler names, or
// default-scheduler if there are none.
func Stock(names ...string) (SchedulerSpec, error) {
	cfg, err := latest.Default()
	if err != nil {
		return SchedulerSpec{}, err
	}
	if len(names) > 0 {
		template := cfg.Profiles[0]
		cfg.Profiles = make([]config.KubeSchedulerProfile, len(names))
		for i, name := range names {
			template.DeepCopyInto(&cfg.Profiles[i])
			cfg.Profiles[i].SchedulerName = name
		}
	}
	return SchedulerSpec{Config: cfg}, nil
}

// Scheduler is a running scheduler.
type Scheduler struct {
	*scheduler.Scheduler

	cancel context.CancelFunc
	done   chan struct{}
}

// StartScheduler runs a scheduler until Stop or the end of ctx. It returns once the scheduler has
// seen every object that existed before the call.
func StartScheduler(ctx context.Context, restConfig *rest.Config, spec SchedulerSpec) (_ *Scheduler, err error) {
	client, err := kubernetes.NewForConfig(Protobuf(restConfig))
	if err != nil {
		return nil, err
	}
	dynamicClient, err := dynamic.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: client.EventsV1()})
	defer func() {
		if err != nil {
			cancel()
			broadcaster.Shutdown()
		}
	}()

	informers := scheduler.NewInformerFactory(client, 0, nil)
	dynamicInformers := dynamicinformer.NewDynamicSharedInformerFactory(dynamicClient, 0)
	cfg := spec.Config
	if spec.CatchAll != "" {
		if err := informers.Core().V1().Pods().Informer().SetTransform(spec.route); err != nil {
			return nil, err
		}
	}
	if spec.SeeNode != nil {
		if err := informers.Core().V1().Nodes().Informer().SetTransform(spec.transformNode); err != nil {
			return nil, err
		}
	}
	sched, err := scheduler.New(ctx, client, informers, dynamicInformers, spec.recorders(broadcaster),
		scheduler.WithComponentConfigVersion(cfg.APIVersion),
		scheduler.WithKubeConfig(restConfig),
		scheduler.WithProfiles(cfg.Profiles...),
		scheduler.WithFrameworkOutOfTreeRegistry(spec.Registry),
		scheduler.WithPercentageOfNodesToScore(cfg.PercentageOfNodesToScore),
		scheduler.WithPodInitialBackoffSeconds(cfg.PodInitialBackoffSeconds),
		scheduler.WithPodMaxBackoffSeconds(cfg.PodMaxBackoffSeconds),
		scheduler.WithExtenders(cfg.Extenders...),
		scheduler.WithParallelism(cfg.Parallelism),
	)
	if err != nil {
		return nil, fmt.Errorf("creating the scheduler: %w", err)
	}
	if spec.Attach != nil {
		spec.Attach(sched)
	}

	if !spec.DropEvents {
		if err := broadcaster.StartRecordingToSinkWithContext(ctx); err != nil {
			return nil, err
		}
	}
	informers.Start(ctx.Done())
	dynamicInformers.Start(ctx.Done())
	informers.WaitForCacheSync(ctx.Done())
	dynamicInformers.WaitForCacheSync(ctx.Done())
	if err := sched.WaitForHandlersSync(ctx); err != nil {
		return nil, fmt.Errorf("filling the scheduler's cache: %w", err)
	}

	s := &Scheduler{Scheduler: sched, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		sched.Run(ctx)
		broadcaster.Shutdown()
	}()
	return s, nil
}

// Stop ends the scheduler and waits for it. It may be called more than once.
func (s *Scheduler) Stop() {
	s.cancel()
	<-s.done
}

// route is an informer transform that gives CatchAll the pods of unknown schedulers. It changes only the
// scheduler's copy, because changing a workload's template would start a rollout.
func (s SchedulerSpec) route(obj any) (any, error) {
	if pod, ok := obj.(*v1.Pod); ok {
		pod.ManagedFields = nil // as the transform that this one replaces does
		name := pod.Spec.SchedulerName
		served := slices.ContainsFunc(s.Config.Profiles, func(p config.KubeSchedulerProfile) bool { return p.SchedulerName == name })
		if !served && (s.Catches == nil || s.Catches(name)) {
			pod.Spec.SchedulerName = s.CatchAll
		}
	}
	return obj, nil
}

func (s SchedulerSpec) transformNode(obj any) (any, error) {
	if node, ok := obj.(*v1.Node); ok {
		s.SeeNode(node)
	}
	return obj, nil
}

func (s SchedulerSpec) recorders(broadcaster events.EventBroadcaster) profile.RecorderFactory {
	factory := profile.NewRecorderFactory(broadcaster)
	if s.Observe == nil {
		return factory
	}
	return func(name string) events.EventRecorderLogger { return observedRecorder{factory(name), s.Observe} }
}

type observedRecorder struct {
	next    events.EventRecorderLogger
	observe func(regarding, related runtime.Object, reason string)
}

func (r observedRecorder) Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any) {
	r.observe(regarding, related, reason)
	r.next.Eventf(regarding, related, eventType, reason, action, note, args...)
}

func (r observedRecorder) WithLogger(logger klog.Logger) events.EventRecorderLogger {
	return observedRecorder{r.next.WithLogger(logger), r.observe}
}
