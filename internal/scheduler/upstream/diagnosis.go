package upstream

import (
	"context"
	"errors"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

const diagnosisKey fwk.StateKey = "evenkeel.dev/diagnosis"

type diagnosisState struct{ *framework.Diagnosis }

func (s diagnosisState) Clone() fwk.StateData { return s }

// ExposeDiagnosis lets RetryOnEventsOf add to the diagnosis of a cycle that has found no node.
func ExposeDiagnosis(sched *scheduler.Scheduler) {
	next := sched.SchedulePod
	sched.SchedulePod = func(ctx context.Context, profile framework.Framework, state fwk.CycleState, pod *framework.QueuedPodInfo) (scheduler.ScheduleResult, error) {
		result, err := next(ctx, profile, state, pod)
		if noFit, ok := errors.AsType[*framework.FitError](err); ok {
			KeepDiagnosis(state, &noFit.Diagnosis)
		}
		return result, err
	}
}

// KeepDiagnosis does for one cycle what ExposeDiagnosis does for all.
func KeepDiagnosis(state fwk.CycleState, diagnosis *framework.Diagnosis) {
	state.Write(diagnosisKey, diagnosisState{diagnosis})
}

// RetryOnEventsOf has the queue retry the cycle's pod on the events that can end a refusal in a dry run.
//
// The queue asks only for the hints of the first filter to refuse each node. If a node lacks CPU, and
// would still be at its cap after evictions, the queue would not retry the pod when the cap is raised.
func RetryOnEventsOf(state fwk.CycleState, refusal *fwk.Status) {
	data, _ := state.Read(diagnosisKey) // It is absent in a scheduler without plugins.Attach.
	if s, ok := data.(diagnosisState); ok {
		s.AddPluginStatus(refusal)
	}
}
