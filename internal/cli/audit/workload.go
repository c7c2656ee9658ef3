package audit

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	workloadrule "evenkeel.dev/evenkeel/internal/placement/workload"
)

const (
	kindPod                   = "Pod"
	kindNode                  = "Node"
	kindDeployment            = "Deployment"
	kindReplicaSet            = "ReplicaSet"
	kindStatefulSet           = "StatefulSet"
	kindDaemonSet             = "DaemonSet"
	kindJob                   = "Job"
	kindReplicationController = "ReplicationController"
)

// workload is a topmost controller with its pods. Pods without a controller that are alike form
// one too, named after the first of them.
type workload struct {
	ref
	// pods are neither finished nor terminating.
	pods []*v1.Pod

	// template, selector and replicas are set only if the controller itself was read.
	template *v1.PodTemplateSpec
	selector *metav1.LabelSelector
	replicas *int32
	// stalled marks a Deployment whose rollout is paused or past its deadline.
	stalled bool
	// surges marks a Deployment that starts a new pod before it stops an old one, and recreates one that first
	// stops them all. onDelete marks a controller that replaces a pod only once that is deleted.
	surges, recreates, onDelete bool
	// manager names the controller's own controller, such as an operator's resource.
	manager string
}

// workloads indexes a cluster's pods by their topmost controller. Owners are matched by name, since a snapshot
// may lack them or their UIDs.
type workloads struct {
	sorted []*workload
	byRef  map[ref]*workload
	byPod  map[*v1.Pod]*workload
}

func findWorkloads(c *snapshot.Cluster) *workloads {
	ws := &workloads{byRef: map[ref]*workload{}, byPod: make(map[*v1.Pod]*workload, len(c.Pods))}
	ws.addControllers(c)
	replicaSets := make(map[ref]*appsv1.ReplicaSet, len(c.ReplicaSets))
	for _, s := range c.ReplicaSets {
		replicaSets[ref{kindReplicaSet, s.Namespace, s.Name}] = s
	}
	known := workloadrule.Known{
		ReplicaSet: func(namespace, name string) *appsv1.ReplicaSet {
			return replicaSets[ref{kindReplicaSet, namespace, name}]
		},
		HasDeployment: func(namespace, name string) bool { return ws.byRef[ref{kindDeployment, namespace, name}] != nil },
	}
	var bare []*v1.Pod
	for _, pod := range c.Pods {
		if snapshot.IsStatic(pod) || !snapshot.IsActive(pod) {
			continue
		}
		switch owner := metav1.GetControllerOfNoCopy(pod); {
		case owner == nil:
			bare = append(bare, pod)
		case owner.Kind != kindNode:
			top := known.Of(pod)
			ws.add(ref{top.Kind, top.Namespace, top.Name}, pod)
		}
	}
	ws.addBare(bare)
	ws.sorted = slices.SortedFunc(maps.Values(ws.byRef), func(a, b *workload) int { return a.compare(b.ref) })
	return ws
}

func (r ref) compare(other ref) int {
	return cmp.Or(cmp.Compare(r.namespace, other.namespace), cmp.Compare(r.name, other.name), cmp.Compare(r.kind, other.kind))
}

func (ws *workloads) addControllers(c *snapshot.Cluster) {
	put := func(kind string, object metav1.Object, w workload) {
		if object.GetDeletionTimestamp() == nil {
			w.ref, w.manager = ref{kind, object.GetNamespace(), object.GetName()}, managerOf(object)
			ws.byRef[w.ref] = &w
		}
	}
	for _, d := range c.Deployments {
		progress := deploymentutil.GetDeploymentCondition(d.Status, appsv1.DeploymentProgressing)
		put(kindDeployment, d, workload{
			template: &d.Spec.Template, selector: d.Spec.Selector, replicas: d.Spec.Replicas,
			stalled: d.Spec.Paused || progress != nil && progress.Status == v1.ConditionFalse,
			surges:  deploymentutil.IsRollingUpdate(d) && deploymentutil.MaxUnavailable(*d) == 0, recreates: !deploymentutil.IsRollingUpdate(d),
		})
	}
	for _, s := range c.ReplicaSets {
		if metav1.GetControllerOfNoCopy(s) == nil {
			put(kindReplicaSet, s, workload{template: &s.Spec.Template, selector: s.Spec.Selector, replicas: s.Spec.Replicas})
		}
	}
	for _, s := range c.StatefulSets {
		put(kindStatefulSet, s, workload{
			template: &s.Spec.Template, selector: s.Spec.Selector, replicas: s.Spec.Replicas, onDelete: s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
		})
	}
	for _, s := range c.DaemonSets {
		put(kindDaemonSet, s, workload{template: &s.Spec.Template, selector: s.Spec.Selector, onDelete: s.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType})
	}
	for _, r := range c.ReplicationControllers {
		put(kindReplicationController, r, workload{
			template: r.Spec.Template, selector: &metav1.LabelSelector{MatchLabels: r.Spec.Selector}, replicas: r.Spec.Replicas,
		})
	}
}

