package spread

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// systemDefaults are the constraints that Kubernetes documents for defaultingType System.
var systemDefaults = []v1.TopologySpreadConstraint{
	{TopologyKey: v1.LabelHostname, MaxSkew: 3, WhenUnsatisfiable: v1.ScheduleAnyway},
	{TopologyKey: v1.LabelTopologyZone, MaxSkew: 5, WhenUnsatisfiable: v1.ScheduleAnyway},
}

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
	// confined is set if the pod's volumes leave it a single domain, so that there is nothing to spread.
	confined bool
	// awaited is the worst standing at which a domain still counts. It is below usable while the pod
	// waits for such domains.
	awaited standing
}

// resolver finds the constraints that apply to a pod. It is safe for concurrent use.
type resolver struct {
	features        feature.Features
	perRevision     bool
	system          bool
	defaults        []v1.TopologySpreadConstraint
	defaultSelector func(*v1.Pod) labels.Selector
}

func newResolver(args Args, features feature.Features, factory informers.SharedInformerFactory) resolver {
	r := resolver{features: features, perRevision: args.PerRevision, defaults: args.DefaultConstraints}
	if args.DefaultingType == config.SystemDefaulting {
		r.system, r.defaults = true, systemDefaults
	}
	if len(r.defaults) > 0 {
		core, apps := factory.Core().V1(), factory.Apps().V1()
		services, controllers := core.Services().Lister(), core.ReplicationControllers().Lister()
		replicaSets, statefulSets := apps.ReplicaSets().Lister(), apps.StatefulSets().Lister()
		r.defaultSelector = func(pod *v1.Pod) labels.Selector {
			return helper.DefaultSelector(pod, services, controllers, replicaSets, statefulSets)
		}
	}
	return r
}

// constraints returns the pod's own constraints, in its order, or else the default ones.
func (r resolver) constraints(pod *v1.Pod) ([]constraint, error) {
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
		if r.features.EnableMatchLabelKeysInPodTopologySpread {
			selector = narrow(selector, pod, spec.MatchLabelKeys...)
		}
		c := r.resolve(spec, selector)
		if c.taints == v1.NodeInclusionPolicyHonor && defaultedByPolicy(pod, i) {
			c.taints = taintsUnset
		}
		c.perRevision = r.perRevision && len(spec.MatchLabelKeys) == 0 && spansRevisions(selector, pod)
		resolved[i] = c
	}
	return resolved, nil
}

func (r resolver) defaultConstraints(pod *v1.Pod) []constraint {
	if len(r.defaults) == 0 {
		return nil
	}
	selector := r.defaultSelector(pod)
	if selector.Empty() {
		return nil
	}
	resolved := make([]constraint, len(r.defaults))
	for i, spec := range r.defaults {
		resolved[i] = r.resolve(spec, selector)
		resolved[i].system = r.system
	}
	return resolved
}

func (r resolver) resolve(spec v1.TopologySpreadConstraint, selector labels.Selector) constraint {
	c := constraint{
		key:           spec.TopologyKey,
		maxSkew:       spec.MaxSkew,
		minDomains:    ptr.Deref(spec.MinDomains, 1),
		hard:          spec.WhenUnsatisfiable == v1.DoNotSchedule,
		honorAffinity: true,
		selector:      selector,
		awaited:       usable,
	}
	if r.features.EnableNodeInclusionPolicyInPodTopologySpread {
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
