package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

// Preemptors with a hard spread can only arrive in turn. Their room must not go to others meanwhile.
func TestFaultVictimsLeaveOneZoneFirst(t *testing.T) {
	a := newArena(t)
	for _, zone := range []string{"a", "b"} {
		for _, node := range a.CreateNodes(tc.Nodes(zone, 3, tc.Zone(zone), havingCPUs(1))...) {
			a.running(node.Name, time.Hour, tc.Pod("on-"+node.Name, takingCPUs(1), withGrace(100)))
		}
	}
	a.StartEvenkeel("")
	a.CreatePods(tc.Pods("replacement", 3, takingCPUs(1))...)
	a.CreatePods(tc.Pods("web", 6, takingCPUs(1), a.preemptor, tc.HardSpread(v1.LabelTopologyZone, 1))...)
	assert.Eventually(t, func() bool { return len(a.victims()) == 6 }, tc.Timeout, 50*time.Millisecond)

	for _, victim := range a.victims() {
		if strings.HasPrefix(victim.Spec.NodeName, "a") {
			a.DeletePod(victim, 0)
		}
	}
	a.WaitBound(tc.App("web"), 1)
	for _, pod := range a.ListPods(tc.App("web")) {
		if pod.Spec.NodeName == "" && strings.HasPrefix(pod.Status.NominatedNodeName, "a") {
			a.WaitUnschedulable(pod, "for nominated pods to arrive")
		}
	}
	assert.Equal(t, []string{"on-b-0", "on-b-1", "on-b-2"}, a.land(tc.App("web"), 6))
	assert.Len(t, a.ListPods(tc.App("replacement")), 3, "none took the room and was evicted")
}
