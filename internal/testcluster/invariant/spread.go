package invariant

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// A debt is a bind that passes maxSkew unless the scheduler was counting binds that it had sent, and
// that were not yet stored. Binds run side by side, so only later history can tell.
type debt struct {
	violation string
	key       string
	// short says how many more pods each domain needs.
	short map[string]int
	// unbound are the selected pods that had no node at the time.
	unbound []*pod
}

// counts follows Kubernetes, for which an empty selector counts no pod.
func counts(constraint v1.TopologySpreadConstraint, of, other *pod) bool {
	selector := constraint.LabelSelector
	return selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 && selects(of.Namespace, selector, other.Pod)
}

// domainOf also answers for a node that is gone. A node keeps its topology labels.
func (c *Checker) domainOf(node, key string) string {
	if versions := c.nodes[node]; len(versions) > 0 {
		return versions[0].node.Labels[key]
	}
	return ""
}

// checkSpread compares the fewest pods that the scheduler can have seen in p's domain with the most
// that it can have seen in each domain that it must have counted.
func (c *Checker) checkSpread(p *pod, constraint v1.TopologySpreadConstraint) {
	inEveryView := func(node string, holds func(*v1.Node, *v1.Pod) bool) bool {
		return !slices.ContainsFunc(c.views(node, p), func(view *v1.Node) bool { return !holds(view, p.Pod) })
	}
	d := debt{key: constraint.TopologyKey, short: map[string]int{}}
	own, here, most := c.domainOf(p.Spec.NodeName, d.key), 0, map[string]int{}
	for _, other := range c.aliveSince(p.created) {
		if !counts(constraint, p, other) {
			continue
		}
		if other.bound == 0 {
			d.unbound = append(d.unbound, other)
			continue
		}
		domain := c.domainOf(other.Spec.NodeName, d.key)
		most[domain]++
		if domain == own && other.left == 0 && inEveryView(other.Spec.NodeName, reaches) {
			here++
		}
	}
	for node := range c.nodes {
		domain := c.domainOf(node, d.key)
		if short := here - int(constraint.MaxSkew) - most[domain]; short > 0 && inEveryView(node, admits) {
			d.short[domain] = short
		}
	}
	if len(d.short) > 0 {
		d.violation = fmt.Sprintf("%s passed maxSkew %d over %s as pod %d of %q; the others had %v", p.Name, constraint.MaxSkew, d.key, here, own, most)
		c.debts = append(c.debts, d)
	}
}

// aliveSince returns the pods that were not terminating at some moment from then on.
func (c *Checker) aliveSince(then int) []*pod {
	pods := slices.DeleteFunc(slices.Collect(maps.Values(c.pods)), func(p *pod) bool { return p.left != 0 })
	for _, p := range slices.Backward(c.departed) {
		if p.left < then {
			break
		}
		pods = append(pods, p)
	}
	return pods
}

// paid credits each unbound pod to the domain that it went to. One whose bind may have been lost can
// have been meant for any.
func (c *Checker) paid(d debt) bool {
	owed := 0
	short := maps.Clone(d.short)
	for _, p := range d.unbound {
		if p.interrupted || p.bound == 0 && p.left != 0 {
			owed--
		} else if p.bound != 0 {
			short[c.domainOf(p.Spec.NodeName, d.key)]--
		}
	}
	for _, pods := range short {
		owed += max(0, pods)
	}
	return owed <= 0
}

// spreadAllows reports whether a constraint now lets p onto a node.
func (c *Checker) spreadAllows(p *pod, constraint v1.TopologySpreadConstraint, node *v1.Node) bool {
	key, pods := constraint.TopologyKey, map[string]int{}
	for name := range c.nodes {
		if admits(c.node(name), p.Pod) {
			pods[c.domainOf(name, key)] = 0
		}
	}
	for _, other := range c.pods {
		domain := c.domainOf(other.Spec.NodeName, key)
		if _, usable := pods[domain]; usable && other.left == 0 && reaches(c.node(other.Spec.NodeName), p.Pod) && counts(constraint, p, other) {
			pods[domain]++
		}
	}
	least := 0
	if len(pods) >= int(ptr.Deref(constraint.MinDomains, 1)) {
		least = slices.Min(slices.Collect(maps.Values(pods)))
	}
	return pods[node.Labels[key]]+1-least <= int(constraint.MaxSkew)
}
