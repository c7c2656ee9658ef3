package model

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubernetes/pkg/apis/core"
	corev1 "k8s.io/kubernetes/pkg/apis/core/v1"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"

	"evenkeel.dev/evenkeel/internal/placement/priority"
)

// defaultTolerationSeconds is for how long the API server lets a pod tolerate an outage.
const defaultTolerationSeconds = 300

// admit returns a pod as the API server would store it, or the error with which it would refuse it.
func (c *Cluster) admit(given *v1.Pod) (*v1.Pod, error) {
	given = given.DeepCopy()
	corev1.SetObjectDefaults_Pod(given)
	var internal core.Pod
	if err := corev1.Convert_v1_Pod_To_core_Pod(given, &internal, nil); err != nil {
		return nil, err
	}
	ranges := slices.DeleteFunc(list[*v1.LimitRange](c, "LimitRange"), func(r *v1.LimitRange) bool { return r.Namespace != given.Namespace })
	for _, apply := range []func(*v1.LimitRange, *core.Pod) error{limitranger.PodMutateLimitFunc, limitranger.PodValidateLimitFunc} {
		for _, limits := range ranges {
			if err := apply(limits, &internal); err != nil {
				return nil, fmt.Errorf("LimitRange %q: %w", limits.Name, err)
			}
		}
	}
	podregistry.Strategy.PrepareForCreate(c.ctx, &internal)
	pod := &v1.Pod{}
	if err := corev1.Convert_core_Pod_To_v1_Pod(&internal, pod, nil); err != nil {
		return nil, err
	}

	classes := priority.NewClasses(list[*schedulingv1.PriorityClass](c, "PriorityClass"))
	if _, known := classes.Of(&pod.Spec); !known {
		return nil, fmt.Errorf("no PriorityClass with name %s was found", pod.Spec.PriorityClassName)
	}
	classes.Admit(&pod.Spec)
	tolerateOutages(&pod.Spec)
	return pod, c.applyRuntimeClass(&pod.Spec)
}

func tolerateOutages(spec *v1.PodSpec) {
	for _, key := range []string{v1.TaintNodeNotReady, v1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(spec.Tolerations, func(t v1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == v1.TaintEffectNoExecute || t.Effect == "")
		}) {
			spec.Tolerations = append(spec.Tolerations, v1.Toleration{
				Key: key, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute, TolerationSeconds: new(int64(defaultTolerationSeconds)),
			})
		}
	}
}

func (c *Cluster) applyRuntimeClass(spec *v1.PodSpec) error {
	if spec.RuntimeClassName == nil {
		return nil
	}
	class := lookUp[*nodev1.RuntimeClass](c, "RuntimeClass", "", *spec.RuntimeClassName)
	if class == nil {
		return fmt.Errorf("RuntimeClass %q not found", *spec.RuntimeClassName)
	}
	if class.Overhead != nil {
		spec.Overhead = class.Overhead.PodFixed
	}
	if s := class.Scheduling; s != nil {
		if labels.Conflicts(spec.NodeSelector, s.NodeSelector) {
			return fmt.Errorf("its nodeSelector conflicts with that of RuntimeClass %q", class.Name)
		}
		spec.NodeSelector, spec.Tolerations = labels.Merge(spec.NodeSelector, s.NodeSelector), append(spec.Tolerations, s.Tolerations...)
	}
	return nil
}
