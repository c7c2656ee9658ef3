package scenario

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The most that a scenario may ask for at one time. Kubernetes supports 5,000 and 150,000.
const (
	MaxNodes = 10_000
	MaxPods  = 300_000
)

// Key identifies an object.
type Key struct{ Kind, Namespace, Name string }

// KeyOf takes an object with no namespace to be in the default one.
func KeyOf(u *unstructured.Unstructured) Key {
	return Key{Kind: u.GetKind(), Namespace: cmp.Or(u.GetNamespace(), metav1.NamespaceDefault), Name: u.GetName()}
}

type size struct{ nodes, daemonSets, pods int64 }

// census follows the size of the cluster through the steps.
type census struct {
	objects map[Key]size
	total   size
}

func (c *census) has(u *unstructured.Unstructured) bool {
	_, ok := c.objects[KeyOf(u)]
	return ok
}

func (c *census) record(u *unstructured.Unstructured, action Action) error {
	if action == Drain {
		return nil
	}
	if c.objects == nil {
		c.objects = map[Key]size{}
	}
	key := KeyOf(u)
	before, after := c.objects[key], size{}
	delete(c.objects, key)
	if action == Apply {
		after = sizeOf(u)
		c.objects[key] = after
	}
	c.total.nodes += after.nodes - before.nodes
	c.total.daemonSets += after.daemonSets - before.daemonSets
	c.total.pods += after.pods - before.pods

	if c.total.nodes > MaxNodes {
		return fmt.Errorf("takes the cluster above the limit of %d nodes", MaxNodes)
	}
	if pods := c.total.pods + c.total.daemonSets*c.total.nodes; pods > MaxPods {
		return fmt.Errorf("takes the cluster to %d pods, above the limit of %d", pods, MaxPods)
	}
	return nil
}

func sizeOf(u *unstructured.Unstructured) size {
	count := func(field string, unset int64) int64 {
		if n, found, err := unstructured.NestedInt64(u.Object, "spec", field); found && err == nil {
			return max(n, 0)
		}
		return unset
	}
	switch {
	case IsNode(u):
		return size{nodes: 1}
	case PodSpecPath(u) == nil:
		return size{}
	case u.GetKind() == "DaemonSet":
		return size{daemonSets: 1}
	case u.GetKind() == "Job":
		parallelism := count("parallelism", 1)
		return size{pods: min(parallelism, count("completions", parallelism))}
	}
	return size{pods: count("replicas", 1)}
}
