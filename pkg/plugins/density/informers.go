package density

import (
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
)

// byNode indexes bound pods by their node, and pending DaemonSet pods by the node they are meant for.
const byNode = "evenkeel.dev/density-node"

func nodeOf(pod *v1.Pod) string {
	if pod.Spec.NodeName != "" || daemonSetOf(pod) == nil {
		return pod.Spec.NodeName
	}
	target, err := daemonutil.GetTargetNodeName(pod)
	if err != nil {
		return ""
	}
	return target
}

func indexByNode(obj any) ([]string, error) {
	if pod, ok := obj.(*v1.Pod); ok {
		if node := nodeOf(pod); node != "" {
			return []string{node}, nil
		}
	}
	return nil, nil
}

func daemonSetInformer(factory informers.SharedInformerFactory) cache.SharedIndexInformer {
	return factory.InformerFor(&appsv1.DaemonSet{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return optionalInformer(client, client.AppsV1().DaemonSets(metav1.NamespaceAll), &appsv1.DaemonSet{}, &appsv1.DaemonSetList{}, resync,
			"Grant list and watch on daemonsets.apps; until then PodDensity holds no room for DaemonSet pods")
	})
}

func priorityClassInformer(factory informers.SharedInformerFactory) cache.SharedIndexInformer {
	return factory.InformerFor(&schedulingv1.PriorityClass{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return optionalInformer(client, client.SchedulingV1().PriorityClasses(), &schedulingv1.PriorityClass{}, &schedulingv1.PriorityClassList{}, resync,
			"Grant list and watch on priorityclasses.scheduling.k8s.io; until then only the system classes are known")
	})
}

type listWatcher[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// optionalInformer watches a resource that the stock scheduler's role does not cover. The scheduler
// waits for all its informers before it binds anything, so a forbidden list counts as an empty one.
// The watch then fails, and the informer keeps trying until the permission is granted.
func optionalInformer[List runtime.Object](client kubernetes.Interface, source listWatcher[List], example runtime.Object, empty List,
	resync time.Duration, advice string,
) cache.SharedIndexInformer {
	var advise sync.Once
	listWatch := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := source.List(ctx, options)
			if apierrors.IsForbidden(err) {
				advise.Do(func() { klog.FromContext(ctx).Error(err, advice) })
				return empty.DeepCopyObject(), nil
			}
			return list, err
		},
		WatchFuncWithContext: source.Watch,
	}
	return cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(listWatch, client), example, resync,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
}
