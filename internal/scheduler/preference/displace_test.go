package preference

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"evenkeel.dev/evenkeel/internal/placement/rank"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

type displaceAnywhere struct{}

func (displaceAnywhere) CanDisplace(context.Context, fwk.CycleState, *v1.Pod, fwk.NodeInfo) bool {
	return true
}

func TestNobodyIsDisplacedWhileABetterNodeWillSoonHaveRoom(t *testing.T) {
	refused := func(name, skew string, status *fwk.Status) refusedNode {
		info := framework.NewNodeInfo()
		info.SetNode(st.MakeNode().Name(name).Label("skew", skew).Obj())
		return refusedNode{info, status}
	}
	for _, tc := range []struct {
		name, skew, nominated string
		kind                  refusal.Kind
		want                  bool
	}{
		{name: "a better node is throttled", skew: "0", kind: refusal.Starting},
		{name: "a better node is held", skew: "0", kind: refusal.HeldForReplica},
		{name: "an equal node is held", skew: "1", kind: refusal.HeldForReplica, want: true},
		{name: "a nomination outlasts a hold", skew: "0", kind: refusal.HeldForReplica, nominated: "spare", want: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := &search{
				pod:   st.MakePod().NominatedNodeName(tc.nominated).Obj(),
				tiers: tiers{{Tier: Tier{Level: SoftSkew, Excess: func(node *v1.Node) int { return excessOf(node, "skew") }}}},
			}
			b := &best{excess: rank.Excess{1}, refused: []refusedNode{
				refused("spare", "0", fwk.NewStatus(fwk.Unschedulable)),
				refused("soon", tc.skew, (&refusal.Refusal{Kind: tc.kind}).Status(fwk.UnschedulableAndUnresolvable)),
			}}
			cs := framework.NewCycleState()
			OfferDisplacer(cs, displaceAnywhere{})
			s.displace(t.Context(), cs, b)
			assert.Equal(t, tc.want, b.displacing)
		})
	}
}
