package upstream

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	stockpreemption "k8s.io/kubernetes/pkg/scheduler/framework/preemption"
)

// Evictor evicts victims that somebody else has chosen through DefaultPreemption's executor, which
// brings asynchronous eviction, the DisruptionTarget condition and the Preempted event.
type Evictor struct {
	*defaultpreemption.DefaultPreemption
	plugin string
}

// Eviction is the executor's eviction of one victim.
type Eviction struct {
	Victim    *v1.Pod
	Preemptor stockpreemption.ExecutorPreemptor
	// OverBudget is the number of the preemptor's victims that a disruption budget does not allow.
	OverBudget int
	// Do evicts the victim, and no other pod of its name.
	Do func() (Outcome, error)
}

// Outcome is what became of a victim.
type Outcome int

const (
	// AlreadyGone victims had been deleted by somebody else.
	AlreadyGone Outcome = iota
	// Deleted victims are terminating.
	Deleted
	// TurnedBack victims were still waiting to be bound, and are back in the queue.
	TurnedBack
)

// NewEvictor returns an Evictor that acts in the name of plugin, and has each Eviction go through supervise.
func NewEvictor(ctx context.Context, handle fwk.Handle, plugin string, supervise func(Eviction) (Outcome, error)) (*Evictor, error) {
	stock, err := defaultpreemption.New(ctx, &config.DefaultPreemptionArgs{MinCandidateNodesAbsolute: 1}, executorHandle{handle}, Features())
	if err != nil {
		return nil, err
	}
	preemptPod, stop := stock.Executor.PreemptPod, ctx.Done()
	stock.Executor.PreemptPod = func(ctx context.Context, c stockpreemption.Candidate, preemptor stockpreemption.ExecutorPreemptor, victim *v1.Pod, _ string) (bool, error) {
		outcome, err := supervise(Eviction{Victim: victim, Preemptor: preemptor, OverBudget: int(c.Victims().NumPDBViolations), Do: func() (Outcome, error) {
			t := &target{uid: victim.UID, stop: stop}
			switch inMemory, err := preemptPod(context.WithValue(ctx, targetKey{}, t), c, preemptor, victim, plugin); {
			case inMemory:
				return TurnedBack, err
			case t.deleted:
				return Deleted, err
			default:
				return AlreadyGone, err
			}
		}})
		return outcome == TurnedBack, err
	}
	return &Evictor{stock, plugin}, nil
}

// Evict evicts victims from a node for pod. The executor can only be reached through an Evaluator, so
// one is shown just that node and told the answer.
func (e *Evictor) Evict(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string, victims []*v1.Pod, overBudget int) *fwk.Status {
	// The executor leaves the last victim alone if another fails, so the most important goes last.
	victims = slices.Clone(victims)
	slices.SortStableFunc(victims, func(a, b *v1.Pod) int {
		return cmp.Compare(corev1helpers.PodPriority(a), corev1helpers.PodPriority(b))
	})
	evaluator, answer := *e.Evaluator, decided{e.DefaultPreemption, node, victims, overBudget}
	evaluator.PluginName, evaluator.Interface = e.plugin, answer
	_, status := evaluator.Preempt(ctx, state, pod, answer)
	return status
}

// decided is both the plugin and the filter results that the Evaluator asks.
type decided struct {
	stockpreemption.Interface
	node       string
	victims    []*v1.Pod
	overBudget int
}

func (decided) Get(string) *fwk.Status { return nil }

func (d decided) NodesForStatusCode(nodes fwk.NodeInfoLister, _ fwk.Code) ([]fwk.NodeInfo, error) {
	node, err := nodes.Get(d.node)
	return []fwk.NodeInfo{node}, err
}

func (decided) PodEligibleToPreemptOthers(context.Context, *v1.Pod, *fwk.Status) (bool, string) {
	return true, ""
}

func (d decided) SelectVictimsOnNode(context.Context, fwk.CycleState, *v1.Pod, fwk.NodeInfo, []*stockpreemption.DomainVictim, []*policyv1.PodDisruptionBudget) ([]*v1.Pod, int, *fwk.Status) {
	return d.victims, d.overBudget, nil
}
