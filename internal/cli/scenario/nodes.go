package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// knownNode follows a node's labels, taints and resources through the steps.
type knownNode struct {
	*v1.Node
	// applied is its latest manifest, or nil if it came in a snapshot and has had none.
	applied  *v1.Node
	exported bool
}

// AsNode returns the typed form of a Change's node.
func AsNode(u *unstructured.Unstructured) (*v1.Node, error) {
	node := &v1.Node{}
	return node, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, node)
}

// ChangeTaints returns a node's taints after a Patch or an Untaint that lists the given ones. A taint
// to remove that has no effect stands for every effect.
func ChangeTaints(current, given []v1.Taint, action Action) []v1.Taint {
	kept := slices.DeleteFunc(slices.Clone(current), func(taint v1.Taint) bool {
		return slices.ContainsFunc(given, func(g v1.Taint) bool { return g.Key == taint.Key && (g.Effect == taint.Effect || g.Effect == "") })
	})
	if action == Untaint {
		return kept
	}
	return append(kept, given...)
}

func (n *knownNode) follow(change Change) error {
	given, err := AsNode(change.Unstructured)
	if err != nil {
		return err
	}
	if change.Action == Apply {
		if n.applied != nil {
			maps.DeleteFunc(n.Labels, func(key, _ string) bool { _, had := n.applied.Labels[key]; return had })
		}
		if given.Spec.Taints != nil || n.applied != nil && n.applied.Spec.Taints != nil {
			n.Spec.Taints = given.Spec.Taints
		}
		n.applied = given
	} else {
		n.Spec.Taints = ChangeTaints(n.Spec.Taints, given.Spec.Taints, change.Action)
	}
	labels, _, _ := unstructured.NestedFieldNoCopy(change.Object.Object, "metadata", "labels")
	written, _ := labels.(map[string]any)
	for key, value := range written {
		if text, ok := value.(string); ok {
			n.Labels[key] = text
		} else {
			delete(n.Labels, key)
		}
	}
	maps.Copy(n.Status.Capacity, given.Status.Capacity)
	maps.Copy(n.Status.Allocatable, given.Status.Allocatable)
	return nil
}

// copyNode gives u what it does not set itself of the node with that name.
func (l *loader) copyNode(u *unstructured.Unstructured, name string) error {
	if name == "" {
		return nil
	}
	known := l.inventory.nodes[name]
	if known == nil {
		return fmt.Errorf("%s: there is no node %q", LikeAnnotation, name)
	}
	model := known.DeepCopy()
	delete(model.Labels, v1.LabelHostname)
	// The node.kubernetes.io taints describe the model's present state, which a new node does not share.
	model.Spec.Taints = slices.DeleteFunc(model.Spec.Taints, func(t v1.Taint) bool { return strings.HasPrefix(t.Key, "node.kubernetes.io/") })
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(model)
	if err != nil {
		return err
	}
	fill(child(child(u.Object, "metadata"), "labels"), child(child(fields, "metadata"), "labels"))
	fill(child(u.Object, "spec"), child(fields, "spec"))
	capacity, allocatable := resourcesOf(u)
	fill(capacity, allocatable)
	fill(allocatable, capacity)
	fill(capacity, child(child(fields, "status"), "capacity"))
	fill(allocatable, child(child(fields, "status"), "allocatable"))
	return nil
}

// completeNode adds what a kubelet and the node controller would. known is nil for a new node.
func completeNode(change Change, known *knownNode) error {
	u := change.Unstructured
	if change.Action == Apply && (known == nil || !known.exported) {
		labels := child(child(u.Object, "metadata"), "labels")
		for key, value := range adopt.KubeletLabels(u.GetName()) {
			fill(labels, map[string]any{key: value})
		}
	}
	capacity, allocatable := resourcesOf(u)
	fill(capacity, allocatable)
	if known == nil {
		for name, amount := range snapshot.UsualResources() {
			fill(capacity, map[string]any{string(name): amount.String()})
		}
		if child(u.Object, "status")["conditions"] == nil {
			setReady(u, v1.ConditionTrue)
		}
	}
	fill(allocatable, capacity)

	node, err := AsNode(u)
	if err != nil || change.Action == Untaint {
		return err
	}
	key := adopt.OutageKey(node)
	for _, effect := range []v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute} {
		if key != "" && !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key && t.Effect == effect }) {
			spec := child(u.Object, "spec")
			taints, _ := spec["taints"].([]any)
			spec["taints"] = append(taints, map[string]any{"key": key, "effect": string(effect)})
		}
	}
	return nil
}

func setReady(node *unstructured.Unstructured, status v1.ConditionStatus) {
	child(node.Object, "status")["conditions"] = []any{map[string]any{"type": string(v1.NodeReady), "status": string(status)}}
}

func resourcesOf(node *unstructured.Unstructured) (capacity, allocatable map[string]any) {
	status := child(node.Object, "status")
	return child(status, "capacity"), child(status, "allocatable")
}

func hasCPU(node *unstructured.Unstructured) bool {
	_, allocatable := resourcesOf(node)
	return allocatable[string(v1.ResourceCPU)] != nil
}

// child returns the map under key, adding it if it is missing or null.
func child(parent map[string]any, key string) map[string]any {
	fields, ok := parent[key].(map[string]any)
	if !ok {
		fields = map[string]any{}
		parent[key] = fields
	}
	return fields
}

func fill(fields, defaults map[string]any) {
	for key, value := range defaults {
		if fields[key] == nil {
			fields[key] = value
		}
	}
}
