package audit

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/scale"
)

const (
	probeTimeout   = 30 * time.Second
	parallelProbes = 8
)

// Live asks a running cluster what its lists do not show. It only reads.
type Live struct {
	discovery discovery.CachedDiscoveryInterface
	scales    scale.ScalesGetter
	pods      corev1client.PodsGetter
}

// NewLive returns a Live for that cluster. It makes no request yet.
func NewLive(config *rest.Config) (*Live, error) {
	config = rest.CopyConfig(config)
	// There is a probe for each autoscaler, and the default rate is 5 a second.
	config.QPS, config.Burst = 100, 100
	config.WarningHandler = rest.NoWarnings{}
	if config.Timeout == 0 {
		config.Timeout = probeTimeout
	}
	direct, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	pods, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(direct)
	scales, err := scale.NewForConfig(config, restmapper.NewDeferredDiscoveryRESTMapper(cached), dynamic.LegacyAPIPathResolverFunc,
		scale.NewDiscoveryScaleKindResolver(cached))
	return &Live{discovery: cached, scales: scales, pods: pods}, err
}

// probe is the answer to reading an autoscaler's scale subresource. At most one field is set.
type probe struct {
	scale *autoscalingv1.Scale
	// broken is an error that the HorizontalPodAutoscaler controller would get too.
	broken error
	// unknown is a failure that says nothing about the controller, such as our own lack of permission.
	unknown error
}

func (l *Live) probeScales(ctx context.Context, hpas []*autoscalingv2.HorizontalPodAutoscaler) map[*autoscalingv2.HorizontalPodAutoscaler]probe {
	if l == nil || len(hpas) == 0 {
		return nil
	}
	probes := make([]probe, len(hpas))
	groups, err := restmapper.GetAPIGroupResources(l.discovery)
	mapper := restmapper.NewDiscoveryRESTMapper(groups)
	var workers errgroup.Group
	workers.SetLimit(parallelProbes)
	for i, hpa := range hpas {
		if err != nil {
			probes[i].unknown = err
			continue
		}
		workers.Go(func() error {
			probes[i] = l.probeScale(ctx, mapper, hpa)
			return nil
		})
	}
	_ = workers.Wait() // Each error is in its probe.

	byHPA := make(map[*autoscalingv2.HorizontalPodAutoscaler]probe, len(hpas))
	for i, hpa := range hpas {
		byHPA[hpa] = probes[i]
	}
	return byHPA
}

// probeScale finds the target as the controller does: by group and kind, whatever the version.
func (l *Live) probeScale(ctx context.Context, mapper meta.RESTMapper, hpa *autoscalingv2.HorizontalPodAutoscaler) probe {
	target := hpa.Spec.ScaleTargetRef
	version, err := schema.ParseGroupVersion(target.APIVersion)
	if err != nil {
		return probe{broken: err}
	}
	mapping, err := mapper.RESTMapping(schema.GroupKind{Group: version.Group, Kind: target.Kind})
	if err != nil {
		return probe{broken: err}
	}
	found, err := l.scales.Scales(hpa.Namespace).Get(ctx, mapping.Resource.GroupResource(), target.Name, metav1.GetOptions{})
	var transport *url.Error
	switch {
	case err == nil:
		return probe{scale: found}
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err), apierrors.IsTooManyRequests(err), errors.As(err, &transport), ctx.Err() != nil:
		return probe{unknown: err}
	}
	return probe{broken: err}
}

// answerTime is how long a new pod is given to be answered. An idle scheduler needs far less.
const answerTime = 5 * time.Second

// staysUnanswered reports whether a pod that is only moments old still has no scheduler's answer
// at the deadline.
func (l *Live) staysUnanswered(ctx context.Context, pod *v1.Pod, deadline time.Time) (bool, error) {
	select {
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
		return false, ctx.Err()
	}
	current, err := l.pods.Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("it is only seconds old, and could not be read again: %w", err)
	}
	return isWaiting(current) && !isAnswered(current), nil
}
