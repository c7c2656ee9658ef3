// Package spread is the TaintAwareSpread scheduler plugin. It replaces PodTopologySpread with
// domains that honour taints, ScheduleAnyway constraints that hold whenever they can, and
// rollouts and scale-downs that end even.
//
// A cycle resolves the pod's constraints (constraints.go), takes their counts from an index of the
// snapshot (index.go), and turns them into terms (terms.go). Hard terms filter. Soft terms rank the
// nodes in tiers, and a probe finds the best tier that has a feasible node (probe.go).
package spread

import (
	"context"
	"fmt"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/utils/lru"

	"evenkeel.dev/evenkeel/pkg/plugins/spread/internal/deletioncost"
)

// Name is the plugin's name in the registry and in scheduler configurations.
const Name = "TaintAwareSpread"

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
	handle   fwk.Handle
	args     Args
	features feature.Features
	resolver resolver
	volumes  volumes
	rollouts rollouts

	// index and probeStart belong to the scheduling goroutine.
	index      *index
	probeStart int

	// costs is nil if deletionCost is off.
	costs    *deletioncost.Ranker
	nominees *nominees
	retries  *retries
	warnings *autoscalerWarnings
	// lostWitnesses counts, by pod UID, the cycles that failed although the probe had found a node.
	lostWitnesses *lru.Cache

	staleHintsDropped atomic.Bool
}

// New is the plugin's factory.
func New(ctx context.Context, obj runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	args, errs := ParseArgs(obj, field.NewPath("args"))
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	registerMetrics(handle.ProfileName())

	pl := &Plugin{
		handle:        handle,
		args:          args,
		features:      feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate),
		volumes:       newVolumes(handle.SharedInformerFactory()),
		index:         newIndex(),
		lostWitnesses: lru.New(1024),
	}
	pl.resolver = newResolver(args, pl.features, handle.SharedInformerFactory())
	if args.PerRevision {
		pl.rollouts = newRollouts(handle.SharedInformerFactory())
	}

	var err error
	if pl.nominees, err = watchNominees(handle); err != nil {
		return nil, fmt.Errorf("watching nominated pods: %w", err)
	}
	if pl.retries, err = newRetries(ctx, handle); err != nil {
		return nil, fmt.Errorf("watching cordons: %w", err)
	}
	if args.DeletionCost {
		if pl.costs, err = deletioncost.New(ctx, handle, args.DefaultConstraints); err != nil {
			return nil, fmt.Errorf("watching deletion costs: %w", err)
		}
	}
	if pl.warnings, err = newAutoscalerWarnings(ctx, handle); err != nil {
		return nil, fmt.Errorf("watching pods for autoscaler warnings: %w", err)
	}
	return pl, nil
}

// Name implements fwk.Plugin.
func (pl *Plugin) Name() string { return Name }
