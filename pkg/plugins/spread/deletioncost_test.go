package spread

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	fwk "k8s.io/kube-scheduler/framework"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

func rankedWorld(t *testing.T, args string) *world {
	w := newWorld(t, args)
	w.addNodes(sk.Node("a1", "A"), sk.Node("a2", "A"), sk.Node("b", "B"))
	return w
}

func (w *world) replica() *v1.Pod {
	return sk.OfRevision("new", sk.Web(sk.Over(sk.ZoneKey, 9, sk.Soft)))
}

func TestAFailedBindGivesItsRankBack(t *testing.T) {
	w := rankedWorld(t, "")
	first := w.replica()
	cs := w.assume(first, "a1")
	require.EqualValues(t, 2, outcomeOf(w.assume(w.replica(), "b")).rank)

	w.plugin.Unreserve(w.ctx, cs, first, "a1")
	require.NoError(t, w.cache.ForgetPod(w.logger, first))
	assert.EqualValues(t, 1, outcomeOf(w.assume(w.replica(), "a2")).rank)
	assert.EqualValues(t, 3, outcomeOf(w.assume(w.replica(), "a1")).rank)
}

func TestANewHostsPodIsRankedAheadAtOnce(t *testing.T) {
	w := rankedWorld(t, "")
	var ranks []int32
	for _, node := range []string{"a1", "b", "a1", "b", "a2"} {
		ranks = append(ranks, outcomeOf(w.assume(w.replica(), node)).rank)
	}
	assert.Equal(t, []int32{1, 2, 3, 4, 3}, ranks)
}

func TestBind(t *testing.T) {
	usersValue := annotated(v1.PodDeletionCost, "7")
	avoid := func(app string) func(*v1.Pod) {
		return func(pod *v1.Pod) {
			pod.Spec.TopologySpreadConstraints = nil
			pod.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []v1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: v1.PodAffinityTerm{
					TopologyKey: sk.ZoneKey, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
				}}},
			}}
		}
	}
	for _, tc := range []struct {
		name, args string
		// change applies before the cycle, and lateChange on the API server only.
		change, lateChange func(*v1.Pod)
		want               string
	}{
		{name: "carries the cost", want: "-1"},
		{name: "carries it past a stale informer", lateChange: annotated("other", "value"), want: "-1"},
		{name: "skips a user's value", change: usersValue},
		{name: "skips a user's value that the informer lacks", lateChange: usersValue},
		{name: "skips a pod without constraints", change: func(pod *v1.Pod) { pod.Spec.TopologySpreadConstraints = nil }},
		{name: "carries one for a preferred anti-affinity to its own kind", want: "-1", change: avoid("web")},
		{name: "skips an anti-affinity to others", change: avoid("db")},
		{name: "carries one under listed defaults", want: "-1", change: func(pod *v1.Pod) { pod.Spec.TopologySpreadConstraints = nil },
			args: "{defaultingType: List, defaultConstraints: [{topologyKey: " + sk.ZoneKey + ", maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]}"},
		{name: "skips a StatefulSet's pod", change: func(pod *v1.Pod) { pod.OwnerReferences[0].Kind = "StatefulSet" }},
		{name: "skips when turned off", args: "deletionCost: false"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := rankedWorld(t, tc.args)
			pod := w.replica()
			pod.ResourceVersion = "1"
			if tc.change != nil {
				tc.change(pod)
			}
			require.NoError(t, w.informers.Core().V1().Pods().Informer().GetStore().Add(pod.DeepCopy()))
			stored := pod.DeepCopy()
			if tc.lateChange != nil {
				tc.lateChange(stored)
				stored.ResourceVersion = "2"
			}
			var cost string
			w.client.PrependReactor("get", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, stored, nil })
			w.client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
				binding := action.(clienttesting.CreateAction).GetObject().(*v1.Binding)
				if binding.ResourceVersion != stored.ResourceVersion {
					return true, nil, apierrors.NewConflict(v1.Resource("pods"), pod.Name, errors.New("modified"))
				}
				cost = binding.Annotations[v1.PodDeletionCost]
				return true, binding, nil
			})

			status := w.plugin.Bind(w.ctx, w.assume(pod, "b"), pod, "b")
			assert.Equal(t, tc.want, cost)
			if tc.want == "" {
				assert.Equal(t, fwk.Skip, status.Code())
				return
			}
			assert.Equal(t, fwk.Success, status.Code())
			if tc.lateChange == nil {
				assert.Len(t, w.client.Actions(), 1)
			}
		})
	}
}
