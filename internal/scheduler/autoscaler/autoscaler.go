// Package autoscaler judges a pod as Karpenter and cluster-autoscaler do: by upstream's filters.
package autoscaler

import (
	"context"
	"fmt"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// Disagreement says why an autoscaler sees room for a pod that no node took in the cycle of cs, if
// the cause is how it counts a hard spread constraint. It is nil otherwise.
func Disagreement(ctx context.Context, handle fwk.Handle, cs fwk.CycleState, pod *v1.Pod) (*skew.Disagreement, error) {
	plan := skew.PlanOf(cs)
	if plan == nil {
		return nil, nil
	}
	// Upstream's plugin walks all pods, so it is asked only if some node is in doubt.
	filter := sync.OnceValues(func() (func(fwk.NodeInfo) bool, error) { return newFilter(ctx, handle, cs, pod) })
	var failure error
	d := plan.Disagreement(func(node fwk.NodeInfo) bool {
		seesRoom, err := filter()
		if err != nil {
			failure = fmt.Errorf("counting as an autoscaler does: %w", err)
			return false
		}
		return seesRoom(node)
	})
	return d, failure
}

// newFilter returns the test by which an autoscaler finds room on an untainted node: the profile's
// filters, with upstream's spread plugin in the place of Evenkeel's, and with no caps.
func newFilter(ctx context.Context, handle fwk.Handle, cs fwk.CycleState, pod *v1.Pod) (func(fwk.NodeInfo) bool, error) {
	nodes, err := handle.SnapshotSharedLister().NodeInfos().List()
	if err != nil {
		return nil, err
	}
	stock, err := upstream.NewSpreadFilter(ctx, handle)
	if err != nil {
		return nil, err
	}
	stockState := framework.NewCycleState()
	if _, status := stock.PreFilter(ctx, stockState, pod, nodes); !status.IsSuccess() && !status.IsSkip() {
		return nil, status.AsError()
	}
	others := preference.HardOnly(cs)
	others.SetSkipFilterPlugins(cs.GetSkipFilterPlugins().Union(sets.New(pluginset.Spread, pluginset.Density)))
	return func(node fwk.NodeInfo) bool {
		return stock.Filter(ctx, stockState, pod, node).IsSuccess() && handle.RunFilterPluginsWithNominatedPods(ctx, others, pod, node).IsSuccess()
	}, nil
}
