package spread

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
)

func webOn(nodes string) (pods []*v1.Pod) {
	for name := range strings.FieldsSeq(nodes) {
		pod := new(world).web()
		pod.Spec.NodeName = name
		pods = append(pods, pod)
	}
	return pods
}

func TestMeter(t *testing.T) {
	nodes := []*v1.Node{
		node("a1", "A"), node("a2", "A", tainted("gpu")), node("b1", "B"), node("c1", "C", tainted("master")), node("d1", "D", cordoned),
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
		{"unset leaves out tainted domains, but not the pods on tainted nodes", over(zoneKey, 1, hard), unset, ignore},
		{"Ignore makes no domain usable", over(zoneKey, 1, soft, taintsPolicy(v1.NodeInclusionPolicyIgnore)), unset, ignore},
		{"Honor is as Kubernetes documents", over(zoneKey, 1, hard, taintsPolicy(v1.NodeInclusionPolicyHonor)), honor, honor},
		{"a cordoned domain counts toward minDomains", over(zoneKey, 1, hard, minDomains(3)), unset, ignore},
		{"a control plane does not", over(zoneKey, 1, hard, minDomains(4)), tooFew, ignore},
		{"a key that no node has gives no domains", over("rack", 1, hard), Distribution{}, Distribution{}},
	} {
		t.Run(test.name, func(t *testing.T) {
			skews, err := NewMeter(nodes, pods).Measure(new(world).web(test.constraint), Args{})
			require.NoError(t, err)
			require.Len(t, skews, 1)
			assert.Equal(t, test.usable, skews[0].Usable)
			assert.Equal(t, test.asWritten, skews[0].AsWritten)
		})
	}

	t.Run("perRevision narrows only a soft constraint", func(t *testing.T) {
		pods := webOn("a1 a1 b1 b1")
		for i, hash := range []string{"new", "new", "old", "old"} {
			ofRevision(hash, pods[i])
		}
		pod := ofRevision("new", new(world).web(over(zoneKey, 1, soft), over(zoneKey, 1, hard)))
		skews, err := NewMeter(nodes, pods).Measure(pod, Args{PerRevision: true})
		require.NoError(t, err)
		assert.Equal(t, []int32{2, 0}, []int32{skews[0].Usable.Skew, skews[1].Usable.Skew})
	})

	t.Run("perRevision counts a sibling Deployment", func(t *testing.T) {
		pods := webOn("a1 a1 b1 b1")
		for i, deployment := range []string{"web", "web", "canary", "canary"} {
			ofDeployment(deployment, deployment, pods[i])
		}
		skews, err := NewMeter(nodes, pods).Measure(ofRevision("web", new(world).web(over(zoneKey, 1, soft))), Args{PerRevision: true})
		require.NoError(t, err)
		assert.Equal(t, map[string]int32{"A": 2, "B": 2}, skews[0].Usable.Pods)
	})

	t.Run("listed defaults are measured, and the system's are not", func(t *testing.T) {
		m := NewMeter(nodes, pods)
		m.DefaultSelector = func(pod *v1.Pod) labels.Selector { return labels.SelectorFromSet(pod.Labels) }
		skews, err := m.Measure(pods[0], Args{DefaultingType: config.SystemDefaulting})
		require.NoError(t, err)
		assert.Empty(t, skews)
		skews, err = m.Measure(pods[0], Args{DefaultingType: config.ListDefaulting, DefaultConstraints: []v1.TopologySpreadConstraint{{TopologyKey: zoneKey, MaxSkew: 1}}})
		require.NoError(t, err)
		require.Len(t, skews, 1)
		assert.Equal(t, -1, skews[0].Index)
		assert.Equal(t, unset, skews[0].Usable)
	})
}

// What a Meter counts must predict what Filter does.
func TestMeterAgreesWithFilter(t *testing.T) {
	w, refused := newWorld(t, "{}"), 0
	for seed := range 200 {
		d := newDice(seed)
		pods := d.populate(w)
		var nodes []*v1.Node
		for _, info := range w.nodes() {
			nodes = append(nodes, info.Node())
		}
		pod := w.web(over(zoneKey, 1, hard, taintsPolicy(v1.NodeInclusionPolicyHonor), minDomains(1+d.Int32N(3))))
		if d.oneIn(2) {
			pod.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = nil
		}
		skews, err := NewMeter(nodes, pods).Measure(pod, Args{})
		require.NoError(t, err)
		usable := skews[0].Usable

		feasible := w.feasible(w.begin(pod), pod)
		open := w.web()
		for _, name := range w.feasible(w.begin(open), open) {
			zone, ok := w.nodeInfo(name).Node().Labels[zoneKey]
			fits := ok && usable.Pods[zone]+1-(usable.Most-usable.Skew) <= 1
			require.Equal(t, fits, slices.Contains(feasible, name), "seed %d, node %s: %+v", seed, name, usable)
			if ok && !fits {
				refused++
			}
		}
	}
	assert.Greater(t, refused, 20)
}
