package plugins

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// takeShortcuts spares upstream's search for a node work that cannot change the result.
func takeShortcuts(sched *scheduler.Scheduler) {
	upstream.WrapSearch(sched, func(profile framework.Framework) framework.Framework { return &search{Framework: profile} })
}

// search is a profile as the search for one pod's node sees it.
type search struct {
	framework.Framework
	// screen is set by PreFilter.
	screen func(fwk.NodeInfo) *fwk.Status
}

func (s *search) RunPreFilterPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	result, status, refusers := s.Framework.RunPreFilterPlugins(ctx, state, pod)
	s.screen = preference.Screen(state)
	return result, status, refusers
}

// RunFilterPluginsWithNominatedPods leaves out the logger and the context that the framework would
// make for each node.
func (s *search) RunFilterPluginsWithNominatedPods(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	if s.screen != nil {
		if status := s.screen(node); status != nil {
			return status
		}
	}
	if len(s.NominatedPodsForNode(node.Node().Name)) == 0 {
		return s.RunFilterPlugins(ctx, state, pod, node)
	}
	return s.Framework.RunFilterPluginsWithNominatedPods(ctx, state, pod, node)
}
