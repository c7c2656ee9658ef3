package twins

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
)

// placed is a workload and the node of each of its pods. A Pending pod has "".
type placed struct {
	Workload
	nodes []string
}

func endingOf(config Config, workloads ...placed) ending {
	e := ending{config: config}
	for _, node := range []Node{
		{Name: "a0", Zone: "a", InPool: true}, {Name: "a1", Zone: "a"}, {Name: "b2", Zone: "b", InPool: true},
		{Name: "c3", Zone: "c", ControlPlane: true},
	} {
		object := node.object()
		object.Labels[v1.LabelHostname] = node.Name
		e.Nodes = append(e.Nodes, object)
	}
	for _, w := range workloads {
		e.wanted = append(e.wanted, w.Workload)
		for _, node := range w.nodes {
			pod := &v1.Pod{ObjectMeta: w.template().ObjectMeta, Spec: v1.PodSpec{NodeName: node}}
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: string(w.Kind), Name: w.Name, Controller: new(true)}}
			e.Pods = append(e.Pods, pod)
		}
	}
	return e
}

func TestHarms(t *testing.T) {
	byZone, byHost := Constraint{Key: v1.LabelTopologyZone, MaxSkew: 1}, Constraint{Key: v1.LabelHostname, MaxSkew: 1}
	web := func(constraints ...Constraint) Workload {
		return Workload{Name: "web", Kind: Deployment, Spread: constraints}
	}
	canary := Workload{Name: "canary", Kind: Deployment, App: "web", Spread: []Constraint{byZone}}
	threeAndOne := []string{"a0", "a0", "a0", "b2"}
	for name, test := range map[string]struct {
		config    Config
		workloads []placed
		harm      Harm
		want      int
	}{
		"a tainted zone is no domain": {workloads: []placed{{web(byZone), threeAndOne}}, harm: Skew, want: 1},
		"under Ignore it is one": {
			workloads: []placed{{web(Constraint{Key: v1.LabelTopologyZone, MaxSkew: 1, Taints: "Ignore"}), threeAndOne}}, harm: Skew, want: 2,
		},
		"too few domains count from zero": {
			workloads: []placed{{web(Constraint{Key: v1.LabelTopologyZone, MaxSkew: 1, MinDomains: 3}), threeAndOne}}, harm: Skew, want: 2,
		},
		"constraints add up": {workloads: []placed{{web(byZone, byHost), threeAndOne}}, harm: Skew, want: 1 + 2},
		"a node outside the required pool is no domain": {
			workloads: []placed{{Workload{Name: "web", Spread: []Constraint{byHost}, Affinity: RequirePool}, threeAndOne}}, harm: Skew, want: 1,
		},
		"a shared selector counts once, over both workloads": {
			workloads: []placed{{web(byZone), threeAndOne}, {canary, []string{"a1"}}}, harm: Skew, want: 2,
		},
		"listed defaults reach a Deployment, and no Job": {
			config:    Config{Defaults: []Constraint{byZone}},
			workloads: []placed{{web(), threeAndOne}, {Workload{Name: "batch", Kind: Job}, threeAndOne}}, harm: Skew, want: 1,
		},
		"replicas that were never made are Pending": {
			workloads: []placed{{Workload{Name: "db", Replicas: 4}, []string{"a0", ""}}}, harm: PendingNormal, want: 3,
		},
		"so is the surge of a stuck rollout": {
			workloads: []placed{{Workload{Name: "web", Replicas: 1, Priority: High}, []string{"a0", ""}}}, harm: PendingHigh, want: 1,
		},
		"a DaemonSet's pod uses no node": {
			config:    Config{Packing: configv1.MostAllocated},
			workloads: []placed{{web(), threeAndOne}, {Workload{Name: "agent", Kind: DaemonSet}, []string{"a1"}}}, harm: NodesUsed, want: 2,
		},
		"nodes are free unless the config packs": {workloads: []placed{{web(), threeAndOne}}, harm: NodesUsed, want: 0},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, test.want, endingOf(test.config, test.workloads...).score()[test.harm])
		})
	}
}
