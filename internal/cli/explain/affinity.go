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

// otherNodeGap is the gap of a node when the pod is tied to another by name, as a DaemonSet's pod is. It is so
// large that the named node sorts first, however much is wrong with it.
const otherNodeGap = 100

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

// compileNodeTerms returns the requirements of each term of the pod's required node affinity. It leaves out
// empty terms, which match no node.
func (a *attempt) compileNodeTerms() [][]requirement {
	required := requiredNodeAffinity(a.Pod)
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

// unmet returns the requirements that the node fails, of the term that it comes closest to meeting.
func (a *attempt) unmet(node *v1.Node) []requirement {
	var nearest []requirement
	for i, term := range a.nodeTerms() {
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

func (a *attempt) labelFailures(node *v1.Node) []Failure {
	var failures []Failure
	for _, key := range slices.Sorted(maps.Keys(a.Pod.Spec.NodeSelector)) {
		want := a.Pod.Spec.NodeSelector[key]
		have, labelled := node.Labels[key]
		if labelled && have == want {
			continue
		}
		pair := key + "=" + want
		f := Failure{Reason: "nodeSelector " + pair + " not met", Message: "the pod's nodeSelector wants " + pair + ", and " + labelOn(node, key), gap: 1}
		if !labelled {
			f.fixes = []edit{{
				Step: Step{Text: fmt.Sprintf("label node %s with %s", node.Name, pair), Command: output.Kubectl("label", "node", node.Name, pair)},
				node: setLabel(key, want),
			}}
		}
		f.fixes = append(f.fixes, edit{
			Step: Step{Text: "drop " + pair + " from the pod's nodeSelector"},
			pod:  func(pod *v1.Pod) { delete(pod.Spec.NodeSelector, key) },
		})
		failures = append(failures, f)
	}
	for _, r := range a.unmet(node) {
		f := Failure{Reason: "node affinity " + r.String() + " not met", Message: "the pod's node affinity wants " + r.String(), gap: otherNodeGap}
		if !r.field {
			f.Message += ", and " + labelOn(node, r.Key)
			f.gap, f.fixes = 1, []edit{{Step: Step{Text: "drop " + r.String() + " from the pod's required node affinity"}, pod: r.drop}}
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

// affinityPods are the bound pods that bear on the pod's required pod affinity and anti-affinity.
type affinityPods struct {
	// affinity and antiAffinity have the pods that each of the pod's own terms selects, in the terms' order.
	affinity, antiAffinity []matches
	// existingAntiAffinity has, by domain, the pods whose own anti-affinity selects the pod.
	existingAntiAffinity map[domain][]*v1.Pod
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

func (a *attempt) findAffinityPods() *affinityPods {
	namespaces := map[string]labels.Set{}
	for _, namespace := range a.cluster.Namespaces {
		namespaces[namespace.Name] = namespace.Labels
	}
	match := func(terms []fwk.AffinityTerm) []matches {
		all := make([]matches, len(terms))
		for i, term := range terms {
			all[i] = matches{AffinityTerm: term, byValue: map[string][]*v1.Pod{}}
			for _, node := range a.scheduler.Nodes() {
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
	// The error can be ignored: PreFilter has already refused a pod whose terms do not parse.
	own, _ := framework.NewPodInfo(a.Pod)
	n := &affinityPods{affinity: match(own.RequiredAffinityTerms), antiAffinity: match(own.RequiredAntiAffinityTerms), existingAntiAffinity: map[domain][]*v1.Pod{}}
	for _, node := range a.scheduler.Nodes() {
		for _, info := range node.GetPodsWithRequiredAntiAffinity() {
			for _, term := range info.GetRequiredAntiAffinityTerms() {
				value, ok := node.Node().Labels[term.TopologyKey]
				d := domain{term.TopologyKey, value}
				// A pod with two such terms is listed once.
				pods := n.existingAntiAffinity[d]
				if listed := len(pods) > 0 && pods[len(pods)-1] == info.GetPod(); ok && !listed && term.Matches(a.Pod, namespaces[a.Pod.Namespace]) {
					n.existingAntiAffinity[d] = append(pods, info.GetPod())
				}
			}
		}
	}
	return n
}

// podAffinityFailures names the pods behind a refusal by InterPodAffinity, which reports only the first of its
// three rules that fails.
func (a *attempt) podAffinityFailures(status *fwk.Status, node *v1.Node) []Failure {
	var failures []Failure
	switch n := a.affinityPods(); status.Message() {
	case interpodaffinity.ErrReasonAffinityRulesNotMatch:
		for i, m := range n.affinity {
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
				fixes: []edit{{Step: Step{Text: "make the pod's affinity to " + m.String() + " preferred"}, pod: func(pod *v1.Pod) {
					terms := &pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
					*terms = slices.Delete(*terms, i, i+1)
				}}},
			})
		}
	case interpodaffinity.ErrReasonAntiAffinityRulesNotMatch:
		for i, m := range n.antiAffinity {
			if pods := m.near(node); len(pods) > 0 {
				failures = append(failures, Failure{
					Reason: "pod anti-affinity to " + m.String(), gap: 1,
					Message: fmt.Sprintf("the pod must not share its %s with a pod {%s}, and would with %s", m.TopologyKey, m.Selector, somePods(pods)),
					fixes:   append(a.moveAway(pods...), a.relaxAntiAffinity(i, m.String(), pods)),
				})
			}
		}
	case interpodaffinity.ErrReasonExistingAntiAffinityRulesNotMatch:
		for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
			if pods := n.existingAntiAffinity[domain{key, node.Labels[key]}]; len(pods) > 0 {
				failures = append(failures, Failure{
					Reason: "other pods' anti-affinity by " + key, gap: 1,
					Message: fmt.Sprintf("the anti-affinity of %s keeps the pod out of %s=%s", somePods(pods), key, node.Labels[key]),
					fixes:   a.moveAway(pods...),
				})
			}
		}
	}
	return failures
}

// relaxAntiAffinity returns the edit that drops the pod's anti-affinity term of that index. The pod's siblings
// among the selected pods lose the term too, since their copy of it would still keep the pod out.
func (a *attempt) relaxAntiAffinity(index int, name string, selected []*v1.Pod) edit {
	term := a.Pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[index]
	e := edit{Step: Step{Text: "make the pod's anti-affinity to " + name + " preferred"}, pod: func(pod *v1.Pod) {
		terms := &pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = slices.DeleteFunc(*terms, func(other v1.PodAffinityTerm) bool { return reflect.DeepEqual(other, term) })
	}}
	for _, pod := range selected[:min(len(selected), maxPodsEdited)] {
		if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil && a.isSibling(pod) {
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
