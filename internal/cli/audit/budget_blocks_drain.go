package audit

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/disruption"
	"evenkeel.dev/evenkeel/internal/cli/ordered"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// coverage says which budgets select which pods. It has only pods that belong to a workload.
type coverage struct {
	pods    map[*policyv1.PodDisruptionBudget][]*v1.Pod
	budgets map[*v1.Pod][]*policyv1.PodDisruptionBudget
}

func (a *auditor) newCoverage() coverage {
	index := disruption.NewIndex(a.Budgets)
	c := coverage{map[*policyv1.PodDisruptionBudget][]*v1.Pod{}, map[*v1.Pod][]*policyv1.PodDisruptionBudget{}}
	for _, w := range a.workloads.sorted {
		for _, pod := range w.pods {
			for _, i := range index.Selecting(pod.Namespace, pod.Labels) {
				pdb := a.Budgets[i]
				c.pods[pdb], c.budgets[pod] = append(c.pods[pdb], pod), append(c.budgets[pod], pdb)
			}
		}
	}
	return c
}

// mayEvict reports whether the Eviction API would evict the pod now.
func (c coverage) mayEvict(pod *v1.Pod) bool {
	budgets := c.budgets[pod]
	return len(budgets) == 0 || len(budgets) == 1 && budgets[0].Status.DisruptionsAllowed > 0
}

// guarded is a budget with the pods that it selects.
type guarded struct {
	*policyv1.PodDisruptionBudget
	object    ref
	pods      []*v1.Pod
	workloads []*workload
	// drained are the pods that a drain would have to evict.
	drained []*v1.Pod
	// replicas is how many pods it selects once all have been made, and none is left over from a rollout.
	replicas int
}

