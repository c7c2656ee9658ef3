package model

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/controller/daemon"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// isWorkload is false for a ReplicaSet that has a controller, whose pods belong to that.
func isWorkload(object snapshot.Object) bool {
	_, isSet := object.(*appsv1.ReplicaSet)
	return adopt.Template(object) != nil && (!isSet || metav1.GetControllerOfNoCopy(object) == nil)
}

// control gives a workload its new controller. A rollout ends at once: all old pods leave, and the new ones come.
func (c *Cluster) control(object snapshot.Object) error {
	w := c.workload(refOf(adopt.KeyOf(object)))
	old := w.Object
	assign(c, &w.Object, object)
	if old != nil && !equality.Semantic.DeepEqual(adopt.Template(old), adopt.Template(object)) {
		assign(c, &w.pattern, nil)
		if w.Kind != "ReplicaSet" && w.Kind != "ReplicationController" {
			c.keepPods(w, func(*Pod) bool { return false })
		}
	}
	if _, err := c.patternOf(w); err != nil {
		return err
	}
	if surplus := len(w.Pods) - w.Replicas(); surplus > 0 && w.Kind != "StatefulSet" {
		c.scaleDown(w, surplus)
	}
	return c.fill(w)
}

// keepPods deletes a workload's other pods.
func (c *Cluster) keepPods(w *Workload, keep func(*Pod) bool) {
	var kept []*Pod
	for _, p := range w.Pods {
		if keep(p) {
			kept = append(kept, p)
			continue
		}
		c.set(p, state{})
		if node := c.nodes[p.Home]; node != nil {
			assign(c, &node.Companions, slices.DeleteFunc(slices.Clone(node.Companions), func(other *Pod) bool { return other == p }))
		}
	}
	assign(c, &w.Pods, kept)
}

// scaleDown deletes first the pods that are not ready, and then the newest.
func (c *Cluster) scaleDown(w *Workload, surplus int) {
	leaving := map[*Pod]bool{}
	for _, ready := range []bool{false, true} {
		for _, p := range slices.Backward(w.Pods) {
			if p.ready == ready && len(leaving) < surplus {
				leaving[p] = true
			}
		}
	}
	c.keepPods(w, func(p *Pod) bool { return !leaving[p] })
}

// fill makes the pods that a workload lacks.
func (c *Cluster) fill(w *Workload) error {
	switch set := w.Object.(type) {
	case *appsv1.DaemonSet:
		for _, node := range c.Nodes() {
			if err := c.fillNode(w, node); err != nil {
				return err
			}
		}
		return nil
	case *appsv1.StatefulSet:
		return c.fillOrdinals(w, set)
	}
	for len(w.Pods) < w.Replicas() {
		pod, err := c.copyPattern(w, w.Name+"-"+strconv.Itoa(c.made))
		if err != nil {
			return err
		}
		c.create(w, pod, pod.Spec.NodeName)
	}
	if w.Kind == "Deployment" && w.pattern != nil {
		c.storeReplicaSet(w)
	}
	return nil
}

func (c *Cluster) create(w *Workload, pod *v1.Pod, home string) *Pod {
	p := c.newPod(w, pod, home)
	assign(c, &w.Pods, append(w.Pods, p))
	c.enqueue(p)
	return p
}

// patternOf returns the pod that a workload's template gives.
func (c *Cluster) patternOf(w *Workload) (*v1.Pod, error) {
	if w.pattern != nil {
		return w.pattern, nil
	}
	template := adopt.Template(w.Object)
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Annotations: template.Annotations}, Spec: template.Spec}
	owner, hash := metav1.NewControllerRef(w.Object, w.Object.GetObjectKind().GroupVersionKind()), controller.ComputeHash(template, nil)
	added := labels.Set{}
	switch w.Kind {
	case "Deployment":
		added[appsv1.DefaultDeploymentUniqueLabelKey] = hash
		owner.Kind, owner.Name, owner.UID = "ReplicaSet", w.Name+"-"+hash, owner.UID+types.UID("/"+hash)
		// The pods that a Deployment came with have the hash of another version of Kubernetes.
		if current := c.currentSet(w); current != nil {
			added[appsv1.DefaultDeploymentUniqueLabelKey] = current.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
			owner.Name, owner.UID = current.Name, current.UID
		}
	case "StatefulSet":
		added[appsv1.ControllerRevisionHashLabelKey] = w.Name + "-" + hash
	case "DaemonSet":
		pod.Spec.Tolerations = slices.Clone(pod.Spec.Tolerations)
		daemonutil.AddOrUpdateDaemonPodTolerations(&pod.Spec)
	case "Job":
		added[batchv1.JobNameLabel], added["job-name"] = w.Name, w.Name
	}
	pod.Labels, pod.OwnerReferences = labels.Merge(template.Labels, added), []metav1.OwnerReference{*owner}
	pod, err := c.admit(pod)
	if err != nil {
		return nil, fmt.Errorf("its pods are refused: %w", err)
	}
	assign(c, &w.pattern, pod)
	return pod, nil
}

