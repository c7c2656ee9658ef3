package testcluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/scale"
	"k8s.io/kubernetes/pkg/controller/podautoscaler"
	podmetrics "k8s.io/kubernetes/pkg/controller/podautoscaler/metrics"
)

// Autoscaling is the real HorizontalPodAutoscaler controller, for one namespace.
type Autoscaling struct {
	// Millicores is the load that each workload's pods share evenly. While it is negative, the metrics API is down.
	Millicores atomic.Int64
	// Stop leaves the autoscalers as a controller that hangs would.
	Stop func()
}

// sharedLoad stands for metrics-server.
type sharedLoad struct {
	podmetrics.MetricsClient
	client     kubernetes.Interface
	millicores *atomic.Int64
}

func (m sharedLoad) GetResourceMetric(ctx context.Context, _ v1.ResourceName, namespace string, selector labels.Selector, _ string) (podmetrics.PodMetricsInfo, time.Time, error) {
	load := m.millicores.Load()
	pods, err := m.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil || load < 0 {
		return nil, time.Time{}, errors.Join(errors.New("the metrics API is down"), err)
	}
	info := podmetrics.PodMetricsInfo{}
	for _, pod := range pods.Items {
		info[pod.Name] = podmetrics.PodMetric{Timestamp: time.Now(), Value: load / int64(len(pods.Items))}
	}
	return info, time.Now(), nil
}

// StartAutoscaling runs the controller, which reads and writes scales as the user of that config.
func (c *Cluster) StartAutoscaling(config *rest.Config, namespace string, millicores int64) *Autoscaling {
	c.t.Helper()
	a := &Autoscaling{}
	a.Millicores.Store(millicores)
	discovery := memory.NewMemCacheClient(c.Client.Discovery())
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(discovery)
	scales, err := scale.NewForConfig(rest.CopyConfig(config), mapper, dynamic.LegacyAPIPathResolverFunc, scale.NewDiscoveryScaleKindResolver(discovery))
	require.NoError(c.t, err)

	ctx, cancel := context.WithCancel(c.Ctx)
	factory := informers.NewSharedInformerFactoryWithOptions(c.Client, 0, informers.WithNamespace(namespace))
	const syncPeriod, downscaleWindow, tolerance = 200 * time.Millisecond, 5 * time.Minute, 0.1
	controller := podautoscaler.NewHorizontalController(ctx, c.Client.CoreV1(), scales, c.Client.AutoscalingV2(), mapper, sharedLoad{client: c.Client, millicores: &a.Millicores},
		factory.Autoscaling().V2().HorizontalPodAutoscalers(), factory.Core().V1().Pods(), syncPeriod, downscaleWindow, tolerance, 0, 0)
	factory.Start(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() { controller.Run(ctx, 1) })
	a.Stop = func() {
		cancel()
		running.Wait()
		factory.Shutdown()
	}
	c.t.Cleanup(a.Stop)
	return a
}
