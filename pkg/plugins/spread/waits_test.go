package spread

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/placement/skew"
	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
	"evenkeel.dev/evenkeel/internal/placement/topology"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-d)) }

func aged(d time.Duration) func(*v1.Node) {
	return func(n *v1.Node) { n.CreationTimestamp = ago(d) }
}

// claim gives the pod a claim of a class that waits for its first consumer. It is bound to the
// volume, if there is one.
func (w *world) claim(pod *v1.Pod, name string, volume *v1.PersistentVolume) {
	core := w.informers.Core().V1()
	w.store(w.informers.Storage().V1().StorageClasses().Informer(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "zonal"}, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	})
	claim := &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}, Spec: v1.PersistentVolumeClaimSpec{StorageClassName: new("zonal")},
	}
	if volume != nil {
		volume.Name, claim.Spec.VolumeName = name, name
		w.store(core.PersistentVolumes().Informer(), volume)
	}
	w.store(core.PersistentVolumeClaims().Informer(), claim)
	pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{
		Name: name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
	})
}

func TestDomainsThatAreWaitedFor(t *testing.T) {
	type changes = []func(*v1.Node)
	fresh := aged(time.Second)
	newClaim := func(w *world, pod *v1.Pod) { w.claim(pod, "data", nil) }
	for _, tc := range []struct {
		name, args string
		third      changes
		age        time.Duration
		change     func(*world, *v1.Pod)
		waits      bool
	}{
		{name: "a new node that is not ready", third: changes{fresh, sk.Tainted(v1.TaintNodeNotReady)}, waits: true},
		{name: "a new node with start-up taints", third: changes{fresh, sk.Tainted("node.cilium.io/agent-not-ready"), sk.Tainted("readiness.k8s.io/gpu")}, waits: true},
		{name: "a new node without its routes", third: changes{fresh, sk.Tainted(v1.TaintNodeNotReady), sk.Tainted(v1.TaintNodeNetworkUnavailable)}, waits: true},
		{name: "a node that has just come for a pod that has long been Pending", third: changes{fresh, sk.Tainted(v1.TaintNodeNotReady)}, age: time.Hour, waits: true},
		{name: "a slow node, by a young pod", third: changes{aged(5 * time.Minute), sk.Tainted(v1.TaintNodeNotReady)}, waits: true},
		{name: "but not once both are five minutes old", third: changes{aged(5 * time.Minute), sk.Tainted(v1.TaintNodeNotReady)}, age: 5 * time.Minute},
		{name: "nor an old node that is not ready", third: changes{aged(topology.NewFor), sk.Tainted(v1.TaintNodeNotReady)}},
		{name: "nor a new node that is unreachable too", third: changes{fresh, sk.Tainted(v1.TaintNodeNotReady), sk.Tainted(v1.TaintNodeUnreachable)}},
		{name: "nor a new node that is cordoned too", third: changes{fresh, sk.Tainted(v1.TaintNodeNotReady), sk.Cordoned}},
		{name: "nor a new control plane", third: changes{fresh, sk.Tainted(v1.TaintNodeNotReady), sk.Tainted("master")}, change: newClaim},
		{name: "a soft constraint never waits", third: changes{fresh, sk.Tainted(v1.TaintNodeNotReady)},
			change: func(_ *world, pod *v1.Pod) { pod.Spec.TopologySpreadConstraints[0].WhenUnsatisfiable = sk.Soft }},
		{name: "an explicit Honor never waits", third: changes{fresh, sk.Tainted(v1.TaintNodeNotReady)},
			change: func(_ *world, pod *v1.Pod) { pod.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = sk.Honor }},
		{name: "the admission policy's Honor waits", third: changes{fresh, sk.Tainted(v1.TaintNodeNotReady)}, waits: true,
			change: func(_ *world, pod *v1.Pod) {
				pod.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = sk.Honor
				annotated(wellknown.DefaultedTaintsPolicyAnnotation, "0")(pod)
			}},

		{name: "no outage by default", third: changes{sk.Cordoned}},
		{name: "not even for a pod from a clock that is ahead", third: changes{sk.Cordoned}, age: -time.Minute},
		{name: "a cordon under outageWait", args: "outageWait: 10m", third: changes{sk.Cordoned}, age: 9 * time.Minute, waits: true},
		{name: "an autoscaler's drain under outageWait", args: "outageWait: 10m", third: changes{sk.Tainted("karpenter.sh/disrupted")}, waits: true},
		{name: "but not past it", args: "outageWait: 10m", third: changes{sk.Cordoned}, age: 10 * time.Minute},

		{name: "a cordon, for a new claim", third: changes{sk.Cordoned}, age: 59 * time.Minute, change: newClaim, waits: true},
		{name: "a slow start-up, for a new claim", third: changes{aged(time.Hour), sk.Tainted("karpenter.sh/unregistered")}, change: newClaim, waits: true},
		{name: "but not past claimWait", third: changes{sk.Cordoned}, age: time.Hour, change: newClaim},
		{name: "nor with claimWait off", args: "claimWait: 0s", third: changes{sk.Cordoned}, change: newClaim},
		{name: "nor for a bound claim", third: changes{sk.Cordoned}, change: func(w *world, pod *v1.Pod) { w.claim(pod, "data", &v1.PersistentVolume{}) }},
		{name: "nor for an ephemeral one", third: changes{sk.Cordoned}, change: func(w *world, pod *v1.Pod) {
			w.claim(pod, pod.Name+"-scratch", nil)
			pod.Spec.Volumes[0] = v1.Volume{Name: "scratch", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}}
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, tc.args)
			w.addNodes(sk.Node("a", "A"), sk.Node("b", "B"), sk.Node("c", "C", tc.third...))
			w.place("a b")
			pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard))
			pod.CreationTimestamp = ago(tc.age)
			if tc.change != nil {
				tc.change(w, pod)
			}
			cs := w.begin(pod)
			if !tc.waits {
				assert.Equal(t, []string{"a", "b"}, w.feasible(cs, pod))
				return
			}
			assert.Empty(t, w.feasible(cs, pod))
			_, status := w.plugin.PostFilter(w.ctx, cs, pod, nil)
			assert.Contains(t, status.Message(), "waiting for "+sk.ZoneKey+"=C: its nodes are")
			assert.NotEmpty(t, skew.PlanOf(cs).Readings()[0].Domains["C"].Awaited)
		})
	}
}

