package invariant

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// suspectBind is a bind that exceeds maxSkew, unless the scheduler was counting binds that it had sent and that
// were not yet stored. Binds run in parallel, so only later history can tell.
type suspectBind struct {
	violation string
	key       string
	// short says how many more pods each domain needs.
	short map[string]int
	// unbound are the selected pods that had no node at the time.
	unbound []*pod
}

// counts reports whether a constraint of one pod counts the other. As in Kubernetes, an empty selector counts no
// pod.
func counts(constraint v1.TopologySpreadConstraint, of, other *pod) bool {
	selector := constraint.LabelSelector
	return selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 && selects(of.Namespace, selector, other.Pod)
}

// domainOf returns a node's value for a topology key, even if the node is gone. It assumes that the label never
// changes.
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
	d := suspectBind{key: constraint.TopologyKey, short: map[string]int{}}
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
		c.suspects = append(c.suspects, d)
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

// excused reports whether the binds that were in flight make up for a suspect bind. Each pod counts for the
// domain that it went to. A pod whose bind may have been lost counts for any domain.
func (c *Checker) excused(d suspectBind) bool {
	missing := 0
	short := maps.Clone(d.short)
	for _, p := range d.unbound {
		if p.interrupted || p.bound == 0 && p.left != 0 {
			missing--
		} else if p.bound != 0 {
			short[c.domainOf(p.Spec.NodeName, d.key)]--
		}
	}
	for _, pods := range short {
		missing += max(0, pods)
	}
	return missing <= 0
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
