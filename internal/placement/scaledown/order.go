// Package scaledown works out the order in which a ReplicaSet should lose its pods.
//
// Each pod has a rank: the number of replicas from which on it stays. Scaling down to n then leaves
// the pods of ranks 1 to n, so the order is right if every such prefix is as even as it can be.
package scaledown

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Unranked is the rank of a pod that has no deletion cost, or one above all of ours.
const Unranked int32 = 0

// Pod is a replica.
type Pod struct {
	// Node is nil if the node is gone.
	Node *v1.Node
	Rank int32
	// Fixed is set if somebody else chose the rank.
	Fixed bool
}

// Spread is a topology key over which the replicas should stay even.
type Spread struct {
	TopologyKey string
	// MaxSkew is 0 for a key that only breaks ties.
	MaxSkew int
	// Others has a node for each pod of another workload that counts too.
	Others []*v1.Node
}

// Arrange returns the rank that each pod should have. It gives rank after rank to the pod that
// passes the spreads' maxSkew least, taken in their order, and then to the one in the emptiest
// domains. A pod keeps its rank unless another is better for it, so that few have to be rewritten.
//
// For example, with ranks 1 to 4 on the nodes a, b, a, b, a new pod on c gets rank 3. The second pod
// on a moves to 5, and so is the first to go.
func Arrange(spreads []Spread, pods []Pod) []int32 {
	a := arrangement{pods: pods, ranks: make([]int32, len(pods))}
	for _, spread := range spreads {
		a.counts = append(a.counts, newDomainCounts(spread, pods))
	}
	fixed := map[int32][]int{}
	for i, pod := range pods {
		if pod.Fixed {
			fixed[pod.Rank] = append(fixed[pod.Rank], i)
		} else {
			a.waiting = append(a.waiting, i)
		}
		a.ranks[i] = pod.Rank
	}
	slices.SortStableFunc(a.waiting, func(i, j int) int { return cmp.Compare(pods[i].Rank, pods[j].Rank) })

	for _, i := range fixed[Unranked] {
		a.keep(i)
	}
	for rank := int32(1); len(a.waiting) > 0; rank++ {
		if len(fixed[rank]) == 0 {
			a.give(rank, a.best(rank))
			continue
		}
		// Fixed pods may share a rank, as a layer with one pod in each domain. Ours fill its gaps.
		for _, i := range fixed[rank] {
			a.keep(i)
		}
		for len(a.waiting) > 0 {
			next := a.best(rank)
			if !a.counts[0].behind(a.waiting[next]) {
				break
			}
			a.give(rank, next)
		}
	}
	return a.ranks
}

// arrangement is Arrange part of the way. It knows pods by their index.
type arrangement struct {
	pods  []Pod
	ranks []int32
	// waiting are the pods that have yet to get a rank, in the order of their present ones.
	waiting []int
	counts  []*domainCounts
}

func (a *arrangement) keep(pod int) {
	for _, c := range a.counts {
		c.add(c.domainOf[pod])
	}
}

func (a *arrangement) give(rank int32, place int) {
	pod := a.waiting[place]
	a.ranks[pod] = rank
	a.keep(pod)
	if place == 0 {
		a.waiting = a.waiting[1:]
	} else {
		a.waiting = slices.Delete(a.waiting, place, place+1)
	}
}

// best returns the place in waiting of the pod that should get the rank.
func (a *arrangement) best(rank int32) int {
	holder, held := slices.BinarySearchFunc(a.waiting, rank, func(pod int, rank int32) int { return cmp.Compare(a.pods[pod].Rank, rank) })
	if held && !slices.ContainsFunc(a.counts, func(c *domainCounts) bool { return c.aboveLeast(a.waiting[holder]) > 0 }) {
		return holder
	}
	// Of equals, first the rank's holder, then a pod that has to move anyway, and then the last one,
	// which leaves no gap behind.
	reluctance := func(pod int) int32 {
		switch present := a.pods[pod].Rank; {
		case present == rank:
			return 0
		case present < rank:
			return 1
		default:
			return math.MaxInt32 - present + 1
		}
	}
	best := 0
	for place, pod := range a.waiting {
		if order := a.compare(pod, a.waiting[best]); order < 0 || order == 0 && reluctance(pod) < reluctance(a.waiting[best]) {
			best = place
		}
	}
	return best
}

func (a *arrangement) compare(i, j int) int {
	for _, c := range a.counts {
		if order := cmp.Compare(c.excess(i), c.excess(j)); order != 0 {
			return order
		}
	}
	for _, c := range a.counts {
		if order := cmp.Compare(c.aboveLeast(i), c.aboveLeast(j)); order != 0 {
			return order
		}
	}
	return 0
}

// noDomain is the domain of a pod whose node is gone or lacks the topology key. Such pods go first.
const noDomain = -1

// domainCounts has the pods that stay in each domain of one spread. It knows only the domains that
// hold a pod now, since no order can fill the others.
type domainCounts struct {
	maxSkew int
	// domainOf is indexed by pod, and pods by domain.
	domainOf, pods []int
	least, most    int
	// atLeast is the number of domains that hold least.
	atLeast int
}

func newDomainCounts(spread Spread, pods []Pod) *domainCounts {
	ids := map[string]int{}
	domainOf := func(node *v1.Node) int {
		if node == nil {
			return noDomain
		}
		name, labelled := node.Labels[spread.TopologyKey]
		if !labelled {
			return noDomain
		}
		if _, known := ids[name]; !known {
			ids[name] = len(ids)
		}
		return ids[name]
	}
	c := &domainCounts{maxSkew: spread.MaxSkew, domainOf: make([]int, len(pods))}
	for i, pod := range pods {
		c.domainOf[i] = domainOf(pod.Node)
	}
	others := make([]int, len(spread.Others))
	for i, node := range spread.Others {
		others[i] = domainOf(node)
	}
	c.pods, c.atLeast = make([]int, len(ids)), len(ids)
	for _, domain := range others {
		c.add(domain)
	}
	return c
}

func (c *domainCounts) add(domain int) {
	if domain == noDomain {
		return
	}
	c.pods[domain]++
	c.most = max(c.most, c.pods[domain])
	if c.pods[domain] != c.least+1 {
		return
	}
	if c.atLeast--; c.atLeast > 0 {
		return
	}
	c.least++
	for _, pods := range c.pods {
		if pods == c.least {
			c.atLeast++
		}
	}
}

// aboveLeast is how many more pods the pod's domain holds than the emptiest one.
func (c *domainCounts) aboveLeast(pod int) int {
	switch domain := c.domainOf[pod]; {
	case len(c.pods) == 0:
		return 0
	case domain == noDomain:
		return math.MaxInt32
	default:
		return c.pods[domain] - c.least
	}
}

// excess is the number of pods by which the pod would pass maxSkew.
func (c *domainCounts) excess(pod int) int {
	if c.maxSkew == 0 {
		return 0
	}
	return max(0, c.aboveLeast(pod)+1-c.maxSkew)
}

// behind reports whether the pod's domain holds fewer pods than the fullest one.
func (c *domainCounts) behind(pod int) bool { return c.aboveLeast(pod) < c.most-c.least }
