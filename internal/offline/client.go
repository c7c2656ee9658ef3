package offline

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/snapshot"
)

// served has an example of each kind that the scheduler's informers ask for.
var served = map[snapshot.Kind]runtime.Object{
	snapshot.Nodes:                  &v1.Node{},
	snapshot.Namespaces:             &v1.Namespace{},
	snapshot.Pods:                   &v1.Pod{},
	snapshot.Services:               &v1.Service{},
	snapshot.ReplicationControllers: &v1.ReplicationController{},
	snapshot.Deployments:            &appsv1.Deployment{},
	snapshot.ReplicaSets:            &appsv1.ReplicaSet{},
	snapshot.StatefulSets:           &appsv1.StatefulSet{},
	snapshot.DaemonSets:             &appsv1.DaemonSet{},
	snapshot.Budgets:                &policyv1.PodDisruptionBudget{},
	snapshot.PriorityClasses:        &schedulingv1.PriorityClass{},
	snapshot.PersistentVolumes:      &v1.PersistentVolume{},
	snapshot.PersistentVolumeClaims: &v1.PersistentVolumeClaim{},
	snapshot.StorageClasses:         &storagev1.StorageClass{},
	snapshot.CSINodes:               &storagev1.CSINode{},
	snapshot.CSIDrivers:             &storagev1.CSIDriver{},
	snapshot.CSIStorageCapacities:   &storagev1.CSIStorageCapacity{},
	snapshot.VolumeAttachments:      &storagev1.VolumeAttachment{},
	snapshot.DeviceClasses:          &resourcev1.DeviceClass{},
	snapshot.DeviceTaintRules:       &resourcev1.DeviceTaintRule{},
	snapshot.ResourceSlices:         &resourcev1.ResourceSlice{},
	snapshot.ResourceClaims:         &resourcev1.ResourceClaim{},
}

// Kinds returns the kinds that a Scheduler reads, in name order.
func Kinds() []snapshot.Kind {
	var kinds []snapshot.Kind
	for _, kind := range snapshot.Kinds() {
		if served[kind] != nil {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// newClient returns a client without a transport. It lists the PriorityClasses, for which preemption
// has an informer of its own, finds every other list empty, and refuses all else.
func newClient(cluster *snapshot.Cluster) kubernetes.Interface {
	client := &fake.Clientset{}
	client.AddReactor("list", string(snapshot.PriorityClasses), func(clienttesting.Action) (bool, runtime.Object, error) {
		list := &schedulingv1.PriorityClassList{}
		for _, class := range cluster.PriorityClasses {
			list.Items = append(list.Items, *class)
		}
		return true, list, nil
	})
	client.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if action.GetVerb() == "list" {
			return false, nil, nil
		}
		return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("a snapshot is only read"))
	})
	client.AddWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) { return true, watch.NewFake(), nil })
	return client
}

// serve gives the factory informers that list the snapshot's own objects, where a client would copy them.
func serve(factory informers.SharedInformerFactory, client kubernetes.Interface, cluster *snapshot.Cluster) {
	for kind, example := range served {
		source := &cache.ListWatch{
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				list := &internalversion.List{}
				for _, object := range cluster.Objects(kind) {
					// The scheduler does not watch finished pods.
					if pod, ok := object.(*v1.Pod); !ok || !podutil.IsPodTerminal(pod) {
						list.Items = append(list.Items, object)
					}
				}
				return list, nil
			},
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil },
		}
		factory.InformerFor(example, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(source, client), example, 0,
				cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
		})
	}
}
