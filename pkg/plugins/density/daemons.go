package density

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	corev1defaults "k8s.io/kubernetes/pkg/apis/core/v1"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"

	"evenkeel.dev/evenkeel/internal/placement/priority"
)

// daemon is a DaemonSet, compiled once to be matched against many nodes.
type daemon struct {
	demand
	uid     types.UID
	name    types.NamespacedName
	created time.Time

	nodeName    string
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []v1.Toleration
	// toleratesSignal is true if the autoscaler signal makes no difference to the controller.
	toleratesSignal bool
	// rolloutGeneration is the template's generation if a rolling update needs the signal lifted.
	rolloutGeneration *int64
}

// catalog is one version of the cluster's DaemonSets, highest priority first. It never changes.
type catalog struct {
	daemons             []*daemon
	logger              klog.Logger
	comparisonOperators bool
}

func newCatalog(logger klog.Logger, daemonSets []*appsv1.DaemonSet, classes []*schedulingv1.PriorityClass) *catalog {
	c := &catalog{
		logger:              logger,
		comparisonOperators: utilfeature.DefaultFeatureGate.Enabled(features.TaintTolerationComparisonOperators),
	}
	priorities := priority.NewClasses(classes)
	for _, ds := range daemonSets {
		if ds.DeletionTimestamp == nil {
			c.daemons = append(c.daemons, c.compile(ds, priorities))
		}
	}
	slices.SortFunc(c.daemons, func(a, b *daemon) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), a.created.Compare(b.created), cmp.Compare(a.uid, b.uid))
	})
	return c
}

func (c *catalog) compile(ds *appsv1.DaemonSet, priorities priority.Classes) *daemon {
	// Unlike a template, a pod has its requests defaulted to its limits.
	pod := &v1.Pod{Spec: *ds.Spec.Template.Spec.DeepCopy()}
	corev1defaults.SetObjectDefaults_Pod(pod)
	daemonutil.AddOrUpdateDaemonPodTolerations(&pod.Spec)
	priorities.Admit(&pod.Spec)
	d := &daemon{
		demand:          demandOf(pod),
		uid:             ds.UID,
		name:            types.NamespacedName{Namespace: ds.Namespace, Name: ds.Name},
		created:         ds.CreationTimestamp.Time,
		nodeName:        pod.Spec.NodeName,
		affinity:        nodeaffinity.GetRequiredNodeAffinity(pod),
		tolerations:     pod.Spec.Tolerations,
		toleratesSignal: corev1helpers.TolerationsTolerateTaint(c.logger, pod.Spec.Tolerations, &fullTaint, c.comparisonOperators),
	}
	if generation, err := daemonutil.GetTemplateGeneration(ds); err == nil && rolloutNeedsNode(ds) {
		d.rolloutGeneration = generation
	}
	return d
}

// rolloutNeedsNode reports whether the controller can stall on a signalled node. With a fixed
// maxUnavailable it deletes the old pod there as anywhere, and the vacancy lifts the signal. But it
// surges on no tainted node, and takes a percentage of the untainted nodes only.
func rolloutNeedsNode(ds *appsv1.DaemonSet) bool {
	update := ds.Spec.UpdateStrategy.RollingUpdate
	if ds.Spec.UpdateStrategy.Type != appsv1.RollingUpdateDaemonSetStrategyType || update == nil {
		return false
	}
	return daemonutil.AllowsSurge(ds) || update.MaxUnavailable != nil && update.MaxUnavailable.Type == intstr.String
}

// on returns the DaemonSets whose controller would put a pod on node, were it not signalled.
func (c *catalog) on(node *v1.Node) []*daemon {
	if len(c.daemons) == 0 {
		return nil
	}
	repels := helper.DoNotScheduleTaintsFilterFunc()
	taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t v1.Taint) bool { return isFullTaint(t) || !repels(&t) })
	var daemons []*daemon
	for _, d := range c.daemons {
		if d.nodeName != "" && d.nodeName != node.Name {
			continue
		}
		// As in the controller, a term that cannot be parsed matches nothing.
		if matches, _ := d.affinity.Match(node); !matches {
			continue
		}
		if _, repelled := corev1helpers.FindMatchingUntoleratedTaint(c.logger, taints, d.tolerations, nil, c.comparisonOperators); !repelled {
			daemons = append(daemons, d)
		}
	}
	return daemons
}

// outdated reports whether pod waits for a rolling update that the signal could stall.
func (d *daemon) outdated(pod *v1.Pod) bool {
	return d.rolloutGeneration != nil && !daemonutil.IsPodUpdated(pod, "", d.rolloutGeneration)
}
