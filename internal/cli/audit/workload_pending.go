package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/harm"
)

// pendingGrace is how long a pod may wait for an autoscaler's new node, or for its siblings.
const pendingGrace = 2 * time.Minute

// workloadPending reports the waiting pods that no earlier check has found a cause for.
func (a *auditor) workloadPending(ctx context.Context, r *recorder) {
	for _, w := range a.workloads.sorted {
		stuck := slices.DeleteFunc(slices.Clone(w.pods), func(pod *v1.Pod) bool {
			return !isWaiting(pod) || a.explained[pod] || a.justCreated(pod) || pod.Status.NominatedNodeName != "" || harm.IsPlaceholder(pod)
		})
		if len(stuck) == 0 || !a.inScope(w.namespace) {
			continue
		}
		oldest := slices.MinFunc(stuck, func(x, y *v1.Pod) int { return x.CreationTimestamp.Compare(y.CreationTimestamp.Time) })
		created, placed := oldest.CreationTimestamp.Time, len(w.bound())
		young := a.within(pendingGrace, created)
		if young && placed > 0 {
			continue
		}
		cause := a.whyPending(ctx, oldest)
		if cause == "" {
			continue
		}

		severity, waited, note := Critical, "", ""
		switch {
		case young:
			severity, note = Info, " It is under 2 minutes old, and a node may be on its way."
		case w.kind == kindJob || w.kind != kindPod && oldest.Spec.RestartPolicy != v1.RestartPolicyAlways:
			severity, note = Info, " Pods that run to completion may be meant to queue."
		case placed >= int(ptr.Deref(w.replicas, int32(len(w.pods)))):
			severity, note = Warning, " Its replicas all have a node, so this only holds up a rollout."
		}
		if !young && !created.IsZero() {
			waited = ", the oldest for " + a.age(created)
		}
		object := w.ref
		if w.kind == kindPod {
			object = podRef(oldest)
		}
		r.find(severity, object, fmt.Sprintf("It has %s%s, and %d on nodes. %s.%s", phrase.Count(len(stuck), "Pending pod"), waited, placed, cause, note),
			advice.of(comment("To learn the smallest change that would let it run: evenkeel explain "+oldest.Namespace+"/"+oldest.Name), podRef(oldest).kubectl("describe")))
	}
}

// whyPending quotes the pod's scheduler, or else runs the filters. It is empty for the manifest of a bare pod
// that was never created, unless that would fit nowhere.
func (a *auditor) whyPending(ctx context.Context, pod *v1.Pod) string {
	condition := scheduledCondition(pod)
	if condition != nil && condition.Message != "" {
		return fmt.Sprintf("Of %s, the scheduler says: %s", pod.Name, strings.TrimRight(condition.Message, ". "))
	}
	if a.roomNotKnown() == nil && a.missingClaimData(pod) == "" {
		if scheduler, err := a.scheduler(); err == nil {
			if room, err := scheduler.ProfileFor(pod).Room(ctx, pod, 1); err == nil && len(room.Obstacles) > 0 {
				return fmt.Sprintf("No node takes %s: %s", pod.Name, describeObstacles(room.Obstacles))
			}
		}
	}
	if condition == nil && pod.CreationTimestamp.IsZero() && a.workloads.byPod[pod].kind == kindPod {
		return ""
	}
	return "No scheduler has said why " + pod.Name + " waits"
}
