// Package refusal carries what one plugin has to know about another's refusal of a node, so that
// neither needs the other's name or wording.
package refusal

import (
	"errors"
	"time"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

type busyError struct {
	reason string
	until  time.Time
}

func (e busyError) Error() string { return e.reason }

// Busy refuses a node that has room, and will take the pod once other pods there have started. until
// is when the refusal may lapse with no event in the cluster.
func Busy(reason string, until time.Time) *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable).WithError(busyError{reason, until})
}

// BusyUntil returns the time that was given to Busy, or false for any other status.
func BusyUntil(status *fwk.Status) (time.Time, bool) {
	busy, ok := errors.AsType[busyError](status.AsError())
	return busy.until, ok
}

const diagnosisKey fwk.StateKey = "evenkeel.dev/diagnosis"

type diagnosisState struct{ *framework.Diagnosis }

func (s diagnosisState) Clone() fwk.StateData { return s }

// KeepDiagnosis lets AwaitEnd add to the diagnosis of a cycle that has found no node.
func KeepDiagnosis(state fwk.CycleState, diagnosis *framework.Diagnosis) {
	state.Write(diagnosisKey, diagnosisState{diagnosis})
}

// AwaitEnd has the queue retry the cycle's pod on the events that can end a refusal in a dry run.
//
// The queue asks only for the hints of the first filter to refuse each node. If a node lacks CPU, and
// would still be at its cap after evictions, the queue would not retry the pod when the cap is raised.
func AwaitEnd(state fwk.CycleState, status *fwk.Status) {
	data, _ := state.Read(diagnosisKey) // It is absent in a scheduler without plugins.Attach.
	if s, ok := data.(diagnosisState); ok {
		s.AddPluginStatus(status)
	}
}
