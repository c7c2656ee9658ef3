package offline

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
)

// holders says which nodes hold the pods that bear on another pod. It knows the pods of AddPod.
type holders struct {
	// having counts, by node, the pods that have a label. seeking counts those with an affinity or anti-affinity term that
	// requires it. Under the zero label it has the terms that might match any pod.
	having, seeking nodeCounts
}

type podLabel struct{ namespace, key, value string }

type nodeCounts map[podLabel]map[string]int

func newHolders() holders { return holders{nodeCounts{}, nodeCounts{}} }

func (c nodeCounts) add(label podLabel, node string, delta int) {
	if c[label] == nil {
		c[label] = map[string]int{}
	}
	if c[label][node] += delta; c[label][node] == 0 {
		delete(c[label], node)
	}
}

func (h holders) count(pod *v1.Pod, delta int) {
	for key, value := range pod.Labels {
		h.having.add(podLabel{pod.Namespace, key, value}, pod.Spec.NodeName, delta)
	}
	for _, selector := range affinitySelectors(pod) {
		var label podLabel
		// Any required label will do. The last is the likeliest to name the workload.
		for _, required := range requiredLabels(pod.Namespace, selector) {
			if required.key > label.key {
				label = required
			}
		}
		h.seeking.add(label, pod.Spec.NodeName, delta)
	}
}

// matching returns a superset of the nodes with a pod that one of the selectors matches. It is nil if a selector
// requires no label, so that any node might have one.
func (h holders) matching(namespace string, selectors []*metav1.LabelSelector) sets.Set[string] {
	nodes := sets.New[string]()
	for _, selector := range selectors {
		labels := requiredLabels(namespace, selector)
		if len(labels) == 0 {
			return nil
		}
		for node := range h.having[slices.MinFunc(labels, func(a, b podLabel) int { return len(h.having[a]) - len(h.having[b]) })] {
			nodes.Insert(node)
		}
	}
	return nodes
}

// minding returns a superset of the nodes with a pod whose terms match this one.
func (h holders) minding(pod *v1.Pod) sets.Set[string] {
	nodes := sets.KeySet(h.seeking[podLabel{}])
	for key, value := range pod.Labels {
		for node := range h.seeking[podLabel{pod.Namespace, key, value}] {
			nodes.Insert(node)
		}
	}
	return nodes
}

func requiredLabels(namespace string, selector *metav1.LabelSelector) (labels []podLabel) {
	if selector == nil {
		return nil
	}
	for key, value := range selector.MatchLabels {
		labels = append(labels, podLabel{namespace, key, value})
	}
	for _, r := range selector.MatchExpressions {
		if r.Operator == metav1.LabelSelectorOpIn && len(r.Values) == 1 {
			labels = append(labels, podLabel{namespace, r.Key, r.Values[0]})
		}
	}
	return labels
}

// affinitySelectors returns those of all the pod's terms, with nil for a term that looks into other namespaces.
func affinitySelectors(pod *v1.Pod) (selectors []*metav1.LabelSelector) {
	affinity := pod.Spec.Affinity
	if affinity == nil {
		return nil
	}
	var preferred []v1.WeightedPodAffinityTerm
	if affinity.PodAffinity != nil {
		preferred = append(preferred, affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution...)
	}
	if affinity.PodAntiAffinity != nil {
		preferred = append(preferred, affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution...)
	}
	terms := slices.Concat(fwk.GetPodAffinityTerms(affinity), fwk.GetPodAntiAffinityTerms(affinity))
	for _, weighted := range preferred {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	for _, term := range terms {
		if term.NamespaceSelector != nil || slices.ContainsFunc(term.Namespaces, func(namespace string) bool { return namespace != pod.Namespace }) {
			term.LabelSelector = nil
		}
		selectors = append(selectors, term.LabelSelector)
	}
	return selectors
}
