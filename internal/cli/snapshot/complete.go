package snapshot

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"evenkeel.dev/evenkeel/internal/placement/priority"
)

// complete fills in what an API server would have set, and a file that was written or cut by hand lacks.
func (c *Cluster) complete() {
	c.completeUIDs()
	classes := priority.NewClasses(c.PriorityClasses)
	for _, pod := range c.Pods {
		classes.Admit(&pod.Spec)
		if pod.Status.Phase == "" && pod.Spec.NodeName == "" {
			pod.Status.Phase = v1.PodPending
		}
	}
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
