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

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/utils/lru"

	"evenkeel.dev/evenkeel/pkg/wellknown"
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

	// index and probeStart belong to the scheduling goroutine.
	index      *index
	probeStart int

	ranks    *rankLedger
	nominees *nominees
	cordons  *cordonWatch
	// lostWitnesses counts, by pod UID, the cycles that failed although the probe had found a node.
	lostWitnesses *lru.Cache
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
		ranks:         newRankLedger(),
		lostWitnesses: lru.New(1024),
	}
	pl.resolver = newResolver(args, pl.features, handle.SharedInformerFactory())
	pl.index = newIndex(pl.ranks)

	var err error
	if pl.nominees, err = watchNominees(handle); err != nil {
		return nil, fmt.Errorf("watching nominated pods: %w", err)
	}
	if pl.cordons, err = watchCordons(klog.FromContext(ctx), handle); err != nil {
		return nil, fmt.Errorf("watching cordons: %w", err)
	}
	return pl, nil
}

// Name implements fwk.Plugin.
func (pl *Plugin) Name() string { return Name }

// signature is what the plugin reads of a pod, beyond the fragments that the framework names.
type signature struct {
	Namespace   string
	Owner       types.UID
	Constraints []v1.TopologySpreadConstraint
	// Selectors stand for the pod's labels, which matter only through them.
	Selectors  []string
	SoftSpread string
	Defaulted  string
}

// SignPod signs every pod, which keeps batching on. That is safe although a placement changes the
// counts of a whole domain: a batch's hint still passes Filter, and NormalizeScore scores all
// candidates from the current counts.
func (pl *Plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	affinity, err := fwk.NodeAffinitySigner(pod)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	constraints, err := pl.resolver.constraints(pod)
	if err != nil {
		return nil, fwk.NewStatus(fwk.Unschedulable, err.Error())
	}
	own := signature{
		Owner:       ownerOf(pod),
		Namespace:   pod.Namespace,
		Constraints: pod.Spec.TopologySpreadConstraints,
		SoftSpread:  pod.Annotations[wellknown.SoftSpreadAnnotation],
		Defaulted:   pod.Annotations[wellknown.DefaultedTaintsPolicyAnnotation],
	}
	for _, c := range constraints {
		selector := c.selector
		if c.revision != nil {
			selector = c.revision
		}
		own.Selectors = append(own.Selectors, selector.String())
	}
	return []fwk.SignFragment{
		{Key: Name, Value: own},
		{Key: fwk.TolerationsSignerName, Value: fwk.TolerationsSigner(pod)},
		{Key: fwk.NodeAffinitySignerName, Value: affinity},
		{Key: fwk.NodeSelectorSignerName, Value: pod.Spec.NodeSelector},
	}, nil
}
