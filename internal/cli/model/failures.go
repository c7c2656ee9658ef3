package model

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/cli/scenario"
)

// Effect is what a failure did to a workload.
type Effect struct {
	Workload *Workload
	// ReadyBefore counts the ready pods before the failure, and LeastReady the fewest at any moment of it.
	ReadyBefore, LeastReady int
	// Lost are the pods that ran before, and were stopped.
	Lost []*Pod
	// PreemptedBy is a workload whose replacements took the room of this one's pods, or nil.
	PreemptedBy *Workload
	// Blocked is why a drain had to leave a pod behind, or nil.
	Blocked *Cause
}

// effects records what a failure does. A nil one records nothing.
type effects struct {
	byWorkload map[*Workload]*Effect
	seen       map[*Pod]bool
}

func (all *effects) of(w *Workload) *Effect {
	if all.byWorkload[w] == nil {
		all.byWorkload[w] = &Effect{Workload: w, ReadyBefore: w.Ready, LeastReady: w.Ready}
	}
	return all.byWorkload[w]
}

// touch must be called before a pod, or its node, changes.
func (all *effects) touch(p *Pod) *Effect {
	if all == nil {
		return nil
	}
	effect := all.of(p.Workload)
	if !all.seen[p] && p.Runs() {
		effect.Lost = append(effect.Lost, p)
	}
	all.seen[p] = true
	return effect
}

// Watch returns the effects of a change, in the order of the workloads.
func (c *Cluster) Watch(change func()) []*Effect {
	all := &effects{byWorkload: map[*Workload]*Effect{}, seen: map[*Pod]bool{}}
	c.effects = all
	change()
	c.effects = nil
	return slices.SortedFunc(maps.Values(all.byWorkload), func(a, b *Effect) int { return CompareRefs(a.Workload.Ref, b.Workload.Ref) })
}

var (
	unreachable = []v1.Taint{
		{Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoSchedule}, {Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoExecute},
	}
	cordon = []v1.Taint{{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}}
)

// Lose fails nodes, which stay in the cluster with their taints, and schedules the replacements of their pods.
func (c *Cluster) Lose(nodes []*Node) {
	c.queue = c.Fail(nodes)
	c.schedule()
}

// Fail is Lose, but returns the replacements for the caller to place.
func (c *Cluster) Fail(nodes []*Node) (replacements []*Pod) {
	for _, node := range nodes {
		lost := *node.Node
		lost.Spec.Taints = scenario.ChangeTaints(lost.Spec.Taints, unreachable, scenario.Patch)
		c.setNode(&lost)
	}
	replacements, c.queue = c.queue, nil
	return replacements
}

// Drain cordons nodes and evicts their pods, as `kubectl drain --force --ignore-daemonsets` does. It waits for
// replacements to get ready, and ends when the budgets allow no further eviction.
func (c *Cluster) Drain(nodes []*Node) {
	var pods []*Pod
	for _, node := range nodes {
		cordoned := *node.Node
		cordoned.Spec.Unschedulable, cordoned.Spec.Taints = true, scenario.ChangeTaints(cordoned.Spec.Taints, cordon, scenario.Patch)
		c.setNode(&cordoned)
		pods = append(pods, slices.DeleteFunc(node.Pods(), (*Pod).ComesWithNode)...)
	}
	// original tells a pod that is still to be evicted from one that was preempted meanwhile.
	original := map[*Pod]*v1.Pod{}
	for _, p := range pods {
		original[p] = p.bound
	}
	for before := -1; before != len(pods); {
		before = len(pods)
		pods = slices.DeleteFunc(pods, func(p *Pod) bool {
			if p.bound == original[p] && p.evictionRefusal() == nil {
				c.evict(p)
			}
			return p.bound != original[p]
		})
		c.schedule()
	}
	for _, p := range pods {
		if c.effects != nil {
			c.effects.of(p.Workload).Blocked = p.evictionRefusal()
		} else {
			c.notes.add("a step's drain was stopped by the budgets of", p.Workload.ID().String())
		}
	}
}
