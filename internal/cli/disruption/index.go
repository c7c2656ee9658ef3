package disruption

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"evenkeel.dev/evenkeel/internal/placement/harm"
)

type label struct{ namespace, key, value string }

// Index finds a pod's budgets without trying all of its namespace. The zero value has none.
type Index struct {
	selectors []labels.Selector
	// byLabel files each budget under the label that it shares with the fewest others. One that requires no label is
	// under its namespace alone.
	byLabel map[label][]int
}

// NewIndex indexes the budgets' selectors.
func NewIndex(budgets []*policyv1.PodDisruptionBudget) Index {
	index := Index{selectors: make([]labels.Selector, len(budgets)), byLabel: map[label][]int{}}
	required, users := make([][][]label, len(budgets)), map[label]int{}
	for i, pdb := range budgets {
		index.selectors[i] = harm.BudgetSelector(pdb)
		required[i] = requiredLabels(pdb.Namespace, index.selectors[i])
		for _, l := range slices.Concat(required[i]...) {
			users[l]++
		}
	}
	shared := func(anyOf []label) (n int) {
		for _, l := range anyOf {
			n += users[l]
		}
		return n
	}
	for i, pdb := range budgets {
		rarest := []label{{namespace: pdb.Namespace}}
		if len(required[i]) > 0 {
			rarest = slices.MinFunc(required[i], func(a, b []label) int { return shared(a) - shared(b) })
		}
		for _, l := range rarest {
			index.byLabel[l] = append(index.byLabel[l], i)
		}
	}
	return index
}

// requiredLabels returns lists of labels. A pod that the selector matches has one of each list.
func requiredLabels(namespace string, selector labels.Selector) (lists [][]label) {
	requirements, _ := selector.Requirements()
	for _, required := range requirements {
		if required.Operator() != selection.Equals && required.Operator() != selection.In {
			continue
		}
		var anyOf []label
		for value := range required.Values() {
			anyOf = append(anyOf, label{namespace, required.Key(), value})
		}
		lists = append(lists, anyOf)
	}
	return lists
}

// Selecting returns the positions, in order, of the budgets that select a pod.
func (x Index) Selecting(namespace string, podLabels labels.Set) []int {
	found := slices.DeleteFunc(x.candidates(namespace, podLabels), func(i int) bool { return !x.selectors[i].Matches(podLabels) })
	slices.Sort(found)
	return slices.Compact(found)
}

func (x Index) candidates(namespace string, podLabels labels.Set) []int {
	found := slices.Clone(x.byLabel[label{namespace: namespace}])
	for key, value := range podLabels {
		found = append(found, x.byLabel[label{namespace, key, value}]...)
	}
	return found
}
