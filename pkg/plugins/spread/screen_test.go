package spread

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

func TestScreen(t *testing.T) {
	for _, tc := range []struct {
		name  string
		nodes []*v1.Node
		want  []string
	}{
		{"refuses the worse tiers", []*v1.Node{sk.Node("a", "A"), sk.Node("b", "B"), sk.Node("c", "C")}, []string{"a", "b"}},
		{"spares the best tier that has room", []*v1.Node{sk.Node("a", "A"), sk.Node("b", "B"), sk.Node("c", "C", sk.RoomFor(0))}, []string{"a"}},
		{"leaves a failing cycle its true reasons", []*v1.Node{sk.Node("a", "A", sk.RoomFor(2)), sk.Node("b", "B", sk.RoomFor(1)), sk.Node("c", "C", sk.RoomFor(0))}, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, "{}")
			w.addNodes(tc.nodes...)
			w.place("a a b")
			pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Soft))
			cs := w.begin(pod)
			screen := Screen(cs)
			refused := func() (names []string) {
				for _, n := range tc.nodes {
					if screen(w.nodeInfo(n.Name)) != nil {
						names = append(names, n.Name)
					}
				}
				return names
			}
			assert.Empty(t, refused(), "before Filter has searched")
			feasible := w.feasible(cs, pod)
			assert.Equal(t, tc.want, refused())
			for _, name := range feasible {
				assert.NotContains(t, refused(), name)
			}
			require.Nil(t, Screen(HardOnly(cs)))
		})
	}
}
