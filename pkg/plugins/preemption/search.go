package preemption

import (
	"container/heap"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/harm"
	"evenkeel.dev/evenkeel/internal/placement/nodeset"
)

// The limits of a search. They count work and not time, so that the outcome does not depend on the
// machine. A step looks at one victim set.
const (
	// exactCandidates is the number of candidates on a node up to which no set is left out.
	exactCandidates = 12
	// stepsPerNode is the limit for a node with more.
	stepsPerNode = 20_000
	// stepsPerSearch is the limit for all nodes together. Those that remain get a greedy search.
	stepsPerSearch    = 1_000_000
	stepsPerFilterRun = 10
	// maxDryRuns is the number of nodes put to the filters after which the best plan so far is taken.
	maxDryRuns = 1_000
	// maxBlameRuns is the number of nodes put to the filters only to say why there is no plan.
	maxBlameRuns = 100
)

// A plan is a way to make room on one node.
type plan struct {
	harm    Harm
	victims []candidate // by name
	leaving []departure
}

func newPlan(h Harm, victims []*candidate, leaving []departure) *plan {
	p := &plan{harm: h, leaving: leaving, victims: make([]candidate, len(victims))}
	for i, c := range victims {
		p.victims[i] = *c
	}
	slices.SortFunc(p.victims, func(a, b candidate) int { return byName(a.pod(), b.pod()) })
	return p
}

func (p *plan) compare(other *plan) int {
	if order := p.harm.Compare(&other.harm); order != 0 {
		return order
	}
	return slices.CompareFunc(p.victims, other.victims, func(a, b candidate) int { return byName(a.pod(), b.pod()) })
}

func (p *plan) evicts(c *candidate) bool {
	return slices.ContainsFunc(p.victims, func(v candidate) bool { return v.boundPod == c.boundPod })
}

func (p *plan) pods() []*v1.Pod {
	pods := make([]*v1.Pod, len(p.victims))
	for i := range p.victims {
		pods[i] = p.victims[i].pod()
	}
	return pods
}

// A search finds the least harmful plan over all nodes. It bounds the harm on each from its summary,
// takes a closer look at them in that order, and stops when the next bound is beaten.
type search struct {
	attempt *attempt
	nodes   []fwk.NodeInfo
	demand  *demand
	// statuses are the filters' refusals.
	statuses fwk.NodeToStatusReader
	// bounds has the nodes where victims might be enough.
	bounds []nodeBound
	// resolvable counts the nodes that were refused for a reason that evictions may remove.
	resolvable int
	// plans are the best so far, in order and on distinct nodes. There are at most keep of them.
	plans []*plan
	keep  int

	// steps, dryRuns and blameRuns count toward the limits, and limited is true once one was reached.
	steps, dryRuns, blameRuns int
	limited                   bool
	// refusedBy has, by plugin, a refusal in any dry run. hopeless has one of a node that was without
	// all its candidates.
	refusedBy, hopeless map[string]*fwk.Status
	// err is the last error of any node's dry run.
	err error
	// slab and supplies are memory that each node's search reuses.
	slab     []candidate
	supplies []supply
}

// newSearch bounds every node. The cluster's lock must be held for as long as the search is used.
func (a *attempt) newSearch(statuses fwk.NodeToStatusReader) (*search, error) {
	nodes, err := a.cluster.sync(a.handle.SnapshotSharedLister().NodeInfos(), a.now)
	if err != nil {
		return nil, err
	}
	s := &search{attempt: a, nodes: nodes, statuses: statuses, demand: newDemand(a.pod), hopeless: map[string]*fwk.Status{}, refusedBy: map[string]*fwk.Status{}}
	summaries, resolvable := a.cluster.index.nodes, nodeset.None(len(nodes))
	for i, sum := range summaries {
		if status := statuses.Get(sum.name); status.Code() == fwk.Unschedulable {
			s.demand.learn(status)
			resolvable.Put(i, true)
		}
	}
	s.resolvable = resolvable.Len()
	a.cluster.bounds = slices.Grow(a.cluster.bounds[:0], s.resolvable)

	s.bounds = a.cluster.bounds
	for index := range resolvable.Positions() {
		h := harm.None(summaries[index].name, a.skewAt(nodes[index].Node()))
		if a.displacing && h.Skew.Compare(a.skewLimit) > 0 {
			continue
		}
		if s.bound(summaries[index], nodes[index], &h) {
			s.bounds = append(s.bounds, nodeBound{harm: h, index: index})
		}
	}
	return s, nil
}

// best returns the least harmful plan that the extenders accept, or nil.
func (s *search) best() (*plan, error) {
	if !s.needsReview() {
		if plans := s.top(1, nil); len(plans) > 0 {
			return plans[0], nil
		}
		return nil, s.err
	}
	for tried := sets.New[string](); ; {
		plans := s.top(plansPerReview, tried)
		if len(plans) == 0 {
			return nil, s.err
		}
		if accepted, err := s.review(plans); accepted != nil || err != nil {
			return accepted, err
		}
		for _, p := range plans {
			tried.Insert(p.harm.Node)
		}
	}
}

// top returns the best plan of each of the count best nodes.
func (s *search) top(count int, except sets.Set[string]) []*plan {
	s.keep, s.plans = count, nil
	queue := make(boundHeap, 0, len(s.bounds))
	for i := range s.bounds {
		if !except.Has(s.bounds[i].harm.Node) {
			queue = append(queue, &s.bounds[i])
		}
	}
	heap.Init(&queue)
	for len(queue) > 0 && !s.beaten(&queue[0].harm) {
		if len(s.plans) > 0 && s.dryRuns >= maxDryRuns {
			s.limited = true
			break
		}
		next := queue[0]
		heap.Pop(&queue)
		p := s.newNodeSearch(next).run()
		if logger := klog.FromContext(s.attempt.ctx).V(5); logger.Enabled() {
			logger.Info("Searched a node for victims", "pod", klog.KObj(s.attempt.pod), "node", next.harm.Node, "lowerBound", next.harm, "bestSoFar", p != nil)
		}
		if p != nil {
			at, _ := slices.BinarySearchFunc(s.plans, p, (*plan).compare)
			s.plans = slices.Insert(s.plans, at, p)
			s.plans = s.plans[:min(count, len(s.plans))]
		}
	}
	return s.plans
}

func (s *search) beaten(h *Harm) bool {
	return len(s.plans) == s.keep && h.Compare(&s.plans[s.keep-1].harm) > 0
}

// stepsFor returns the limit for a node with this many candidates.
func (s *search) stepsFor(candidates int) int {
	switch {
	case s.steps >= stepsPerSearch:
		return 2 * (candidates + stepsPerFilterRun)
	case candidates <= exactCandidates:
		return math.MaxInt32 / 2
	default:
		return stepsPerNode
	}
}
