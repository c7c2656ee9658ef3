package explain

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// elsewhere is the gap of a node when the pod is tied to another by name, as a DaemonSet's is. It
// puts that other node first, however much is wrong with it.
const elsewhere = 100

// requirement is one expression of a pod's required node affinity.
type requirement struct {
	v1.NodeSelectorRequirement
	field    bool
	selector *nodeaffinity.LazyErrorNodeSelector
}

func (r requirement) String() string {
	if len(r.Values) == 0 {
		return fmt.Sprintf("%s %s", r.Key, r.Operator)
	}
	return fmt.Sprintf("%s %s [%s]", r.Key, r.Operator, strings.Join(r.Values, ", "))
}

func requiredNodeAffinity(pod *v1.Pod) *v1.NodeSelector {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// compileNodeTerms leaves out empty terms, which match no node.
func (h *hearing) compileNodeTerms() [][]requirement {
	required := requiredNodeAffinity(h.Pod)
	if required == nil {
		return nil
	}
	compile := func(term v1.NodeSelectorTerm) *nodeaffinity.LazyErrorNodeSelector {
		return nodeaffinity.NewLazyErrorNodeSelector(&v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{term}})
	}
	var terms [][]requirement
	for _, term := range required.NodeSelectorTerms {
		var all []requirement
		for i, r := range term.MatchFields {
			all = append(all, requirement{r, true, compile(v1.NodeSelectorTerm{MatchFields: term.MatchFields[i : i+1]})})
		}
		for i, r := range term.MatchExpressions {
			all = append(all, requirement{r, false, compile(v1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions[i : i+1]})})
		}
		if len(all) > 0 {
			terms = append(terms, all)
		}
	}
	return terms
}

// unmet returns what the node fails of the term that it comes closest to.
func (h *hearing) unmet(node *v1.Node) []requirement {
	var nearest []requirement
	for i, term := range h.nodeTerms() {
		failed := slices.DeleteFunc(slices.Clone(term), func(r requirement) bool {
			match, _ := r.selector.Match(node)
			return match
		})
		if i == 0 || len(failed) < len(nearest) {
			nearest = failed
		}
	}
	return nearest
}

func (h *hearing) labelFailures(node *v1.Node) []Failure {
	var failures []Failure
	for _, key := range slices.Sorted(maps.Keys(h.Pod.Spec.NodeSelector)) {
		want := h.Pod.Spec.NodeSelector[key]
		have, labelled := node.Labels[key]
		if labelled && have == want {
			continue
		}
		pair := key + "=" + want
		f := Failure{Reason: "nodeSelector " + pair + " not met", Message: "the pod's nodeSelector wants " + pair + ", and " + labelOn(node, key), gap: 1}
		if !labelled {
			f.cures = []edit{{
				Step: Step{Text: fmt.Sprintf("label node %s with %s", node.Name, pair), Command: output.Kubectl("label", "node", node.Name, pair)},
				node: setLabel(key, want),
			}}
		}
		f.cures = append(f.cures, edit{
			Step: Step{Text: "drop " + pair + " from the pod's nodeSelector"},
			pod:  func(pod *v1.Pod) { delete(pod.Spec.NodeSelector, key) },
		})
		failures = append(failures, f)
	}
	for _, r := range h.unmet(node) {
		f := Failure{Reason: "node affinity " + r.String() + " not met", Message: "the pod's node affinity wants " + r.String(), gap: elsewhere}
		if !r.field {
			f.Message += ", and " + labelOn(node, r.Key)
			f.gap, f.cures = 1, []edit{{Step: Step{Text: "drop " + r.String() + " from the pod's required node affinity"}, pod: r.drop}}
		}
		failures = append(failures, f)
	}
	return failures
}

func (r requirement) drop(pod *v1.Pod) {
	required := requiredNodeAffinity(pod)
	if required == nil {
		return
	}
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		before := len(term.MatchExpressions)
		term.MatchExpressions = slices.DeleteFunc(term.MatchExpressions, func(other v1.NodeSelectorRequirement) bool {
			return reflect.DeepEqual(other, r.NodeSelectorRequirement)
		})
		if before > 0 && len(term.MatchExpressions)+len(term.MatchFields) == 0 {
			pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
		}
	}
}

func labelOn(node *v1.Node, key string) string {
	if value, ok := node.Labels[key]; ok {
		return "the node has " + key + "=" + value
	}
	return "the node has no such label"
}

func setLabel(key, value string) func(*v1.Node) {
	return func(node *v1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, key, value) }
}

type domain struct{ key, value string }

// neighbours are the bound pods that required pod affinity is about, by domain.
type neighbours struct {
	// wanted and shunned are by the index of the pod's own affinity and anti-affinity terms.
	wanted, shunned []matches
	// shunning have an anti-affinity term that selects the pod.
	shunning map[domain][]*v1.Pod
}

type matches struct {
	fwk.AffinityTerm
	byValue map[string][]*v1.Pod
	// values are the keys of byValue, in order.
	values []string
}

func (m *matches) String() string { return fmt.Sprintf("{%s} by %s", m.Selector, m.TopologyKey) }

