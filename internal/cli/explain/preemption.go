package explain

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/harm"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
)

// maxUnblockTrials is how many allowances, or priorities, are tried for a pod that cannot preempt.
const maxUnblockTrials = 8

func (a *attempt) preemption() *Preemption {
	d, err := a.Preempt()
	if err != nil {
		// The scheduler would get the same error. It is reported, and the filters' verdict still holds.
		d = &preemption.Decision{Message: "the plugin fails: " + err.Error()}
	}
	p := &Preemption{
		Plugin: a.profile.Preempter(), Message: d.Message, Node: d.Node, Victims: []Victim{},
		Budgets: d.Budgets, PriorityClasses: d.PriorityClasses,
	}
	for _, pod := range d.Victims {
		p.Victims = append(p.Victims, Victim{Pod: nameOf(pod), Priority: corev1helpers.PodPriority(pod), Placeholder: harm.IsPlaceholder(pod)})
	}
	slices.SortFunc(p.Victims, func(a, b Victim) int { return cmp.Compare(a.Pod, b.Pod) })
	for _, pod := range d.Leaving {
		p.Leaving = append(p.Leaving, nameOf(pod))
	}
	slices.Sort(p.Leaving)

	for _, budget := range a.budgets(d.Budgets) {
		p.Obstacles = append(p.Obstacles, describeBudget(budget, int32(d.Debits[nameOf(budget)])))
	}
	own := corev1helpers.PodPriority(a.Pod)
	if priorities := a.prioritiesInTheWay(); d.Node == "" && len(priorities) > 0 && priorities[0] >= own {
		p.Obstacles = append(p.Obstacles, fmt.Sprintf("no pod in its way has a lower priority: its own is %d, and theirs is at least %d", own, priorities[0]))
	}
	return p
}

func (j *judge) budgets(names []string) []*policyv1.PodDisruptionBudget {
	var budgets []*policyv1.PodDisruptionBudget
	for _, budget := range j.cluster.Budgets {
		if slices.Contains(names, nameOf(budget)) {
			budgets = append(budgets, budget)
		}
	}
	return budgets
}

// describeBudget gives the numbers of a budget, less debit: the evictions that the plugin counts and its status does not.
func describeBudget(budget *policyv1.PodDisruptionBudget, debit int32) string {
	status := &budget.Status
	if status.ObservedGeneration != 0 && status.ObservedGeneration < budget.Generation {
		return fmt.Sprintf("PodDisruptionBudget %s allows nothing until its controller has seen its new spec", nameOf(budget))
	}
	if debit > 0 {
		return fmt.Sprintf("PodDisruptionBudget %s allows %s: its status says %d, and does not reflect %s yet",
			nameOf(budget), phrase.Count(max(0, status.DisruptionsAllowed-debit), "disruption"), status.DisruptionsAllowed, phrase.Count(debit, "eviction"))
	}
	return fmt.Sprintf("PodDisruptionBudget %s allows %s: it counts %s, and needs %d",
		nameOf(budget), phrase.Count(status.DisruptionsAllowed, "disruption"), phrase.Count(status.CurrentHealthy, "healthy pod"), status.DesiredHealthy)
}

// prioritiesInTheWay returns, in order, the priorities of the pods on nodes where evictions could help.
func (a *attempt) prioritiesInTheWay() []int32 {
	priorities := sets.New[int32]()
	for _, node := range a.scheduler.Nodes() {
		if a.Refusal(node).Code() != fwk.Unschedulable {
			continue
		}
		for _, info := range node.GetPods() {
			priorities.Insert(corev1helpers.PodPriority(info.GetPod()))
		}
	}
	return sets.List(priorities)
}

// whatIf is a change to the pod or to disruption budgets after which the pod might preempt.
type whatIf struct {
	text    string
	pod     *v1.Pod
	budgets []*policyv1.PodDisruptionBudget
}

// unblock looks for the least change with which the preemption plugin finds a node.
func (j *judge) unblock(p *Preemption) error {
	if p.Plugin == "" {
		return nil
	}
	for _, s := range j.whatIfs(p) {
		err := j.scheduler.Suppose(offline.Change{Budgets: s.budgets}, func() error {
			if d, err := j.profile.Begin(j.ctx, s.pod).Preempt(); err == nil && len(d.Victims) > 0 {
				p.Unblock = fmt.Sprintf("%s, it would evict %s on node %s", s.text, somePods(d.Victims), d.Node)
			}
			return j.ctx.Err()
		})
		if err != nil || p.Unblock != "" {
			return err
		}
	}
	return nil
}

func (j *judge) whatIfs(p *Preemption) []whatIf {
	if policy := j.pod.Spec.PreemptionPolicy; policy != nil && *policy == v1.PreemptNever {
		pod := j.pod.DeepCopy()
		pod.Spec.PreemptionPolicy = nil
		return []whatIf{{text: "with preemptionPolicy PreemptLowerPriority", pod: pod}}
	}
	var all []whatIf
	budgets := j.budgets(p.Budgets)
	for more := 1; more <= maxUnblockTrials && len(budgets) > 0; more++ {
		for _, budget := range budgets[:min(len(budgets), fewNames)] {
			all = append(all, j.allowing(more, budget))
		}
		if len(budgets) > 1 {
			all = append(all, j.allowing(more, budgets...))
		}
	}
	own, tried := corev1helpers.PodPriority(j.pod), 0
	for _, priority := range j.newAttempt(j.pod).prioritiesInTheWay() {
		if priority >= own && priority < scheduling.HighestUserDefinablePriority && tried < maxUnblockTrials {
			pod := j.pod.DeepCopy()
			pod.Spec.Priority = new(priority + 1)
			all, tried = append(all, whatIf{text: fmt.Sprintf("with a priority above %d", priority), pod: pod}), tried+1
		}
	}
	return all
}

func (j *judge) allowing(more int, budgets ...*policyv1.PodDisruptionBudget) whatIf {
	s := whatIf{pod: j.pod}
	var names []string
	for _, budget := range budgets {
		budget = budget.DeepCopy()
		budget.Status.DisruptionsAllowed += int32(more)
		budget.Status.ObservedGeneration = budget.Generation
		s.budgets, names = append(s.budgets, budget), append(names, nameOf(budget))
	}
	s.text = fmt.Sprintf("if PodDisruptionBudget %s allowed %d more %s", phrase.List(names, fewNames), more, phrase.Plural(more, "disruption"))
	return s
}
