package spread

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/skew"
)

// PreScore skips scoring for a pod with nothing to score by.
func (pl *Plugin) PreScore(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	plan := skew.PlanOf(cs)
	if plan == nil {
		// The profile uses the plugin as a score only.
		nodes, err := pl.handle.SnapshotSharedLister().NodeInfos().List()
		if err != nil {
			return fwk.AsStatus(err)
		}
		constraints, err := pl.planner.Constraints(pod)
		if err != nil {
			return fwk.AsStatus(err)
		}
		plan = pl.plan(ctx, cs, pod, constraints, skew.Siblings{}, nodes)
	}
	if !plan.Scores() {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score leaves the work to NormalizeScore, since a pod's weight depends on the domains that all candidates span.
func (pl *Plugin) Score(context.Context, fwk.CycleState, *v1.Pod, fwk.NodeInfo) (int64, *fwk.Status) {
	return 0, nil
}

// ScoreExtensions implements fwk.ScorePlugin.
func (pl *Plugin) ScoreExtensions() fwk.ScoreExtensions { return pl }

// NormalizeScore scores the least crowded candidates highest.
func (pl *Plugin) NormalizeScore(_ context.Context, cs fwk.CycleState, _ *v1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	plan, status := requirePlan(cs)
	if status != nil {
		return status
	}
	plan.Score(scores)
	return nil
}
