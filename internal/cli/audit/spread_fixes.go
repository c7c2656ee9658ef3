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
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/placement/skew"
)

// An amendment changes spread constraints, both as a patch to a workload's template and in a rehearsal's pods.
type amendment struct {
	operations []string
	edits      []func(*v1.Pod)
}

// amend sets a field of the template's counterpart to c, if it has one. edit does the same to a pod's.
func amend[T any](m *amendment, w *workload, c v1.TopologySpreadConstraint, index int, field string, value T, edit func(*v1.TopologySpreadConstraint)) {
	same := func(other v1.TopologySpreadConstraint) bool {
		return other.TopologyKey == c.TopologyKey && other.WhenUnsatisfiable == c.WhenUnsatisfiable
	}
	if w.template != nil {
		// Admission may have added constraints, or the template may have changed since.
		index = slices.IndexFunc(w.template.Spec.TopologySpreadConstraints, same)
	}
	if index < 0 || !w.hasTemplate() {
		return
	}
	m.operations = append(m.operations, set(constraintsPath+strconv.Itoa(index)+"/"+field, value))
	m.edits = append(m.edits, func(pod *v1.Pod) {
		if i := slices.IndexFunc(pod.Spec.TopologySpreadConstraints, same); i >= 0 {
			edit(&pod.Spec.TopologySpreadConstraints[i])
		}
	})
}

func (m *amendment) setTaintsPolicy(w *workload, pod *v1.Pod, index int, policy v1.NodeInclusionPolicy) {
	amend(m, w, pod.Spec.TopologySpreadConstraints[index], index, "nodeTaintsPolicy", policy, func(c *v1.TopologySpreadConstraint) { c.NodeTaintsPolicy = &policy })
}

func (m *amendment) setMinDomains(w *workload, pod *v1.Pod, index, domains int) {
	amend(m, w, pod.Spec.TopologySpreadConstraints[index], index, "minDomains", domains, func(c *v1.TopologySpreadConstraint) { c.MinDomains = new(int32(domains)) })
}

func (m *amendment) applyTo(pod *v1.Pod) {
	for _, edit := range m.edits {
		edit(pod)
	}
}

// rebalance returns the fix that has a workload's pods placed again.
func (a *auditor) rebalance(ctx context.Context, w *workload, beyond []skew.Skew) fix {
	first := beyond[0]
	m, reasons := amendConstraints(w, beyond)
	if lacksDomains(first.Usable) {
		change := fmt.Sprintf("add nodes in another domain of %s, or set minDomains: %d", first.TopologyKey, first.Usable.Domains)
		if len(m.operations) == 0 {
			return advice.of(comment("Where the pods are defined, "+change+"."), w.listPods())
		}
		if err := a.checkRollout(ctx, w, m.applyTo); err != nil {
			return w.withheld(change, err)
		}
		return lowerMinDomains.of(comment("Add nodes in another domain, or ask for no more domains than there are."), w.rolloutNote(), w.patch(m.operations...))
	}

	surplus := a.surplus(w, first)
	if len(surplus) == 0 {
		return advice.of(reasons, comment("The surplus is in other workloads. To list the pods that count:"),
			kubectl("get", "pods", "-n", w.namespace, "--selector="+first.Selector.String(), "-o", "wide"))
	}
	names := make([]string, len(surplus))
	for i, pod := range surplus {
		names[i] = podRef(pod).arg()
	}
	if !w.hasTemplate() || !w.rollsOut() && slices.ContainsFunc(surplus, func(pod *v1.Pod) bool { return metav1.GetControllerOfNoCopy(pod) == nil }) {
		return advice.of(reasons, comment("No controller is known to replace these pods. Create each again without a nodeName, and then delete the old one:"),
			kubectl(slices.Concat([]string{"get", "-n", w.namespace}, names, []string{"-o", "wide"})...))
	}
	domain := a.nodeByName[surplus[0].Spec.NodeName].Labels[first.TopologyKey]
	emptier := func(node *v1.Node) bool {
		other, labelled := node.Labels[first.TopologyKey]
		return labelled && first.Usable.Pods[other]+1 < first.Usable.Pods[domain]
	}
	if err := a.checkRebalance(ctx, w, surplus[0], m.applyTo, emptier); err != nil {
		f := w.withheld("replace the pods", err).after(reasons)
		if first.Hard {
			f = f.after(comment("Do not restart it as it is: the constraint is hard, and may keep a pod from returning to its domain."))
		}
		return f
	}
	var patch string
	if len(m.operations) > 0 {
		patch = w.patch(m.operations...)
	}
	switch {
	case !w.rollsOut():
		// kubectl delete heeds neither a budget nor a StatefulSet's quorum.
		if !a.coverage().mayEvict(surplus[0]) {
			return w.withheld("replace the pods", errors.New("a disruption budget allows no eviction of pod "+surplus[0].Name)).after(reasons)
		}
		note := "Their controller replaces these pods:"
		if len(names) > 1 && (w.kind == kindStatefulSet || len(a.coverage().budgets[surplus[0]]) > 0) {
			note, names = fmt.Sprintf("Of the %d pods to move, this deletes one. Once it is replaced and ready, run the audit again:", len(names)), names[:1]
		}
		return deleteSurplus.of(reasons, patch, comment(note), kubectl(append([]string{"delete", "-n", w.namespace}, names...)...))
	case patch != "":
		return amendSpread.of(reasons, w.rolloutNote(), patch)
	}
	return restartPods.of(reasons, w.rolloutNote(), w.kubectl("rollout restart"))
}

