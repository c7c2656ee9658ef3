package upstream

import (
	"errors"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// The spread index, preemption's index and density's scans take equal generations to mean equal pods.
func TestEveryChangeToANodeDrawsANewGeneration(t *testing.T) {
	w := newWorld(t, nil, newNode("a"), newNode("b"))
	w.fill()
	logger, pod, seen := logr.Discard(), newPod("web", "1").Node("a").Obj(), sets.New(w.node("b").GetGeneration())
	requireNew := func(node fwk.NodeInfo) {
		t.Helper()
		require.NotContains(t, seen, node.GetGeneration())
		seen.Insert(node.GetGeneration())
	}
	after := func(err error) {
		t.Helper()
		require.NoError(t, errors.Join(err, w.Cache.UpdateSnapshot(logger, w.snapshot)))
		requireNew(w.node("a"))
	}
	after(nil)
	after(w.Cache.AssumePod(logger, pod))
	after(w.Cache.ForgetPod(logger, pod))
	after(w.Cache.AddPod(logger, pod))
	after(w.Cache.UpdatePod(logger, pod, pod.DeepCopy()))
	dryRun := w.node("a").Snapshot()
	require.NoError(t, dryRun.RemovePod(logger, pod))
	requireNew(dryRun)
	after(w.Cache.RemovePod(logger, pod))
}

// A typed refusal travels as a Status's error, and must still read as an ordinary refusal.
func TestAStatusCarriesAnErrorAsItsReason(t *testing.T) {
	r := &refusal.Refusal{Kind: refusal.Cap, Subject: "3"}
	status := r.Status(fwk.Unschedulable).Clone()
	assert.True(t, status.IsRejected())
	assert.Equal(t, []string{r.Error()}, status.Reasons())
	assert.Equal(t, *r, refusal.Of(status))
}
