package twins

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
)

func TestCountingTaintedDomainsChangesOnlyTheTaint(t *testing.T) {
	life := Life{
		Nodes:     []Node{{Name: "a0"}, {Name: "control-plane", ControlPlane: true}},
		Workloads: []Workload{{Spread: []Constraint{{Key: v1.LabelHostname, Hard: true}}}},
	}
	changed := byRewriting(countTaintedDomains).applyTo(life)
	assert.Equal(t, life.Workloads, changed.Workloads)
	assert.Empty(t, changed.Nodes[0].object().Spec.Taints)
	assert.Equal(t, []v1.Taint{{Key: agentTaint, Effect: v1.TaintEffectNoSchedule}}, changed.Nodes[1].object().Spec.Taints)
	assert.Equal(t, controlPlaneTaint, life.Nodes[1].object().Spec.Taints[0].Key, "the original is unchanged")
}

func TestConstrainingPodsWithVolumesLeavesOtherConstraints(t *testing.T) {
	zone, host := Constraint{Key: v1.LabelTopologyZone, Hard: true}, Constraint{Key: v1.LabelHostname, Hard: true}
	soft, honoring := Constraint{Key: v1.LabelTopologyZone}, Constraint{Key: v1.LabelTopologyZone, Hard: true, Taints: "Honor"}
	life := Life{
		Config: Config{Defaults: []Constraint{zone}},
		Nodes:  []Node{{Name: "a0", Zone: "a"}, {Name: "a1", Zone: "a"}, {Name: "control-plane", Zone: "a", ControlPlane: true}},
	}
	for name, test := range map[string]struct {
		volume Volume
		spread []Constraint
		want   []string
	}{
		"a zonal volume lifts only the zone's":  {Zonal, []Constraint{zone, host}, []string{"Ignore", ""}},
		"a tainted domain stays left out":       {Local, []Constraint{zone, host}, []string{"Ignore", "Honor"}},
		"soft and explicit constraints stay":    {Local, []Constraint{soft, honoring}, []string{"", "Honor"}},
		"so do those of a pod without a volume": {"", []Constraint{zone, host}, []string{"", ""}},
		"listed defaults are copied":            {Zonal, nil, []string{"Ignore"}},
		"but not for a pod without a volume":    {"", nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			life.Workloads = []Workload{{Kind: StatefulSet, Volume: test.volume, Spread: test.spread}}
			changed := byRewriting(constrainPodsWithVolumes).applyTo(life)
			var policies []string
			for _, c := range changed.Workloads[0].Spread {
				policies = append(policies, c.Taints)
			}
			assert.Equal(t, test.want, policies)
			assert.Equal(t, []Constraint{zone}, changed.Config.Defaults)
		})
	}
}

func TestScoringSoftConstraintsLeavesTheWorkloadRules(t *testing.T) {
	zone, host := Constraint{Key: v1.LabelTopologyZone}, Constraint{Key: v1.LabelHostname}
	for name, test := range map[string]struct {
		config           Config
		spread           []Constraint
		affinity         Affinity
		annotated, apart bool
	}{
		"replicaSpread stays on":            {spread: []Constraint{zone}, annotated: true, apart: true},
		"and off under a host constraint":   {spread: []Constraint{zone, host}, annotated: true},
		"for a pod with a preference":       {spread: []Constraint{zone}, affinity: PreferPool, annotated: true},
		"in a profile that packs":           {config: Config{Packing: configv1.MostAllocated}, spread: []Constraint{zone}, annotated: true},
		"and under listed defaults":         {config: Config{Defaults: []Constraint{zone}}, annotated: true},
		"a hard constraint is left as such": {spread: []Constraint{{Key: v1.LabelTopologyZone, Hard: true}}},
	} {
		t.Run(name, func(t *testing.T) {
			life := Life{Config: test.config, Workloads: []Workload{{Kind: Deployment, Spread: test.spread, Affinity: test.affinity}}}
			changed := byRewriting(scoreSoftConstraints).applyTo(life)
			assert.Equal(t, test.annotated, changed.Workloads[0].template().Annotations[softSpreadAnnotation] == "Score")

			var kept []Setting
			if test.apart {
				kept = []Setting{{"TaintAwareSpread", "replicaSpread", `"Apart"`}}
			}
			want, err := test.config.File(kept...)
			require.NoError(t, err)
			got, err := changed.Config.File()
			require.NoError(t, err)
			assert.Equal(t, string(want), string(got))
		})
	}
}
