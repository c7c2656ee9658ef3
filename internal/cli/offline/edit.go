package offline

import (
	"errors"
	"reflect"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// The methods of this file change the cluster until further notice. Cycles see the changes after Refresh.
//
// No informer's handler hears of a change. So PodDensity holds no room for pods that are about to come, and the
// WatchedKinds stay as New saw them.

// WatchedKinds are the kinds that plugins read through their handlers, and that Store therefore cannot change.
func WatchedKinds() []snapshot.Kind {
	return []snapshot.Kind{snapshot.PriorityClasses, snapshot.DeviceClasses, snapshot.ResourceClaims, snapshot.ResourceSlices}
}

// storesOf returns the stores of the informers that serve has made, by the type of their objects.
func storesOf(factory informers.SharedInformerFactory) map[reflect.Type]cache.Store {
	stores := map[reflect.Type]cache.Store{}
	for _, kind := range Kinds() {
		if kind != snapshot.DaemonSets {
			stores[reflect.TypeOf(kind.New())] = factory.InformerFor(kind.New(), nil).GetStore()
		}
	}
	return stores
}

// Store adds an object other than a pod, or replaces the one of its name. It passes over a kind that no plugin reads.
func (s *Scheduler) Store(object snapshot.Object) error {
	store := s.stores[reflect.TypeOf(object)]
	if store == nil {
		return nil
	}
	if node, ok := object.(*v1.Node); ok {
		old, exists, err := store.Get(node)
		switch {
		case err != nil:
			return err
		case exists:
			s.cache.UpdateNode(logr.Discard(), old.(*v1.Node), node)
		default:
			s.cache.AddNode(logr.Discard(), node)
		}
	}
	return store.Update(object)
}

// Drop removes what Store added. A node must have no pods.
func (s *Scheduler) Drop(object snapshot.Object) error {
	store := s.stores[reflect.TypeOf(object)]
	if store == nil {
		return nil
	}
	if node, ok := object.(*v1.Node); ok {
		return errors.Join(s.cache.RemoveNode(logr.Discard(), node), store.Delete(node))
	}
	return store.Delete(object)
}

// AddPod puts a bound pod on its node.
func (s *Scheduler) AddPod(pod *v1.Pod) error {
	s.holders.count(pod, +1)
	return s.cache.AddPod(logr.Discard(), pod)
}

// RemovePod takes off its node a pod that AddPod put there.
func (s *Scheduler) RemovePod(pod *v1.Pod) error {
	s.holders.count(pod, -1)
	return s.cache.RemovePod(logr.Discard(), pod)
}

// Refresh brings the snapshot up to date. It costs as much as the nodes that have changed.
func (s *Scheduler) Refresh() error { return s.refresh() }

// FindPlaceholders shows Room the placeholders that AddPod has added.
func (s *Scheduler) FindPlaceholders() { s.placeholders = placeholdersOn(s.Nodes()) }
