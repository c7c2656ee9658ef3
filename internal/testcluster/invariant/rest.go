package invariant

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// Unfinished lists what keeps the cluster from being at rest: a pod that waits although it fits, or
// would with one eviction that is allowed; one that terminates; and the autoscaler taint on a node
// that is below its cap.
func (c *Checker) Unfinished() []string {
	var work []string
	for _, p := range c.pods {
		if p.left != 0 {
			work = append(work, p.Name+" is terminating")
		}
	}
	for name := range c.nodes {
		node := c.node(name)
		if node == nil {
			continue
		}
		others := c.podsOn(name)
		if len(others) < c.capOf(node) && slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == wellknown.FullTaint }) {
			work = append(work, name+" is marked as full, and has room")
		}
		for _, p := range c.pods {
			if !p.pending() {
				continue
			}
			if how := c.howItFits(p, node, others); how != "" {
				work = append(work, fmt.Sprintf("%s %s, and waits with the nomination %q and the message %q",
					p.Name, how, p.Status.NominatedNodeName, conditionOf(p.Pod, v1.PodScheduled).Message))
			}
		}
	}
	slices.Sort(work)
	return work
}

// node returns nil if there is now no such node.
func (c *Checker) node(name string) *v1.Node {
	if versions := c.nodes[name]; len(versions) > 0 {
		return versions[len(versions)-1].node
	}
	return nil
}

func (c *Checker) howItFits(p *pod, node *v1.Node, others []*pod) string {
	refuses := func(constraint v1.TopologySpreadConstraint) bool { return !c.spreadAllows(p, constraint, node) }
	if !admits(node, p.Pod) || slices.ContainsFunc(hardConstraints(p.Pod), refuses) {
		return ""
	}
	if c.lacks(node, others, p) == "" {
		return "fits " + node.Name
	}
	if ptr.Deref(p.Spec.PreemptionPolicy, v1.PreemptLowerPriority) == v1.PreemptNever {
		return ""
	}
	spent := func(budget *policyv1.PodDisruptionBudget) bool { return c.spare(budget) <= 0 }
	for i, victim := range others {
		if priority(victim.Pod) < priority(p.Pod) && !slices.ContainsFunc(c.guarding(victim), spent) &&
			c.lacks(node, slices.Concat(others[:i], others[i+1:]), p) == "" {
			return "could preempt on " + node.Name
		}
	}
	return ""
}
