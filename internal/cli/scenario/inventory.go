package scenario

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// The most that a scenario may ask for at one time. Kubernetes supports 5,000 and 150,000.
const (
	MaxNodes = 10_000
	MaxPods  = 300_000
)

// maxExpanded bounds the memory of what replicas and selectors expand to, since a short file can name all nodes
// many times over. Each node counts as at least minNodeSize.
const (
	maxExpanded = 512 << 20
	minNodeSize = 4 << 10
)

// inventory tracks which objects exist after each step, as far as the input decides it. With it, limits and
// references are checked before a cluster starts.
type inventory struct {
	// objects has the number of pods that each object asks for.
	objects map[Key]int64
	pods    int64
	// daemons has the nodes that each DaemonSet may run on.
	daemons    map[Key]nodeaffinity.RequiredNodeAffinity
	nodes      map[string]*knownNode
	priorities map[string]int32
	uids       sets.Set[types.UID]
}

func newInventory() *inventory {
	return &inventory{
		objects: map[Key]int64{}, daemons: map[Key]nodeaffinity.RequiredNodeAffinity{}, nodes: map[string]*knownNode{},
		priorities: map[string]int32{}, uids: sets.New[types.UID](),
	}
}

func (c *inventory) has(key Key) bool {
	_, ok := c.objects[key]
	return ok
}

func (c *inventory) selectNodes(selector labels.Selector) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.nodes)), func(name string) bool { return !selector.Matches(labels.Set(c.nodes[name].Labels)) })
}

func (c *inventory) record(change Change) error {
	u, key := change.Unstructured, KeyOf(change.Unstructured)
	switch {
	case change.Action == Drain:
		return nil
	case change.Action == Delete:
		c.forget(key)
		return nil
	case IsNode(u):
		if c.nodes[key.Name] == nil {
			c.addNode(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}, false)
		}
		if err := c.nodes[key.Name].follow(change); err != nil {
			return err
		}
	case key.Kind == "PriorityClass" && change.Action == Apply:
		value, _, _ := unstructured.NestedInt64(u.Object, "value")
		c.priorities[key.Name] = int32(value)
	case key.Kind == "DaemonSet":
		var set appsv1.DaemonSet
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &set); err != nil {
			return err
		}
		c.addDaemon(key, &set)
	}
	return c.put(key, podsAskedFor(change, c.objects[key]))
}

func (c *inventory) forget(gone Key) {
	keys := []Key{gone}
	switch gone.Kind {
	case "Node":
		delete(c.nodes, gone.Name)
	case "Namespace":
		for key := range c.objects {
			if key.Namespace == gone.Name {
				keys = append(keys, key)
			}
		}
	}
	for _, key := range keys {
		c.pods -= c.objects[key]
		delete(c.objects, key)
		delete(c.daemons, key)
	}
}

func (c *inventory) addNode(node *v1.Node, exported bool) {
	known := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: map[string]string{}},
		Spec:       v1.NodeSpec{Taints: slices.Clone(node.Spec.Taints)},
		Status:     v1.NodeStatus{Capacity: v1.ResourceList{}, Allocatable: v1.ResourceList{}},
	}
	maps.Copy(known.Labels, node.Labels)
	maps.Copy(known.Status.Capacity, node.Status.Capacity)
	maps.Copy(known.Status.Allocatable, node.Status.Allocatable)
	c.nodes[node.Name] = &knownNode{Node: known, exported: exported}
}

func (c *inventory) addDaemon(key Key, set *appsv1.DaemonSet) {
	c.daemons[key] = nodeaffinity.GetRequiredNodeAffinity(&v1.Pod{Spec: set.Spec.Template.Spec})
}

func (c *inventory) recordExported(object snapshot.Object) error {
	key := adopt.KeyOf(object)
	c.uids.Insert(object.GetUID())
	var pods int32
	switch o := object.(type) {
	case *v1.Node:
		c.addNode(o, true)
	case *schedulingv1.PriorityClass:
		c.priorities[o.Name] = o.Value
	case *appsv1.DaemonSet:
		c.addDaemon(key, o)
	case *v1.Pod:
		pods = 1
	case *v1.ReplicationController:
		pods = *o.Spec.Replicas
	case *appsv1.Deployment:
		pods = *o.Spec.Replicas
	case *appsv1.ReplicaSet:
		pods = *o.Spec.Replicas
	case *appsv1.StatefulSet:
		pods = *o.Spec.Replicas
	case *batchv1.Job:
		pods = max(0, min(*o.Spec.Parallelism, ptr.Deref(o.Spec.Completions, *o.Spec.Parallelism)))
	}
	// The pods of an object with a simulated controller are already counted for that controller.
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && owner.APIVersion == simulated[owner.Kind].apiVersion && pods <= MaxPods {
		pods = 0
	}
	return c.put(key, int64(pods))
}

// put records that an object exists and asks for that many pods, and checks the limits.
func (c *inventory) put(key Key, pods int64) error {
	c.pods += pods - c.objects[key]
	c.objects[key] = pods
	if len(c.nodes) > MaxNodes {
		return fmt.Errorf("takes the cluster above the limit of %d nodes", MaxNodes)
	}
	if c.pods > MaxPods {
		return fmt.Errorf("takes the cluster to %d pods, above the limit of %d", c.pods, MaxPods)
	}
	return nil
}

// checkDaemons counts a DaemonSet as one pod on every node that it selects.
func (c *inventory) checkDaemons() error {
	pods := c.pods
	if pods+int64(len(c.daemons))*int64(len(c.nodes)) <= MaxPods {
		return nil
	}
	for _, affinity := range c.daemons {
		for _, node := range c.nodes {
			// An affinity that cannot be read selects no node.
			if selected, _ := affinity.Match(node.Node); selected {
				pods++
			}
		}
		if pods > MaxPods {
			return fmt.Errorf("%d DaemonSets on %d nodes take the cluster above the limit of %d pods", len(c.daemons), len(c.nodes), MaxPods)
		}
	}
	return nil
}

func podsAskedFor(change Change, before int64) int64 {
	unset := int64(1)
	if change.Action == Patch {
		unset = before
	}
	count := func(field string, unset int64) int64 {
		if n, found, err := unstructured.NestedInt64(change.Object.Object, "spec", field); found && err == nil {
			return max(n, 0)
		}
		return unset
	}
	switch {
	case PodSpecPath(change.Unstructured) == nil, change.GetKind() == "DaemonSet":
		return 0
	case change.GetKind() == "Job":
		parallelism := count("parallelism", unset)
		return min(parallelism, count("completions", parallelism))
	}
	return count("replicas", unset)
}
