package preemption

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	stockpreemption "k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"evenkeel.dev/evenkeel/internal/placement/harm"
)

// plansPerReview is how many nodes an extender is offered at once.
const plansPerReview = 100

// needsReview reports whether a plan's victims can change after the search: by an extender, or
// because one belongs to a PodGroup that may only be disrupted as a whole.
func (s *search) needsReview() bool {
	return s.attempt.plugin.features.EnableGenericWorkload || slices.ContainsFunc(s.attempt.handle.Extenders(), s.consults)
}

func (s *search) consults(extender fwk.Extender) bool {
	return extender.SupportsPreemption() && extender.IsInterested(s.attempt.pod)
}

// review returns the best of plans once their victims are final, or nil if none is left.
func (s *search) review(plans []*plan) (*plan, error) {
	if len(plans[0].victims) == 0 {
		return plans[0], nil
	}
	proposed := map[string]*extenderv1.Victims{}
	for _, p := range plans {
		if pods, ok := s.withWholeGroups(p); ok {
			proposed[p.harm.Node] = &extenderv1.Victims{Pods: pods, NumPDBViolations: int64(p.harm.OverBudget)}
		}
	}
	for _, extender := range s.attempt.handle.Extenders() {
		if len(proposed) == 0 || !s.consults(extender) {
			continue
		}
		answer, err := extender.ProcessPreemption(s.attempt.pod, proposed, s.attempt.handle.SnapshotSharedLister().NodeInfos())
		switch {
		case err == nil:
			proposed = answer
		case extender.IsIgnorable():
			klog.FromContext(s.attempt.ctx).V(2).Info("Skipping an ignorable extender", "extender", extender.Name(), "err", err)
		default:
			return nil, fmt.Errorf("extender %s: %w", extender.Name(), err)
		}
	}
	var best *plan
	for _, p := range plans {
		if victims := proposed[p.harm.Node]; victims != nil {
			if final := s.appraise(p, victims.Pods); final != nil && (best == nil || final.compare(best) < 0) {
				best = final
			}
		}
	}
	return best, nil
}

// withWholeGroups returns a plan's victims, and all pods that must go with them.
func (s *search) withWholeGroups(p *plan) ([]*v1.Pod, bool) {
	chosen := p.pods()
	if !s.attempt.plugin.features.EnableGenericWorkload {
		return chosen, true
	}
	node, err := s.attempt.handle.SnapshotSharedLister().NodeInfos().Get(p.harm.Node)
	var groups []*stockpreemption.DomainVictim
	if err == nil {
		groups, err = s.attempt.plugin.stock.Evaluator.GetVictimsOnNode(s.attempt.ctx, node)
	}
	if err != nil {
		s.err = err
		return nil, false
	}
	var pods []*v1.Pod
	for _, group := range groups {
		if !slices.ContainsFunc(group.Pods(), func(member fwk.PodInfo) bool { return slices.Contains(chosen, member.GetPod()) }) {
			continue
		}
		if group.Priority() >= s.attempt.priority {
			return nil, false
		}
		for _, member := range group.Pods() {
			pods = append(pods, member.GetPod())
		}
	}
	return pods, true
}

// appraise returns p with these victims, or nil if they may not all be evicted.
func (s *search) appraise(p *plan, pods []*v1.Pod) *plan {
	var victims []*candidate
	for _, pod := range pods {
		r := s.attempt.cluster.index.find(pod)
		if r == nil || slices.ContainsFunc(victims, func(c *candidate) bool { return c.boundPod == r }) {
			continue
		}
		if !s.attempt.eligible(r) || s.attempt.tolerated(r) {
			return nil
		}
		c := s.newCandidate(r)
		victims = append(victims, &c)
	}
	h := withVictims(harm.None(p.harm.Node, p.harm.Skew), victims)
	if len(victims) == 0 || h.OverBudget > 0 && !s.attempt.mayBreakBudgets {
		return nil
	}
	return newPlan(h, victims, p.leaving)
}
