package spread

import (
	"fmt"
	"math/rand/v2"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// dice builds random objects from a small vocabulary, so that they often meet.
type dice struct{ *rand.Rand }

func newDice(seed int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

const rackKey = "rack"

func (d dice) node(name string) *v1.Node {
	n := node(name, pick(d, "A", "A", "B", "B", "C", "C", ""))
	if !d.oneIn(6) {
		n.Labels[rackKey] = pick(d, "r1", "r2", "")
	}
	n.Labels["pool"] = pick(d, "main", "main", "spot")
	for range 2 {
		if d.oneIn(5) {
			n.Spec.Taints = append(n.Spec.Taints, v1.Taint{
				Key:    pick(d, "master", "gpu", v1.TaintNodeUnreachable),
				Effect: pick(d, v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute, v1.TaintEffectPreferNoSchedule),
			})
		}
	}
	n.Spec.Unschedulable = d.oneIn(8)
	return n
}

func (d dice) labels() map[string]string {
	if d.oneIn(12) {
		return nil
	}
	labels := map[string]string{"app": pick(d, "web", "web", "web", "db")}
	if d.oneIn(2) {
		labels["track"] = pick(d, "stable", "canary")
	}
	return labels
}

// pod builds a pod that is not yet on a node.
func (d dice) pod(w *world) *v1.Pod {
	pod := w.web()
	pod.Namespace, pod.Labels = pick(d, "default", "default", "default", "other"), d.labels()
	if d.oneIn(3) {
		pod.Spec.Tolerations = []v1.Toleration{{Key: pick(d, "master", "gpu", v1.TaintNodeUnschedulable, ""), Operator: v1.TolerationOpExists}}
	}
	if d.oneIn(6) {
		pod.Spec.NodeSelector = map[string]string{"pool": "main"}
	}
	if d.oneIn(6) {
		pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
			NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{
				{Key: zoneKey, Operator: v1.NodeSelectorOpNotIn, Values: []string{pick(d, "A", "B")}},
			}}},
		}}}
	}
	return pod
}

func (d dice) selector() *metav1.LabelSelector {
	expression := func(key string, op metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: op, Values: values}}}
	}
	if d.oneIn(2) {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	}
	return pick(d,
		nil,
		&metav1.LabelSelector{},
		&metav1.LabelSelector{MatchLabels: map[string]string{"app": "web", "track": "stable"}},
		expression("app", metav1.LabelSelectorOpIn, "web", "db", "web"),
		expression("app", metav1.LabelSelectorOpNotIn, "db"),
		expression("track", metav1.LabelSelectorOpExists),
		expression("track", metav1.LabelSelectorOpDoesNotExist),
	)
}

// constraints builds up to three with distinct keys, and with one of the given taints policies.
func (d dice) constraints(when v1.UnsatisfiableConstraintAction, taints ...*v1.NodeInclusionPolicy) constraints {
	var all constraints
	for _, i := range d.Perm(3)[:pick(d, 1, 1, 2, 3)] {
		c := v1.TopologySpreadConstraint{
			TopologyKey:        []string{zoneKey, hostKey, rackKey}[i],
			MaxSkew:            pick[int32](d, 1, 1, 2, 3),
			WhenUnsatisfiable:  when,
			LabelSelector:      d.selector(),
			NodeTaintsPolicy:   pick(d, taints...),
			NodeAffinityPolicy: pick(d, nil, honorPolicy, ignorePolicy),
		}
		if when == hard && d.oneIn(4) {
			c.MinDomains = ptr.To(1 + d.Int32N(4))
		}
		if c.LabelSelector != nil && d.oneIn(5) {
			c.MatchLabelKeys = []string{"track"}
		}
		all = append(all, c)
	}
	return all
}

var (
	honorPolicy  = ptr.To(v1.NodeInclusionPolicyHonor)
	ignorePolicy = ptr.To(v1.NodeInclusionPolicyIgnore)
)

// populate replaces the world's cluster with a random one, and returns its pods.
func (d dice) populate(w *world, changes ...func(*v1.Node)) []*v1.Pod {
	for _, info := range w.nodes() {
		for _, pod := range info.GetPods() {
			must(w, w.cache.RemovePod(w.logger, pod.GetPod()))
		}
		must(w, w.cache.RemoveNode(w.logger, info.Node()))
	}
	nodes := 1 + d.IntN(8)
	for i := range nodes {
		n := d.node(fmt.Sprint("n", i))
		for _, change := range changes {
			change(n)
		}
		w.addNodes(n)
	}
	pods := make([]*v1.Pod, d.IntN(25))
	for i := range pods {
		pods[i] = d.pod(w)
		if d.oneIn(10) {
			pods[i].DeletionTimestamp = ptr.To(metav1.Now())
		}
		w.bind(pods[i], fmt.Sprint("n", d.IntN(nodes)))
	}
	return pods
}

func must(w *world, err error) {
	if err != nil {
		w.t.Helper()
		w.t.Fatal(err)
	}
}
