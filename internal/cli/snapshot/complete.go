package snapshot

import (
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"evenkeel.dev/evenkeel/internal/placement/priority"
)

// UsualResources returns what a node in a file has of the resources that every kubelet reports, and people leave out.
func UsualResources() v1.ResourceList {
	return v1.ResourceList{v1.ResourcePods: resource.MustParse("110"), v1.ResourceEphemeralStorage: resource.MustParse("100Gi")}
}

// complete fills in what an API server or a kubelet would have set, and a file that was written or cut by hand lacks.
func (c *Cluster) complete() {
	c.completeUIDs()
	for _, node := range c.Nodes {
		// A node with no resources at all is of unknown size, and the audit says so.
		if len(node.Status.Capacity)+len(node.Status.Allocatable) > 0 {
			CompleteResources(&node.Status)
		}
	}
	classes := priority.NewClasses(c.PriorityClasses)
	for _, pod := range c.Pods {
		classes.Admit(&pod.Spec)
		if pod.Status.Phase == "" && pod.Spec.NodeName == "" {
			pod.Status.Phase = v1.PodPending
		}
	}
}

// CompleteResources lets capacity and allocatable stand in for each other, and UsualResources for both.
func CompleteResources(status *v1.NodeStatus) {
	status.Capacity = merged(UsualResources(), status.Allocatable, status.Capacity)
	status.Allocatable = merged(status.Capacity, status.Allocatable)
}

// merged returns the resources of all lists. A later list overrides an earlier one.
func merged(lists ...v1.ResourceList) v1.ResourceList {
	all := v1.ResourceList{}
	for _, list := range lists {
		maps.Copy(all, list)
	}
	return all
}

// completeUIDs gives every object a UID of its own, and points owner references at them.
func (c *Cluster) completeUIDs() {
	name := func(kind, namespace, name string) types.UID { return types.UID(kind + "/" + namespace + "/" + name) }
	taken := make(map[types.UID]bool, len(c.Pods))
	// invented has the objects that had no UID of their own, and got one made from their name.
	invented := map[types.UID]bool{}
	owners := map[types.UID]types.UID{}
	for _, kind := range Kinds() {
		for _, object := range c.Objects(kind) {
			key := name(kinds[kind].gvk.Kind, object.GetNamespace(), object.GetName())
			if object.GetUID() == "" || taken[object.GetUID()] {
				object.SetUID(key)
				invented[key] = true
			}
			taken[object.GetUID()] = true
			if kind != Pods {
				owners[key] = object.GetUID()
			}
		}
	}
	for kind := range kinds {
		for _, object := range c.Objects(kind) {
			references := object.GetOwnerReferences()
			for i, reference := range references {
				key := name(reference.Kind, object.GetNamespace(), reference.Name)
				switch {
				case invented[key], reference.UID == "" && owners[key] == "":
					references[i].UID = key
				case reference.UID == "":
					references[i].UID = owners[key]
				}
			}
		}
	}
}
