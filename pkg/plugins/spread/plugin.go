// Package spread is the TaintAwareSpread scheduler plugin. It replaces PodTopologySpread with
// domains that honour taints, ScheduleAnyway constraints that hold whenever they can, and
// rollouts and scale-downs that end even.
//
// Package skew has the rules. PreFilter makes the pod a skew.Plan, whose hard constraints filter, and
// whose soft ones are tiers in the order of preference.
package spread

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/informers"
	appslisters "k8s.io/client-go/listers/apps/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"

	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/nominated"
	"evenkeel.dev/evenkeel/internal/scheduler/optional"
	"evenkeel.dev/evenkeel/internal/scheduler/owners"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/spread/internal/deletioncost"
)

// Name is the plugin's name in the registry and in scheduler configurations.
const Name = pluginset.Spread

var (
	_ fwk.PreFilterPlugin     = &Plugin{}
	_ fwk.PreFilterExtensions = &Plugin{}
	_ fwk.FilterPlugin        = &Plugin{}
	_ fwk.PostFilterPlugin    = &Plugin{}
	_ fwk.PreScorePlugin      = &Plugin{}
	_ fwk.ScorePlugin         = &Plugin{}
	_ fwk.ScoreExtensions     = &Plugin{}
	_ fwk.ReservePlugin       = &Plugin{}
	_ fwk.BindPlugin          = &Plugin{}
	_ fwk.PostBindPlugin      = &Plugin{}
	_ fwk.EnqueueExtensions   = &Plugin{}
	_ fwk.SignPlugin          = &Plugin{}
)

// Plugin is TaintAwareSpread.
type Plugin struct {
	handle  fwk.Handle
	args    Args
	planner skew.Planner
	order   preference.Order

	// owners is nil if both workloadAware and replicaSpread are off.
	owners *owners.View
	// costs is nil if deletionCost is off.
	costs     *deletioncost.Ranker
	nominated *nominated.Tracker
	retries   *retries
	timeouts  *timeouts
	warnings  *autoscalerWarnings
}

// New is the plugin's factory.
func New(ctx context.Context, obj runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	args, errs := ParseArgs(obj, field.NewPath("args"))
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	registerMetrics(handle.ProfileName())

	pl := &Plugin{handle: handle, args: args, planner: newPlanner(args, handle.SharedInformerFactory())}
	var err error
	if pl.order, err = preference.NewOrder(ctx, handle, Name); err != nil {
		return nil, err
	}
	if pl.nominated, err = nominated.SharedTracker(ctx, handle); err != nil {
		return nil, fmt.Errorf("watching nominated pods: %w", err)
	}
	if pl.retries, err = newRetries(ctx, handle); err != nil {
		return nil, fmt.Errorf("watching cordons: %w", err)
	}
	if pl.timeouts, err = newTimeouts(handle); err != nil {
		return nil, fmt.Errorf("watching pods for their timeouts: %w", err)
	}
	if args.IsWorkloadAware() || args.spreadsReplicas() {
		pl.owners = owners.New(handle.SharedInformerFactory())
	}
	if args.DeletionCost {
		if pl.costs, err = deletioncost.New(ctx, handle, args.DefaultConstraints, args.ReplicaSpread == ReplicasEven); err != nil {
			return nil, fmt.Errorf("watching deletion costs: %w", err)
		}
	}
	if pl.warnings, err = newAutoscalerWarnings(ctx, handle); err != nil {
		return nil, fmt.Errorf("watching pods for autoscaler warnings: %w", err)
	}
	return pl, nil
}

// newPlanner asks only for the informers that the args need.
func newPlanner(args Args, factory informers.SharedInformerFactory) skew.Planner {
	core, apps := factory.Core().V1(), factory.Apps().V1()
	p := skew.Planner{
		Resolver: skew.Resolver{Settings: args.settings(), Features: upstream.Features()},
		Volumes: skew.Volumes{
			Claims: core.PersistentVolumeClaims().Lister(), Volumes: core.PersistentVolumes().Lister(), Classes: factory.Storage().V1().StorageClasses().Lister(),
		},
		OutageWait: args.OutageWait.Duration, ClaimWait: args.ClaimWait.Duration, Packing: args.Packing,
	}
	if args.PerRevision {
		p.Rollouts = skew.Rollouts{ReplicaSets: apps.ReplicaSets().Lister(), Deployments: appslisters.NewDeploymentLister(optional.Deployments(factory).GetIndexer())}
	}
	if args.DefaultingType == config.SystemDefaulting {
		p.SystemDefaults, p.DefaultConstraints = true, upstream.SystemDefaultConstraints
	}
	if len(p.DefaultConstraints) > 0 {
		services, controllers := core.Services().Lister(), core.ReplicationControllers().Lister()
		replicaSets, statefulSets := apps.ReplicaSets().Lister(), apps.StatefulSets().Lister()
		p.DefaultSelector = func(pod *v1.Pod) labels.Selector {
			return helper.DefaultSelector(pod, services, controllers, replicaSets, statefulSets)
		}
	}
	return p
}

// Name implements fwk.Plugin.
func (pl *Plugin) Name() string { return Name }
