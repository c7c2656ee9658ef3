package scaledown

import (
	"cmp"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const zone, host = "zone", "host"

// node is in the zone that its name begins with.
func node(name string) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{zone: name[:1], host: name}}}
}

// parse reads pods written as node:rank. A rank that ends in ! is fixed, and the node - is gone.
func parse(text string) (pods []Pod) {
	for field := range strings.FieldsSeq(text) {
		name, rank, _ := strings.Cut(field, ":")
		rank, fixed := strings.CutSuffix(rank, "!")
		value, _ := strconv.Atoi(rank)
		pod := Pod{Node: node(name), Rank: int32(value), Fixed: fixed}
		if name == "-" {
			pod.Node = nil
		}
		pods = append(pods, pod)
	}
	return pods
}

func TestArrange(t *testing.T) {
	byZone, byHost, thenHost := Spread{TopologyKey: zone, MaxSkew: 1}, Spread{TopologyKey: host, MaxSkew: 1}, Spread{TopologyKey: host}
	for _, tc := range []struct {
		name    string
		spreads []Spread
		pods    string
		want    []int32
	}{
		{"keeps an even order", []Spread{byZone}, "b1:1 a1:2 a1:3 b1:4", []int32{1, 2, 3, 4}},
		{"puts a new pod last", []Spread{byZone}, "a1:1 b1:2 a1:0", []int32{1, 2, 3}},
		{"puts a new host's pod ahead", []Spread{byZone, byHost}, "a1:1 a2:2 a1:3 a2:4 a3:0", []int32{1, 2, 5, 4, 3}},
		{"fills a gap with the last pod", []Spread{byHost}, "a1:1 a2:3 a3:4 a4:5", []int32{1, 3, 4, 2}},
		{"thins out a host before the last of a zone's", []Spread{byZone, thenHost}, "a1:1 a1:2 a2:3", []int32{1, 3, 2}},
		{"lets a wide maxSkew give way", []Spread{{TopologyKey: zone, MaxSkew: 5}, byHost}, "a1:1 b1:2 a1:3 b2:4 b3:5", []int32{1, 2, 5, 4, 3}},
		{"counts a sibling's pods", []Spread{{TopologyKey: zone, MaxSkew: 1, Others: []*v1.Node{node("a1"), node("a1")}}}, "a1:1 b1:2 b1:3", []int32{3, 2, 1}},
		{"loses the pod of a lost node first", []Spread{byZone}, "-:1 a1:2 a1:3", []int32{3, 2, 1}},
		{"counts a pod that its user keeps", []Spread{byZone}, "a1:0! a1:1 b1:2", []int32{0, 2, 1}},
		{"stays ahead of a pod that its user loses first", []Spread{byZone}, "a1:500! a1:0 b1:0", []int32{500, 1, 2}},
		{"fills the gap in a layer of fixed ranks", []Spread{byZone}, "b1:1! c1:1! a1:2! b1:2! c1:2! a1:0 b1:0", []int32{1, 1, 2, 2, 2, 1, 3}},
	} {
		t.Run(tc.name, func(t *testing.T) { assert.Equal(t, tc.want, Arrange(tc.spreads, parse(tc.pods))) })
	}
}

// skews measures the pods in a bit set, over the domains of all pods.
func skews(spreads []Spread, pods []Pod, kept uint) []int {
	var all []int
	for _, spread := range spreads {
		counts := map[string]int{}
		for i, pod := range pods {
			counts[pod.Node.Labels[spread.TopologyKey]] += int(kept >> i & 1)
		}
		least, most := len(pods), 0
		for _, count := range counts {
			least, most = min(least, count), max(most, count)
		}
		all = append(all, max(0, most-least-spread.MaxSkew))
	}
	return all
}

// No choice of pods, the controller's own included, does better at any size.
func TestEverySizeIsAsEvenAsBruteForce(t *testing.T) {
	for seed := range uint64(300) {
		dice := rand.New(rand.NewPCG(seed, 0))
		spreads := []Spread{{TopologyKey: zone, MaxSkew: 1}, {TopologyKey: host, MaxSkew: 1}}
		dice.Shuffle(2, func(i, j int) { spreads[i], spreads[j] = spreads[j], spreads[i] })
		pods := make([]Pod, 1+dice.IntN(9))
		for i := range pods {
			pods[i] = Pod{Node: node(fmt.Sprintf("%c%d", 'a'+dice.IntN(3), dice.IntN(3))), Rank: dice.Int32N(10)}
		}
		best := map[int][]int{}
		for kept := range uint(1) << len(pods) {
			if size, found := bits.OnesCount(kept), skews(spreads, pods, kept); best[size] == nil || slices.Compare(found, best[size]) < 0 {
				best[size] = found
			}
		}

		ranks, kept := Arrange(spreads, pods), uint(0)
		for size := 1; size <= len(pods); size++ {
			kept |= 1 << slices.Index(ranks, int32(size))
			require.Equal(t, best[size], skews(spreads, pods, kept), "seed %d, size %d", seed, size)
		}
	}
}

// Ranks are rewritten a few at a time, lowest first, with a new arrangement after each turn.
func TestRewritingEnds(t *testing.T) {
	spreads := []Spread{{TopologyKey: zone, MaxSkew: 1}, {TopologyKey: host}}
	for seed := range uint64(100) {
		dice := rand.New(rand.NewPCG(seed, 1))
		pods := make([]Pod, 40)
		for i := range pods {
			pods[i] = Pod{Node: node(fmt.Sprintf("%c%d", 'a'+dice.IntN(3), dice.IntN(5))), Rank: dice.Int32N(45), Fixed: dice.IntN(10) == 0}
		}
		for writes := 0; ; writes++ {
			ranks, lowest := Arrange(spreads, pods), -1
			for i, rank := range ranks {
				if rank != pods[i].Rank && (lowest < 0 || cmp.Less(rank, ranks[lowest])) {
					lowest = i
				}
			}
			if lowest < 0 {
				break
			}
			require.False(t, pods[lowest].Fixed, "seed %d", seed)
			require.Less(t, writes, len(pods), "seed %d: no pod is written twice", seed)
			pods[lowest].Rank = ranks[lowest]
		}
	}
}
