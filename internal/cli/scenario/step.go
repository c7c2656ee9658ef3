package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/manifest"
)

// serverFields are set by the cluster that an object was exported from, and no manifest can change them.
var serverFields = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "managedFields", "selfLink", "ownerReferences",
}

func (l *loader) newStep(f *file) (Step, error) {
	step := Step{Name: filepath.Base(f.path), Notes: f.notes}
	items, err := l.takeSnapshot(&step, f)
	if err != nil {
		return Step{}, err
	}
	f.items = nil
	for _, it := range items {
		if err := l.add(&step, it); err != nil {
			return Step{}, it.Wrap(err)
		}
	}
	if err := l.inventory.checkDaemons(); err != nil {
		return Step{}, fmt.Errorf("%s: %w", manifest.DisplayName(f.path), err)
	}
	for _, minimum := range f.minimums {
		minimum.Workload.Namespace = cmp.Or(minimum.Workload.Namespace, l.Namespace, metav1.NamespaceDefault)
		step.Minimums = append(step.Minimums, minimum)
	}
	step.Notes = append(step.Notes, f.skipNotes()...)
	return step, nil
}

func (l *loader) add(step *Step, it item) error {
	changes, err := l.changesOf(it)
	if err != nil {
		return err
	}
	withoutCPU := ""
	for _, change := range changes {
		isNew := !l.inventory.has(KeyOf(change.Unstructured))
		if err := l.inventory.record(change); err != nil {
			return err
		}
		if err := validate(change, isNew); err != nil {
			return err
		}
		if isNew && IsNode(change.Unstructured) && !hasCPU(change.Unstructured) {
			withoutCPU = cmp.Or(withoutCPU, change.GetName())
		}
	}
	if withoutCPU != "" {
		step.Notes = append(step.Notes, fmt.Sprintf("Node %q has no cpu under status.capacity or status.allocatable", withoutCPU))
	}
	step.Changes = append(step.Changes, changes...)
	return nil
}

// changesOf returns a change for each object that a manifest stands for.
func (l *loader) changesOf(it item) ([]Change, error) {
	u, err := l.parse(it)
	if err != nil {
		return nil, err
	}
	d, err := takeDirectives(u)
	if err != nil {
		return nil, err
	}
	if err := checkFields(u); err != nil {
		return nil, err
	}
	if err := checkUsage(u); err != nil {
		return nil, err
	}
	names, err := l.targets(u, d)
	if err != nil {
		return nil, err
	}
	if err := l.copyNode(u, d.like); err != nil {
		return nil, err
	}
	action, err := l.actionFor(u, d)
	if err != nil {
		return nil, err
	}
	if len(names) > 1 {
		if l.expanded += int64(len(names) * max(len(it.JSON), minNodeSize)); l.expanded > maxExpanded {
			return nil, fmt.Errorf("with the steps before it, stands for more than the limit of %d MiB of nodes", maxExpanded>>20)
		}
		// Each node gets its own hostname label, or all would be one spread domain.
		unstructured.RemoveNestedField(u.Object, "metadata", "labels", v1.LabelHostname)
	}

	changes := make([]Change, len(names))
	for i, name := range names {
		change := Change{Object: manifest.Object{Unstructured: u.DeepCopy(), Source: it.Source}, Action: action}
		change.SetName(name)
		if err := l.complete(change); err != nil {
			return nil, err
		}
		changes[i] = change
	}
	return changes, nil
}

func (l *loader) parse(it item) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(it.JSON, &u.Object); err != nil {
		return nil, err
	}
	u.SetAPIVersion(simulated[it.Kind].apiVersion)
	u.SetKind(it.Kind)
	for _, field := range serverFields {
		unstructured.RemoveNestedField(u.Object, "metadata", field)
	}
	if !IsNode(u) {
		delete(u.Object, "status")
	}
	if selector, _, _ := unstructured.NestedMap(u.Object, "spec", "selector"); it.APIVersion == oldBudgets && len(selector) == 0 {
		// In policy/v1beta1 an empty selector chose no pod, and in policy/v1 it chooses all.
		unstructured.RemoveNestedField(u.Object, "spec", "selector")
	}
	return u, nil
}

// targets returns the names that u stands for, and gives it the namespace that its kind calls for.
func (l *loader) targets(u *unstructured.Unstructured, d directive) ([]string, error) {
	namespace := ""
	if simulated[u.GetKind()].namespaced {
		namespace = cmp.Or(u.GetNamespace(), l.Namespace, metav1.NamespaceDefault)
	}
	u.SetNamespace(namespace)
	switch {
	case d.selector != nil:
		names := l.inventory.selectNodes(d.selector)
		if len(names) == 0 {
			return nil, fmt.Errorf("%s: no node matches %q", SelectorAnnotation, d.selector)
		}
		return names, nil
	case u.GetName() == "" && u.GetGenerateName() != "" && d.action == "":
		l.generated++
		return []string{fmt.Sprint(u.GetGenerateName(), l.generated)}, nil
	case u.GetName() == "":
		return nil, errors.New("metadata.name is not set")
	case d.replicas == nil:
		return []string{u.GetName()}, nil
	}
	unstructured.RemoveNestedField(u.Object, "metadata", "labels", v1.LabelHostname)
	names := make([]string, *d.replicas)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%d", u.GetName(), i)
	}
	return names, nil
}

// declaredKinds come only from the input. A controller may make an object of any other kind.
var declaredKinds = []string{"Node", "Deployment", "StatefulSet", "DaemonSet", "Job"}

// complete fills in what a real cluster would, and drops minReadySeconds, which would only make the simulation
// wait.
func (l *loader) complete(change Change) error {
	u := change.Unstructured
	if change.Action != Apply && slices.Contains(declaredKinds, u.GetKind()) && !l.inventory.has(KeyOf(u)) {
		if namespace := u.GetNamespace(); namespace != "" {
			return fmt.Errorf("not found: no step before it makes one of that name in namespace %q", namespace)
		}
		return fmt.Errorf("not found: no step before it makes a node %q", u.GetName())
	}
	switch {
	case IsNode(u):
		return completeNode(change, l.inventory.nodes[u.GetName()])
	case u.GetKind() == "Service":
		// The scheduler reads only the selector, and addresses from another cluster would be refused.
		selector, _, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "selector")
		u.Object["spec"] = map[string]any{"clusterIP": v1.ClusterIPNone, "selector": selector}
	case PodSpecPath(u) != nil:
		unstructured.RemoveNestedField(u.Object, "spec", "minReadySeconds")
		if change.Action == Apply {
			return nameServiceAccount(u)
		}
	}
	return nil
}

// nameServiceAccount is adopt.NameServiceAccount for a manifest.
func nameServiceAccount(u *unstructured.Unstructured) error {
	fields := fieldsAt(u, PodSpecPath(u))
	if fields["volumes"] == nil {
		return nil
	}
	var spec v1.PodSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec); err != nil {
		return err
	}
	if adopt.NameServiceAccount(&spec) {
		fields["serviceAccountName"] = spec.ServiceAccountName
	}
	return nil
}