func TestAWaitThatKeepsThePodFromNothingIsNotBlamed(t *testing.T) {
	w := newWorld(t, "outageWait: 1h")
	w.addNodes(sk.Node("a", "A"), sk.Node("b", "B", sk.RoomFor(0)), sk.Node("c", "C", sk.Cordoned))
	w.place("a")
	pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard))
	pod.CreationTimestamp = ago(0)
	cs := w.begin(pod)
	require.Empty(t, w.feasible(cs, pod))
	_, status := w.plugin.PostFilter(w.ctx, cs, pod, nil)
	assert.Empty(t, status.Message())
}

func TestAPodIsRetriedWhenItsWaitEnds(t *testing.T) {
	for _, tc := range []struct {
		name, args      string
		nodeAge, podAge time.Duration
		taint           string
		after           time.Duration
	}{
		{name: "the pod's five minutes", taint: v1.TaintNodeNotReady, after: 5 * time.Minute},
		{name: "the node's five minutes", taint: v1.TaintNodeNotReady, nodeAge: time.Minute, podAge: time.Hour, after: 4 * time.Minute},
		{name: "the node is no longer new", taint: v1.TaintNodeNotReady, nodeAge: topology.NewFor - time.Minute, after: time.Minute},
		{name: "outageWait", args: "outageWait: 30s", taint: v1.TaintNodeUnreachable, after: 30 * time.Second},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, tc.args)
				w.addNodes(sk.Node("a", "A"), sk.Node("c", "C", aged(tc.nodeAge), sk.Tainted(tc.taint)))
				w.place("a")
				pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard))
				pod.CreationTimestamp = ago(tc.podAge)
				w.store(w.informers.Core().V1().Pods().Informer(), pod)
				// A second attempt must not leave a second timer.
				w.requireFeasible(pod, "")
				w.requireFeasible(pod, "")

				time.Sleep(tc.after - time.Second)
				require.Empty(t, w.queue.retried())
				time.Sleep(2 * time.Second)
				require.Equal(t, []string{pod.Name}, w.queue.retried())
				w.requireFeasible(pod, "a")
			})
		})
	}
}

