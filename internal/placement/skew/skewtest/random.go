package skewtest

import (
	"math/rand/v2"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Dice builds random objects from a small vocabulary, so that they often meet.
type Dice struct{ *rand.Rand }

// NewDice returns the same objects for the same seed.
func NewDice(seed int) Dice { return Dice{rand.New(rand.NewPCG(uint64(seed), 0))} }

// OneIn is true once in n times.
func (d Dice) OneIn(n int) bool { return d.IntN(n) == 0 }

// Pick returns one of from.
func Pick[T any](d Dice, from ...T) T { return from[d.IntN(len(from))] }

// RackKey is a third topology key, which some nodes lack.
const RackKey = "rack"

// Node builds a node, which may lack topology labels and may be tainted or cordoned.
func (d Dice) Node(name string) *v1.Node {
	n := Node(name, Pick(d, "A", "A", "B", "B", "C", "C", ""))
	if !d.OneIn(6) {
		n.Labels[RackKey] = Pick(d, "r1", "r2", "")
	}
	n.Labels["pool"] = Pick(d, "main", "main", "spot")
	for range 2 {
		if d.OneIn(5) {
			n.Spec.Taints = append(n.Spec.Taints, v1.Taint{
				Key:    Pick(d, "master", "gpu", v1.TaintNodeUnreachable),
				Effect: Pick(d, v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute, v1.TaintEffectPreferNoSchedule),
			})
		}
	}
	n.Spec.Unschedulable = d.OneIn(8)
	return n
}

// Labels builds a pod's labels.
func (d Dice) Labels() map[string]string {
	if d.OneIn(12) {
		return nil
	}
	labels := map[string]string{"app": Pick(d, "web", "web", "web", "db")}
	if d.OneIn(2) {
		labels["track"] = Pick(d, "stable", "canary")
	}
	return labels
}

// Pod builds a pod that is not yet on a node.
func (d Dice) Pod() *v1.Pod {
	pod := Web()
	pod.Namespace, pod.Labels = Pick(d, "default", "default", "default", "other"), d.Labels()
	if d.OneIn(3) {
		pod.Spec.Tolerations = []v1.Toleration{{Key: Pick(d, "master", "gpu", v1.TaintNodeUnschedulable, ""), Operator: v1.TolerationOpExists}}
	}
	if d.OneIn(6) {
		pod.Spec.NodeSelector = map[string]string{"pool": "main"}
	}
	if d.OneIn(6) {
		pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
			NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{
				{Key: ZoneKey, Operator: v1.NodeSelectorOpNotIn, Values: []string{Pick(d, "A", "B")}},
			}}},
		}}}
	}
	return pod
}

func (d Dice) selector() *metav1.LabelSelector {
	expression := func(key string, op metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: op, Values: values}}}
	}
	if d.OneIn(2) {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	}
	return Pick(d,
		nil,
		&metav1.LabelSelector{},
		&metav1.LabelSelector{MatchLabels: map[string]string{"app": "web", "track": "stable"}},
		expression("app", metav1.LabelSelectorOpIn, "web", "db", "web"),
		expression("app", metav1.LabelSelectorOpNotIn, "db"),
		expression("track", metav1.LabelSelectorOpExists),
		expression("track", metav1.LabelSelectorOpDoesNotExist),
	)
}

// Constraints builds up to three with distinct keys, and with one of the given taints policies.
func (d Dice) Constraints(when v1.UnsatisfiableConstraintAction, taints ...*v1.NodeInclusionPolicy) []v1.TopologySpreadConstraint {
	var all []v1.TopologySpreadConstraint
	for _, i := range d.Perm(3)[:Pick(d, 1, 1, 2, 3)] {
		c := v1.TopologySpreadConstraint{
			TopologyKey:        []string{ZoneKey, HostKey, RackKey}[i],
			MaxSkew:            Pick[int32](d, 1, 1, 2, 3),
			WhenUnsatisfiable:  when,
			LabelSelector:      d.selector(),
			NodeTaintsPolicy:   Pick(d, taints...),
			NodeAffinityPolicy: Pick(d, nil, Honor, Ignore),
		}
		if when == Hard && d.OneIn(4) {
			c.MinDomains = ptr.To(1 + d.Int32N(4))
		}
		if c.LabelSelector != nil && d.OneIn(5) {
			c.MatchLabelKeys = []string{"track"}
		}
		all = append(all, c)
	}
	return all
}

// The values of a nodeTaintsPolicy or nodeAffinityPolicy.
var (
	Honor  = ptr.To(v1.NodeInclusionPolicyHonor)
	Ignore = ptr.To(v1.NodeInclusionPolicyIgnore)
)
