package upstream

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clienttesting "k8s.io/client-go/testing"
)

func TestTheExecutorEvictsJustTheChosenVictims(t *testing.T) {
	low, high := newPod("low", "1").Node("a").Priority(1).Obj(), newPod("high", "1").Node("a").Priority(2).Obj()
	// DefaultPreemption would choose the pod on b.
	preemptor := newPod("preemptor", "2").Priority(1000).Obj()
	w := newWorld(t, nil, newNode("a"), newNode("b"), low, high, newPod("lowest", "2").Node("b").Obj(), preemptor)
	done := make(chan string, 10)
	evictor, err := NewEvictor(w.ctx, w.profile, "Ours", func(e Eviction) (Outcome, error) {
		outcome, err := e.Do()
		assert.Equal(t, Deleted, outcome, "Executor.PreemptPod's result has changed its meaning")
		assert.Equal(t, 7, e.OverBudget)
		assert.NoError(t, err)
		done <- e.Victim.Name
		return outcome, err
	})
	require.NoError(t, err)
	w.fill()

	require.NoError(t, evictor.Evict(w.ctx, w.preFilter(preemptor), preemptor, "a", []*v1.Pod{high, low}, 7).AsError())
	assert.Equal(t, []string{"low", "high"}, []string{next(t, done), next(t, done)})
	var writes []string
	for _, action := range w.client.Actions() {
		switch action := action.(type) {
		case clienttesting.DeleteActionImpl:
			assert.Equal(t, metav1.NewUIDPreconditions(action.Name), action.DeleteOptions.Preconditions)
			writes = append(writes, "delete "+action.Name)
		case clienttesting.PatchActionImpl:
			assert.Contains(t, string(action.Patch), `"uid":"`+action.Name+`"`)
			assert.Contains(t, string(action.Patch), string(v1.DisruptionTarget))
			writes = append(writes, "patch "+action.Name)
		}
	}
	assert.Equal(t, []string{"patch low", "delete low", "patch high", "delete high"}, writes)
}
