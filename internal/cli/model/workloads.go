package model

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// Workload is the pods of one controller, or a pod that has none.
type Workload struct {
	workload.Ref
	// Object is the controller. It is nil for a pod without one, and for a custom resource.
	Object snapshot.Object
	// Pods includes those that have gone for good.
	Pods []*Pod
	// Ready counts the pods that are.
	Ready int

	// pattern is what the controller's next pod is a copy of. It is nil until one is needed.
	pattern *v1.Pod
	// failures counts a Job's pods that were evicted.
	failures int32
}

var shortKinds = map[string]string{"Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "ReplicaSet": "rs", "ReplicationController": "rc"}

// ShortKind returns a kind as kubectl abbreviates it.
func ShortKind(kind string) string {
	if short := shortKinds[kind]; short != "" {
		return short
	}
	return strings.ToLower(kind)
}

// ID names a workload in a report.
type ID struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Kind      string `json:"kind"`
}

// String reads like "shop/deploy/web", without the default namespace.
func (id ID) String() string {
	name := ShortKind(id.Kind) + "/" + id.Name
	if id.Namespace == metav1.NamespaceDefault {
		return name
	}
	return id.Namespace + "/" + name
}

// Compare orders as CompareRefs does.
func (id ID) Compare(other ID) int {
	return CompareRefs(workload.Ref{Kind: id.Kind, Namespace: id.Namespace, Name: id.Name}, workload.Ref{Kind: other.Kind, Namespace: other.Namespace, Name: other.Name})
}

// ID returns the workload's name for a report.
func (w *Workload) ID() ID { return ID{w.Namespace, w.Name, w.Kind} }

// IsApplication is false for a workload without pods, and for pods that come with their nodes or only hold room.
func (w *Workload) IsApplication() bool {
	return len(w.Pods) > 0 && !w.Pods[0].ComesWithNode() && !w.Pods[0].IsPlaceholder()
}

// Replicas is how many pods the workload wants.
func (w *Workload) Replicas() int {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		return int(*o.Spec.Replicas)
	case *appsv1.ReplicaSet:
		return int(*o.Spec.Replicas)
	case *appsv1.StatefulSet:
		return int(*o.Spec.Replicas)
	case *v1.ReplicationController:
		return int(*o.Spec.Replicas)
	case *batchv1.Job:
		return workload.Parallelism(o)
	}
	return len(w.Pods)
}

func refOf(key adopt.Key) workload.Ref {
	return workload.Ref{Kind: key.Kind, Namespace: key.Namespace, Name: key.Name}
}

// workload returns the workload of that name, which it makes if need be.
func (c *Cluster) workload(ref workload.Ref) *Workload {
	w := c.workloads[ref]
	if w == nil {
		w = &Workload{Ref: ref}
		c.workloads[ref] = w
		c.onUndo(func() { delete(c.workloads, ref) })
	}
	return w
}

// adoptPod adds a pod of a snapshot to its workload.
func (c *Cluster) adoptPod(pod *v1.Pod) {
	known := workload.Known{
		ReplicaSet: func(namespace, name string) *appsv1.ReplicaSet {
			return lookUp[*appsv1.ReplicaSet](c, "ReplicaSet", namespace, name)
		},
	}
	ref := known.Of(pod)
	if snapshot.IsStatic(pod) {
		ref = workload.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	}
	w, home := c.workload(ref), ""
	var template *v1.PodTemplateSpec
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		template = adopt.Template(c.get(adopt.Key{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}))
	}
	switch {
	case snapshot.ComesWithNode(pod):
		home = targetOf(pod)
	case template != nil:
		home = template.Spec.NodeName
	case ref.Kind != "Pod":
		c.notes.add("taken to be made again by their operators", w.ID().String())
	}
	p := c.newPod(w, pod, home)
	if snapshot.ComesWithNode(pod) {
		node := c.nodes[home]
		if node == nil {
			return
		}
		p.Fresh.Spec.Affinity = tiedTo(home, pod)
		node.Companions = append(node.Companions, p)
	}
	w.Pods = append(w.Pods, p)
	c.restore(p, pod)
}

// evict takes a pod off its node, and lets its controller react.
func (c *Cluster) evict(p *Pod) {
	w := p.Workload
	if job, ok := w.Object.(*batchv1.Job); ok && c.failsJob(p, job) {
		return
	}
	if w.Kind == "Pod" {
		c.set(p, state{cause: &Cause{Obstacle: NoController, Message: "it has no controller to make it again"}})
		return
	}
	c.enqueue(p)
}

// predecessor returns the replica of a lower ordinal for which a StatefulSet waits before it makes this one, or nil.
func (p *Pod) predecessor() *Pod {
	set, ok := p.Workload.Object.(*appsv1.StatefulSet)
	if !ok || set.Spec.PodManagementPolicy != appsv1.OrderedReadyPodManagement {
		return nil
	}
	for _, sibling := range p.Workload.Pods {
		if sibling == p {
			break
		}
		if !sibling.ready {
			return sibling
		}
	}
	return nil
}