// amendConstraints returns what lets new pods spread evenly, and comments with the reasons.
func amendConstraints(w *workload, beyond []skew.Skew) (m amendment, reasons string) {
	pod := w.newest()
	for _, s := range beyond {
		if s.Index < 0 {
			continue
		}
		c := pod.Spec.TopologySpreadConstraints[s.Index]
		needsHonor := !honorsTaints(c) && s.AsWritten.Domains > s.Usable.Domains && len(w.pods) > int(s.MaxSkew)*s.Usable.Domains
		if needsHonor {
			reasons = lines(reasons, comment("The new pods need nodeTaintsPolicy: Honor over "+s.TopologyKey+", or tainted nodes get them blocked or evicted."))
			m.setTaintsPolicy(w, pod, s.Index, v1.NodeInclusionPolicyHonor)
		}
		if lacksDomains(s.Usable) || needsHonor && int(ptr.Deref(c.MinDomains, 1)) > s.Usable.Domains {
			m.setMinDomains(w, pod, s.Index, s.Usable.Domains)
		}
		// Without matchLabelKeys the old pods would decide where the new ones may go, and the rollout could end
		// uneven. A rehearsal goes on counting the old pods.
		if s.Hard && w.kind == kindDeployment && len(c.MatchLabelKeys) == 0 && countsOnlyItself(w, s) {
			amend(&m, w, c, s.Index, "matchLabelKeys", []string{appsv1.DefaultDeploymentUniqueLabelKey}, func(*v1.TopologySpreadConstraint) {})
		}
	}
	return m, reasons
}

func countsOnlyItself(w *workload, s skew.Skew) bool {
	var counted int32
	for _, n := range s.Usable.Pods {
		counted += n
	}
	return int(counted) <= len(w.pods) && s.Selector.Matches(labels.Set(w.newest().Labels))
}

// surplus returns the fewest pods that, placed again in the emptiest domains, restore maxSkew.
func (a *auditor) surplus(w *workload, s skew.Skew) []*v1.Pod {
	type domain struct {
		pods    int32
		movable []*v1.Pod
	}
	domains := make([]domain, s.Usable.Domains)
	places := map[string]int{}
	for i, name := range slices.Sorted(maps.Keys(s.Usable.Pods)) {
		places[name], domains[i].pods = i, s.Usable.Pods[name]
	}
	for _, pod := range w.pods {
		if node := a.nodeByName[pod.Spec.NodeName]; node != nil {
			if i, ok := places[node.Labels[s.TopologyKey]]; ok {
				domains[i].movable = append(domains[i].movable, pod)
			}
		}
	}
	var moved []*v1.Pod
	for {
		fullest, emptiest := &domains[0], &domains[0]
		for i := range domains {
			if domains[i].pods > fullest.pods {
				fullest = &domains[i]
			} else if domains[i].pods < emptiest.pods {
				emptiest = &domains[i]
			}
		}
		if fullest.pods-emptiest.pods <= s.MaxSkew || len(fullest.movable) == 0 {
			return moved
		}
		moved, fullest.movable = append(moved, fullest.movable[0]), fullest.movable[1:]
		fullest.pods--
		emptiest.pods++
	}
}

// honorTaints returns the fix that has the constraints of the workload, of which pod is one, leave out tainted nodes.
func (a *auditor) honorTaints(ctx context.Context, w *workload, pod *v1.Pod, harmed []skew.Skew) fix {
	var m amendment
	var keys []string
	for _, s := range harmed {
		keys = append(keys, s.TopologyKey)
		m.setTaintsPolicy(w, pod, s.Index, v1.NodeInclusionPolicyHonor)
		// Under Honor the tainted domains no longer count toward minDomains.
		if int(ptr.Deref(pod.Spec.TopologySpreadConstraints[s.Index].MinDomains, 1)) > s.Usable.Domains {
			m.setMinDomains(w, pod, s.Index, s.Usable.Domains)
		}
	}
	change := "set nodeTaintsPolicy: Honor in the constraint over " + strings.Join(keys, " and ")
	if len(m.operations) == 0 {
		return advice.of(comment("The field cannot change on a pod. Where the pods or their constraints are defined, "+change+"."), w.listPods())
	}
	if err := a.checkRollout(ctx, w, m.applyTo); err != nil {
		return w.withheld(change, err)
	}
	switch {
	case !w.rollsOut():
		return setHonor.of(w.patch(m.operations...), comment("Then delete the pods a few at a time, since the field cannot change on a pod."))
	case w.template != nil && !countsTaintedNodes(w.fromTemplate()):
		return restartPods.of(comment("The pods differ from the template."), w.rolloutNote(), w.kubectl("rollout restart"))
	}
	return setHonor.of(w.rolloutNote(), w.patch(m.operations...))
}
