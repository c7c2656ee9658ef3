package skew

import (
	"cmp"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

// AffectedByPod reports whether another pod of the namespace began or ceased to count. Either can
// help: a pod that arrives in the emptiest domain raises the minimum. One version may be nil.
func (all Constraints) AffectedByPod(before, after *v1.Pod) bool {
	return slices.ContainsFunc(all, func(c constraint) bool {
		g := group{namespace: cmp.Or(after, before).Namespace, selector: c.selector}
		if after == nil {
			// The last state of a deleted pod may be the first to show it terminating.
			return g.selects(before.Labels)
		}
		return (before != nil && g.matches(before)) != g.matches(after)
	})
}

// NodeTest returns a test of whether a node changed its domain or eligibility under any of the pod's
// constraints. Either version of the node may be nil. The test is safe for concurrent use.
func (r *Resolver) NodeTest(logger klog.Logger, pod *v1.Pod, all Constraints) func(before, after *v1.Node, now time.Time) bool {
	type place struct {
		labelled    bool
		domain      string
		eligibility eligibility
	}
	parsed := sync.OnceValue(func() *nodeRequirements { return newNodeRequirements(logger, pod, r.Features, time.Time{}) })
	return func(before, after *v1.Node, now time.Time) bool {
		requirements := *parsed()
		requirements.now = now
		return slices.ContainsFunc(all, func(c constraint) bool {
			rule := domainRule{key: c.key, honorAffinity: c.honorAffinity, taints: c.taints, requirements: &requirements}
			placeOf := func(node *v1.Node) place {
				if node == nil || !metav1.HasLabel(node.ObjectMeta, c.key) {
					return place{}
				}
				return place{true, node.Labels[c.key], rule.eligibility(node)}
			}
			return placeOf(before) != placeOf(after)
		})
	}
}
