package harm

import (
	"fmt"
	"math"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// The annotations of scheduler-plugins' PreemptionToleration, on a PriorityClass.
const (
	MinimumPreemptableAnnotation = "preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority"
	TolerationSecondsAnnotation  = "preemption-toleration.scheduling.x-k8s.io/toleration-seconds"
)

// A toleration exempts the pods of a PriorityClass from preemptors below a priority, for a time.
type toleration struct {
	minimumPriority int64
	seconds         int64 // negative is for ever
}

// Tolerations are by the name of their PriorityClass.
type Tolerations map[string]toleration

// Add reads a class's annotations. If one is malformed, the class tolerates nothing.
func (all Tolerations) Add(class *schedulingv1.PriorityClass) error {
	t, err := parseToleration(class)
	if err == nil && t.minimumPriority > int64(class.Value)+1 {
		all[class.Name] = t
	}
	return err
}

func parseToleration(class *schedulingv1.PriorityClass) (toleration, error) {
	t := toleration{minimumPriority: int64(class.Value) + 1}
	var err error
	if text, ok := class.Annotations[MinimumPreemptableAnnotation]; ok {
		if t.minimumPriority, err = strconv.ParseInt(text, 10, 32); err != nil {
			return t, fmt.Errorf("annotation %s: %w", MinimumPreemptableAnnotation, err)
		}
	}
	if text, ok := class.Annotations[TolerationSecondsAnnotation]; ok {
		if t.seconds, err = strconv.ParseInt(text, 10, 64); err != nil {
			return t, fmt.Errorf("annotation %s: %w", TolerationSecondsAnnotation, err)
		}
	}
	return t, nil
}

// Exempt reports whether victim is safe from a preemptor of this priority, and until when. A zero
// time stands for no end.
func (all Tolerations) Exempt(victim *v1.Pod, priority int32, now time.Time) (until time.Time, exempt bool) {
	if len(all) == 0 {
		return time.Time{}, false
	}
	t, ok := all[victim.Spec.PriorityClassName]
	if !ok || int64(priority) >= t.minimumPriority {
		return time.Time{}, false
	}
	if t.seconds < 0 || t.seconds > math.MaxInt64/int64(time.Second) {
		return time.Time{}, true
	}
	period := time.Duration(t.seconds) * time.Second
	_, scheduled := podutil.GetPodCondition(&victim.Status, v1.PodScheduled)
	if scheduled == nil || scheduled.Status != v1.ConditionTrue {
		return now.Add(max(period, time.Second)), true // it is being bound, so its time has not begun
	}
	until = scheduled.LastTransitionTime.Add(period)
	return until, until.After(now)
}
