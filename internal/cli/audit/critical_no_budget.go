package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/disruption"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/priority"
)

// DefaultHighPriority is the least priority that critical-no-budget takes for high.
const DefaultHighPriority = 1000

func (a *auditor) criticalNoBudget(_ context.Context, r *recorder) {
	caveat := ""
	if missing := a.Missing[snapshot.Budgets]; missing != nil {
		// A file cannot show whether budgets were left out or the cluster had none. A file with only nodes and
		// pods has surely left them out, and gives no findings.
		r.skipMissing(snapshot.Budgets, missing)
		if !errors.Is(missing, snapshot.ErrAbsent) || len(a.Deployments)+len(a.StatefulSets)+len(a.ReplicaSets)+len(a.PriorityClasses) == 0 {
			return
		}
		caveat = " The snapshot holds no budget at all: if they were left out, take it again with them."
	}
	if missing := a.Missing[snapshot.Pods]; missing != nil {
		r.skipMissing(snapshot.Pods, missing)
	}
	index, names := disruption.NewIndex(a.Budgets), map[string][]string{}
	for _, b := range a.Budgets {
		names[b.Namespace] = append(names[b.Namespace], b.Name)
	}

	classes := priority.NewClasses(a.PriorityClasses)
	usual, _ := classes.Of(&v1.PodSpec{})
	for _, w := range a.workloads.sorted {
		pod := w.samplePod()
		if pod == nil || !w.keepsRunning(pod) {
			continue
		}
		priority, known := classes.Of(&pod.Spec)
		switch {
		case known && (priority < a.HighPriority || priority <= usual), isAddOn(w.namespace, priority):
		case len(index.Selecting(w.namespace, pod.Labels)) > 0:
		case !known:
			r.skipObject(w.ref, fmt.Sprintf("its PriorityClass %q was not read", pod.Spec.PriorityClassName))
		default:
			replicas := int(ptr.Deref(w.replicas, int32(len(w.pods))))
			class := ""
			if name := pod.Spec.PriorityClassName; name != "" {
				class = " (" + name + ")"
			}
			message := fmt.Sprintf("It has priority %d%s and %s, and no PodDisruptionBudget selects its pods, so a drain or a preemption may take all of them at once.%s",
				priority, class, phrase.Count(replicas, "replica"), caveat)
			r.find(Warning, w.ref, message, createBudget(w, replicas, names[w.namespace]))
		}
	}
}

// keepsRunning reports whether the workload is a service that a budget could protect. A drain
// leaves DaemonSet pods alone.
func (w *workload) keepsRunning(pod *v1.Pod) bool {
	restarts := pod.Spec.RestartPolicy == "" || pod.Spec.RestartPolicy == v1.RestartPolicyAlways
	return restarts && w.kind != kindDaemonSet && w.kind != kindJob && ptr.Deref(w.replicas, 1) > 0
}

// isAddOn reports whether the workload is the distribution's, and not the user's to change.
func isAddOn(namespace string, priority int32) bool {
	systemNamespace := strings.HasSuffix(namespace, "-system") || strings.HasPrefix(namespace, "openshift-") || namespace == "tigera-operator"
	return namespace == metav1.NamespaceSystem || systemNamespace && priority >= scheduling.SystemCriticalPriority
}

func createBudget(w *workload, replicas int, existing []string) fix {
	name := w.name
	for n := 2; slices.Contains(existing, name); n++ {
		name = w.name + "-" + strconv.Itoa(n)
	}
	var fix []string
	selector := w.podSelector()
	if selector == "" {
		selector = "app=" + strings.TrimRight(w.name[:min(len(w.name), 63)], ".-")
		fix = append(fix, comment("A budget needs a label to select. Give the pods this one where they are defined, too."))
		for _, pod := range w.pods {
			fix = append(fix, podRef(pod).kubectl("label", selector))
		}
	}
	// The disruption controller can work out maxUnavailable only if the pods' owner has a scale subresource.
	limit := "--max-unavailable=1"
	if !w.hasTemplate() {
		limit = "--min-available=" + strconv.Itoa(max(1, replicas-1))
	}
	if replicas == 1 {
		fix = append(fix, comment("Run a second replica too. A budget cannot both keep the only one up and let its node be drained."))
	}
	return addBudget.of(append(fix, kubectl("create", "poddisruptionbudget", strings.TrimLeft(name, "-"), "-n", w.namespace, "--selector="+selector, limit))...)
}

// podSelector returns the controller's selector, or else the labels that outlast a revision and that all pods share.
func (w *workload) podSelector() string {
	if selector, err := metav1.LabelSelectorAsSelector(w.selector); err == nil && selector.String() != "" {
		return selector.String()
	}
	shared := maps.Clone(w.samplePod().Labels)
	maps.DeleteFunc(shared, func(key, value string) bool {
		perPod := strings.HasSuffix(key, appsv1.DefaultDeploymentUniqueLabelKey) || key == appsv1.ControllerRevisionHashLabelKey ||
			key == appsv1.StatefulSetPodNameLabel || key == appsv1.PodIndexLabel || strings.HasPrefix(key, "topology.kubernetes.io/")
		return perPod || slices.ContainsFunc(w.pods, func(pod *v1.Pod) bool { return pod.Labels[key] != value })
	})
	return labels.Set(shared).String()
}
