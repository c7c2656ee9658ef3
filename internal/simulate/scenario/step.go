package scenario

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"evenkeel.dev/evenkeel/internal/manifest"
)

// serverFields are set by the cluster that an object was exported from, and mean nothing in another.
// Without its owner references, an object is adopted by the controller whose selector it matches.
var serverFields = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "managedFields", "selfLink", "ownerReferences",
}

func (l *loader) newStep(name string, objects []manifest.Object) (Step, error) {
	step := Step{Name: name}
	skipped := map[string]int{}
	for _, object := range objects {
		simulated, err := isSimulated(object.Unstructured)
		switch {
		case err != nil:
		case simulated:
			err = l.add(&step, object)
		default:
			skipped[object.GetKind()]++
		}
		if err != nil {
			return Step{}, object.Wrap(err)
		}
	}
	if len(skipped) > 0 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(skipped)) {
			counts = append(counts, fmt.Sprintf("%d %s", skipped[kind], kind))
		}
		step.Notes = append(step.Notes, "skipped kinds that are not simulated: "+strings.Join(counts, ", "))
	}
	return step, nil
}

func (l *loader) add(step *Step, object manifest.Object) error {
	if err := checkMisplaced(object.Unstructured); err != nil {
		return err
	}
	action, err := takeAction(object.Unstructured)
	if err != nil {
		return err
	}
	replicas, replicated, err := takeReplicas(object.Unstructured)
	if err != nil {
		return err
	}
	for _, field := range serverFields {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	if err := checkFields(object.Unstructured); err != nil {
		return err
	}
	if object.GetName() == "" {
		return errors.New("metadata.name is not set")
	}

	copies := []*unstructured.Unstructured{object.Unstructured}
	if replicated {
		copies = replicate(object.Unstructured, replicas)
	}
	roomless := false
	for _, u := range copies {
		isNew := !l.census.has(u)
		if err := l.census.record(u, action); err != nil {
			return err
		}
		if action == Apply {
			complete(u, isNew)
			roomless = roomless || isNew && IsNode(u) && !hasCPU(u)
		}
		step.Changes = append(step.Changes, Change{Object: manifest.Object{Unstructured: u, Source: object.Source}, Action: action})
	}
	if roomless {
		step.Notes = append(step.Notes, fmt.Sprintf("Node %q has no cpu under status.capacity or status.allocatable", object.GetName()))
	}
	return nil
}

// complete fills in what a real cluster would, and takes out waiting.
func complete(u *unstructured.Unstructured, isNew bool) {
	if IsNode(u) {
		completeNode(u, isNew)
		return
	}
	delete(u.Object, "status")
	if PodSpecPath(u) != nil {
		unstructured.RemoveNestedField(u.Object, "spec", "minReadySeconds")
	}
}

// checkMisplaced refuses the simulator's annotations as labels, where they would do nothing.
func checkMisplaced(u *unstructured.Unstructured) error {
	for _, key := range []string{ReplicasAnnotation, ActionAnnotation} {
		if _, found, _ := unstructured.NestedFieldNoCopy(u.Object, "metadata", "labels", key); found {
			return fmt.Errorf("%s must be an annotation, not a label", key)
		}
	}
	return nil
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

func takeAction(u *unstructured.Unstructured) (Action, error) {
	text, found := takeAnnotation(u, ActionAnnotation)
	switch action := Action(text); {
	case !found:
		return Apply, nil
	case action == Drain && !IsNode(u):
		return "", fmt.Errorf("%s: only a Node can be drained", ActionAnnotation)
	case action == Drain, action == Delete:
		return action, nil
	}
	return "", fmt.Errorf("%s is %q; it must be %q or %q", ActionAnnotation, text, Delete, Drain)
}
