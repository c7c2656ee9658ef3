package upstream

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Search finds a node for a pod, as the scheduler's SchedulePod does.
type Search func(context.Context, framework.Framework, fwk.CycleState, *framework.QueuedPodInfo) (scheduler.ScheduleResult, error)

// ReplaceSearch gives the scheduler another search. replace gets the present one.
func ReplaceSearch(sched *scheduler.Scheduler, replace func(Search) Search) {
	sched.SchedulePod = replace(sched.SchedulePod)
}

// Begun is a profile in which one cycle has begun. Upstream's search can take the cycle over, and then does
// not repeat what has been run: a PreFilter may be dear, and may count its calls.
type Begun struct {
	framework.Framework
	state fwk.CycleState

	// Narrowed and Status are what PreFilter returned.
	Narrowed *fwk.PreFilterResult
	Status   *fwk.Status
	refusers sets.Set[string]

	preScored bool
}

// Begin runs PreFilter.
func Begin(ctx context.Context, profile framework.Framework, state fwk.CycleState, pod *v1.Pod) *Begun {
	b := &Begun{Framework: profile, state: state}
	b.Narrowed, b.Status, b.refusers = profile.RunPreFilterPlugins(ctx, state, pod)
	return b
}

// RunPreFilterPlugins returns what Begin got.
func (b *Begun) RunPreFilterPlugins(context.Context, fwk.CycleState, *v1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	return b.Narrowed, b.Status, b.refusers
}

// RunPreScorePlugins runs once for the cycle's own state. So call it early only if no PreScore reads the nodes.
func (b *Begun) RunPreScorePlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	if state == b.state && b.preScored {
		return nil
	}
	status := b.Framework.RunPreScorePlugins(ctx, state, pod, nodes)
	b.preScored = b.preScored || state == b.state && status.IsSuccess()
	return status
}

// SampleSize is the number of feasible nodes that upstream's search scores. It does not know of a
// percentageOfNodesToScore outside the profile.
func SampleSize(profile framework.Framework, nodes int) int {
	percent := max(5, 50-nodes/125)
	if own := profile.PercentageOfNodesToScore(); own != nil && *own > 0 {
		percent = int(*own)
	}
	return min(nodes, max(100, nodes*percent/100))
}
