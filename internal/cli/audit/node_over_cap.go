package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// surplusLabel lets kubectl drain, which keeps disruption budgets, evict only the chosen pods.
const surplusLabel = "evenkeel.dev/over-cap=true"

func (a *auditor) nodeOverCap(_ context.Context, r *recorder) {
	if !a.profiles.hasCaps(r) {
		return
	}
	for _, node := range a.Nodes {
		object, limits := ref{kind: kindNode, name: node.Name}, a.limits[node]
		if lacksStatus(node) {
			r.skipObject(object, "its status has no allocatable pods")
			continue
		}
		// Terminating pods hold a slot, but they are already leaving.
		pods := slices.DeleteFunc(slices.Clone(a.podsOnNode[node.Name]), func(pod *v1.Pod) bool { return !snapshot.IsActive(pod) })
		refusable := slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return caps.Exempt(pod) || a.workloads.byPod[pod] == nil })
		if len(pods) <= limits.Cap || len(refusable) == 0 || isVirtual(node) {
			continue
		}
		message := fmt.Sprintf("It holds %s, %d more than its cap of %d (set by %s). The kubelet allows %d.",
			phrase.Count(len(pods), "pod"), len(pods)-limits.Cap, limits.Cap, limits.CapSource, node.Status.Allocatable.Pods().Value())
		r.find(Warning, object, message, a.evictSurplus(node, len(pods), refusable))
	}
}

// evictSurplus returns the fix that brings a node down to its cap. It evicts only pods that a controller will
// replace.
func (a *auditor) evictSurplus(node *v1.Node, held int, candidates []*v1.Pod) string {
	object, limit := ref{kind: kindNode, name: node.Name}, a.limits[node].Cap
	candidates = slices.DeleteFunc(candidates, func(pod *v1.Pod) bool { return metav1.GetControllerOfNoCopy(pod) == nil })
	slices.SortStableFunc(candidates, func(x, y *v1.Pod) int {
		return cmp.Or(
			cmp.Compare(corev1helpers.PodPriority(x), corev1helpers.PodPriority(y)),
			cmp.Compare(len(a.workloads.byPod[y].pods), len(a.workloads.byPod[x].pods)),
			y.CreationTimestamp.Compare(x.CreationTimestamp.Time),
		)
	})
	chosen := candidates[:min(len(candidates), held-limit)]

	var fix []string
	if len(chosen) > 0 {
		fix = append(fix, comment("Evict the surplus, lowest priority first and within disruption budgets. Other nodes need room for it."))
		byNamespace := map[string][]string{}
		drain := []string{"--pod-selector=" + surplusLabel}
		for _, pod := range chosen {
			byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], podRef(pod).arg())
			if len(drain) == 1 && slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.EmptyDir != nil }) {
				drain = append(drain, "--delete-emptydir-data")
			}
		}
		for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
			fix = append(fix, kubectl(slices.Concat([]string{"label", "-n", namespace}, byNamespace[namespace], []string{surplusLabel})...))
		}
		fix = append(fix, object.kubectl("drain", drain...))
		if !node.Spec.Unschedulable {
			fix = append(fix, object.kubectl("uncordon"))
		}
	}
	if left := held - len(chosen); left > limit {
		return lines(append(fix,
			comment(fmt.Sprintf("No controller would move the other %s. Delete %d of them, or if the node can run them, raise its cap:", phrase.Count(left, "pod"), left-limit)),
			object.kubectl("label", fmt.Sprintf("%s=%d", wellknown.MaxPodsLabel, left), "--overwrite"))...)
	}
	return lines(append(fix, comment(fmt.Sprintf("Other schedulers will fill the node again, unless its kubelet has maxPods: %d.", limit)))...)
}
