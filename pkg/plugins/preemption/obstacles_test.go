package preemption

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

func TestAPodRefusedInADryRunWaitsForThatFiltersEvents(t *testing.T) {
	for name, args := range map[string]string{"a cap": "{maxPods: 1}", "reserved CPU": "{reserved: {cpu: 500m}}"} {
		t.Run(name, func(t *testing.T) {
			w, pod := newWorld(t, setup{densityArgs: args}), pending("preemptor", 1)
			w.addNode("node", 2, running("victim", 1), running("important", 1, withPriority(2000)))
			state, statuses, _ := w.filter(pod)
			require.NotEqual(t, density.Name, statuses.Get("node").Plugin())
			var diagnosis framework.Diagnosis
			upstream.KeepDiagnosis(state, &diagnosis)

			_, status := w.framework.RunPostFilterPlugins(w.ctx, state, pod, statuses)
			require.Contains(t, status.Message(), "would not make room")
			assert.Contains(t, sets.List(diagnosis.UnschedulablePlugins), density.Name)
			w.clock.Step(time.Hour)
			assert.False(t, w.woken(pod), "time alone changes nothing")
		})
	}
}
