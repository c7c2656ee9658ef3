package simulate

import (
	"cmp"
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	appslisters "k8s.io/client-go/listers/apps/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	"evenkeel.dev/evenkeel/internal/placement/skew"
)

// skewMeter measures by the spread plugin's rule whichever scheduler ran, so that runs can be compared.
type skewMeter struct {
	meter     *skew.Meter
	scheduler Scheduler
}

func (c *cluster) newSkewMeter(ctx context.Context, nodes []*v1.Node, pods []*v1.Pod) (m skewMeter, err error) {
	m = skewMeter{meter: skew.NewMeter(nodes, pods), scheduler: c.scheduler}
	m.meter.Rollouts.ReplicaSets = appslisters.NewReplicaSetLister(c.view.replicaSets.Indexer)
	m.meter.Rollouts.Deployments = appslisters.NewDeploymentLister(c.view.deployments.Indexer)
	for _, args := range c.scheduler.spreadArgs {
		if args.DefaultingType == config.ListDefaulting {
			m.meter.DefaultSelector, err = c.defaultSelector(ctx)
			break
		}
	}
	return m, err
}

// measure returns the skew of the workload that pod stands for.
func (m skewMeter) measure(pod *v1.Pod) []report.Spread {
	args := m.scheduler.spreadArgs[m.scheduler.profileOf(pod)]
	skews, err := m.meter.Measure(pod, skew.Settings{PerRevision: args.PerRevision, DefaultConstraints: args.DefaultConstraints})
	if err != nil {
		// The scheduler cannot read the pod's selectors either, and its reason for the pod says so.
		klog.Background().Error(err, "Cannot measure the skew", "pod", klog.KObj(pod))
		return nil
	}
	var measured []report.Spread
	for _, skew := range skews {
		action := v1.ScheduleAnyway
		if skew.Hard {
			action = v1.DoNotSchedule
		}
		measured = append(measured, report.Spread{
			TopologyKey: skew.TopologyKey, WhenUnsatisfiable: string(action), MaxSkew: int(skew.MaxSkew),
			Skew: int(skew.Usable.Skew), Domains: skew.Usable.Domains,
		})
	}
	return measured
}

// defaultSelector returns the function that says which pods a config's default constraints count.
func (c *cluster) defaultSelector(ctx context.Context) (func(*v1.Pod) labels.Selector, error) {
	list, err := c.client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Services: %w", err)
	}
	index := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	for i := range list.Items {
		if err := index.Add(&list.Items[i]); err != nil {
			return nil, err
		}
	}
	services := corelisters.NewServiceLister(index)
	controllers := corelisters.NewReplicationControllerLister(c.view.controllers.Indexer)
	replicaSets := appslisters.NewReplicaSetLister(c.view.replicaSets.Indexer)
	statefulSets := appslisters.NewStatefulSetLister(c.view.statefulSets.Indexer)
	return func(pod *v1.Pod) labels.Selector {
		return helper.DefaultSelector(pod, services, controllers, replicaSets, statefulSets)
	}, nil
}

// isNewer reports whether a is newer than b, a pod of the same workload. It compares revisions first, because
// creation times are in whole seconds and a simulated rollout is faster than that.
func (v *view) isNewer(a, b *v1.Pod) bool {
	return cmp.Or(
		cmp.Compare(v.revisionOf(a), v.revisionOf(b)),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Name, b.Name),
	) > 0
}

// revisionOf returns the revision of a Deployment's pod, and 0 for any other.
func (v *view) revisionOf(pod *v1.Pod) int64 {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		if set, ok := v.replicaSets.get(pod.Namespace, owner.Name); ok && set.UID == owner.UID {
			if revision, err := deploymentutil.Revision(set); err == nil {
				return revision
			}
		}
	}
	return 0
}
