package simulate

import (
	"errors"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// store is an informer's cache of objects of one type.
type store[T metav1.Object] struct{ cache.Indexer }

func (s store[T]) list() []T {
	var objects []T
	for _, item := range s.List() {
		if object, ok := item.(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

func (s store[T]) get(namespace, name string) (T, bool) {
	item, _, _ := s.GetByKey(cache.NewObjectName(namespace, name).String()) // An informer's store cannot fail.
	object, ok := item.(T)
	return object, ok
}

// view reads the cluster through the controllers' caches.
type view struct {
	pods         store[*v1.Pod]
	nodes        store[*v1.Node]
	namespaces   store[*v1.Namespace]
	controllers  store[*v1.ReplicationController]
	deployments  store[*appsv1.Deployment]
	replicaSets  store[*appsv1.ReplicaSet]
	statefulSets store[*appsv1.StatefulSet]
	daemonSets   store[*appsv1.DaemonSet]
	jobs         store[*batchv1.Job]
	budgets      store[*policyv1.PodDisruptionBudget]

	// changes counts the informer events of all the stores above, and the housekeeping's writes.
	changes atomic.Int64

	victims victims
	// lost has the pods that a node, a taint or a drain took in this step, and undrained those that a drain had to leave.
	lost, undrained podSet
	recent          recentPods
}

// newView watches the informers of a factory that the controllers have started.
func newView(factory informers.SharedInformerFactory) (*view, error) {
	v := &view{}
	var errs []error
	watch := func(informer cache.SharedIndexInformer) cache.Indexer {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    v.onChange,
			UpdateFunc: func(_, obj any) { v.onChange(obj) },
			DeleteFunc: v.onDelete,
		})
		errs = append(errs, err)
		return informer.GetIndexer()
	}
	core, apps := factory.Core().V1(), factory.Apps().V1()
	v.nodes.Indexer = watch(core.Nodes().Informer())
	v.namespaces.Indexer = watch(core.Namespaces().Informer())
	v.controllers.Indexer = watch(core.ReplicationControllers().Informer())
	v.deployments.Indexer = watch(apps.Deployments().Informer())
	v.replicaSets.Indexer = watch(apps.ReplicaSets().Informer())
	v.statefulSets.Indexer = watch(apps.StatefulSets().Informer())
	v.daemonSets.Indexer = watch(apps.DaemonSets().Informer())
	v.jobs.Indexer = watch(factory.Batch().V1().Jobs().Informer())
	v.budgets.Indexer = watch(factory.Policy().V1().PodDisruptionBudgets().Informer())
	v.pods.Indexer = watch(core.Pods().Informer())
	return v, errors.Join(errs...)
}

func (v *view) onChange(obj any) {
	v.changes.Add(1)
	if pod, ok := obj.(*v1.Pod); ok {
		v.recent.add(pod)
	}
}

func (v *view) onDelete(obj any) {
	defer v.changes.Add(1)
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	if pod, ok := obj.(*v1.Pod); ok {
		v.noteDeleted(pod)
		v.noteTaintEviction(pod)
	}
}

func (v *view) hasNode(name string) bool {
	_, ok := v.nodes.get("", name)
	return ok
}

func (v *view) workloadOf(pod *v1.Pod) report.WorkloadID {
	w := workload.Known{ReplicaSet: func(namespace, name string) *appsv1.ReplicaSet {
		set, _ := v.replicaSets.get(namespace, name)
		return set
	}}.Of(pod)
	return report.WorkloadID{Namespace: w.Namespace, Name: w.Name, Kind: w.Kind}
}
