package model

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/disruption"
	"evenkeel.dev/evenkeel/internal/phrase"
)

const budgetKind = "PodDisruptionBudget"

// budget is a PodDisruptionBudget with the counts of its pods.
type budget struct {
	pdb *policyv1.PodDisruptionBudget
	// healthy counts the pods that are ready, and pods has all of each workload.
	healthy int
	pods    map[*Workload]int
}

type budgets struct {
	byKey map[adopt.Key]*budget
	// index has the selectors of linked, which is in the order of their names.
	index  disruption.Index
	linked []*budget
	// unlinked is set if a selector has come, gone or changed since link.
	unlinked bool
	// stale are the budgets whose status the plugins have yet to see.
	stale map[*budget]bool
}

func newBudgets() budgets {
	return budgets{byKey: map[adopt.Key]*budget{}, stale: map[*budget]bool{}}
}

// follow takes a budget's new version, or nil.
func (all *budgets) follow(key adopt.Key, pdb *policyv1.PodDisruptionBudget) {
	b := all.byKey[key]
	if b != nil && pdb != nil && equality.Semantic.DeepEqual(b.pdb.Spec.Selector, pdb.Spec.Selector) {
		b.pdb, all.stale[b] = pdb, true
		return
	}
	all.unlinked = true
	delete(all.stale, b)
	delete(all.byKey, key)
	if pdb != nil {
		all.byKey[key] = &budget{pdb: pdb, pods: map[*Workload]int{}}
	}
}

// linkBudgets matches all pods with the budgets, if those have changed. Try cannot take that back.
func (c *Cluster) linkBudgets() {
	all := &c.budgets
	if !all.unlinked {
		return
	}
	pdbs := list[*policyv1.PodDisruptionBudget](c, budgetKind)
	all.unlinked, all.index, all.linked = false, disruption.NewIndex(pdbs), nil
	clear(all.stale)
	for _, pdb := range pdbs {
		b := all.byKey[adopt.Key{Kind: budgetKind, Namespace: pdb.Namespace, Name: pdb.Name}]
		all.linked, all.stale[b] = append(all.linked, b), true
		b.healthy = 0
		clear(b.pods)
	}
	for _, w := range c.workloads {
		for _, p := range w.Pods {
			p.budgets = all.selecting(p.Fresh)
			all.count(p, +1)
		}
	}
}

func (all *budgets) selecting(pod *v1.Pod) (found []*budget) {
	for _, i := range all.index.Selecting(pod.Namespace, pod.Labels) {
		found = append(found, all.linked[i])
	}
	return found
}

func (all *budgets) count(p *Pod, delta int) {
	if !p.exists {
		return
	}
	for _, b := range p.budgets {
		all.stale[b] = true
		if p.ready {
			b.healthy += delta
		}
		if b.pods[p.Workload] += delta; b.pods[p.Workload] == 0 {
			delete(b.pods, p.Workload)
		}
	}
}

// status returns what the disruption controller would write. ok is false if the budget needs the size of a
// controller that has no scale subresource, in which case it allows nothing.
func (b *budget) status() (status policyv1.PodDisruptionBudgetStatus, ok bool) {
	byScale, expected := disruption.NeedsScale(b.pdb), 0
	for w, pods := range b.pods {
		switch {
		case !byScale:
			expected += pods
		case w.Kind == "Job" || w.Kind == "DaemonSet":
			return status, false
		case w.Kind == "Pod":
		// Only the cluster can say whether an operator's kind has that subresource.
		case w.Object == nil && disruption.SyncFailed(b.pdb):
			return status, false
		default:
			expected += w.Replicas()
		}
	}
	// Validation has refused a value that is neither a number nor a percentage.
	desired, _ := disruption.DesiredHealthy(b.pdb, expected)
	if !byScale && b.pdb.Spec.MinAvailable == nil {
		expected = 0
	}
	status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: int32(b.healthy), DesiredHealthy: int32(desired), ExpectedPods: int32(expected)}
	if expected > 0 {
		status.DisruptionsAllowed = int32(max(0, b.healthy-desired))
	}
	return status, true
}

// publishBudgets shows preemption what the budgets allow now.
func (c *Cluster) publishBudgets() {
	for b := range c.budgets.stale {
		pdb := *b.pdb
		pdb.Status, _ = b.status()
		c.check(c.scheduler.Store(&pdb))
	}
	clear(c.budgets.stale)
}

// evictionRefusal returns why the Eviction API refuses to evict a bound pod, or nil.
func (p *Pod) evictionRefusal() *Cause {
	if len(p.budgets) == 0 || p.bound.Status.Phase == v1.PodPending {
		return nil
	}
	if len(p.budgets) > 1 {
		names := phrase.ListFunc(p.budgets, adopt.NamesInNote, func(b *budget) string { return b.pdb.Name })
		return &Cause{Obstacle: TwoBudgets, Message: "the Eviction API refuses a pod that has more than one budget: " + names}
	}
	pdb := p.budgets[0].pdb
	status, ok := p.budgets[0].status()
	cause := &Cause{Obstacle: Budget, Budget: pdb, Desired: int(status.DesiredHealthy)}
	switch alwaysAllow := ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow; {
	case status.DisruptionsAllowed > 0, !p.ready && (alwaysAllow || status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy):
		return nil
	case !ok || status.ExpectedPods == 0:
		cause.Obstacle, cause.Message = UnscaledBudget, fmt.Sprintf("budget %s cannot tell how many pods to expect, and so allows no eviction", pdb.Name)
	case !p.ready:
		cause.Obstacle = UnreadyUnderBudget
		fallthrough
	default:
		cause.Message = fmt.Sprintf("budget %s needs %s, and has %d", pdb.Name, phrase.Count(status.DesiredHealthy, "ready pod"), status.CurrentHealthy)
	}
	return cause
}
