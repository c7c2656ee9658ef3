// Package adopt turns a snapshot of a real cluster, whole or partial, into objects that the real controllers
// accept as they are: they create no duplicate pod, delete none and start no rollout.
//
// An object that the snapshot lacks and its pods imply, such as their ReplicaSet, is inferred: it is made up
// from the pods, and has InferredAnnotation.
package adopt

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// InferredAnnotation marks an object that stands in for one that the input lacks.
const InferredAnnotation = "evenkeel.dev/inferred"

// Key identifies an object. The namespace of a cluster-wide one is empty.
type Key struct{ Kind, Namespace, Name string }

// KeyOf returns the key of an object, whose kind must be set.
func KeyOf(object snapshot.Object) Key {
	return Key{object.GetObjectKind().GroupVersionKind().Kind, object.GetNamespace(), object.GetName()}
}

// Earlier is what the simulated cluster holds before the snapshot joins it. The zero value is nothing.
type Earlier struct {
	Nodes map[string]*v1.Node
	// Priorities has the value of each PriorityClass.
	Priorities map[string]int32
	// Has reports whether an object exists.
	Has func(Key) bool
}

type adoption struct {
	*snapshot.Cluster
	earlier Earlier
	// nodes includes the earlier ones.
	nodes map[string]*v1.Node
	index map[Key]snapshot.Object
	// podsOf has the pods of each controller.
	podsOf map[types.UID][]*v1.Pod

	dropped, inferred Counts
	notes             []string
}

// Prepare changes c in place, and returns notes on what it left out or made up. With replace, the
// movable pods lose their nodes.
func Prepare(c *snapshot.Cluster, earlier Earlier, replace bool) ([]string, error) {
	if earlier.Has == nil {
		earlier.Has = func(Key) bool { return false }
	}
	a := &adoption{Cluster: c, earlier: earlier, dropped: Counts{}, inferred: Counts{}}
	a.prepareNodes()
	a.dropFinished()
	a.indexObjects()
	a.nameServiceAccounts()
	a.inferClasses()
	a.inferOwners()
	a.resolveOwners()
	if err := a.settleWorkloads(); err != nil {
		return nil, err
	}
	a.prepareVolumes(replace)
	a.preparePods(replace)
	a.prepareNamespaces()

	if len(a.inferred) > 0 {
		a.note("inferred from the pods, since the snapshot lacks them: %s", a.inferred)
	}
	if len(a.dropped) > 0 {
		a.note("left out of the snapshot: %s", a.dropped)
	}
	return a.notes, nil
}

func (a *adoption) note(format string, args ...any) {
	a.notes = append(a.notes, fmt.Sprintf(format, args...))
}

// Objects returns every object of c.
func Objects(c *snapshot.Cluster) []snapshot.Object {
	var objects []snapshot.Object
	for _, kind := range snapshot.Kinds() {
		objects = append(objects, c.Objects(kind)...)
	}
	return objects
}

// indexObjects indexes the objects by key. It also clears their finalizers and deletion marks, since no
// controller here would finish such a deletion.
func (a *adoption) indexObjects() {
	a.index = map[Key]snapshot.Object{}
	for _, object := range Objects(a.Cluster) {
		a.index[KeyOf(object)] = object
		object.SetFinalizers(nil)
		object.SetDeletionTimestamp(nil)
		object.SetDeletionGracePeriodSeconds(nil)
		object.SetResourceVersion("")
		object.SetGeneration(max(object.GetGeneration(), 1))
	}
}

func (a *adoption) has(key Key) bool { return a.index[key] != nil || a.earlier.Has(key) }

// add gives a new object what an API server would, and puts it in list.
func add[T snapshot.Object](a *adoption, list *[]T, object T) {
	kinds, _, _ := legacyscheme.Scheme.ObjectKinds(object) // Every kind in a Cluster is registered.
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	legacyscheme.Scheme.Default(object)
	object.SetGeneration(1)
	if object.GetUID() == "" {
		object.SetUID(uuid.NewUUID())
	}
	*list = append(*list, object)
	a.index[KeyOf(object)] = object
}

// infer is add for an inferred object, which it marks and counts.
func infer[T snapshot.Object](a *adoption, list *[]T, object T) {
	object.SetAnnotations(with(object.GetAnnotations(), InferredAnnotation, "true"))
	add(a, list, object)
	a.inferred[KeyOf(object).Kind]++
}

// with sets a key in m, which may be nil.
func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

func isDeleted[T metav1.Object](object T) bool { return object.GetDeletionTimestamp() != nil }

// Counts counts things by name.
type Counts map[string]int

// String reads like "1 CronJob, 2 Secret".
func (c Counts) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprintf("%d %s", c[name], name))
	}
	return strings.Join(parts, ", ")
}

// NamesInNote is how many names a note lists before it counts the rest.
const NamesInNote = 5
