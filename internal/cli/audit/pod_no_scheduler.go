package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

const (
	// minLeaseDuration is the least time for which a lease counts as held. It leaves room for a failover.
	minLeaseDuration = time.Minute
	// longSilence is how long a scheduler that is known to exist may leave a pod without any answer.
	longSilence = 2 * time.Minute
)

// schedulerActivity is the evidence that a scheduler of some name runs. A lease alone cannot decide it, since a
// scheduler may hold one under any name, or run without one.
type schedulerActivity struct {
	// answered counts the pods that the scheduler has answered, and lastAnswer is when it last did.
	answered   int
	lastAnswer latest
	// lease is the most recently renewed of the leases whose name suggests this scheduler, or nil.
	lease *coordinationv1.Lease
}

func isAnswered(pod *v1.Pod) bool {
	return pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != "" || scheduledCondition(pod) != nil
}

func (a *auditor) schedulerActivities() map[string]*schedulerActivity {
	activities := map[string]*schedulerActivity{v1.DefaultSchedulerName: {}}
	for _, pod := range a.Pods {
		name := schedulerOf(pod)
		if activities[name] == nil {
			activities[name] = &schedulerActivity{}
		}
		if snapshot.IsStatic(pod) || !isAnswered(pod) {
			continue
		}
		activities[name].answered++
		if condition := scheduledCondition(pod); condition != nil {
			activities[name].lastAnswer.see(condition.LastTransitionTime.Time)
		}
	}
	for name, activity := range activities {
		names := a.profiles.leaseNames(name)
		for _, lease := range a.Leases {
			if lease.Namespace != v1.NamespaceNodeLease && slices.Contains(names, lease.Name) && (activity.lease == nil || renewalOf(lease).After(renewalOf(activity.lease))) {
				activity.lease = lease
			}
		}
	}
	return activities
}

func renewalOf(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
}

func (a *auditor) isHeld(lease *coordinationv1.Lease) bool {
	at := a.leasesAt
	if at.IsZero() {
		at = a.now
	}
	lasts := max(minLeaseDuration, time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second)
	return at.Sub(renewalOf(lease)) <= lasts
}

// hasLapsed reports whether the scheduler's lease has run out. An answer after that comes from a scheduler with
// another lease.
func (a *auditor) hasLapsed(t *schedulerActivity) bool {
	return t.lease != nil && !a.isHeld(t.lease) && t.lastAnswer.Sub(renewalOf(t.lease)) <= minLeaseDuration
}

func (a *auditor) podNoScheduler(ctx context.Context, r *recorder) {
	activities := a.schedulerActivities()
	missing, doubtful := a.Missing[snapshot.Leases], a.Live != nil
	deadline := time.Now().Add(answerTime)
	unsafe := map[*workload]error{}
	for _, pod := range a.waiting {
		absent, evidence := a.isAbsent(pod, activities[schedulerOf(pod)])
		created := pod.CreationTimestamp.Time
		switch {
		case !absent:
			doubtful = true
			if evidence != "" && !a.justCreated(pod) {
				r.skipObject(podRef(pod), fmt.Sprintf("cannot tell whether the scheduler %q runs: %s", schedulerOf(pod), evidence))
			}
			continue
		case !isAnswered(pod) && a.within(answerTime, created):
			if a.Live == nil {
				r.skipObject(podRef(pod), fmt.Sprintf("it is only seconds old, too new to tell whether the scheduler %q runs", schedulerOf(pod)))
				continue
			}
			unanswered, err := a.Live.staysUnanswered(ctx, pod, deadline)
			if err != nil {
				r.skipObject(podRef(pod), err.Error())
			}
			if !unanswered {
				continue
			}
		}
		waited := "It waits"
		if !created.IsZero() && !a.within(time.Minute, created) {
			waited = "It has waited " + a.age(created)
		}
		a.explain(pod)
		r.find(Critical, podRef(pod), fmt.Sprintf("%s for the scheduler %q, which nobody runs: %s.", waited, schedulerOf(pod), evidence),
			a.reassignScheduler(ctx, pod, activities, unsafe))
	}
	if missing != nil && doubtful {
		r.skipMissing(snapshot.Leases, missing)
	}
}

// isAbsent reports whether the pod's scheduler is surely not running, and why. If absent is false, evidence is
// either a doubt that is too weak for a finding, or empty for a scheduler that runs.
func (a *auditor) isAbsent(pod *v1.Pod, t *schedulerActivity) (absent bool, evidence string) {
	if t.lease != nil {
		renewed, lease := renewalOf(t.lease), "its lease "+t.lease.Namespace+"/"+t.lease.Name
		switch {
		case !a.hasLapsed(t):
			return false, ""
		case a.leasesAt.IsZero() && isAnswered(pod):
			return false, lease + " has run out by now, but nothing shows when the snapshot was taken; give --taken-at"
		case renewed.IsZero():
			return true, lease + " was never renewed"
		}
		return true, lease + " was last renewed " + a.age(renewed) + " ago"
	}

	leasesRead, created := a.Missing[snapshot.Leases] == nil, pod.CreationTimestamp.Time
	noLease := ", and no lease has its name"
	if !leasesRead {
		noLease = ""
	}
	stock := schedulerOf(pod) == v1.DefaultSchedulerName
	switch {
	case isAnswered(pod), !created.IsZero() && t.lastAnswer.After(created):
		return false, ""
	case t.answered == 0 && !stock:
		return true, "no pod has been bound or refused under that name" + noLease
	}
	// A running scheduler leaves a pod unanswered while the pod waits for its resource claims or its pod group.
	mayBeHeld := len(pod.Spec.ResourceClaims) > 0 || pod.Spec.SchedulingGroup != nil
	absent = !mayBeHeld && !created.IsZero() && !a.within(longSilence, created) && (leasesRead || !stock)
	return absent, "no pod has been bound or refused under that name since this one was created" + noLease
}

func schedulerOf(pod *v1.Pod) string { return cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName) }
