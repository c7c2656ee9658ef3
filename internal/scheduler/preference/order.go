package preference

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/lru"

	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
	"evenkeel.dev/evenkeel/internal/scheduler/shared"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

const (
	// startStride moves a search's first node on from cycle to cycle, so that a run of full nodes is
	// not walked every time. It is prime, so that the start comes round to every node.
	startStride = 7919
	// maxFailedCycles is the number of cycles that may fail although the search had found a node,
	// before the pod goes without tiers. One can be a race; more mean that something which the search
	// cannot see refuses that node.
	maxFailedCycles = 2
)

// Order is the order of preference as one plugin uses it. The plugin calls Add in PreFilter,
// Filter in Filter, Suspend in RemovePod, PostFilter in PostFilter and Log in Reserve.
type Order struct {
	handle fwk.Handle
	plugin string
	memory *memory

	namespaces          corelisters.NamespaceLister
	comparisonOperators bool
}

// memory is what outlasts a cycle, for all plugins and profiles. Only one cycle uses it at a time.
type memory struct {
	start int
	// failedCycles counts, by pod UID, the cycles that failed although the search had found a node.
	failedCycles *lru.Cache
	// matches has a []nodeMatches for each recent termID.
	matches *lru.Cache
}

// NewOrder is for the factory of the named plugin.
func NewOrder(ctx context.Context, handle fwk.Handle, plugin string) (Order, error) {
	m, err := shared.Get(ctx, handle, func() (*memory, error) {
		return &memory{failedCycles: lru.New(1024), matches: lru.New(maxTerms)}, nil
	})
	if err != nil {
		return Order{}, err
	}
	return Order{
		handle: handle, plugin: plugin, memory: m, namespaces: handle.SharedInformerFactory().Core().V1().Namespaces().Lister(),
		comparisonOperators: upstream.Features().EnableTaintTolerationComparisonOperators,
	}, nil
}

// Applies reports whether the cycle may have tiers. A pod group's may not, since the best node can
// lie outside the group's placement. A plugin that can also score should then do that.
func (o Order) Applies(cs fwk.CycleState, pod *v1.Pod) bool {
	return !cs.IsPodGroupSchedulingCycle() && o.failedCycles(pod) < maxFailedCycles
}

func (o Order) failedCycles(pod *v1.Pod) int {
	value, _ := o.memory.failedCycles.Get(pod.UID)
	failed, _ := value.(int)
	return failed
}

// Add gives the cycle a tier. The other arguments are PreFilter's. A guess brings guards in the
// plugin's name, so its Filter has to call Filter also for the nodes that meet the guess.
func (o Order) Add(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo, t Tier) {
	s := stateOf(cs)
	if s == nil {
		o.memory.start += startStride
		s = &state{search: newSearch(ctx, o.handle, cs, pod, nodes, o.memory.start)}
		cs.Write(stateKey, s)
	}
	added := []Tier{t}
	if t.IsGuess() && !slices.ContainsFunc(s.search.tiers, tier.IsGuess) {
		added = append(added, o.statedGuards(ctx, cs, pod, nodes)...)
	}
	for _, t := range added {
		s.search.tiers = append(s.search.tiers, tier{Tier: t, plugin: o.plugin, refusal: &refusal.Refusal{Kind: refusal.Tier, Subject: t.Name, Message: t.Reason}})
	}
	slices.SortStableFunc(s.search.tiers, func(a, b tier) int { return cmp.Compare(a.Level, b.Level) })
}

// PostFilter catches a cycle that failed although the search had found a node: nominations, volumes
// and devices can change within a cycle. Other nodes were refused for that one's sake, so the pod is
// retried, and the status stops preemption. It is nil for any other failure.
func (o Order) PostFilter(ctx context.Context, cs fwk.CycleState, pod *v1.Pod) *fwk.Status {
	if best := bestOf(cs); best == nil || best.displacing {
		return nil
	}
	o.memory.failedCycles.Add(pod.UID, o.failedCycles(pod)+1)
	o.handle.Activate(klog.FromContext(ctx), map[string]*v1.Pod{string(pod.UID): pod})
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the most preferred node became unavailable; retrying")
}
