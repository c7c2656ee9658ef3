package audit

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

const (
	// nodeStatusPeriod is how often a kubelet with nothing new to say writes its heartbeat.
	nodeStatusPeriod = 5 * time.Minute
	// dumpTime is how long kubectl may take to write a large cluster, one kind after the other.
	dumpTime = 3 * time.Minute
)

// clock is the moment at which the cluster was read. Ages are measured from it.
type clock struct {
	now time.Time
	// leasesAt is when the leases were listed. It is zero if nothing in a snapshot tells.
	leasesAt time.Time
}

// clockOf finds when a snapshot was taken, so that yesterday's gives yesterday's findings. Running
// clusters renew leases and node heartbeats all the time, so the newest timestamp is then close to
// that moment. Files without such signs of life, as those written by hand, are taken to be current.
func clockOf(c *snapshot.Cluster, wall time.Time) clock {
	var renewed, heartbeat, changed latest
	leases := 0
	for _, lease := range c.Leases {
		if at := lease.Spec.RenewTime; at != nil {
			leases++
			renewed.see(at.Time)
		}
	}
	for _, node := range c.Nodes {
		changed.see(node.CreationTimestamp.Time)
		for _, condition := range node.Status.Conditions {
			if at := condition.LastHeartbeatTime; at.After(condition.LastTransitionTime.Time) && at.After(node.CreationTimestamp.Time) {
				heartbeat.see(at.Time)
			}
		}
	}
	for _, pod := range c.Pods {
		changed.see(pod.CreationTimestamp.Time)
		for i := range pod.Status.Conditions {
			changed.see(pod.Status.Conditions[i].LastTransitionTime.Time)
		}
	}
	for _, hpa := range c.Autoscalers {
		changed.see(hpa.CreationTimestamp.Time)
		changed.see(timeOf(hpa.Status.LastScaleTime))
		for _, condition := range hpa.Status.Conditions {
			changed.see(condition.LastTransitionTime.Time)
		}
	}
	newest := changed
	newest.see(renewed.Time)
	newest.see(heartbeat.Time)

	switch {
	// With a single lease, its own renewal would set the clock, and it would never seem to have run out.
	case leases > 1 && newest.Sub(renewed.Time) <= dumpTime:
		return clock{now: newest.Time, leasesAt: renewed.Time}
	case heartbeat.IsZero() || newest.Sub(heartbeat.Time) > nodeStatusPeriod+dumpTime:
		return clock{now: wall}
	case wall.Sub(heartbeat.Time).Abs() <= nodeStatusPeriod:
		return clock{now: wall, leasesAt: wall}
	}
	return clock{now: newest.Time, leasesAt: newest.Time}
}

type latest struct{ time.Time }

func (l *latest) see(t time.Time) {
	if t.After(l.Time) {
		l.Time = t
	}
}

func timeOf(t *metav1.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}

// within reports whether t is less than d ago. A time that is not set is long ago.
func (c clock) within(d time.Duration, t time.Time) bool { return c.now.Sub(t) < d }

// age says how long ago t was. It drops the seconds, so that two runs in a row give the same text.
func (c clock) age(t time.Time) string {
	return duration.HumanDuration(c.now.Sub(t).Truncate(time.Minute))
}

// justCreated reports whether a scheduler may simply not have come to the pod yet.
func (c clock) justCreated(pod *v1.Pod) bool {
	return scheduledCondition(pod) == nil && c.within(time.Minute, pod.CreationTimestamp.Time)
}
