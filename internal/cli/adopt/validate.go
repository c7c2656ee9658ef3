package adopt

import (
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	podutil "k8s.io/kubernetes/pkg/api/pod"
	"k8s.io/kubernetes/pkg/apis/core"
	corev1 "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/apis/core/validation"
	"k8s.io/kubernetes/pkg/capabilities"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// Validate refuses an object that no cluster could have held, as after a mistake in editing a snapshot. It is
// needed because a snapshot is written straight to etcd, past the API server's validation.
func Validate(object snapshot.Object) error {
	switch o := object.(type) {
	case *v1.Pod:
		return validatePod(o)
	case *v1.Node:
		var node core.Node
		if err := corev1.Convert_v1_Node_To_core_Node(o, &node, nil); err != nil {
			return err
		}
		node.Spec.PodCIDRs, node.Status.Addresses = nil, nil
		return validation.ValidateNode(&node).ToAggregate()
	case *appsv1.Deployment:
		return validateWorkload(o.Spec.Selector, &o.Spec.Template, *o.Spec.Replicas)
	case *appsv1.ReplicaSet:
		return validateWorkload(o.Spec.Selector, &o.Spec.Template, *o.Spec.Replicas)
	case *appsv1.StatefulSet:
		return validateWorkload(o.Spec.Selector, &o.Spec.Template, *o.Spec.Replicas)
	case *appsv1.DaemonSet:
		return validateWorkload(o.Spec.Selector, &o.Spec.Template, 0)
	case *v1.ReplicationController:
		return validateWorkload(&metav1.LabelSelector{MatchLabels: o.Spec.Selector}, o.Spec.Template, *o.Spec.Replicas)
	}
	return nil
}

func validatePod(external *v1.Pod) error {
	// Privileged pods are allowed. The first validation fixes this setting for the whole process, API server
	// included, and its default is false.
	capabilities.Setup(true, 0)
	var pod core.Pod
	if err := corev1.Convert_v1_Pod_To_core_Pod(external, &pod, nil); err != nil {
		return err
	}
	pod.Spec.EphemeralContainers = nil
	// The pod is validated as an update of itself, so that what an older version of Kubernetes accepted still
	// passes.
	options := podutil.GetValidationOptionsFromPodSpecAndMeta(&pod.Spec, &pod.Spec, &pod.ObjectMeta, &pod.ObjectMeta)
	options.ResourceIsPod = true
	meta := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels}
	faults := validation.ValidateObjectMeta(&meta, true, validation.ValidatePodName, field.NewPath("metadata"))
	return append(faults, validation.ValidatePodSpec(&pod.Spec, &pod.ObjectMeta, field.NewPath("spec"), options)...).ToAggregate()
}

func validateWorkload(given *metav1.LabelSelector, template *v1.PodTemplateSpec, replicas int32) error {
	selector, err := metav1.LabelSelectorAsSelector(given)
	switch {
	case err != nil:
		return fmt.Errorf("spec.selector: %w", err)
	case given == nil || selector.Empty():
		return errors.New("spec.selector is not set")
	case template == nil || len(template.Spec.Containers) == 0:
		return errors.New("spec.template has no containers")
	case !selector.Matches(labels.Set(template.Labels)):
		return errors.New("spec.selector does not match spec.template.metadata.labels")
	case replicas < 0:
		return errors.New("spec.replicas is negative")
	}
	return nil
}
