package preemption

import (
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// A budget is a PodDisruptionBudget, with what the current search may spend of it.
type budget struct {
	pdb      *policyv1.PodDisruptionBudget
	selector labels.Selector

	reckoned  bool // whether debit and allowance are of this search
	debit     int  // our evictions that the status does not yet reflect
	allowance int
	taken     int // scratch: victims in the set under study
}

func (b *budget) name() string { return b.pdb.Namespace + "/" + b.pdb.Name }

// A budgetList holds the budgets of a namespace. It is replaced when they or their specs change,
// so that a resident can tell whether its matches still hold.
type budgetList struct{ budgets []*budget }

type budgets struct {
	byUID       map[types.UID]*budget
	byNamespace map[string]*budgetList
}

// refresh starts a new search with these budgets.
func (all *budgets) refresh(pdbs []*policyv1.PodDisruptionBudget) {
	byUID, byNamespace := make(map[types.UID]*budget, len(pdbs)), map[string]*budgetList{}
	changed := map[string]bool{}
	for _, pdb := range pdbs {
		b := all.byUID[pdb.UID]
		if b == nil || b.pdb.Generation != pdb.Generation {
			// As in policy/v1, {} selects the whole namespace and nil selects nothing. A selector
			// that does not parse guards nothing in the Eviction API either.
			selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
			if err != nil {
				selector = labels.Nothing()
			}
			b, changed[pdb.Namespace] = &budget{selector: selector}, true
		}
		b.pdb, b.reckoned = pdb, false
		byUID[pdb.UID] = b
		if byNamespace[pdb.Namespace] == nil {
			byNamespace[pdb.Namespace] = &budgetList{}
		}
		list := byNamespace[pdb.Namespace]
		list.budgets = append(list.budgets, b)
	}
	for namespace, list := range byNamespace {
		if old := all.byNamespace[namespace]; old != nil && !changed[namespace] && len(old.budgets) == len(list.budgets) {
			byNamespace[namespace] = old
		}
	}
	all.byUID, all.byNamespace = byUID, byNamespace
}

// selecting returns the budgets whose selector matches r.
func (all *budgets) selecting(r *resident) []*budget {
	if len(all.byUID) == 0 {
		return nil
	}
	pod := r.info.GetPod()
	if list := all.byNamespace[pod.Namespace]; list != r.budgetsOf {
		r.budgets, r.budgetsOf = nil, list
		if list != nil {
			for _, b := range list.budgets {
				if b.selector.Matches(labels.Set(pod.Labels)) {
					r.budgets = append(r.budgets, b)
				}
			}
		}
	}
	return r.budgets
}

// spentBy returns the budgets that evicting r would spend.
func (c *cluster) spentBy(r *resident, now time.Time) []*budget {
	if r.placeholder || r.starting {
		return nil
	}
	selecting := c.budgets.selecting(r)
	for _, b := range selecting {
		if !b.reckoned {
			b.debit = c.ledger.debit(b.pdb, now, func() int { return c.index.healthy(b) })
			b.allowance, b.reckoned = max(0, allowed(b.pdb)-b.debit), true
		}
	}
	if exempt := func(b *budget) bool { return !b.guards(r) }; slices.ContainsFunc(selecting, exempt) {
		return slices.DeleteFunc(slices.Clone(selecting), exempt)
	}
	return selecting
}

// allowed is what a budget's status allows. A status that was worked out for an earlier spec allows
// nothing.
func allowed(pdb *policyv1.PodDisruptionBudget) int {
	if observed := pdb.Status.ObservedGeneration; observed != 0 && observed < pdb.Generation {
		return 0
	}
	return int(pdb.Status.DisruptionsAllowed)
}

// guards reports whether evicting a started pod that b selects needs an allowance. The rules are
// those of the Eviction API.
func (b *budget) guards(r *resident) bool {
	if b.paidFor(r) {
		return false
	}
	return r.ready || !releasesUnready(b.pdb, b.debit)
}

// paidFor reports whether the Eviction API has already taken r out of the status.
func (b *budget) paidFor(r *resident) bool {
	if len(b.pdb.Status.DisruptedPods) == 0 {
		return false
	}
	pod := r.info.GetPod()
	at, disrupted := b.pdb.Status.DisruptedPods[pod.Name]
	return disrupted && !at.Before(&pod.CreationTimestamp)
}

func releasesUnready(pdb *policyv1.PodDisruptionBudget, debit int) bool {
	if ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget) == policyv1.AlwaysAllow {
		return true
	}
	return pdb.Status.DesiredHealthy > 0 && int(pdb.Status.CurrentHealthy)-debit >= int(pdb.Status.DesiredHealthy)
}

// healthy counts b's pods as the disruption controller will once it has seen our evictions.
func (x *index) healthy(b *budget) int {
	count := 0
	for _, s := range x.nodes {
		for i := range s.staying {
			r := &s.staying[i]
			if !r.ready {
				continue
			}
			if pod := r.info.GetPod(); pod.Namespace == b.pdb.Namespace && b.selector.Matches(labels.Set(pod.Labels)) && !b.paidFor(r) {
				count++
			}
		}
	}
	return count
}
