package harm

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/topology"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// Ties says which pods are tied to their node: every other node is ruled out by their node selector,
// required node affinity or volumes, or by a taint or cordon that they do not tolerate. Whether a
// node has room plays no part. It is not safe for concurrent use.
type Ties struct {
	// VolumeOf returns the volume that a claim is bound to, or nil.
	VolumeOf func(namespace, claim string) *v1.PersistentVolume
	// ComparisonOperators is the feature gate TaintTolerationComparisonOperators.
	ComparisonOperators bool

	nodes   []*v1.Node
	version int64
	// byLabel has the nodes by key and value, for the keys that were asked about.
	byLabel map[string]map[string][]*v1.Node
	// known lets equal pods share their Requirements.
	known map[string]*Requirements
	// plain are the latest Requirements that have only tolerations. Most pods share them, and need no key.
	plain *Requirements
}

// Requirements are what limits a pod to some nodes. They outlast changes to the nodes.
type Requirements struct {
	reach       topology.Reach
	tolerations []v1.Toleration
	// allowed has up to two nodes that met the requirements at that version of the Ties.
	allowed []string
	version int64
}

// The Requirements of a placeholder and of a DaemonSet's pod do not depend on the nodes.
var neverTied, alwaysTied = &Requirements{}, &Requirements{}

// mostRequirements bounds the memory of a cluster whose pods keep changing.
const mostRequirements = 100_000

// Follow takes in the cluster's nodes, at the cost of one comparison for each that has not changed.
func (t *Ties) Follow(nodes []fwk.NodeInfo) {
	if t.known == nil || len(t.known) > mostRequirements || len(nodes) == 0 {
		t.known = map[string]*Requirements{}
	}
	changed := t.version == 0
	if len(nodes) != len(t.nodes) {
		t.nodes, changed = make([]*v1.Node, len(nodes)), true
	}
	for i, info := range nodes {
		if old, node := t.nodes[i], info.Node(); old != node {
			changed = changed || !admitsAlike(old, node)
			t.nodes[i] = node
		}
	}
	if changed {
		t.version++
		t.byLabel = map[string]map[string][]*v1.Node{}
	}
}

func admitsAlike(a, b *v1.Node) bool {
	return a.Name == b.Name && a.Spec.Unschedulable == b.Spec.Unschedulable && maps.Equal(a.Labels, b.Labels) &&
		slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, func(x, y v1.Taint) bool { return x.MatchTaint(&y) && x.Value == y.Value })
}

// Version changes whenever the nodes change in a way that can tie a pod or free it. It is never 0 after Follow.
func (t *Ties) Version() int64 { return t.version }

// RequirementsOf returns a bound pod's Requirements. A placeholder has none, as it loses nothing by waiting.
func (t *Ties) RequirementsOf(pod *v1.Pod) *Requirements {
	switch {
	case IsPlaceholder(pod):
		return neverTied
	case workload.DaemonSetOf(pod) != nil:
		return alwaysTied
	}
	volumes := t.volumesOf(pod)
	isPlain := len(volumes)+len(pod.Spec.NodeSelector) == 0 && (pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil)
	if isPlain && t.plain != nil && slices.EqualFunc(t.plain.tolerations, pod.Spec.Tolerations, func(a, b v1.Toleration) bool { return a.MatchToleration(&b) }) {
		return t.plain
	}
	key := requirementsKey(pod, volumes)
	r := t.known[key]
	if r == nil {
		r = &Requirements{tolerations: pod.Spec.Tolerations}
		r.reach.AddSelectors(pod)
		for _, volume := range volumes {
			r.reach.Add(volume)
		}
		t.known[key] = r
	}
	if isPlain {
		t.plain = r
	}
	return r
}

// Tied reports whether no other node than the named one meets the requirements.
func (t *Ties) Tied(r *Requirements, node string) bool {
	if r == neverTied || r == alwaysTied {
		return r == alwaysTied
	}
	if r.version != t.version {
		r.allowed, r.version = t.twoNodesFor(r), t.version
	}
	return len(r.allowed) == 0 || len(r.allowed) == 1 && r.allowed[0] == node
}

// volumesOf leaves out ephemeral volumes, since the pod's replacement gets new ones.
func (t *Ties) volumesOf(pod *v1.Pod) (volumes []*v1.PersistentVolume) {
	for i := range pod.Spec.Volumes {
		if claim := pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			if volume := t.VolumeOf(pod.Namespace, claim.ClaimName); volume != nil {
				volumes = append(volumes, volume)
			}
		}
	}
	return volumes
}

// requirementsKey returns a key that is equal for pods that may use the same nodes.
func requirementsKey(pod *v1.Pod, volumes []*v1.PersistentVolume) string {
	spec := v1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}
	if affinity := pod.Spec.Affinity; affinity != nil {
		spec.Affinity = &v1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	key, _ := spec.Marshal() // API types always marshal.
	for _, volume := range volumes {
		limits, _ := (&v1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Labels: volume.Labels}, Spec: v1.PersistentVolumeSpec{NodeAffinity: volume.Spec.NodeAffinity},
		}).Marshal()
		key = append(key, limits...)
	}
	return string(key)
}

func (t *Ties) twoNodesFor(r *Requirements) (found []string) {
	tolerates := func(taint *v1.Taint) bool {
		return corev1helpers.TolerationsTolerateTaint(klog.Logger{}, r.tolerations, taint, t.ComparisonOperators)
	}
	for _, node := range t.shortlist(&r.reach) {
		// The time only tells one kind of unusable node from another.
		if r.reach.Includes(node) && topology.Of(node, tolerates, time.Time{}) == topology.Usable {
			if found = append(found, node.Name); len(found) == 2 {
				break
			}
		}
	}
	return found
}

// shortlist returns few nodes, among which are all that a reach includes. Without it, each pod with a
// local volume would cost a walk over all nodes.
func (t *Ties) shortlist(reach *topology.Reach) []*v1.Node {
	shortest := t.nodes
	for key, values := range reach.RequiredValues() {
		if t.byLabel[key] == nil {
			t.byLabel[key] = map[string][]*v1.Node{}
			for _, node := range t.nodes {
				value := node.Labels[key]
				if key == metav1.ObjectNameField {
					value = node.Name
				}
				t.byLabel[key][value] = append(t.byLabel[key][value], node)
			}
		}
		var nodes []*v1.Node
		for value := range values {
			if same := t.byLabel[key][value]; nodes == nil {
				nodes = slices.Clip(same)
			} else {
				nodes = append(nodes, same...)
			}
		}
		if len(nodes) < len(shortest) {
			shortest = nodes
		}
	}
	return shortest
}
