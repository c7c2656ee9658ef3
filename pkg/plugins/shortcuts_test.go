package plugins

import (
	"context"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// batchingProfile hints at the best stored node.
type batchingProfile struct {
	framework.Framework
	stored framework.SortedScoredNodes
}

func (p *batchingProfile) StoreScheduleResults(_ context.Context, _ fwk.PodSignature, hinted, chosen string, others framework.SortedScoredNodes, _ int64) {
	if hinted != chosen {
		p.stored = others
	}
}

func (p *batchingProfile) GetNodeHint(context.Context, *v1.Pod, fwk.PodSignature, fwk.CycleState, int64) string {
	return p.stored.Pop().Name
}

func TestAShortlistHintsAsTheWholeBatchWouldAndThenEnds(t *testing.T) {
	const nodes = 200
	for name, tc := range map[string]struct {
		constrained bool
		kept, hints int
	}{
		"plain pods":             {false, shortlistLength, shortlistLength},
		"pods with a constraint": {true, nodes, 100},
	} {
		t.Run(name, func(t *testing.T) {
			var scores []fwk.NodePluginScores
			for _, rank := range rand.New(rand.NewPCG(1, 2)).Perm(nodes) {
				scores = append(scores, fwk.NodePluginScores{Name: strconv.Itoa(rank), TotalScore: int64(nodes - rank)})
			}
			profile, signature := &batchingProfile{}, fwk.PodSignature("same")
			s := &search{Framework: profile, batch: &batch{}, constrained: tc.constrained}
			s.StoreScheduleResults(t.Context(), signature, "", "first", framework.NewSortedScoredNodes(scores), 0)
			require.Equal(t, tc.kept, profile.stored.Len())

			hints := 0
			for ; hints < 100; hints++ {
				hint := s.GetNodeHint(t.Context(), &v1.Pod{}, signature, framework.NewCycleState(), 0)
				if hint == "" {
					break
				}
				require.Equal(t, strconv.Itoa(hints), hint)
				s.StoreScheduleResults(t.Context(), signature, hint, hint, nil, 0)
			}
			require.Equal(t, tc.hints, hints)
		})
	}
}
