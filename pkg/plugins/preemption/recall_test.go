package preemption

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// Recall reads the scheduler's own words, so a change to them has to fail here.
func TestRecallReadsWhatTheSchedulerWrites(t *testing.T) {
	// Each world has one victim gone, and a status that does not show it.
	afterEviction := func(w *world, replaced bool) {
		w.addNode("b", 2, running("web-b", 2, app("web")))
		if replaced {
			w.addNode("small", 1, running("web-new", 1, app("web")))
		}
	}
	for name, replaced := range map[string]bool{"by its debit": true, "by the budget's name": false} {
		t.Run(name, func(t *testing.T) {
			live, pod := newWorld(t, setup{}), pending("second", 2)
			live.addNode("a", 2, running("web-a", 2, app("web")))
			live.setBudget(newBudget("web", 2, 1))
			require.Equal(t, []string{"web-a"}, live.preempt(pending("first", 2)).evicted)
			afterEviction(live, replaced)
			message := live.preempt(pod).message
			if !replaced {
				message = debitPattern.ReplaceAllString(message, "")
			}

			offline, budget := newWorld(t, setup{}), newBudget("web", 2, 1)
			afterEviction(offline, replaced)
			offline.setBudget(budget)
			require.Len(t, offline.decide(pod).Victims, 1, "the cluster itself shows no eviction")
			budget.ResourceVersion = "1"
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Message: message}}
			offline.plugin.Recall([]*v1.Pod{pod}, []*policyv1.PodDisruptionBudget{budget})
			assert.Equal(t, map[string]int{"default/web": 1}, offline.decide(pod).Debits, message)
		})
	}
}
