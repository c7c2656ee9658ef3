package skew

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

// The nodes stay as they are, so that the counts last and byPods has to follow the pods.
func TestSetsAnswerAsEachNodeWould(t *testing.T) {
	const size = 70
	followed := 0
	for seed := range 20 {
		c, planner := &churn{cluster: newCluster(t), Dice: sk.NewDice(seed)}, Planner{Resolver: resolver}
		for i := range size {
			c.addNodes(c.Node(fmt.Sprint("n", i)))
		}
		pod := c.Pod()
		pod.Spec.TopologySpreadConstraints = append(c.Constraints(sk.Soft, nil, sk.Honor, sk.Ignore), c.Constraints(sk.Hard, nil, sk.Ignore)...)
		constraints, err := resolver.Constraints(pod)
		require.NoError(t, err)
		anyNode := func() string { return fmt.Sprint("n", c.IntN(size)) }
		for step := range 40 {
			for range 6 {
				c.bound = append(c.bound, c.bind(c.Pod(), anyNode()))
			}
			for range 2 {
				require.NoError(t, c.cache.RemovePod(c.logger, c.take(&c.bound)))
			}
			list := c.listOf(c.nodes())
			plan := planner.Plan(c.logger, Request{Pod: pod, Constraints: constraints, List: list, Enforce: true})
			plan.Expect([]Nomination{{c.Pod(), anyNode()}, {c.Pod(), anyNode()}}[:c.IntN(3)])

			some, scores := nodeset.None(size), fwk.NodeScoreList{}
			nodeAt := func(position int) *v1.Node { return list.Infos()[position].Node() }
			for position := range size {
				if some.Put(position, !c.OneIn(3)); some.Has(position) {
					scores = append(scores, fwk.NodeScore{Name: nodeAt(position).Name})
				}
			}
			at, allowed := fmt.Sprintf("seed %d, step %d", seed, step), plan.Allowed(some)
			for position := range size {
				require.Equal(t, some.Has(position) && plan.Check(nodeAt(position), false) <= Allowed, allowed.Has(position), at)
			}
			for _, p := range plan.Preferences() {
				require.Equal(t, nodeset.Split(some, func(position int) int { return p.Excess(nodeAt(position)) }), p.Split(some), at)
			}
			plan.Score(scores)
			next := -1
			require.Equal(t, nodeset.Split(some, func(int) int { next++; return int(scores[next].Score) }), plan.SplitByScore(some), at)
			for _, term := range plan.scored {
				followed += len(term.counts.byPods)
			}
		}
	}
	assert.Positive(t, followed)
}
