package scenario

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

// stage orders the objects of a step, so that the outcome does not depend on which of two watches
// is faster: a pod must not reach the scheduler ahead of the nodes and pods that it should find.
type stage int

const (
	surroundings stage = iota // nodes, namespaces, priority classes, budgets and so on
	boundPods
	workloads
)

func stageOf(u *unstructured.Unstructured) stage {
	if PodSpecPath(u) == nil {
		return surroundings
	}
	if node, _, _ := unstructured.NestedString(u.Object, "spec", "nodeName"); node != "" {
		return boundPods
	}
	return workloads
}

// IsBound reports whether u is a pod with a nodeName.
func IsBound(u *unstructured.Unstructured) bool { return stageOf(u) == boundPods }

// Batches splits changes into sets of one action, after each of which the cluster runs until it is quiet. It keeps
// the order of the actions, and orders the objects applied between two other actions by stage.
func Batches(changes []Change) [][]Change {
	var result [][]Change
	for len(changes) > 0 {
		action := changes[0].Action
		n := slices.IndexFunc(changes, func(change Change) bool { return change.Action != action })
		if n < 0 {
			n = len(changes)
		}
		var byStage [workloads + 1][]Change
		for _, change := range changes[:n] {
			s := surroundings
			if action == Apply {
				s = stageOf(change.Unstructured)
			}
			byStage[s] = append(byStage[s], change)
		}
		result = append(result, slices.DeleteFunc(byStage[:], func(b []Change) bool { return len(b) == 0 })...)
		changes = changes[n:]
	}
	return result
}

// ApplyPatch returns the patch by which kubectl apply sets what a manifest says, removes what only the original one
// said, and keeps the rest.
func ApplyPatch(stored *unstructured.Unstructured, original, modified []byte) ([]byte, error) {
	typed, err := scheme.Scheme.New(stored.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil, err
	}
	current, err := stored.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateThreeWayMergePatch(original, modified, current, schema, true)
}

// HelmHook is the annotation of an object that Helm creates around a change to a release, and waits for.
const HelmHook = "helm.sh/hook"

// IsHook reports whether Helm would make u anew for each release, since it cannot be changed.
func IsHook(u *unstructured.Unstructured) bool {
	return (u.GetKind() == "Job" || u.GetKind() == "Pod") && u.GetAnnotations()[HelmHook] != ""
}
