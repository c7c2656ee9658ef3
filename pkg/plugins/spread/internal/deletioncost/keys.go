package deletioncost

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// spreadKey is a topology key over which a ReplicaSet wants to be even.
type spreadKey struct {
	topologyKey string
	maxSkew     int
	// selector is equal for ReplicaSets whose pods count together. It is empty for one that counts alone.
	selector string
}

// keysOf returns the keys of a pod's ReplicaSet, the most important first: those of its hard
// constraints, its soft ones, and its preferred anti-affinity to its own kind. If there are any, the
// host comes last, since the controller's own choice is to thin out the most crowded node.
func keysOf(pod *v1.Pod, defaults []v1.TopologySpreadConstraint) []spreadKey {
	own := pod.Spec.TopologySpreadConstraints
	var keys []spreadKey
	for _, action := range []v1.UnsatisfiableConstraintAction{v1.DoNotSchedule, v1.ScheduleAnyway} {
		for _, c := range own {
			if selector, ok := selectsItself(pod, c.LabelSelector); ok && c.WhenUnsatisfiable == action {
				keys = append(keys, spreadKey{c.TopologyKey, int(c.MaxSkew), selector})
			}
		}
		for _, c := range defaults {
			if len(own) == 0 && c.WhenUnsatisfiable == action {
				keys = append(keys, spreadKey{topologyKey: c.TopologyKey, maxSkew: int(c.MaxSkew)})
			}
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		terms := slices.Clone(affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		slices.SortStableFunc(terms, func(a, b v1.WeightedPodAffinityTerm) int { return cmp.Compare(b.Weight, a.Weight) })
		for _, weighted := range terms {
			term := weighted.PodAffinityTerm
			if selector, ok := selectsItself(pod, term.LabelSelector); ok && coversNamespace(term, pod.Namespace) {
				keys = append(keys, spreadKey{term.TopologyKey, 1, selector})
			}
		}
	}
	if len(keys) > 0 && !slices.ContainsFunc(keys, func(key spreadKey) bool { return key.topologyKey == v1.LabelHostname }) {
		keys = append(keys, spreadKey{topologyKey: v1.LabelHostname})
	}
	return keys
}

func selectsItself(pod *v1.Pod, spec *metav1.LabelSelector) (selector string, ok bool) {
	parsed, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil || !parsed.Matches(labels.Set(pod.Labels)) {
		return "", false
	}
	return parsed.String(), true
}

// coversNamespace takes a namespaceSelector to match the pod's own namespace.
func coversNamespace(term v1.PodAffinityTerm, namespace string) bool {
	return term.NamespaceSelector != nil || len(term.Namespaces) == 0 || slices.Contains(term.Namespaces, namespace)
}
