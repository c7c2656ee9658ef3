package preemption

import (
	"slices"
	"sort"

	policyv1 "k8s.io/api/policy/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	stockpreemption "k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"evenkeel.dev/evenkeel/internal/scheduler/preference"
)

// greedy makes up for an enumeration that was cut short. It tries the set that upstream would take,
// and then spares whichever victims of the best set are not needed.
func (n *nodeSearch) greedy() {
	pdbs := n.selectingBudgets()
	order := n.upstreamOrder(pdbs)
	n.spareInOrder(order)
	if len(n.leaving) > 0 {
		n.askUpstream(pdbs)
	}
	// Upstream counts budgets in its own way, so its set may be one that is not allowed.
	if ours := n.overBudgetFirst(order); !slices.Equal(ours, order) {
		n.spareInOrder(ours)
	}
	if n.best != nil {
		n.offer(n.spareByFilters(slices.DeleteFunc(order, func(c *candidate) bool { return !n.best.evicts(c) })))
	}
}

func (n *nodeSearch) selectingBudgets() (pdbs []*policyv1.PodDisruptionBudget) {
	for i := range n.search.slab {
		for _, b := range n.attempt.cluster.budgets.selecting(n.search.slab[i].boundPod) {
			if !slices.Contains(pdbs, b.pdb) {
				pdbs = append(pdbs, b.pdb)
			}
		}
	}
	return pdbs
}

// askUpstream offers DefaultPreemption's own choice. That costs a filter run for each pod, but
// arithmetic does not foretell it where pods are leaving, because upstream tries to spare them too.
func (n *nodeSearch) askUpstream(pdbs []*policyv1.PodDisruptionBudget) {
	all, err := n.attempt.plugin.stock.Evaluator.GetVictimsOnNode(n.attempt.ctx, n.node)
	if err != nil {
		n.search.err = err
		return
	}
	n.search.steps += len(all) * stepsPerFilterRun
	pods, _, status := n.attempt.plugin.stock.SelectVictimsOnNode(n.attempt.ctx, preference.HardOnly(n.attempt.state), n.attempt.pod, n.node.Snapshot(), all, pdbs)
	victims := slices.DeleteFunc(slices.Clone(n.candidates), func(c *candidate) bool { return !slices.Contains(pods, c.pod()) })
	if status.IsSuccess() && n.fits(victims) {
		n.offer(victims)
	}
}

// upstreamOrder returns the candidates in the order in which DefaultPreemption spares pods. Its sort
// is not stable, so ties fall the same way only if it is given the same pods.
func (n *nodeSearch) upstreamOrder(pdbs []*policyv1.PodDisruptionBudget) []*candidate {
	byInfo := make(map[fwk.PodInfo]*candidate, len(n.candidates))
	for _, c := range n.candidates {
		byInfo[c.info] = c
	}
	var lower []stockpreemption.Victim
	for _, info := range n.node.GetPods() {
		if corev1helpers.PodPriority(info.GetPod()) < n.attempt.priority {
			lower = append(lower, stockpreemption.NewPodVictim(info, nil, nil))
		}
	}
	sort.Slice(lower, func(i, j int) bool { return stockpreemption.MoreImportantVictim(lower[i], lower[j]) })
	violating, others := stockpreemption.FilterVictimsWithPDBViolation(lower, pdbs)

	order := make([]*candidate, 0, len(lower))
	for _, v := range violating {
		order = append(order, byInfo[v.Victim.Pods()[0]])
	}
	for _, v := range others {
		order = append(order, byInfo[v.Pods()[0]])
	}
	return slices.DeleteFunc(order, func(c *candidate) bool { return c == nil })
}

// overBudgetFirst reorders candidates so that, if all of the first part are spared, the rest break
// no budget.
func (n *nodeSearch) overBudgetFirst(order []*candidate) []*candidate {
	var over, within []*candidate
	h := n.base
	for _, c := range slices.Backward(order) {
		before := h.OverBudget
		if h = c.addTo(h); h.OverBudget > before {
			over = append(over, c)
		} else {
			within = append(within, c)
		}
	}
	for _, c := range order {
		c.release()
	}
	all := slices.Concat(within, over)
	slices.Reverse(all)
	return all
}

// spareInOrder offers the victims that are left when all go, and then each that can comes back.
func (n *nodeSearch) spareInOrder(order []*candidate) {
	// If the filters accept the outcome of sparing by arithmetic, they would have led to the same.
	if victims := n.spareByRoom(order); n.fits(victims) {
		n.offer(victims)
		return
	}
	if n.fits(order) {
		n.offer(n.spareByFilters(order))
		return
	}
	for i, c := range order {
		if rest := without(order, i); n.mayAnchor(c) && n.fits(rest) {
			n.offer(n.spareByFilters(rest))
			return
		}
	}
}

func (n *nodeSearch) spareByRoom(order []*candidate) (victims []*candidate) {
	need := n.need
	for _, c := range order {
		n.take(&need, c, 1)
	}
	for _, c := range order {
		if n.take(&need, c, -1); c.forced || !met(&need, n.dimensions) {
			n.take(&need, c, 1)
			victims = append(victims, c)
		}
	}
	return victims
}

// spareByFilters spares, in order, each of a sufficient set of victims that it can.
func (n *nodeSearch) spareByFilters(victims []*candidate) []*candidate {
	for i := 0; i < len(victims); {
		if rest := without(victims, i); n.fits(rest) {
			victims = rest
		} else {
			i++
		}
	}
	return victims
}
