package density

import (
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"evenkeel.dev/evenkeel/internal/placement/caps"
)

// Limits is what the args mean for one node: its Cap, the CapSource that decided that, MaxStarting,
// ReservedMilliCPU, ReservedMemory, and a LabelError if its max-pods label was ignored.
type Limits = caps.Limits

// Cap returns the most pods that node may hold.
func (a Args) Cap(node *v1.Node) int {
	return a.Limits(node).Cap
}

// Limits returns the limits of node, whatever the mode.
func (a Args) Limits(node *v1.Node) Limits {
	rule, rulePath := a.ruleFor(node)
	return caps.Of(node, a.forCaps(), rule.forCaps(), rulePath)
}

func (s Settings) forCaps() caps.Settings {
	return caps.Settings{
		MaxPods: s.MaxPods, PodsPerCore: s.PodsPerCore, MaxStarting: s.MaxStarting, ReservedCPU: s.Reserved.CPU, ReservedMemory: s.Reserved.Memory,
	}
}

// ruleFor returns the settings of the first rule that matches node, and the prefix of their field
// paths. With no match, all the settings are unset.
func (a Args) ruleFor(node *v1.Node) (Settings, string) {
	for i, rule := range a.Rules {
		selector := rule.selector
		if selector == nil {
			var err error
			if selector, err = metav1.LabelSelectorAsSelector(rule.NodeSelector); err != nil {
				continue // Only in Args that did not come from ParseArgs.
			}
		}
		if selector.Matches(labels.Set(node.Labels)) {
			return rule.Settings, "rules[" + strconv.Itoa(i) + "]."
		}
	}
	return Settings{}, ""
}
