package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// The annotations that the simulator reads, and removes.
const (
	// ActionAnnotation says what to do with an object, instead of applying it.
	ActionAnnotation = "evenkeel.dev/action"
	// ReplicasAnnotation makes that many of a Node.
	ReplicasAnnotation = "evenkeel.dev/replicas"
	// SelectorAnnotation makes a Node stand for the nodes that a label selector matches.
	SelectorAnnotation = "evenkeel.dev/selector"
	// LikeAnnotation names the node that a new Node takes its labels, taints and resources from.
	LikeAnnotation = "evenkeel.dev/like"
)

var (
	directives  = []string{ActionAnnotation, ReplicasAnnotation, SelectorAnnotation, LikeAnnotation}
	nodeActions = []string{"drain", "cordon", "uncordon", "taint", "untaint", "fail", "recover"}
	allActions  = slices.Concat([]string{"delete", "patch", "restart"}, nodeActions)
)

// directive is what a manifest's annotations ask for.
type directive struct {
	action, like string
	replicas     *int
	selector     labels.Selector
}

func takeDirectives(u *unstructured.Unstructured) (directive, error) {
	given := map[string]string{}
	for _, key := range directives {
		if _, found, _ := unstructured.NestedFieldNoCopy(u.Object, "metadata", "labels", key); found {
			return directive{}, fmt.Errorf("%s must be an annotation, not a label", key)
		}
		text, found := takeAnnotation(u, key)
		switch {
		case !found:
			continue
		case key != ActionAnnotation && !IsNode(u):
			return directive{}, fmt.Errorf("%s is for Nodes only", key)
		case key == ActionAnnotation && !slices.Contains(allActions, text):
			return directive{}, fmt.Errorf("%s is %q; it must be one of %s", key, text, strings.Join(allActions, ", "))
		case text == "":
			return directive{}, fmt.Errorf("%s is empty", key)
		}
		given[key] = text
	}
	return parseDirectives(given)
}

func parseDirectives(given map[string]string) (directive, error) {
	d := directive{action: given[ActionAnnotation], like: given[LikeAnnotation]}
	if text, ok := given[ReplicasAnnotation]; ok {
		replicas, err := strconv.Atoi(text)
		switch {
		case replicas > MaxNodes: // Atoi returns the largest int on overflow.
			return d, fmt.Errorf("%s is %s, above the limit of %d nodes", ReplicasAnnotation, text, MaxNodes)
		case err != nil || replicas < 0:
			return d, fmt.Errorf("%s is %q; it must be a whole number from 0 to %d", ReplicasAnnotation, text, MaxNodes)
		}
		d.replicas = &replicas
	}
	if text, ok := given[SelectorAnnotation]; ok {
		var err error
		if d.selector, err = labels.Parse(text); err != nil {
			return d, fmt.Errorf("%s: %w", SelectorAnnotation, err)
		}
	}
	switch {
	case d.selector != nil && d.replicas != nil:
		return d, fmt.Errorf("%s cannot go with %s", SelectorAnnotation, ReplicasAnnotation)
	case d.like != "" && (d.selector != nil || d.action != ""):
		return d, fmt.Errorf("%s makes new nodes, and cannot go with an action or a selector", LikeAnnotation)
	}
	return d, nil
}

// takeAnnotation removes an annotation and returns it as text, even if YAML made a number of it.
func takeAnnotation(u *unstructured.Unstructured, key string) (string, bool) {
	value, found, err := unstructured.NestedFieldNoCopy(u.Object, "metadata", "annotations", key)
	if err != nil || !found {
		return "", false
	}
	unstructured.RemoveNestedField(u.Object, "metadata", "annotations", key)
	if value == nil {
		return "", true
	}
	return strings.TrimSpace(fmt.Sprint(value)), true
}

// actionFor returns the action for a manifest. For a shorthand such as cordon, it also writes into u the fields
// that the shorthand stands for.
func (l *loader) actionFor(u *unstructured.Unstructured, d directive) (Action, error) {
	switch {
	case slices.Contains(nodeActions, d.action) && !IsNode(u):
		if d.action == "drain" {
			return "", fmt.Errorf("%s: only a Node can be drained", ActionAnnotation)
		}
		return "", fmt.Errorf("%s: %s is for Nodes only", ActionAnnotation, d.action)
	case slices.Contains(nodeActions, d.action):
		return nodeAction(u, d.action)
	case d.action == "restart":
		if !slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, u.GetKind()) {
			return "", fmt.Errorf("%s: only a Deployment, StatefulSet or DaemonSet can be restarted", ActionAnnotation)
		}
		l.generated++
		child(child(child(child(u.Object, "spec"), "template"), "metadata"), "annotations")["evenkeel.dev/restart"] = strconv.Itoa(l.generated)
		return Patch, nil
	case d.action != "":
		return Action(d.action), nil
	case d.selector != nil:
		return Patch, nil
	}
	// Without its selector a workload is never a whole manifest, so it can only be meant as a patch.
	if _, whole, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "selector"); !whole && u.GetAPIVersion() == "apps/v1" {
		if !l.inventory.has(KeyOf(u)) {
			return "", fmt.Errorf("spec.selector is not set, and no step before it makes one of that name in namespace %q to change", u.GetNamespace())
		}
		return Patch, nil
	}
	// An existing workload without its template is meant as a patch too.
	if _, whole, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "template"); !whole && u.GetAPIVersion() == "apps/v1" && l.inventory.has(KeyOf(u)) {
		return Patch, nil
	}
	return Apply, nil
}

func nodeAction(u *unstructured.Unstructured, action string) (Action, error) {
	switch action {
	case "cordon", "uncordon":
		child(u.Object, "spec")["unschedulable"] = action == "cordon"
	case "fail":
		setReady(u, v1.ConditionUnknown)
	case "recover":
		setReady(u, v1.ConditionTrue)
		child(u.Object, "spec")["taints"] = []any{map[string]any{"key": v1.TaintNodeUnreachable}, map[string]any{"key": v1.TaintNodeNotReady}}
		return Untaint, nil
	case "taint", "untaint":
		if taints, _ := child(u.Object, "spec")["taints"].([]any); len(taints) == 0 {
			return "", errors.New("spec.taints must list the taints to add or remove")
		}
	}
	if action == "drain" || action == "untaint" {
		return Action(action), nil
	}
	return Patch, nil
}
