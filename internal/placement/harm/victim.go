package harm

import (
	"math"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	gangs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// IsPlaceholder reports whether a pod only holds room for others: it has a negative priority, and
// either runs nothing but the pause image or has the label wellknown.PlaceholderLabel.
func IsPlaceholder(pod *v1.Pod) bool {
	if corev1helpers.PodPriority(pod) >= 0 {
		return false
	}
	if pod.Labels[wellknown.PlaceholderLabel] == "true" {
		return true
	}
	return len(pod.Spec.Containers) > 0 && onlyPause(pod.Spec.Containers) && onlyPause(pod.Spec.InitContainers)
}

// pauseImages are the names that the pause image is published under, in any registry.
var pauseImages = []string{"pause", "pause-amd64", "pause-arm64", "mirrored-pause"}

func onlyPause(containers []v1.Container) bool {
	for i := range containers {
		name, _, _ := strings.Cut(containers[i].Image, "@")
		name, _, _ = strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
		if !slices.Contains(pauseImages, name) {
			return false
		}
	}
	return true
}

// Any author can set these annotations, so they are a preference and never a protection.
const (
	doNotDisruptAnnotation     = "karpenter.sh/do-not-disrupt"
	safeToEvictAnnotation      = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	preferNoEvictionAnnotation = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
)

// CostlyUntil returns the Unix time until which a pod is costly to move.
func CostlyUntil(pod *v1.Pod) int64 {
	const never, forEver = 0, math.MaxInt64
	_, preferNoEviction := pod.Annotations[preferNoEvictionAnnotation]
	doNotDisrupt := pod.Annotations[doNotDisruptAnnotation]
	switch {
	case workload.DaemonSetOf(pod) != nil,
		pod.Labels[gangs.PodGroupLabel] != "", pod.Spec.SchedulingGroup != nil,
		preferNoEviction, doNotDisrupt == "true", pod.Annotations[safeToEvictAnnotation] == "false":
		return forEver
	case doNotDisrupt == "":
		return never
	}
	period, err := time.ParseDuration(doNotDisrupt)
	if err != nil || period <= 0 {
		return never
	}
	if pod.Status.StartTime == nil {
		return forEver
	}
	return pod.Status.StartTime.Add(period).Unix()
}

// BudgetSelector follows policy/v1: {} selects the whole namespace and nil selects nothing. A selector
// that does not parse guards nothing in the Eviction API either.
func BudgetSelector(pdb *policyv1.PodDisruptionBudget) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}
