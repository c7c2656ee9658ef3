package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/snapshot"
)

const (
	// minLeaseDuration leaves time for a failover.
	minLeaseDuration = time.Minute
	// longSilence is how long a scheduler that is known to exist may leave a pod without any answer.
	longSilence = 2 * time.Minute
)

// schedulerTrace is what the cluster shows of one scheduler name. A lease is only one sign of life,
// since a scheduler may hold it under any name, or run without one.
type schedulerTrace struct {
	// answered counts the pods that it has bound or refused, and lastAnswer is when it last did.
	answered   int
	lastAnswer latest
	// lease is the most recently renewed of those that are likely to be its own.
	lease *coordinationv1.Lease
}

func isAnswered(pod *v1.Pod) bool {
	return pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != "" || scheduledCondition(pod) != nil
}

func (a *auditor) traceSchedulers() map[string]*schedulerTrace {
	traces := map[string]*schedulerTrace{v1.DefaultSchedulerName: {}}
	for _, pod := range a.Pods {
		name := schedulerOf(pod)
		if traces[name] == nil {
			traces[name] = &schedulerTrace{}
		}
		if snapshot.IsStatic(pod) || !isAnswered(pod) {
			continue
		}
		traces[name].answered++
		if condition := scheduledCondition(pod); condition != nil {
			traces[name].lastAnswer.see(condition.LastTransitionTime.Time)
		}
	}
	for name, trace := range traces {
		names := a.profiles.leaseNames(name)
		for _, lease := range a.Leases {
			if lease.Namespace != v1.NamespaceNodeLease && slices.Contains(names, lease.Name) && (trace.lease == nil || renewalOf(lease).After(renewalOf(trace.lease))) {
				trace.lease = lease
			}
		}
	}
	return traces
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

func (a *auditor) podNoScheduler(ctx context.Context, r *recorder) {
	traces := a.traceSchedulers()
	missing, doubtful := a.Missing[snapshot.Leases], a.Live != nil
	deadline := time.Now().Add(answerTime)
	for _, pod := range a.waiting {
		absent, evidence := a.isAbsent(pod, traces[schedulerOf(pod)])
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
		r.find(Critical, podRef(pod), fmt.Sprintf("%s for the scheduler %q, which nobody runs: %s.", waited, schedulerOf(pod), evidence), a.findScheduler(pod, traces))
	}
	if missing != nil && doubtful {
		r.skipMissing(snapshot.Leases, missing)
	}
}

// isAbsent reports whether the pod's scheduler is surely not running. Evidence without that
// verdict is too weak for it, and no evidence means that the scheduler shows a sign of life.
func (a *auditor) isAbsent(pod *v1.Pod, t *schedulerTrace) (absent bool, evidence string) {
	if t.lease != nil {
		renewed, lease := renewalOf(t.lease), "its lease "+t.lease.Namespace+"/"+t.lease.Name
		switch {
		// An answer after the lease ran out comes from a scheduler with another lease.
		case a.isHeld(t.lease) || t.lastAnswer.Sub(renewed) > minLeaseDuration:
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
	// A scheduler holds a pod back in silence while it waits for its claims or its group.
	mayBeHeld := len(pod.Spec.ResourceClaims) > 0 || pod.Spec.SchedulingGroup != nil
	absent = !mayBeHeld && !created.IsZero() && !a.within(longSilence, created) && (leasesRead || !stock)
	return absent, "no pod has been bound or refused under that name since this one was created" + noLease
}

// findScheduler returns the fix that hands the pod to a scheduler that runs.
func (a *auditor) findScheduler(pod *v1.Pod, traces map[string]*schedulerTrace) string {
	name := schedulerOf(pod)
	if name == v1.DefaultSchedulerName {
		return lines(comment("Find out why kube-scheduler is down:"),
			output.Kubectl("get", "pods", "-n", "kube-system", "-l", "component=kube-scheduler", "-o", "wide"),
			output.Kubectl("logs", "-n", "kube-system", "-l", "component=kube-scheduler", "--tail=50"))
	}
	other := v1.DefaultSchedulerName
	if stock := traces[other]; stock.answered == 0 && (stock.lease == nil || !a.isHeld(stock.lease)) {
		for _, candidate := range slices.Sorted(maps.Keys(traces)) {
			if t := traces[candidate]; candidate != name && (t.lease == nil && t.answered > 0 || t.lease != nil && a.isHeld(t.lease)) {
				other = candidate
				break
			}
		}
	}

	advice := comment("Start the scheduler " + name + ", or use " + other + " instead:")
	w, object := a.workloads.byPod[pod], podRef(pod)
	switch {
	case w != nil && w.kind == kindDeployment:
		return lines(advice, w.patch(set("/spec/template/spec/schedulerName", other)))
	case w != nil && w.hasTemplate():
		return lines(advice, w.patch(set("/spec/template/spec/schedulerName", other)), object.kubectl("delete"))
	case w != nil && w.kind != kindPod:
		return lines(comment("Start the scheduler "+name+", or put this in the pod template of "+w.arg()+" and create it again:"), "schedulerName: "+other)
	}
	// The field cannot change on a pod, so the pod is made again from a patched copy.
	return lines(advice, object.kubectl("get", "-o", "json")+" | "+
		output.Kubectl("patch", "--local", "-f", "-", "--type=json", "-p", "["+set("/spec/schedulerName", other)+"]", "-o", "json")+" | "+
		output.Kubectl("replace", "--force", "-f", "-"))
}

func schedulerOf(pod *v1.Pod) string { return cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName) }
