// Package model is a cluster in memory, on which many failures can be tried and taken back.
//
// The real plugins place its pods (package offline). Of the rest of Kubernetes it has only what decides which pods
// exist and are ready: the workload controllers, admission, volume binding, budgets and evictions. It shows the state
// after every wait has ended, so it needs no clock. TestDrillAgreesWithSimulate holds it against the real components.
//
// A Pod is one replica's place in its workload: it stays the same Pod when its controller makes it anew.
// Nothing here is safe for concurrent use.
package model

import (
	"cmp"
	"context"
	"maps"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// Cluster is the state that some steps lead to under one scheduler.
type Cluster struct {
	// Cycles counts the attempts to schedule a pod, as a measure of the work done.
	Cycles int

	ctx       context.Context
	scheduler *offline.Scheduler
	capOf     capRule
	progress  func(string)

	// objects has all but the pods, by kind. applied has each object's latest manifest.
	objects   map[string]map[adopt.Key]snapshot.Object
	applied   map[adopt.Key][]byte
	nodes     map[string]*Node
	workloads map[workload.Ref]*Workload
	budgets   budgets
	// offered are the volumes that had no claim when they were stored.
	offered []adopt.Key
	// minimums wait for a step to make their workloads.
	minimums []scenario.Minimum
	// priorities counts the bound pods of each priority.
	priorities map[int32]int
	// queue has the pods that wait for their first attempt, and made counts the Pods.
	queue []*Pod
	made  int
	// started is set once the steps have been taken.
	started bool

	// undo has the inverse of each change, while depth attempts are under way.
	undo    []func()
	depth   int
	effects *effects
	notes   notes
	err     error
}

// New takes a cluster through the steps. It does not change them, so they can serve several schedulers. progress is
// given a line about the work now and then.
func New(ctx context.Context, steps []scenario.Step, cfg *config.KubeSchedulerConfiguration, progress func(string)) (*Cluster, error) {
	c := &Cluster{
		ctx: ctx, progress: progress,
		objects: map[string]map[adopt.Key]snapshot.Object{}, applied: map[adopt.Key][]byte{}, nodes: map[string]*Node{},
		workloads: map[workload.Ref]*Workload{}, budgets: newBudgets(), priorities: map[int32]int{},
	}
	watched, err := watchedObjects(steps)
	if err != nil {
		return nil, err
	}
	// A cycle here has too little work to share out.
	cfg = cfg.DeepCopy()
	cfg.Parallelism = 1
	if c.scheduler, err = offline.New(ctx, watched, cfg); err != nil {
		return nil, err
	}
	if err := c.scheduler.Focus(ctx, cfg); err != nil {
		return nil, err
	}
	if c.capOf, err = capRuleOf(cfg); err != nil {
		return nil, err
	}
	if len(cfg.Extenders) > 0 {
		c.notes.add("the extenders of the config are not called")
	}
	for _, step := range steps {
		if err := c.take(step); err != nil {
			return nil, err
		}
	}
	c.started, c.applied = true, nil
	return c, c.Err()
}

// Err returns the first failure of the scheduler's cache or of a plugin's score, after which no result holds.
func (c *Cluster) Err() error { return cmp.Or(c.err, c.ctx.Err()) }

func (c *Cluster) check(err error) { c.err = cmp.Or(c.err, err) }

// Try calls change, and takes back all that it did to the cluster. That costs as much as the change did.
func (c *Cluster) Try(change func()) {
	c.Attempt(func() bool {
		change()
		return false
	})
}

// Attempt is Try, but keeps the change if that returns true.
func (c *Cluster) Attempt(change func() bool) (kept bool) {
	mark := len(c.undo)
	c.depth++
	kept = change()
	c.depth--
	if !kept {
		for _, inverse := range slices.Backward(c.undo[mark:]) {
			inverse()
		}
		c.queue = nil
	}
	if !kept || c.depth == 0 {
		c.undo = slices.Delete(c.undo, mark, len(c.undo))
	}
	return kept
}

func (c *Cluster) onUndo(inverse func()) {
	if c.depth > 0 {
		c.undo = append(c.undo, inverse)
	}
}

// assign sets a field so that Try can take it back.
func assign[T any](c *Cluster, field *T, value T) {
	old := *field
	*field = value
	c.onUndo(func() { *field = old })
}

func (c *Cluster) get(key adopt.Key) snapshot.Object { return c.objects[key.Kind][key] }

// lookUp returns the object of that key, or nil.
func lookUp[T snapshot.Object](c *Cluster, kind, namespace, name string) T {
	object, _ := c.get(adopt.Key{Kind: kind, Namespace: namespace, Name: name}).(T)
	return object
}

// list returns the objects of a kind, in the order of their names.
func list[T snapshot.Object](c *Cluster, kind string) []T {
	objects := make([]T, 0, len(c.objects[kind]))
	for _, object := range c.objects[kind] {
		objects = append(objects, object.(T))
	}
	slices.SortFunc(objects, snapshot.CompareNames)
	return objects
}

// store records an object, or with nil its removal, and shows that to the plugins. No controller reacts.
func (c *Cluster) store(key adopt.Key, object snapshot.Object) {
	old := c.get(key)
	c.write(key, object)
	c.onUndo(func() { c.write(key, old) })
}

func (c *Cluster) write(key adopt.Key, object snapshot.Object) {
	if c.objects[key.Kind] == nil {
		c.objects[key.Kind] = map[adopt.Key]snapshot.Object{}
	}
	switch old := c.get(key); {
	case object != nil:
		c.objects[key.Kind][key] = object
		c.check(c.scheduler.Store(object))
	case old != nil:
		delete(c.objects[key.Kind], key)
		c.check(c.scheduler.Drop(old))
	}
	if key.Kind == budgetKind {
		pdb, _ := object.(*policyv1.PodDisruptionBudget)
		c.budgets.follow(key, pdb)
	}
}

// Nodes returns the nodes in the order of their names.
func (c *Cluster) Nodes() []*Node {
	return slices.SortedFunc(maps.Values(c.nodes), func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
}

// Node returns the node of that name, or nil.
func (c *Cluster) Node(name string) *Node { return c.nodes[name] }

// Workloads returns all workloads, in the order of CompareRefs.
func (c *Cluster) Workloads() []*Workload {
	return slices.SortedFunc(maps.Values(c.workloads), func(a, b *Workload) int { return CompareRefs(a.Ref, b.Ref) })
}

// CompareRefs orders by namespace, name and kind.
func CompareRefs(a, b workload.Ref) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}