// managerOf names the object's controller, which would undo a patch to it. It is empty if there is none.
func managerOf(object metav1.Object) string {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		return ref{kind: owner.Kind, name: owner.Name}.arg()
	}
	return ""
}

func (ws *workloads) add(to ref, pod *v1.Pod) {
	w := ws.byRef[to]
	if w == nil {
		w = &workload{ref: to}
		ws.byRef[to] = w
	}
	w.pods, ws.byPod[pod] = append(w.pods, pod), w
}

// addBare files the pods that have no owner. A controller that selects such a pod and owns no other gets it, as
// in a snapshot that was stripped of owner references. The rest are grouped by their spread constraints, or else
// by their labels.
func (ws *workloads) addBare(pods []*v1.Pod) {
	type adopter struct {
		ref
		selector labels.Selector
	}
	adopters := map[string][]adopter{}
	for _, w := range ws.byRef {
		if len(w.pods) > 0 || w.selector == nil {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(w.selector); err == nil && !selector.Empty() {
			adopters[w.namespace] = append(adopters[w.namespace], adopter{w.ref, selector})
		}
	}
	for _, list := range adopters {
		slices.SortFunc(list, func(a, b adopter) int { return a.compare(b.ref) })
	}

	type podTraits struct {
		namespace, traits string
		priority          int32
	}
	firsts := map[podTraits]ref{}
	// Replicas share their labels, so the selectors are tried once for all of them.
	adopterOf := map[podTraits]int{}
	for _, pod := range pods {
		near, like := adopters[pod.Namespace], podTraits{pod.Namespace, labels.Set(pod.Labels).String(), corev1helpers.PodPriority(pod)}
		i, tried := adopterOf[like]
		if !tried {
			i = slices.IndexFunc(near, func(a adopter) bool { return a.selector.Matches(labels.Set(pod.Labels)) })
			adopterOf[like] = i
		}
		if i >= 0 {
			ws.add(near[i].ref, pod)
			continue
		}
		if constraints := pod.Spec.TopologySpreadConstraints; len(constraints) > 0 {
			like.traits = output.JSON(constraints)
		}
		if _, seen := firsts[like]; !seen || like.traits == "" {
			firsts[like] = podRef(pod)
		}
		ws.add(firsts[like], pod)
	}
}

func podRef(pod *v1.Pod) ref { return ref{kindPod, pod.Namespace, pod.Name} }

// isWaiting reports whether the pod is a scheduler's to place.
func isWaiting(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" && snapshot.IsActive(pod) && len(pod.Spec.SchedulingGates) == 0
}

// scheduledCondition returns the PodScheduled condition that a scheduler wrote, or nil. That of a gated pod does
// not count, because the API server writes it.
func scheduledCondition(pod *v1.Pod) *v1.PodCondition {
	_, condition := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	if condition != nil && condition.Reason == v1.PodReasonSchedulingGated {
		return nil
	}
	return condition
}

// newest returns the pod that best shows what the workload's next one will be like.
func (w *workload) newest() *v1.Pod {
	if len(w.pods) == 0 {
		return nil
	}
	return slices.MaxFunc(w.pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
}

// samplePod returns the newest pod, or else one made from the template. It is nil if there is neither.
func (w *workload) samplePod() *v1.Pod {
	if len(w.pods) > 0 || w.template == nil {
		return w.newest()
	}
	return w.fromTemplate()
}

func (w *workload) fromTemplate() *v1.Pod {
	pod := &v1.Pod{ObjectMeta: w.template.ObjectMeta, Spec: w.template.Spec}
	pod.Namespace, pod.Name = w.namespace, w.name
	return pod
}

// bound returns the pods that have a node.
func (w *workload) bound() []*v1.Pod {
	return slices.DeleteFunc(slices.Clone(w.pods), func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" })
}

func (w *workload) countPods(matches func(*v1.Pod) bool) (n int) {
	for _, pod := range w.pods {
		if matches(pod) {
			n++
		}
	}
	return n
}

// rollsOut reports whether a change to the template, or kubectl rollout restart, replaces the pods.
func (w *workload) rollsOut() bool {
	return !w.onDelete && (w.kind == kindDeployment || w.kind == kindStatefulSet || w.kind == kindDaemonSet)
}

// namesNode reports whether the template has a nodeName, so that no scheduler sees the pods.
func (w *workload) namesNode() bool { return w.template != nil && w.template.Spec.NodeName != "" }

// hasTemplate reports whether spec.template is known to exist and to be open to a patch.
func (w *workload) hasTemplate() bool { return w.isScalable() || w.kind == kindDaemonSet }

// isScalable reports whether the workload is known to have a scale subresource.
func (w *workload) isScalable() bool {
	return w.kind == kindDeployment || w.kind == kindStatefulSet || w.kind == kindReplicaSet || w.kind == kindReplicationController
}

func (w *workload) hasRevisions() bool {
	revision := func(pod *v1.Pod) string {
		return pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] + pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	}
	return slices.ContainsFunc(w.pods, func(pod *v1.Pod) bool { return revision(pod) != revision(w.pods[0]) })
}