func TestAPodCanReturnToItsData(t *testing.T) {
	in := func(key string, values ...string) *v1.PersistentVolume {
		return &v1.PersistentVolume{Spec: v1.PersistentVolumeSpec{NodeAffinity: &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{
			NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpIn, Values: values}}}},
		}}}}
	}
	byZone, byHost := sk.Over(sk.ZoneKey, 1, sk.Hard), sk.Over(sk.HostKey, 1, sk.Hard)
	byDriver := func(n *v1.Node) { n.Labels["csi/zone"], n.Labels["csi/node"] = "opaque-B", n.Name }
	// The world has no volume plugin, so every node that the constraints allow is feasible.
	const all = "a b1 b2 c"
	for _, tc := range []struct {
		name        string
		volumes     []*v1.PersistentVolume
		constraints constraints
		want        string
	}{
		{"a zonal volume", []*v1.PersistentVolume{in(sk.ZoneKey, "B")}, constraints{byZone}, all},
		{"with too few domains", []*v1.PersistentVolume{in(sk.ZoneKey, "B")}, constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, sk.MinDomains(4))}, all},
		{"under a soft constraint", []*v1.PersistentVolume{in(sk.ZoneKey, "B")}, constraints{sk.Over(sk.ZoneKey, 1, sk.Soft)}, all},
		{"a zone named by a label", []*v1.PersistentVolume{{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{sk.ZoneKey: "B"}}}}, constraints{byZone}, all},
		{"a local volume, by zone and host", []*v1.PersistentVolume{in(sk.HostKey, "b1")}, constraints{byZone, byHost}, all},
		{"two volumes that have one zone in common", []*v1.PersistentVolume{in(sk.ZoneKey, "A", "B"), in(sk.ZoneKey, "B", "C")}, constraints{byZone}, all},
		{"a zonal volume still spreads by host", []*v1.PersistentVolume{in(sk.ZoneKey, "B")}, constraints{byZone, byHost}, "b2 c"},
		{"a regional volume still spreads by zone", []*v1.PersistentVolume{in(sk.ZoneKey, "B", "C")}, constraints{byZone}, "c"},
		{"a zonal volume whose zone has one node for now spreads by host", []*v1.PersistentVolume{in(sk.ZoneKey, "A")}, constraints{byZone, byHost}, "b2 c"},
		{"a zone under a driver's own key", []*v1.PersistentVolume{in("csi/zone", "opaque-B")}, constraints{byZone}, all},
		{"a node under a driver's own key", []*v1.PersistentVolume{in("csi/node", "b1")}, constraints{byZone, byHost}, all},
		{"a regional volume with nodes in one zone for now spreads by zone", []*v1.PersistentVolume{in(sk.ZoneKey, "B", "D")}, constraints{byZone}, "c"},
		{"a volume that all nodes reach still spreads", []*v1.PersistentVolume{{}}, constraints{byZone}, "c"},
		{"an explicit policy holds", []*v1.PersistentVolume{in(sk.ZoneKey, "B")}, constraints{sk.Over(sk.ZoneKey, 1, sk.Hard, sk.TaintsPolicy(v1.NodeInclusionPolicyHonor))}, "c"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, "")
			w.addNodes(sk.Node("a", "A"), sk.Node("b1", "B", byDriver), sk.Node("b2", "B", byDriver), sk.Node("c", "C"))
			w.place("a b1")
			pod := sk.Web(tc.constraints...)
			for i, volume := range tc.volumes {
				w.claim(pod, string(rune('m'+i)), volume)
			}
			w.requireFeasible(pod, tc.want)
		})
	}
}
