package twins

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
)

// excessSkew sums, over all constraints, how far the skew is beyond maxSkew. It counts from the life
// and the bound pods alone. No outage is left at the end of a life, so the only taint is the control plane's.
func excessSkew(e ending) int {
	// Pods that share a constraint share its entry.
	excess := map[string]int{}
	for _, pod := range e.Pods {
		i := slices.IndexFunc(e.wanted, named(pod.Labels[workloadLabel]))
		if i < 0 {
			continue
		}
		w := e.wanted[i]
		for _, c := range e.config.constraintsFor(w) {
			group := groupUnder(c, w)
			excess[fmt.Sprint(c, group(pod), w.Affinity == RequirePool)] = max(0, e.skew(c, w, func(other *v1.Pod) bool {
				return group(other) == group(pod)
			})-int(c.MaxSkew))
		}
	}
	total := 0
	for _, n := range excess {
		total += n
	}
	return total
}

// constraintsFor leaves out the system defaults, which nobody asked for. Listed defaults reach only
// the pods of ReplicaSets and StatefulSets.
func (c Config) constraintsFor(w Workload) []Constraint {
	if len(w.Spread) == 0 && (w.Kind == Deployment || w.Kind == StatefulSet) {
		return c.Defaults
	}
	return w.Spread
}

// groupUnder returns a function that gives the same name to the pods which a constraint of w counts together.
func groupUnder(c Constraint, w Workload) func(*v1.Pod) string {
	return func(pod *v1.Pod) string {
		switch {
		case len(w.Spread) == 0:
			return "owner " + ownerOf(pod).Name
		case c.ByRevision:
			return "revision " + pod.Labels[appLabel] + " " + pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		}
		return "app " + pod.Labels[appLabel]
	}
}

// skew is the most pods in a domain less the fewest, over the nodes that w may use. The control plane
// is one of those only where the constraint says that taints are ignored.
func (e ending) skew(c Constraint, w Workload, counts func(*v1.Pod) bool) int {
	pods := map[string]int{}
	for _, node := range e.Nodes {
		if len(node.Spec.Taints) > 0 && c.Taints != string(v1.NodeInclusionPolicyIgnore) || w.Affinity == RequirePool && node.Labels[poolLabel] != poolName {
			continue
		}
		onNode := 0
		for _, pod := range e.Pods {
			if pod.Spec.NodeName == node.Name && counts(pod) {
				onNode++
			}
		}
		pods[node.Labels[c.Key]] += onNode
	}
	perDomain := slices.Collect(maps.Values(pods))
	if len(perDomain) < max(1, int(c.MinDomains)) {
		perDomain = append(perDomain, 0)
	}
	return slices.Max(perDomain) - slices.Min(perDomain)
}
