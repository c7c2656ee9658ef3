package scenario

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// unusedKinds are not read from a live cluster, because a simulation has no use for them.
var unusedKinds = []snapshot.Kind{snapshot.ControllerRevisions, snapshot.Autoscalers, snapshot.Leases, snapshot.VolumeAttachments, snapshot.DeviceTaintRules}

func (l *loader) clusterStep() (Step, error) {
	kinds := slices.DeleteFunc(snapshot.Kinds(), func(kind snapshot.Kind) bool { return slices.Contains(unusedKinds, kind) })
	c, err := l.ReadCluster(kinds...)
	if err != nil {
		return Step{}, err
	}
	if err := errors.Join(c.Missing[snapshot.Nodes], c.Missing[snapshot.Pods]); err != nil {
		return Step{}, fmt.Errorf("--from-cluster must list the nodes, and the pods of all namespaces: %w", err)
	}
	step := Step{Name: ClusterStep}
	var forbidden []string
	for _, kind := range kinds {
		if apierrors.IsForbidden(c.Missing[kind]) {
			forbidden = append(forbidden, string(kind))
		}
	}
	if len(forbidden) > 0 {
		step.Notes = append(step.Notes, "not allowed to list, so left out: "+strings.Join(forbidden, ", "))
	}
	if err := errors.Join(l.addSnapshot(&step, c), l.inventory.checkDaemons()); err != nil {
		return Step{}, fmt.Errorf("the cluster: %w", err)
	}
	return step, nil
}

// takeSnapshot gives step the objects that came out of a cluster, and returns the other items.
func (l *loader) takeSnapshot(step *Step, f *file) ([]item, error) {
	var objects []snapshot.Object
	var rest []item
	owners := sets.New[adopt.Key]()
	for _, it := range f.items {
		_, isPod := it.exported.(*v1.Pod)
		switch {
		case it.exported == nil:
			rest = append(rest, it)
		case !l.inventory.has(adopt.KeyOf(it.exported)) && (isPod || !l.inventory.uids.Has(it.exported.GetUID())):
			if !isPod {
				if err := adopt.Validate(it.exported); err != nil {
					return nil, it.Wrap(err)
				}
			} else if l.inventory.uids.Has(it.exported.GetUID()) {
				it.exported.SetUID("")
			}
			objects = append(objects, it.exported)
			for _, owner := range it.exported.GetOwnerReferences() {
				owners.Insert(adopt.Key{Kind: owner.Kind, Namespace: it.exported.GetNamespace(), Name: owner.Name})
			}
		case !isPod:
			// An edited copy of an object that is already there is a manifest like any other.
			rest = append(rest, it)
		}
	}
	if len(objects) == 0 {
		return rest, nil
	}
	if slices.ContainsFunc(objects, func(o snapshot.Object) bool { return adopt.KeyOf(o).Kind == "Pod" }) {
		more, remaining, err := l.takeSurroundings(rest, owners)
		if err != nil {
			return nil, err
		}
		objects, rest = append(objects, more...), remaining
	}
	if err := l.addSnapshot(step, snapshot.New(objects)); err != nil {
		return nil, fmt.Errorf("%s: %w", manifest.DisplayName(f.path), err)
	}
	return rest, nil
}

// takeSurroundings picks out the manifests that a snapshot's pods must find in place: new nodes,
// classes, volumes and the like, and the pods' owners.
func (l *loader) takeSurroundings(items []item, owners sets.Set[adopt.Key]) (objects []snapshot.Object, rest []item, err error) {
	for _, it := range items {
		changes := l.surroundings(it, owners)
		if len(changes) == 0 {
			rest = append(rest, it)
		}
		for _, change := range changes {
			data, err := json.Marshal(change.Object.Object)
			if err != nil {
				return nil, nil, err
			}
			object, err := snapshot.Decode(manifest.Raw{APIVersion: change.GetAPIVersion(), Kind: it.Kind, JSON: data, Source: it.Source})
			if err != nil {
				return nil, nil, err
			}
			if err := adopt.Validate(object); err != nil {
				return nil, nil, it.Wrap(err)
			}
			objects = append(objects, object)
		}
	}
	return objects, rest, nil
}

// surroundings returns the changes of a manifest that belongs with the snapshot, and nil for any other.
func (l *loader) surroundings(it item, owners sets.Set[adopt.Key]) []Change {
	if !simulated[it.Kind].inSnapshot || it.has(ActionAnnotation) || it.has(SelectorAnnotation) || it.has(LikeAnnotation) {
		return nil
	}
	changes, err := l.changesOf(it)
	comesLater := func(change Change) bool {
		key := KeyOf(change.Unstructured)
		return l.inventory.has(key) || PodSpecPath(change.Unstructured) != nil && !owners.Has(key)
	}
	// A manifest that refers to the snapshot's objects fails here. It is tried again once they are in place.
	if err != nil || slices.ContainsFunc(changes, comesLater) {
		return nil
	}
	return changes
}

func (l *loader) addSnapshot(step *Step, c *snapshot.Cluster) error {
	if len(c.Nodes) > MaxNodes || len(c.Pods) > MaxPods {
		return fmt.Errorf("has %d nodes and %d pods; the limits are %d and %d", len(c.Nodes), len(c.Pods), MaxNodes, MaxPods)
	}
	earlier := adopt.Earlier{Nodes: map[string]*v1.Node{}, Priorities: l.inventory.priorities, Has: l.inventory.has}
	for name, known := range l.inventory.nodes {
		earlier.Nodes[name] = known.Node
	}
	if len(earlier.Nodes)+len(c.Nodes) == 0 && slices.ContainsFunc(c.Pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" }) {
		return errors.New("has running pods but no nodes; add them, as in: kubectl get nodes,pods -A -o yaml")
	}
	var err error
	if step.Usage, err = usageOf(c); err != nil {
		return err
	}
	notes, err := adopt.Prepare(c, earlier, l.Replace)
	if err != nil {
		return err
	}
	step.Snapshot, step.Replaced, step.Notes = c, l.Replace, append(step.Notes, notes...)
	for _, object := range adopt.Objects(c) {
		if err := l.inventory.recordExported(object); err != nil {
			return fmt.Errorf("%s %q: %w", adopt.KeyOf(object).Kind, object.GetName(), err)
		}
	}
	return nil
}
