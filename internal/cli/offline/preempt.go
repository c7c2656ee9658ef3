package offline

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	upstream "k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"evenkeel.dev/evenkeel/internal/placement/priority"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
)

// preempter returns the profile's first preemption plugin, or nil.
func (p *Profile) preempter() fwk.Plugin {
	for _, enabled := range p.enabled.PostFilter.Enabled {
		if enabled.Name == preemption.Name || enabled.Name == defaultpreemption.Name {
			return p.plugins[enabled.Name]
		}
	}
	return nil
}

// Preempter names the plugin that decides on preemption. It is empty if the profile has none.
func (p *Profile) Preempter() string {
	if plugin := p.preempter(); plugin != nil {
		return plugin.Name()
	}
	return ""
}

// Preempt returns what the profile's preemption plugin would do for a pod that every node's Verdict
// refuses. It is judged as by a scheduler that has just started, which remembers no eviction unless RecallEvictions was called.
func (c *Cycle) Preempt() (*preemption.Decision, error) {
	statuses := framework.NewDefaultNodeToStatus()
	// Where a PreFilter refused, there is no state for a dry run, and no eviction helps.
	if len(c.PreFilter) == 0 {
		for _, node := range c.profile.scheduler.Nodes() {
			statuses.Set(node.Node().Name, c.Verdict(node))
		}
	}
	switch plugin := c.profile.preempter().(type) {
	case *preemption.Plugin:
		return plugin.Decide(c.ctx, c.State, c.Pod, statuses)
	case *defaultpreemption.DefaultPreemption:
		return c.preemptAsStock(plugin, statuses)
	}
	return &preemption.Decision{Message: "the profile has no preemption plugin"}, nil
}

// preemptAsStock takes the steps of upstream's evaluator up to the eviction. Its sample of
// candidates starts at the first node, where upstream's starts at random.
func (c *Cycle) preemptAsStock(plugin *defaultpreemption.DefaultPreemption, statuses *framework.NodeToStatus) (*preemption.Decision, error) {
	nominated := c.Pod.Status.NominatedNodeName
	if eligible, why := plugin.PodEligibleToPreemptOthers(c.ctx, c.Pod, statuses.Get(nominated)); !eligible {
		d := &preemption.Decision{Message: strings.TrimSuffix(why, ".")}
		if node := c.profile.scheduler.Node(nominated); node != nil && priority.MayPreempt(c.Pod) {
			d.Node = nominated
			for _, info := range node.GetPods() {
				if upstream.PodTerminatingByPreemption(info.GetPod()) {
					d.Leaving = append(d.Leaving, info.GetPod())
				}
			}
		}
		return d, nil
	}

	// A dry run is costly, so it is made only on nodes that have a pod of lower priority.
	lower := func(p fwk.PodInfo) bool {
		return corev1helpers.PodPriority(p.GetPod()) < corev1helpers.PodPriority(c.Pod)
	}
	var nodes []fwk.NodeInfo
	for _, node := range c.profile.scheduler.Nodes() {
		if statuses.Get(node.Node().Name).Code() == fwk.Unschedulable && slices.ContainsFunc(node.GetPods(), lower) {
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		return &preemption.Decision{Message: "no victims: no eviction can help on any node"}, nil
	}
	budgets, err := plugin.Evaluator.PdbLister.List(labels.Everything())
	if err != nil {
		return nil, err
	}
	_, sample := plugin.GetOffsetAndNumCandidates(int32(len(nodes)))
	candidates, _, err := plugin.Evaluator.DryRunPreemption(c.ctx, c.State, c.Pod, nodes, budgets, 0, sample)
	if len(candidates) == 0 {
		return &preemption.Decision{Message: "no victims: evicting pods of lower priority would not make room on any node"}, err
	}
	best := plugin.Evaluator.SelectCandidate(c.ctx, candidates)
	victims := best.Victims()
	return &preemption.Decision{
		Node: best.Name(), Victims: victims.Pods,
		Harm:    preemption.Harm{OverBudget: int(victims.NumPDBViolations), Victims: len(victims.Pods), Node: best.Name()},
		Message: fmt.Sprintf("preempting %d victim(s) on node %s, %d of them beyond a disruption budget", len(victims.Pods), best.Name(), victims.NumPDBViolations),
	}, nil
}
