package testcluster

import (
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// AppLabel groups the pods of a workload.
const AppLabel = "app"

// App returns the selector for the pods that a builder made under that name.
func App(name string) string { return AppLabel + "=" + name }

// PodOption changes a pod under construction.
type PodOption func(*v1.Pod)

// Pod builds a pod for the scheduler evenkeel, in the default namespace, labelled app=name. It asks
// for 10m and 16Mi, has no owner, and does not run the pause image.
func Pod(name string, options ...PodOption) *v1.Pod { return newPod(name, name, options) }

// Pods builds the pods app-0 to app-(n-1), all labelled with app. To add to them later, use
// another name and the option InApp.
func Pods(app string, n int, options ...PodOption) []*v1.Pod {
	pods := make([]*v1.Pod, n)
	for i := range pods {
		pods[i] = newPod(fmt.Sprintf("%s-%d", app, i), app, options)
	}
	return pods
}

func newPod(name, app string, options []PodOption) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{AppLabel: app}},
		Spec: v1.PodSpec{
			SchedulerName: wellknown.SchedulerName,
			Containers: []v1.Container{{
				Name:  "app",
				Image: "app",
				Resources: v1.ResourceRequirements{Requests: v1.ResourceList{
					v1.ResourceCPU:    resource.MustParse("10m"),
					v1.ResourceMemory: resource.MustParse("16Mi"),
				}},
			}},
		},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

// Deployment builds a Deployment of the pods that Pod would build.
func Deployment(name string, replicas int32, options ...PodOption) *appsv1.Deployment {
	meta, selector, template := workload(name, options)
	return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template}}
}

// ReplicaSet builds a ReplicaSet of the pods that Pod would build.
func ReplicaSet(name string, replicas int32, options ...PodOption) *appsv1.ReplicaSet {
	meta, selector, template := workload(name, options)
	return &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector, Template: template}}
}

// DaemonSet builds a DaemonSet of the pods that Pod would build.
func DaemonSet(name string, options ...PodOption) *appsv1.DaemonSet {
	meta, selector, template := workload(name, options)
	return &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
}

func workload(name string, options []PodOption) (metav1.ObjectMeta, *metav1.LabelSelector, v1.PodTemplateSpec) {
	pod := Pod(name, options...)
	template := v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	return metav1.ObjectMeta{Namespace: pod.Namespace, Name: name, Labels: maps.Clone(pod.Labels)}, appSelector(pod), template
}

func appSelector(pod *v1.Pod) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: pod.Labels[AppLabel]}}
}

// InApp sets the app label. It must come before a spread option.
func InApp(app string) PodOption { return Label(AppLabel, app) }

// InNamespace sets the namespace.
func InNamespace(namespace string) PodOption {
	return func(pod *v1.Pod) { pod.Namespace = namespace }
}

// Label sets a label.
func Label(key, value string) PodOption {
	return func(pod *v1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

// Annotation sets an annotation.
func Annotation(key, value string) PodOption {
	return func(pod *v1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

// Request sets a resource request.
func Request(name v1.ResourceName, quantity string) PodOption {
	return func(pod *v1.Pod) { pod.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(quantity) }
}

// Image sets the image.
func Image(image string) PodOption {
	return func(pod *v1.Pod) { pod.Spec.Containers[0].Image = image }
}

// OnNode binds the pod from the start.
func OnNode(name string) PodOption {
	return func(pod *v1.Pod) { pod.Spec.NodeName = name }
}

// NodeSelector requires a node label.
func NodeSelector(key, value string) PodOption {
	return func(pod *v1.Pod) {
		if pod.Spec.NodeSelector == nil {
			pod.Spec.NodeSelector = map[string]string{}
		}
		pod.Spec.NodeSelector[key] = value
	}
}

// SchedulerName sets the pod's scheduler.
func SchedulerName(name string) PodOption {
	return func(pod *v1.Pod) { pod.Spec.SchedulerName = name }
}

// PriorityClass names a class, which must exist. See also Cluster.Priority.
func PriorityClass(name string) PodOption {
	return func(pod *v1.Pod) { pod.Spec.PriorityClassName = name }
}

// Tolerate tolerates every taint with that key.
func Tolerate(key string) PodOption {
	return func(pod *v1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, v1.Toleration{Key: key, Operator: v1.TolerationOpExists})
	}
}

// OwnedBy makes owner, an existing object of that kind in apps/v1, the pod's controller.
func OwnedBy(kind string, owner metav1.Object) PodOption {
	return func(pod *v1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
	}
}

// SpreadOption changes a spread constraint under construction.
type SpreadOption func(*v1.TopologySpreadConstraint)

// HardSpread adds a DoNotSchedule constraint over the pods of the same app.
func HardSpread(topologyKey string, maxSkew int32, options ...SpreadOption) PodOption {
	return spread(v1.DoNotSchedule, topologyKey, maxSkew, options)
}

// SoftSpread adds a ScheduleAnyway constraint over the pods of the same app.
func SoftSpread(topologyKey string, maxSkew int32, options ...SpreadOption) PodOption {
	return spread(v1.ScheduleAnyway, topologyKey, maxSkew, options)
}

func spread(action v1.UnsatisfiableConstraintAction, topologyKey string, maxSkew int32, options []SpreadOption) PodOption {
	return func(pod *v1.Pod) {
		constraint := v1.TopologySpreadConstraint{
			TopologyKey: topologyKey, MaxSkew: maxSkew, WhenUnsatisfiable: action, LabelSelector: appSelector(pod),
		}
		for _, option := range options {
			option(&constraint)
		}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, constraint)
	}
}

// MinDomains sets minDomains.
func MinDomains(n int32) SpreadOption {
	return func(c *v1.TopologySpreadConstraint) { c.MinDomains = &n }
}

// TaintsPolicy sets nodeTaintsPolicy.
func TaintsPolicy(policy v1.NodeInclusionPolicy) SpreadOption {
	return func(c *v1.TopologySpreadConstraint) { c.NodeTaintsPolicy = &policy }
}
