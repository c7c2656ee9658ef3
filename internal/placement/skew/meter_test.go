package skew

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

func webOn(nodes string) (pods []*v1.Pod) {
	for name := range strings.FieldsSeq(nodes) {
		pod := sk.Web()
		pod.Spec.NodeName = name
		pods = append(pods, pod)
	}
	return pods
}

func TestMeter(t *testing.T) {
	nodes := []*v1.Node{
		sk.Node("a1", "A"), sk.Node("a2", "A", sk.Tainted("gpu")), sk.Node("b1", "B"), sk.Node("c1", "C", sk.Tainted("master")), sk.Node("d1", "D", sk.Cordoned),
	}
	pods := webOn("a1 a2 a2 b1 b1 b1 b1 gone")
	pods[3].DeletionTimestamp = new(metav1.Now())
	pods[4].Status.Phase = v1.PodSucceeded
	unset := Distribution{Domains: 2, Pods: map[string]int32{"A": 3, "B": 2}, Fullest: "A", Emptiest: "B", Most: 3, Least: 2, Skew: 1}
	ignore := Distribution{Domains: 4, Pods: unset.Pods, Fullest: "A", Emptiest: "C", Most: 3, Skew: 3}
	honor := Distribution{Domains: 3, Pods: map[string]int32{"A": 1, "B": 2}, Fullest: "B", Emptiest: "D", Most: 2, Skew: 2}
	tooFew := unset
	tooFew.Skew = 3

	for _, test := range []struct {
		name              string
		constraint        v1.TopologySpreadConstraint
		usable, asWritten Distribution
	}{
		{"unset leaves out tainted domains, but not the pods on tainted nodes", sk.Over(sk.ZoneKey, 1, sk.Hard), unset, ignore},
		{"Ignore makes no domain usable", sk.Over(sk.ZoneKey, 1, sk.Soft, sk.TaintsPolicy(v1.NodeInclusionPolicyIgnore)), unset, ignore},
		{"Honor is as Kubernetes documents", sk.Over(sk.ZoneKey, 1, sk.Hard, sk.TaintsPolicy(v1.NodeInclusionPolicyHonor)), honor, honor},
		{"a cordoned domain counts toward minDomains", sk.Over(sk.ZoneKey, 1, sk.Hard, sk.MinDomains(3)), unset, ignore},
		{"a control plane does not", sk.Over(sk.ZoneKey, 1, sk.Hard, sk.MinDomains(4)), tooFew, ignore},
		{"a key that no node has gives no domains", sk.Over("rack", 1, sk.Hard), Distribution{}, Distribution{}},
	} {
		t.Run(test.name, func(t *testing.T) {
			skews, err := NewMeter(nodes, pods).Measure(sk.Web(test.constraint), Settings{})
			require.NoError(t, err)
			require.Len(t, skews, 1)
			assert.Equal(t, test.usable, skews[0].Usable)
			assert.Equal(t, test.asWritten, skews[0].AsWritten)
		})
	}

	t.Run("perRevision narrows only a soft constraint", func(t *testing.T) {
		pods := webOn("a1 a1 b1 b1")
		for i, hash := range []string{"new", "new", "old", "old"} {
			sk.OfRevision(hash, pods[i])
		}
		pod := sk.OfRevision("new", sk.Web(sk.Over(sk.ZoneKey, 1, sk.Soft), sk.Over(sk.ZoneKey, 1, sk.Hard)))
		skews, err := NewMeter(nodes, pods).Measure(pod, Settings{PerRevision: true})
		require.NoError(t, err)
		assert.Equal(t, []int32{2, 0}, []int32{skews[0].Usable.Skew, skews[1].Usable.Skew})
	})

	t.Run("perRevision counts a sibling Deployment", func(t *testing.T) {
		pods := webOn("a1 a1 b1 b1")
		for i, deployment := range []string{"web", "web", "canary", "canary"} {
			sk.OfDeployment(deployment, deployment, pods[i])
		}
		skews, err := NewMeter(nodes, pods).Measure(sk.OfRevision("web", sk.Web(sk.Over(sk.ZoneKey, 1, sk.Soft))), Settings{PerRevision: true})
		require.NoError(t, err)
		assert.Equal(t, map[string]int32{"A": 2, "B": 2}, skews[0].Usable.Pods)
	})

	t.Run("listed defaults are measured, and the system's are not", func(t *testing.T) {
		m := NewMeter(nodes, pods)
		m.DefaultSelector = func(pod *v1.Pod) labels.Selector { return labels.SelectorFromSet(pod.Labels) }
		skews, err := m.Measure(pods[0], Settings{})
		require.NoError(t, err)
		assert.Empty(t, skews)
		skews, err = m.Measure(pods[0], Settings{DefaultConstraints: []v1.TopologySpreadConstraint{{TopologyKey: sk.ZoneKey, MaxSkew: 1}}})
		require.NoError(t, err)
		require.Len(t, skews, 1)
		assert.Equal(t, -1, skews[0].Index)
		assert.Equal(t, unset, skews[0].Usable)
	})
}
