package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

func uidOf(key adopt.Key) types.UID {
	return types.UID(key.Kind + "/" + key.Namespace + "/" + key.Name)
}

// watchedObjects returns the objects, of all steps, that the scheduler has to start with.
func watchedObjects(steps []scenario.Step) (*snapshot.Cluster, error) {
	var objects []snapshot.Object
	for _, step := range steps {
		for _, kind := range offline.WatchedKinds() {
			if step.Snapshot != nil {
				objects = append(objects, step.Snapshot.Objects(kind)...)
			}
			for _, change := range step.Changes {
				if change.Action != scenario.Apply || change.GetKind() != reflect.TypeOf(kind.New()).Elem().Name() {
					continue
				}
				object, err := decodeChange(change.Unstructured)
				if err != nil {
					return nil, change.Wrap(err)
				}
				objects = append(objects, object)
			}
		}
	}
	return snapshot.New(objects), nil
}

func decodeChange(u *unstructured.Unstructured) (snapshot.Object, error) {
	data, err := u.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return snapshot.Decode(manifest.Raw{APIVersion: u.GetAPIVersion(), Kind: u.GetKind(), JSON: data})
}

// take applies a step in the order in which simulate does.
func (c *Cluster) take(step scenario.Step) error {
	for _, note := range step.Notes {
		c.notes.add(note)
	}
	if step.Snapshot != nil {
		c.progress("loading " + step.Name)
		c.load(step.Snapshot)
		c.Settle()
	}
	for _, batch := range scenario.Batches(step.Changes) {
		var drained []*Node
		for _, change := range batch {
			if change.Action == scenario.Drain {
				drained = append(drained, c.nodes[change.GetName()])
			} else if err := c.carryOut(change); err != nil {
				return change.Wrap(err)
			}
		}
		if len(drained) > 0 {
			c.Drain(drained)
		}
		c.Settle()
	}
	if err := c.scaleUp(step.Minimums); err != nil {
		return fmt.Errorf("%s: %w", step.Name, err)
	}
	return c.Err()
}

// scaleUp does what autoscalers do at any load. They leave a workload with no replicas alone.
func (c *Cluster) scaleUp(minimums []scenario.Minimum) error {
	pods := 0
	for _, w := range c.workloads {
		pods += len(w.Pods)
	}
	minimums, c.minimums = append(c.minimums, minimums...), nil
	for _, minimum := range minimums {
		w := c.workloads[refOf(minimum.Workload)]
		if w == nil {
			c.minimums = append(c.minimums, minimum)
			continue
		}
		if w.Object == nil || w.Kind == "Job" || w.Kind == "DaemonSet" || w.Replicas() == 0 || w.Replicas() >= int(minimum.Replicas) {
			continue
		}
		if pods += int(minimum.Replicas) - w.Replicas(); pods > scenario.MaxPods {
			return fmt.Errorf("%s: its autoscaler's minReplicas of %d makes more than the limit of %d pods", w.ID(), minimum.Replicas, scenario.MaxPods)
		}
		c.notes.add("raised to their autoscalers' minReplicas", w.ID().String())
		if err := c.Patch(w.Object, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, minimum.Replicas)); err != nil {
			return fmt.Errorf("%s: %w", w.ID(), err)
		}
	}
	return nil
}

// Settle tries every pod that is Pending.
func (c *Cluster) Settle() {
	c.linkBudgets()
	for _, w := range c.workloads {
		for _, p := range w.Pods {
			if p.exists && p.node == nil {
				c.queue = append(c.queue, p)
			}
		}
	}
	c.schedule()
}

// load adds a snapshot that adopt has prepared. A real cluster may well have a controller whose pods are refused, so
// that is a note and no error.
func (c *Cluster) load(s *snapshot.Cluster) {
	var controllers []*Workload
	for _, object := range adopt.Objects(s) {
		switch o := object.(type) {
		case *v1.Pod:
		case *v1.Node:
			c.setNode(aged(o))
		default:
			c.storeGiven(object)
			if isWorkload(object) {
				w := c.workload(refOf(adopt.KeyOf(object)))
				w.Object, controllers = object, append(controllers, w)
			}
		}
	}
	for _, pod := range s.Pods {
		c.adoptPod(pod)
	}
	for _, w := range controllers {
		if err := c.fill(w); err != nil {
			c.notes.add(fmt.Sprintf("%s: %v", w.ID(), err))
		}
	}
	for _, node := range s.Nodes {
		if err := c.fillDaemons(c.nodes[node.Name]); err != nil {
			c.notes.add(err.Error())
		}
	}
}