// currentSet returns the ReplicaSet of a Deployment's pods that has its template, or nil.
func (c *Cluster) currentSet(w *Workload) *appsv1.ReplicaSet {
	var sets []*appsv1.ReplicaSet
	for _, p := range w.Pods {
		if owner := workload.ReplicaSetOf(p.Fresh); owner != nil {
			if set := lookUp[*appsv1.ReplicaSet](c, "ReplicaSet", w.Namespace, owner.Name); set != nil && !slices.Contains(sets, set) {
				sets = append(sets, set)
			}
		}
	}
	return deploymentutil.FindNewReplicaSet(w.Object.(*appsv1.Deployment), sets)
}

func (c *Cluster) copyPattern(w *Workload, name string) (*v1.Pod, error) {
	pattern, err := c.patternOf(w)
	if err != nil {
		return nil, err
	}
	pod := *pattern
	pod.Name, pod.UID = name, types.UID("pod-"+strconv.Itoa(c.made))
	return &pod, nil
}

// storeReplicaSet shows the plugins the ReplicaSet that a Deployment's new pods name.
func (c *Cluster) storeReplicaSet(w *Workload) {
	deployment, owner := w.Object.(*appsv1.Deployment), w.pattern.OwnerReferences[0]
	selector := deployment.Spec.Selector.DeepCopy()
	const hash = appsv1.DefaultDeploymentUniqueLabelKey
	selector.MatchLabels = labels.Merge(selector.MatchLabels, labels.Set{hash: w.pattern.Labels[hash]})
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Namespace, Name: owner.Name, UID: owner.UID, Annotations: deployment.Annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(deployment, deployment.GroupVersionKind())},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: deployment.Spec.Replicas, Selector: selector, Template: deployment.Spec.Template},
	}
	set.Spec.Template.Labels = w.pattern.Labels
	set.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
	c.store(adopt.KeyOf(set), set)
}

// fillOrdinals leaves a StatefulSet with the pods of its range, in their order.
func (c *Cluster) fillOrdinals(w *Workload, set *appsv1.StatefulSet) error {
	ordinalOf := func(p *Pod) int {
		ordinal, _ := workload.OrdinalOf(p.Fresh)
		return ordinal
	}
	first, end := workload.Ordinals(set)
	present := map[int]bool{}
	c.keepPods(w, func(p *Pod) bool {
		present[ordinalOf(p)] = true
		return first <= ordinalOf(p) && ordinalOf(p) < end
	})
	for ordinal := first; ordinal < end; ordinal++ {
		if present[ordinal] {
			continue
		}
		pod, err := c.copyPattern(w, workload.ReplicaName(set, ordinal))
		if err != nil {
			return err
		}
		pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(ordinal)})
		for i, name := range workload.ClaimsOf(set, ordinal) {
			c.mountClaim(pod, &set.Spec.VolumeClaimTemplates[i], name)
		}
		c.create(w, pod, pod.Spec.NodeName)
	}
	assign(c, &w.Pods, slices.SortedFunc(slices.Values(w.Pods), func(a, b *Pod) int { return cmp.Compare(ordinalOf(a), ordinalOf(b)) }))
	// Serials decide the order of the queue, and a replica must not come before one that it waits for.
	for _, p := range w.Pods {
		c.made++
		assign(c, &p.serial, c.made)
	}
	return nil
}

// fillNode gives a node the pod of a DaemonSet that belongs there, and takes away one that does not.
func (c *Cluster) fillNode(w *Workload, node *Node) error {
	belongs, mayStay := daemon.NodeShouldRunDaemonPod(logr.Discard(), node.Node, w.Object.(*appsv1.DaemonSet))
	switch has := slices.ContainsFunc(node.Companions, func(p *Pod) bool { return p.Workload == w }); {
	case has && !mayStay:
		c.keepPods(w, func(p *Pod) bool { return p.Home != node.Name })
	case !has && belongs:
		pod, err := c.copyPattern(w, w.Name+"-"+node.Name)
		if err != nil {
			return err
		}
		pod.Spec.Affinity = tiedTo(node.Name, pod)
		assign(c, &node.Companions, append(node.Companions, c.create(w, pod, node.Name)))
	}
	return nil
}

// tiedTo returns the affinity that a DaemonSet's controller gives its pod for a node.
func tiedTo(node string, pod *v1.Pod) *v1.Affinity {
	return daemonutil.ReplaceDaemonSetPodNodeNameNodeAffinity(pod.Spec.Affinity.DeepCopy(), node)
}

// targetOf returns the node that a pod is bound to, or that a DaemonSet has made it for.
func targetOf(pod *v1.Pod) string {
	name, _ := daemonutil.GetTargetNodeName(pod) // It is empty for a pod that names none.
	return name
}