func (m *matches) near(node *v1.Node) []*v1.Pod {
	if value, ok := node.Labels[m.TopologyKey]; ok {
		return m.byValue[value]
	}
	return nil
}

func (h *hearing) findNeighbours() *neighbours {
	namespaces := map[string]labels.Set{}
	for _, namespace := range h.cluster.Namespaces {
		namespaces[namespace.Name] = namespace.Labels
	}
	match := func(terms []fwk.AffinityTerm) []matches {
		all := make([]matches, len(terms))
		for i, term := range terms {
			all[i] = matches{AffinityTerm: term, byValue: map[string][]*v1.Pod{}}
			for _, node := range h.scheduler.Nodes() {
				value, ok := node.Node().Labels[term.TopologyKey]
				for _, info := range node.GetPods() {
					if pod := info.GetPod(); ok && term.Matches(pod, namespaces[pod.Namespace]) {
						all[i].byValue[value] = append(all[i].byValue[value], pod)
					}
				}
			}
			all[i].values = slices.SortedFunc(maps.Keys(all[i].byValue), compareNames)
		}
		return all
	}
	// Had a term not parsed, PreFilter would have refused the pod.
	own, _ := framework.NewPodInfo(h.Pod)
	n := &neighbours{wanted: match(own.RequiredAffinityTerms), shunned: match(own.RequiredAntiAffinityTerms), shunning: map[domain][]*v1.Pod{}}
	for _, node := range h.scheduler.Nodes() {
		for _, info := range node.GetPodsWithRequiredAntiAffinity() {
			for _, term := range info.GetRequiredAntiAffinityTerms() {
				value, ok := node.Node().Labels[term.TopologyKey]
				d := domain{term.TopologyKey, value}
				// A pod with two such terms is listed once.
				pods := n.shunning[d]
				if listed := len(pods) > 0 && pods[len(pods)-1] == info.GetPod(); ok && !listed && term.Matches(h.Pod, namespaces[h.Pod.Namespace]) {
					n.shunning[d] = append(pods, info.GetPod())
				}
			}
		}
	}
	return n
}

// neighbourFailures puts numbers to the one rule that the filter names.
func (h *hearing) neighbourFailures(status *fwk.Status, node *v1.Node) []Failure {
	var failures []Failure
	switch n := h.neighbours(); status.Message() {
	case interpodaffinity.ErrReasonAffinityRulesNotMatch:
		for i, m := range n.wanted {
			if len(m.near(node)) > 0 {
				continue
			}
			where := "there is none anywhere"
			if len(m.byValue) > 0 {
				where = "such pods are in " + phrase.List(m.values, fewNames)
			}
			failures = append(failures, Failure{
				Reason: "pod affinity to " + m.String() + " not met", gap: 1,
				Message: fmt.Sprintf("the pod must share its %s with a pod {%s}, and %s", m.TopologyKey, m.Selector, where),
				cures: []edit{{Step: Step{Text: "make the pod's affinity to " + m.String() + " preferred"}, pod: func(pod *v1.Pod) {
					terms := &pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
					*terms = slices.Delete(*terms, i, i+1)
				}}},
			})
		}
	case interpodaffinity.ErrReasonAntiAffinityRulesNotMatch:
		for i, m := range n.shunned {
			if pods := m.near(node); len(pods) > 0 {
				failures = append(failures, Failure{
					Reason: "pod anti-affinity to " + m.String(), gap: 1,
					Message: fmt.Sprintf("the pod must not share its %s with a pod {%s}, and would with %s", m.TopologyKey, m.Selector, somePods(pods)),
					cures:   append(h.moveAway(pods...), h.relaxAntiAffinity(i, m.String(), pods)),
				})
			}
		}
	case interpodaffinity.ErrReasonExistingAntiAffinityRulesNotMatch:
		for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
			if pods := n.shunning[domain{key, node.Labels[key]}]; len(pods) > 0 {
				failures = append(failures, Failure{
					Reason: "other pods' anti-affinity by " + key, gap: 1,
					Message: fmt.Sprintf("the anti-affinity of %s keeps the pod out of %s=%s", somePods(pods), key, node.Labels[key]),
					cures:   h.moveAway(pods...),
				})
			}
		}
	}
	return failures
}

// relaxAntiAffinity returns the edit that drops the pod's term of that index. Siblings among the
// shunned pods lose it too, or theirs would still keep the pod out.
func (h *hearing) relaxAntiAffinity(index int, name string, shunned []*v1.Pod) edit {
	term := h.Pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[index]
	e := edit{Step: Step{Text: "make the pod's anti-affinity to " + name + " preferred"}, pod: func(pod *v1.Pod) {
		terms := &pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = slices.DeleteFunc(*terms, func(other v1.PodAffinityTerm) bool { return reflect.DeepEqual(other, term) })
	}}
	for _, pod := range shunned[:min(len(shunned), maxPodsEdited)] {
		if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil && h.isSibling(pod) {
			relaxed := *pod
			relaxed.Spec.Affinity = affinity.DeepCopy()
			e.pod(&relaxed)
			e.without, e.with = append(e.without, pod), append(e.with, &relaxed)
		}
	}
	if len(e.with) > 0 {
		e.Text += ", and replace its workload's other pods, which have the same rule"
	}
	return e
}