func (a *auditor) guardedBy(pdb *policyv1.PodDisruptionBudget) guarded {
	g := guarded{PodDisruptionBudget: pdb, object: ref{"PodDisruptionBudget", pdb.Namespace, pdb.Name}, pods: a.coverage().pods[pdb]}
	for _, pods := range ordered.GroupBy(g.pods, func(pod *v1.Pod) *workload { return a.workloads.byPod[pod] }) {
		w, replicas := a.workloads.byPod[pods[0]], len(pods)
		// A whole minAvailable is held against the pods that are selected, which may be only some of a workload's.
		if len(pods) == len(w.pods) || !g.countsPods() {
			replicas = int(ptr.Deref(w.replicas, int32(len(w.pods))))
		}
		g.workloads, g.replicas = append(g.workloads, w), g.replicas+replicas
	}
	g.drained = slices.DeleteFunc(slices.Clone(g.pods), func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" || snapshot.ComesWithNode(pod) })
	return g
}

// allowance returns the evictions that the budget allows with all replicas ready, and the setting behind that.
func (g guarded) allowance() (allowed int, setting string, err error) {
	switch {
	case g.Spec.MaxUnavailable != nil:
		setting = "maxUnavailable: " + g.Spec.MaxUnavailable.String()
	case g.Spec.MinAvailable != nil:
		setting = "minAvailable: " + g.Spec.MinAvailable.String()
	default:
		// The controller then expects no pod, and allows nothing.
		return 0, "neither minAvailable nor maxUnavailable", nil
	}
	desired, err := disruption.DesiredHealthy(g.PodDisruptionBudget, g.replicas)
	return g.replicas - desired, setting, err
}

// uncountable reports whether the budget needs replicas that the disruption controller cannot read.
func (g guarded) uncountable() bool {
	return !g.countsPods() && (disruption.SyncFailed(g.PodDisruptionBudget) ||
		!slices.ContainsFunc(g.workloads, func(w *workload) bool { return w.kind != kindPod }))
}

// countsPods reports whether the budget is a whole minAvailable.
func (g guarded) countsPods() bool {
	return g.Spec.MinAvailable != nil && !disruption.NeedsScale(g.PodDisruptionBudget)
}

func (a *auditor) budgetBlocksDrain(_ context.Context, r *recorder) {
	for _, pdb := range a.Budgets {
		g := a.guardedBy(pdb)
		if len(g.drained) == 0 || g.replicas == 0 || pdb.DeletionTimestamp != nil {
			continue
		}
		allowed, setting, err := g.allowance()
		if err != nil {
			r.skipObject(g.object, setting+": "+err.Error())
			continue
		}
		cause, fix := a.whyBlocked(g, allowed, setting)
		if cause == "" {
			continue
		}
		var nodes []string
		for _, pod := range g.drained {
			nodes = append(nodes, pod.Spec.NodeName)
		}
		slices.Sort(nodes)
		nodes = slices.Compact(nodes)
		severity, message := Warning, fmt.Sprintf("%s So it stops the drain of %s: %s.", cause, phrase.Count(len(nodes), "node"), few(nodes))
		if manager := managerOf(pdb); manager != "" && fix.kind == relaxBudget {
			severity, message = Info, message+" That may be meant, as some operators move their pods themselves."
			fix = advice.of(comment(manager+" manages the budget, and would undo a change. See how it wants a node drained."), g.object.kubectl("describe"))
		}
		r.find(severity, g.object, message, fix)
	}
}

// whyBlocked says why the budget allows no eviction, or returns nothing.
func (a *auditor) whyBlocked(g guarded, allowed int, setting string) (string, fix) {
	names := phrase.ListFunc(g.workloads, 3, func(w *workload) string { return w.arg() })
	switch {
	case allowed <= 0:
		return fmt.Sprintf("With %s for %s of %s, it allows no eviction even when all are ready.", setting, phrase.Count(g.replicas, "replica"), names), g.relax()
	case g.uncountable():
		return fmt.Sprintf("It has %s, which needs a controller with a scale subresource. It finds none for %s, and allows no eviction.", setting, names), g.relax()
	}
	// Of the budgets that share a pod, only the last is reported.
	for _, pod := range g.drained {
		if all := a.coverage().budgets[pod]; len(all) > 1 && all[len(all)-1] == g.PodDisruptionBudget {
			return fmt.Sprintf("It selects pod %s, and so does the budget %s. The Eviction API refuses a pod that has more than one.", pod.Name, all[0].Name),
				advice.of(comment("Delete one of the budgets, or narrow their selectors until no pod has two."), kubectl("get", "poddisruptionbudgets", "-n", g.Namespace, "-o", "wide"))
		}
	}
	// A budget that a rollout or an eviction has spent recovers by itself. Pending pods have checks of their own.
	rolling := make(map[*workload]bool, len(g.workloads))
	for _, w := range g.workloads {
		rolling[w] = a.rollingOut(w)
	}
	unready := slices.DeleteFunc(slices.Clone(g.drained), func(pod *v1.Pod) bool {
		ready := podutil.GetPodReadyCondition(pod.Status)
		return ready == nil || ready.Status == v1.ConditionTrue || a.within(progressDeadline, ready.LastTransitionTime.Time) || rolling[a.workloads.byPod[pod]]
	})
	allFree := len(unready) == len(g.drained) && ptr.Deref(g.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	if len(unready) < allowed || allowed >= g.replicas || g.Status.DisruptionsAllowed > 0 || allFree {
		return "", fix{}
	}
	return fmt.Sprintf("With %s for %s of %s, it is spent by pods that have not been ready for over 10 minutes: %s.", setting, phrase.Count(g.replicas, "replica"), names,
			phrase.ListFunc(unready, 3, func(pod *v1.Pod) string { return pod.Name })),
		advice.of(comment("Find out why the pods are not ready:"), podRef(unready[0]).kubectl("describe"))
}

// relax returns the fix that lets one pod go at a time. It evicts nothing.
func (g guarded) relax() fix {
	limits := `"minAvailable":null,"maxUnavailable":1`
	if g.uncountable() || slices.ContainsFunc(g.workloads, func(w *workload) bool { return !w.isScalable() }) {
		limits = fmt.Sprintf(`"maxUnavailable":null,"minAvailable":%d`, g.replicas-1)
	}
	note := "Let a drain take one pod at a time:"
	if g.replicas == 1 {
		note = "Run a second replica if it can have one. Otherwise this lets a drain take the only one, until it has started elsewhere:"
	}
	return relaxBudget.of(comment(note), g.object.kubectl("patch", "--type=merge", "-p", `{"spec":{`+limits+"}}"))
}