// aged returns a node that no pod takes for one that is still joining.
func aged(node *v1.Node) *v1.Node {
	old := *node
	old.CreationTimestamp = longAgo
	return &old
}

func (c *Cluster) fillDaemons(node *Node) error {
	for _, set := range list[*appsv1.DaemonSet](c, "DaemonSet") {
		w := c.workloads[refOf(adopt.KeyOf(set))]
		if err := c.fillNode(w, node); err != nil {
			return fmt.Errorf("%s: %w", w.ID(), err)
		}
	}
	return nil
}

// storeGiven is store for an object of the input. It offers a volume that is not bound.
func (c *Cluster) storeGiven(object snapshot.Object) {
	key := adopt.KeyOf(object)
	if volume, ok := object.(*v1.PersistentVolume); ok && (volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID == "") {
		volume = volume.DeepCopy()
		volume.Status.Phase = v1.VolumeAvailable
		object, c.offered = volume, append(c.offered, key)
	}
	c.store(key, object)
}

func (c *Cluster) carryOut(change scenario.Change) error {
	u, key := change.Unstructured, scenario.KeyOf(change.Unstructured)
	c.ensureNamespace(key.Namespace)
	switch {
	case change.Action == scenario.Delete:
		return c.remove(key)
	case scenario.IsHook(u):
		c.notes.add("left out as Helm hooks, which end by themselves", key.Name)
		return nil
	case key.Kind == "Pod":
		return c.applyPod(change)
	}
	object, err := c.merged(change)
	if err != nil {
		return err
	}
	if object == nil {
		c.notes.add("admission policies are not applied", key.Name)
		return nil
	}
	return c.update(object)
}

// ensureNamespace makes a missing one, which an affinity's namespaceSelector may name.
func (c *Cluster) ensureNamespace(name string) {
	if key := (adopt.Key{Kind: "Namespace", Name: name}); name != "" && c.get(key) == nil {
		c.store(key, &v1.Namespace{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: key.Kind},
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelMetadataName: name}},
		})
	}
}

// merged returns the object that a change leaves, and nil for a kind that a snapshot does not hold.
func (c *Cluster) merged(change scenario.Change) (snapshot.Object, error) {
	u, key := change.Unstructured, scenario.KeyOf(change.Unstructured)
	stored := c.get(key)
	given, err := u.MarshalJSON()
	switch {
	case err != nil:
		return nil, err
	case change.Action != scenario.Apply && stored == nil:
		return nil, errors.New("not found: no step before it makes one of that name")
	case change.Action != scenario.Apply:
		return patchedBy(stored, given, change)
	}
	original := c.applied[key]
	// What a node's kubelet has reported stays, also if the next manifest lacks it.
	remembered := u.DeepCopy()
	delete(remembered.Object, "status")
	if c.applied[key], err = remembered.MarshalJSON(); err != nil {
		return nil, err
	}
	// An inferred claim records where its volume is. Any other inferred object was a guess.
	if stored == nil || stored.GetAnnotations()[adopt.InferredAnnotation] != "" && key.Kind != claimKind {
		return decodeChange(u)
	}
	current := &unstructured.Unstructured{}
	if current.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(stored); err != nil {
		return nil, err
	}
	if original == nil {
		if original, err = scenario.PresumedManifest(current, u); err != nil {
			return nil, err
		}
	}
	current.SetGroupVersionKind(u.GroupVersionKind())
	patch, err := scenario.ApplyPatch(current, original, given)
	if err != nil {
		return nil, err
	}
	return patched(stored, patch)
}

// patchedBy carries out a Patch or an Untaint. A node's taints are added or removed, where a patch would replace them.
func patchedBy(stored snapshot.Object, patch []byte, change scenario.Change) (snapshot.Object, error) {
	object, err := patched(stored, patch)
	if node, ok := object.(*v1.Node); ok {
		given, err := scenario.AsNode(change.Unstructured)
		node.Spec.Taints = scenario.ChangeTaints(stored.(*v1.Node).Spec.Taints, given.Spec.Taints, change.Action)
		return node, err
	}
	return object, err
}

func patched(stored snapshot.Object, patch []byte) (snapshot.Object, error) {
	data, err := json.Marshal(stored)
	if err == nil {
		data, err = strategicpatch.StrategicMergePatch(data, patch, stored)
	}
	if err != nil {
		return nil, err
	}
	apiVersion, kind := stored.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	return snapshot.Decode(manifest.Raw{APIVersion: apiVersion, Kind: kind, JSON: data})
}

