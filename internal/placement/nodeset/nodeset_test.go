package nodeset

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

func someOf(r *rand.Rand, size int) Set {
	s, oneIn := None(size), 1+r.IntN(8)
	for position := range size {
		s.Put(position, r.IntN(oneIn) == 0)
	}
	return s
}

func where(size int, test func(int) bool) (positions []int) {
	for position := range size {
		if test(position) {
			positions = append(positions, position)
		}
	}
	return positions
}

func TestSetsAgreeWithTheirMembers(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for size := range 200 {
		a, b := someOf(r, size), someOf(r, size)
		both := where(size, func(p int) bool { return a.Has(p) && b.Has(p) })
		require.Equal(t, both, slices.Collect(a.And(b).Positions()))
		require.Equal(t, len(both) > 0, a.Meets(b))
		require.Equal(t, where(size, func(p int) bool { return a.Has(p) && !b.Has(p) }), slices.Collect(a.Without(b).Positions()))
		require.Equal(t, size, All(size).Len())
		for n, position := range both {
			require.Equal(t, position, a.And(b).Nth(n))
		}
		smaller := r.IntN(size + 1)
		require.Equal(t, where(smaller, a.Has), slices.Collect(a.Clone().Resized(smaller).Resized(size).Positions()))
	}
}

func TestBestHasAllTheHighestTotals(t *testing.T) {
	const size = 200
	r, scores, plain := rand.New(rand.NewPCG(1, 2)), Scores{}, make([]int, size)
	scores.Grow(size / 2)
	scores.Grow(size)
	for range 2000 {
		position := r.IntN(size)
		plain[position] = r.IntN(8)
		scores.Put(position, plain[position])

		nodes, step := someOf(r, size), 1+r.IntN(4)
		first, second := func(p int) int { return p % step }, func(p int) int { return p / 90 }
		total, most := func(p int) int { return plain[p] + first(p) + 2*second(p) }, math.MinInt
		for p := range nodes.Positions() {
			most = max(most, total(p))
		}
		best := scores.Best(Split(nodes, first).Plus(Split(All(size), second), 2))
		require.Equal(t, where(size, func(p int) bool { return nodes.Has(p) && total(p) == most }), slices.Collect(best.Positions()))
	}
}

func TestAListTellsEveryReaderWhatHasChanged(t *testing.T) {
	type reader struct {
		version Version
		infos   []fwk.NodeInfo
	}
	r, list, readers, present := rand.New(rand.NewPCG(1, 2)), List{}, make([]reader, 8), map[string]fwk.NodeInfo{}
	for step := range 20_000 {
		node := &v1.Node{}
		node.Name = fmt.Sprint(r.IntN(130))
		switch info := framework.NewNodeInfo(); {
		case step%5000 == 4999:
			list.Reset(slices.Clone(list.Infos()))
		case r.IntN(2) == 0:
			list.Remove(node.Name)
			delete(present, node.Name)
		default:
			if r.IntN(2) == 0 {
				node.Spec.Taints = []v1.Taint{{Effect: v1.TaintEffectPreferNoSchedule}}
			}
			info.SetNode(node)
			list.Put(info)
			present[node.Name] = info
		}
		require.Len(t, present, list.Len())
		require.LessOrEqual(t, len(list.log), 4*130)

		// The last readers fall behind the log.
		i := r.IntN(len(readers))
		if r.IntN(1+i*i*i) > 0 {
			continue
		}
		changed, seen := list.ChangedSince(readers[i].version), readers[i].infos
		for position, info := range list.Infos() {
			at, _ := list.Position(info.Node().Name)
			require.True(t, at == position && present[info.Node().Name] == info)
			require.True(t, changed.Has(position) || position < len(seen) && seen[position] == info)
			require.Equal(t, len(info.Node().Spec.Taints) > 0, list.Disfavoured().Has(position))
		}
		readers[i] = reader{list.Version(), slices.Clone(list.Infos())}
		require.True(t, list.ChangedSince(list.Version()).Empty())
	}
}
