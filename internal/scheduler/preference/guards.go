package preference

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
)

// statedGuards returns what users have said about the pod's nodes, as the guards that stand ahead of
// all guesses. Their order is that of the default weights of their scores.
func (o Order) statedGuards(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) []Tier {
	guard := func(name, reason string, excess func(*v1.Node) int) Tier {
		return Tier{Name: name, Reason: reason, Level: Overloaded - 1, Guard: true, Excess: excess}
	}
	guards := []Tier{guard("PreferNoSchedule", "node(s) have more untolerated PreferNoSchedule taints than another node", o.untolerated(klog.FromContext(ctx), pod))}
	guards[0].Split = SplitAmong(cs, (*nodeset.List).Disfavoured, guards[0].Excess)
	const meetsLess = "node(s) meet less of the pod's preferred affinity than another node"
	if excess := unmetNodeAffinity(pod); excess != nil {
		guards = append(guards, guard("preferred node affinity", meetsLess, excess))
	}
	if terms := preferredPodTerms(pod); len(terms) > 0 {
		guards = append(guards, guard("preferred pod affinity", meetsLess, o.unmetPodAffinity(ctx, pod, terms, nodes)))
	}
	return guards
}

func (o Order) untolerated(logger klog.Logger, pod *v1.Pod) func(*v1.Node) int {
	return func(node *v1.Node) (count int) {
		for i := range node.Spec.Taints {
			if taint := &node.Spec.Taints[i]; taint.Effect == v1.TaintEffectPreferNoSchedule &&
				!corev1helpers.TolerationsTolerateTaint(logger, pod.Spec.Tolerations, taint, o.comparisonOperators) {
				count++
			}
		}
		return count
	}
}

// unmetNodeAffinity gives the weight of the preferred terms that a node misses. It is nil for a pod without
// any. Terms that do not parse are NodeAffinity's to report.
func unmetNodeAffinity(pod *v1.Pod) func(*v1.Node) int {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return nil
	}
	preferred := pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	terms, err := nodeaffinity.NewPreferredSchedulingTerms(preferred)
	if err != nil || len(preferred) == 0 {
		return nil
	}
	total := 0
	for _, term := range preferred {
		total += int(term.Weight)
	}
	return func(node *v1.Node) int { return total - int(terms.Score(node)) }
}

// preferredPodTerms gives an anti-affinity a negative weight. Terms that do not parse are
// InterPodAffinity's to report.
func preferredPodTerms(pod *v1.Pod) []fwk.WeightedAffinityTerm {
	var toward, away []fwk.WeightedAffinityTerm
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		toward, _ = fwk.GetWeightedAffinityTerms(pod, affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		away, _ = fwk.GetWeightedAffinityTerms(pod, affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	for i := range away {
		away[i].Weight = -away[i].Weight
	}
	return slices.Concat(toward, away)
}
