package spread

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

func TestPodHint(t *testing.T) {
	w := newWorld(t, "")
	waiting, sibling := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard)), sk.Web()
	sibling.Spec.NodeName = "a"
	with := func(change func(*v1.Pod)) *v1.Pod {
		pod := sibling.DeepCopy()
		change(pod)
		return pod
	}
	stranger := with(func(pod *v1.Pod) { pod.Labels["app"] = "db" })
	terminating := with(func(pod *v1.Pod) { pod.DeletionTimestamp = ptr.To(metav1.Now()) })

	for _, tc := range []struct {
		name          string
		before, after *v1.Pod
		want          fwk.QueueingHint
	}{
		{"a sibling is bound", nil, sibling, fwk.Queue},
		{"a sibling is deleted", sibling, nil, fwk.Queue},
		{"a sibling is deleted at once", terminating, nil, fwk.Queue},
		{"a sibling starts terminating", sibling, terminating, fwk.Queue},
		{"a sibling is relabelled away", sibling, stranger, fwk.Queue},
		{"a stranger is relabelled in", stranger, sibling, fwk.Queue},
		{"a sibling loses its nomination", with(func(pod *v1.Pod) { pod.Spec.NodeName, pod.Status.NominatedNodeName = "", "a" }), nil, fwk.Queue},
		{"a sibling starts running", sibling, with(func(pod *v1.Pod) { pod.Status.Phase = v1.PodRunning }), fwk.QueueSkip},
		{"a sibling gets another label", sibling, with(func(pod *v1.Pod) { pod.Labels["x"] = "y" }), fwk.QueueSkip},
		{"a stranger is bound", nil, stranger, fwk.QueueSkip},
		{"a pod of another namespace is deleted", with(func(pod *v1.Pod) { pod.Namespace = "other" }), nil, fwk.QueueSkip},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := hint(w.plugin.afterPodChange)(w.logger, waiting, tc.before, tc.after)
			require.NoError(t, err)
			assert.Equal(t, tc.want, got)
		})
	}
}

func TestNodeHint(t *testing.T) {
	w := newWorld(t, "")
	waiting := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard))
	waiting.Spec.Tolerations = []v1.Toleration{{Key: "tolerated", Operator: v1.TolerationOpExists}}
	waiting.Spec.NodeSelector = map[string]string{sk.HostKey: "a"}
	plain := sk.Node("a", "A")

	for _, tc := range []struct {
		name          string
		before, after *v1.Node
		want          fwk.QueueingHint
	}{
		{"a node joins", nil, plain, fwk.Queue},
		{"a node leaves", plain, nil, fwk.Queue},
		{"a node is tainted", plain, sk.Node("a", "A", sk.Tainted("gpu")), fwk.Queue},
		{"a node is uncordoned", sk.Node("a", "A", sk.Cordoned), plain, fwk.Queue},
		{"a node changes zone", plain, sk.Node("a", "B"), fwk.Queue},
		{"a node gets a zone", sk.Node("a", ""), plain, fwk.Queue},
		{"a node ceases to match the node selector", plain, sk.Node("a", "A", func(n *v1.Node) { n.Labels[sk.HostKey] = "z" }), fwk.Queue},
		{"a node without a zone joins", nil, sk.Node("a", ""), fwk.QueueSkip},
		{"a node gets a tolerated taint", plain, sk.Node("a", "A", sk.Tainted("tolerated")), fwk.QueueSkip},
		{"a node is signalled", plain, sk.Node("a", "A", sk.Tainted(wellknown.FullTaint)), fwk.QueueSkip},
		{"a node gets another label", plain, sk.Node("a", "A", func(n *v1.Node) { n.Labels["x"] = "y" }), fwk.QueueSkip},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := hint(w.plugin.afterNodeChange)(w.logger, waiting, tc.before, tc.after)
			require.NoError(t, err)
			assert.Equal(t, tc.want, got)
		})
	}
}

func TestClaimHint(t *testing.T) {
	w := newWorld(t, "")
	waiting := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard))
	w.claim(waiting, "data", nil)
	claim := func(name, volume string) *v1.PersistentVolumeClaim {
		return &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: v1.PersistentVolumeClaimSpec{VolumeName: volume}}
	}
	for _, tc := range []struct {
		name          string
		before, after *v1.PersistentVolumeClaim
		want          fwk.QueueingHint
	}{
		{"its claim is bound", claim("data", ""), claim("data", "pv"), fwk.Queue},
		{"its claim arrives bound", nil, claim("data", "pv"), fwk.Queue},
		{"its bound claim changes", claim("data", "pv"), claim("data", "pv"), fwk.QueueSkip},
		{"another claim is bound", claim("other", ""), claim("other", "pv"), fwk.QueueSkip},
	} {
		got, err := hint(afterClaimChange)(w.logger, waiting, tc.before, tc.after)
		require.NoError(t, err)
		assert.Equal(t, tc.want, got, tc.name)
	}
}

func TestACordonRetriesUntilTheSnapshotShowsIt(t *testing.T) {
	w := newWorld(t, "")
	open := sk.Node("a", "A")
	w.addNodes(open)
	pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard))
	require.NoError(t, w.informers.Core().V1().Pods().Informer().GetStore().Add(pod))

	w.begin(pod)
	require.Empty(t, w.queue.activated)
	w.plugin.retries.setCordon("a", true)
	require.Equal(t, []string{pod.Name}, w.queue.activated)

	w.begin(pod)
	require.Len(t, w.queue.activated, 2, "this cycle's snapshot is behind")

	w.cache.UpdateNode(w.logger, open, sk.Node("a", "A", sk.Cordoned))
	w.begin(pod)
	assert.Len(t, w.queue.activated, 2)
}

func TestOnlyPodsThatAreNotSpreadAreBatched(t *testing.T) {
	for args, batchesPlainPods := range map[string]bool{
		"": false, "{defaultingType: List}": true, "{defaultingType: List, replicaSpread: Apart}": false,
	} {
		w := newWorld(t, args)
		assert.Equal(t, batchesPlainPods, w.framework.SignPod(w.ctx, sk.Web()) != nil, args)
		assert.Empty(t, w.framework.SignPod(w.ctx, sk.Web(sk.Over(sk.ZoneKey, 1, sk.Soft))), args)
	}
}