// Patch does what `kubectl patch` does to a workload or a budget, and places the pods that come of it. The patch must
// leave the selector alone.
func (c *Cluster) Patch(object snapshot.Object, patch []byte) error {
	object, err := patched(c.get(adopt.KeyOf(object)), patch)
	if err == nil {
		err = c.update(object)
	}
	c.schedule()
	return err
}

// update stores a new version of an object, and lets the controllers react.
func (c *Cluster) update(object snapshot.Object) error {
	key := adopt.KeyOf(object)
	old := c.get(key)
	if object.SetUID(uidOf(key)); old != nil {
		object.SetUID(old.GetUID())
		object.SetGeneration(old.GetGeneration() + 1)
	}
	if node, ok := object.(*v1.Node); ok {
		if node.Spec.Unschedulable {
			node.Spec.Taints = scenario.ChangeTaints(node.Spec.Taints, cordon, scenario.Patch)
		} else if was, _ := old.(*v1.Node); was != nil && was.Spec.Unschedulable {
			node.Spec.Taints = scenario.ChangeTaints(node.Spec.Taints, cordon, scenario.Untaint)
		}
		return c.fillDaemons(c.setNode(aged(node)))
	}
	c.storeGiven(object)
	if template := adopt.Template(object); template != nil && template.Spec.NodeName != "" && c.nodes[template.Spec.NodeName] == nil {
		return fmt.Errorf("nodeName: there is no node %q", template.Spec.NodeName)
	}
	if isWorkload(object) {
		return c.control(object)
	}
	return nil
}

// applyPod makes a pod that has no controller. Nothing that bears on placement can change in one that exists.
func (c *Cluster) applyPod(change scenario.Change) error {
	key := scenario.KeyOf(change.Unstructured)
	w := c.workloads[refOf(key)]
	if change.Action != scenario.Apply || w != nil && w.Pods[0].exists {
		c.notes.add("changes to pods that exist are left out", key.Name)
		return nil
	}
	object, err := decodeChange(change.Unstructured)
	if err != nil {
		return err
	}
	pod, err := c.admit(object.(*v1.Pod))
	if err != nil {
		return err
	}
	node := c.nodes[pod.Spec.NodeName]
	if pod.Spec.NodeName != "" && node == nil {
		return fmt.Errorf("nodeName: there is no node %q", pod.Spec.NodeName)
	}
	pod.UID, w = uidOf(key), c.workload(refOf(key))
	w.Pods = nil
	if p := c.create(w, pod, pod.Spec.NodeName); node != nil && p.ComesWithNode() {
		node.Companions = append(node.Companions, p)
		c.Bind(p, node)
	}
	return nil
}

// remove deletes an object and what it owns.
func (c *Cluster) remove(key adopt.Key) error {
	delete(c.applied, key)
	switch w := c.workloads[refOf(key)]; {
	case key.Kind == "Node":
		c.deleteNode(c.nodes[key.Name])
		return nil
	case key.Kind == "Namespace":
		c.emptyNamespace(key.Name)
	case w != nil:
		c.deleteWorkload(w)
	case key.Kind == "Pod":
		return c.deletePod(key)
	case c.get(key) == nil && !strings.Contains(key.Kind, "AdmissionPolicy"):
		return errors.New("not found: no step before it makes one of that name")
	}
	c.store(key, nil)
	return nil
}

func (c *Cluster) deleteWorkload(w *Workload) {
	c.keepPods(w, func(*Pod) bool { return false })
	delete(c.workloads, w.Ref)
}

func (c *Cluster) deleteNode(node *Node) {
	for _, companion := range node.Companions {
		if w := companion.Workload; w.Kind == "Pod" {
			c.deleteWorkload(w)
		} else {
			c.keepPods(w, func(p *Pod) bool { return p != companion })
		}
	}
	for _, p := range node.Pods() {
		c.evict(p)
	}
	c.RemoveNode(node)
}

func (c *Cluster) emptyNamespace(namespace string) {
	for _, w := range c.workloads {
		if w.Namespace == namespace {
			c.deleteWorkload(w)
		}
	}
	for _, objects := range c.objects {
		for key := range objects {
			if key.Namespace == namespace {
				c.store(key, nil)
			}
		}
	}
}

func (c *Cluster) deletePod(key adopt.Key) error {
	for _, w := range c.workloads {
		if i := slices.IndexFunc(w.Pods, func(p *Pod) bool { return p.Fresh.Name == key.Name }); i >= 0 && w.Namespace == key.Namespace {
			c.evict(w.Pods[i])
			return nil
		}
	}
	return errors.New("not found: no step before it makes one of that name")
}
