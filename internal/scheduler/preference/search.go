package preference

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/rank"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// best is the best rank at which some node takes the pod.
type best struct {
	excess rank.Excess
	// displacing is set if no node of that rank takes the pod until a placeholder has left. excess
	// then covers only the promised tiers.
	displacing bool
	// refused has every node that ranks better, and some others.
	refused []refusedNode
	// vetoed are the nodes that pass the filters and not the extenders.
	vetoed sets.Set[string]
}

type refusedNode struct {
	node   fwk.NodeInfo
	status *fwk.Status
}

var byExtender = &refusal.Refusal{Kind: refusal.Extender}

const noDecider = math.MaxInt32

// search finds the best of one cycle.
type search struct {
	handle fwk.Handle
	logger klog.Logger
	pod    *v1.Pod
	nodes  []fwk.NodeInfo
	tiers  tiers
	// extenders are those that will filter this pod.
	extenders []fwk.Extender

	// run searches once, whichever Filter call needs it first. It returns nil if no node takes the pod.
	run func() *best
	// found is what run returned, once it has.
	found atomic.Pointer[best]
	// fitsElsewhere is set before the Displacer is first asked.
	fitsElsewhere atomic.Bool
	// narrowedTo is the best rank that Narrow found, if it was called.
	narrowedTo rank.Excess

	// logsTiers and logsNodes are verbosity 3 and 5. With the first, decider is the index of the most
	// important tier that has ruled out a node.
	logsTiers, logsNodes bool
	decider              atomic.Int32
}

// newSearch keeps PreFilter's context and state. Filter's own context ends as soon as enough nodes
// are found, and its state may be a clone with nominated pods added.
func newSearch(ctx context.Context, handle fwk.Handle, root fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo, start int) *search {
	logger := klog.FromContext(ctx)
	s := &search{handle: handle, logger: logger, pod: pod, nodes: nodes, logsTiers: logger.V(3).Enabled(), logsNodes: logger.V(5).Enabled()}
	s.decider.Store(noDecider)
	for _, extender := range handle.Extenders() {
		if extender.IsFilter() && extender.IsInterested(pod) {
			s.extenders = append(s.extenders, extender)
		}
	}
	s.run = sync.OnceValue(func() *best {
		// The filters that the search runs include Filter, which must not search again.
		dryRun, b := HardOnly(root), &best{}
		if len(s.extenders) == 0 {
			s.walk(ctx, dryRun, start, b)
		} else {
			s.askExtenders(ctx, dryRun, b)
		}
		if b.excess == nil {
			return nil
		}
		s.displace(ctx, dryRun, b)
		for i := range s.tiers {
			if s.tiers[i].Guard {
				s.tiers[i].binds = sync.OnceValue(func() bool { return s.decidesAfter(ctx, dryRun, b, i) })
			}
		}
		s.found.Store(b)
		return b
	})
	return s
}

// improves reports whether the node ranks better than any so far.
func (s *search) improves(node *v1.Node, b *best) bool {
	if b.excess == nil {
		return true
	}
	order, _ := s.tiers.compare(node, b.excess)
	return order < 0
}

func (s *search) passesFilters(ctx context.Context, dryRun fwk.CycleState, node fwk.NodeInfo, b *best) bool {
	status := s.handle.RunFilterPluginsWithNominatedPods(ctx, dryRun, s.pod, node)
	if !status.IsSuccess() {
		b.refused = append(b.refused, refusedNode{node, status})
	}
	return status.IsSuccess()
}

// walk runs the filters only on nodes that would improve on the best so far, and stops at a node
// with no excess. As a rule that is one of the first few.
func (s *search) walk(ctx context.Context, dryRun fwk.CycleState, start int, b *best) {
	for i := range s.nodes {
		node := s.nodes[(start+i)%len(s.nodes)]
		if s.improves(node.Node(), b) && s.passesFilters(ctx, dryRun, node, b) {
			if b.excess = s.tiers.excess(node.Node()); b.excess.None() {
				return
			}
		}
	}
}

// askExtenders filters every node, and puts the feasible ones to each extender in one call. The
// framework asks extenders only about its sample, which they could otherwise refuse as a whole.
func (s *search) askExtenders(ctx context.Context, dryRun fwk.CycleState, b *best) {
	feasible := slices.DeleteFunc(slices.Clone(s.nodes), func(node fwk.NodeInfo) bool { return !s.passesFilters(ctx, dryRun, node, b) })
	passed := slices.Clone(feasible)
	for _, extender := range s.extenders {
		if len(passed) == 0 {
			return
		}
		if answer, _, _, err := extender.Filter(s.pod, passed); err == nil {
			passed = answer
		} else if !extender.IsIgnorable() {
			// With no best nothing is refused, and the framework meets the error itself.
			return
		}
	}
	accepted := sets.New[string]()
	for _, node := range passed {
		accepted.Insert(node.Node().Name)
	}
	b.vetoed = sets.New[string]()
	for _, node := range feasible {
		if name := node.Node().Name; !accepted.Has(name) {
			b.vetoed.Insert(name)
			b.refused = append(b.refused, refusedNode{node, byExtender.Status(fwk.UnschedulableAndUnresolvable)})
		} else if s.improves(node.Node(), b) {
			b.excess = s.tiers.excess(node.Node())
		}
	}
}

// decidesAfter reports whether the tiers after a guard rule out a feasible node that is as good as b up to
// the guard. The pod might have gone there, and must not go to a node that the guard likes less instead.
func (s *search) decidesAfter(ctx context.Context, dryRun fwk.CycleState, b *best, guard int) bool {
	return slices.ContainsFunc(s.nodes, func(info fwk.NodeInfo) bool {
		order, i := s.tiers.compare(info.Node(), b.excess)
		return order > 0 && i > guard && s.tiers.worseUnguarded(info.Node(), b.excess) >= 0 && !b.vetoed.Has(info.Node().Name) &&
			s.handle.RunFilterPluginsWithNominatedPods(ctx, dryRun, s.pod, info).IsSuccess()
	})
}

// rulesOut returns the tier by which the node ranks worse than b, or nil.
func (s *search) rulesOut(node *v1.Node, b *best) *tier {
	order, i := s.tiers[:len(b.excess)].compare(node, b.excess)
	if order <= 0 {
		return nil
	}
	if s.tiers[i].Guard {
		if later := s.tiers.worseUnguarded(node, b.excess); later >= 0 {
			i = later
		} else if !s.tiers[i].binds() {
			return nil
		}
	}
	t := &s.tiers[i]
	for s.logsTiers {
		if old := s.decider.Load(); old <= int32(i) || s.decider.CompareAndSwap(old, int32(i)) {
			break
		}
	}
	if s.logsNodes {
		s.logger.V(5).Info("A tier ruled out a node", "pod", klog.KObj(s.pod), "node", node.Name,
			"tier", t.Name, "detail", t.Detail, "excess", t.Excess(node), "best", b.excess[i])
	}
	return t
}
