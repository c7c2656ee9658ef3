package skew

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// taintsUnset is the policy of a constraint whose author chose neither Honor nor Ignore.
const taintsUnset v1.NodeInclusionPolicy = ""

// constraint is a topology spread constraint with its defaults and selector resolved.
type constraint struct {
	key        string
	maxSkew    int32
	minDomains int32
	hard       bool
	// system marks a system default, which is only a score and needs no other key on a node.
	system        bool
	honorAffinity bool
	taints        v1.NodeInclusionPolicy
	selector      labels.Selector
	// perRevision is set if the pods that the pod's rollout replaces may be left out of the counts.
	perRevision bool
	// awaited is the worst eligibility at which a domain still counts. It is below usable while the pod
	// waits for such domains.
	awaited eligibility
}

// Constraints are a pod's, in its order.
type Constraints []constraint

// HasHard reports whether any of the constraints is DoNotSchedule.
func (all Constraints) HasHard() bool {
	return slices.ContainsFunc(all, func(c constraint) bool { return c.hard })
}

// AreSystemDefaults reports whether the pod has no constraints but Kubernetes' own, which are only a score.
func (all Constraints) AreSystemDefaults() bool { return len(all) > 0 && all[0].system }

// HeedOutages reports whether a cordon, or the passing of time, can ease a hard constraint.
func (all Constraints) HeedOutages() bool { return slices.ContainsFunc(all, constraint.heedsOutages) }

func (c constraint) heedsOutages() bool { return c.hard && c.taints == taintsUnset }

// Settings are the plugin args that decide which constraints a pod has.
type Settings struct {
	PerRevision bool
	// DefaultConstraints apply to a pod that has none of its own.
	DefaultConstraints []v1.TopologySpreadConstraint
}

// Resolver finds the constraints that apply to a pod. It is safe for concurrent use.
type Resolver struct {
	Settings
	Features feature.Features
	// SystemDefaults is true if DefaultConstraints are Kubernetes' own, and not listed by the user.
	SystemDefaults bool
	// DefaultSelector gives the selector of DefaultConstraints, as upstream's helper of that name does.
	// If it is nil, they do not apply.
	DefaultSelector func(*v1.Pod) labels.Selector
}

// Constraints returns the pod's own constraints, in its order, or else the default ones.
func (r *Resolver) Constraints(pod *v1.Pod) (Constraints, error) {
	own := pod.Spec.TopologySpreadConstraints
	if len(own) == 0 {
		return r.defaultConstraints(pod), nil
	}
	resolved := make([]constraint, len(own))
	for i, spec := range own {
		selector, err := metav1.LabelSelectorAsSelector(spec.LabelSelector)
		if err != nil {
			return nil, fmt.Errorf("spec.topologySpreadConstraints[%d].labelSelector: %w", i, err)
		}
		if r.Features.EnableMatchLabelKeysInPodTopologySpread {
			selector = narrow(selector, pod, spec.MatchLabelKeys...)
		}
		c := r.resolve(spec, selector)
		if c.taints == v1.NodeInclusionPolicyHonor && defaultedByPolicy(pod, i) {
			c.taints = taintsUnset
		}
		c.perRevision = r.PerRevision && len(spec.MatchLabelKeys) == 0 && spansRevisions(selector, pod)
		resolved[i] = c
	}
	return resolved, nil
}

func (r *Resolver) defaultConstraints(pod *v1.Pod) []constraint {
	if len(r.DefaultConstraints) == 0 || r.DefaultSelector == nil {
		return nil
	}
	selector := r.DefaultSelector(pod)
	if selector.Empty() {
		return nil
	}
	resolved := make([]constraint, len(r.DefaultConstraints))
	for i, spec := range r.DefaultConstraints {
		resolved[i] = r.resolve(spec, selector)
		resolved[i].system = r.SystemDefaults
	}
	return resolved
}

func (r *Resolver) resolve(spec v1.TopologySpreadConstraint, selector labels.Selector) constraint {
	c := constraint{
		key:           spec.TopologyKey,
		maxSkew:       spec.MaxSkew,
		minDomains:    ptr.Deref(spec.MinDomains, 1),
		hard:          spec.WhenUnsatisfiable == v1.DoNotSchedule,
		honorAffinity: true,
		selector:      selector,
		awaited:       usable,
	}
	if r.Features.EnableNodeInclusionPolicyInPodTopologySpread {
		c.honorAffinity = ptr.Deref(spec.NodeAffinityPolicy, v1.NodeInclusionPolicyHonor) == v1.NodeInclusionPolicyHonor
		c.taints = ptr.Deref(spec.NodeTaintsPolicy, taintsUnset)
	}
	return c
}

// narrow adds to selector the pod's own value for each of the keys that the pod has.
func narrow(selector labels.Selector, pod *v1.Pod, keys ...string) labels.Selector {
	for _, key := range keys {
		if value, ok := pod.Labels[key]; ok {
			same, _ := labels.SelectorFromValidatedSet(labels.Set{key: value}).Requirements()
			selector = selector.Add(same...)
		}
	}
	return selector
}

// spansRevisions reports whether the pod is a Deployment's, and selector takes in all its revisions.
func spansRevisions(selector labels.Selector, pod *v1.Pod) bool {
	if workload.DeploymentOf(pod) == "" || selector.Empty() || !selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	requirements, _ := selector.Requirements()
	return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == appsv1.DefaultDeploymentUniqueLabelKey })
}

// defaultedByPolicy reports whether the admission policy, not the author, wrote the
// nodeTaintsPolicy of the pod's i-th constraint.
func defaultedByPolicy(pod *v1.Pod, i int) bool {
	value, ok := pod.Annotations[wellknown.DefaultedTaintsPolicyAnnotation]
	if !ok {
		return false
	}
	for item := range strings.SplitSeq(value, ",") {
		if index, err := strconv.Atoi(strings.TrimSpace(item)); err != nil || index == i {
			return true
		}
	}
	return false
}
