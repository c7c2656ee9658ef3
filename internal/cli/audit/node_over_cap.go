package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// surplusLabel lets kubectl drain, which keeps disruption budgets, evict only the chosen pods.
const surplusLabel = "evenkeel.dev/over-cap=true"

// mostRefusals is how many of a node's pods may find no room before the others are left untried. Each costs a pass
// over the nodes that are below their cap.
const mostRefusals = 10

// crowdedNode is a node that holds more pods than its cap.
type crowdedNode struct {
	*v1.Node
	held, limit int
	// evictable are the pods that a controller would replace, and chosen those of them that the fix evicts.
	evictable, chosen []*v1.Pod
}

func (a *auditor) nodeOverCap(ctx context.Context, r *recorder) {
	if !a.profiles.hasCaps(r) {
		return
	}
	var crowded []*crowdedNode
	var open []string
	for _, node := range a.Nodes {
		if lacksStatus(node) {
			r.skipObject(ref{kind: kindNode, name: node.Name}, "its status has no allocatable pods")
			continue
		}
		// Terminating pods hold a slot, but they are already leaving.
		pods := slices.DeleteFunc(slices.Clone(a.podsOnNode[node.Name]), func(pod *v1.Pod) bool { return !snapshot.IsActive(pod) })
		refusable := slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return caps.Exempt(pod) || a.workloads.byPod[pod] == nil })
		if limit := a.limits[node].Cap; len(pods) < limit {
			open = append(open, node.Name)
		} else if len(pods) > limit && len(refusable) > 0 && !isVirtual(node) {
			crowded = append(crowded, &crowdedNode{Node: node, held: len(pods), limit: limit, evictable: a.evictionOrder(refusable)})
		}
	}
	if len(crowded) == 0 {
		return
	}
	// One rehearsal serves all the nodes, so that their fixes do not count on the same room.
	err := a.rehearse(func(r *rehearsal) error {
		r.nodes = open
		for _, node := range crowded {
			r.chooseSurplus(ctx, node)
		}
		if r.trials <= 0 {
			return errors.New("too many nodes are over their cap to rehearse every drain")
		}
		return nil
	})
	for _, node := range crowded {
		message := fmt.Sprintf("It holds %s, %d more than its cap of %d (set by %s). The kubelet allows %d.",
			phrase.Count(node.held, "pod"), node.held-node.limit, node.limit, a.limits[node.Node].CapSource, node.Status.Allocatable.Pods().Value())
		r.find(Warning, ref{kind: kindNode, name: node.Name}, message, node.evictSurplus(err))
	}
}

// replacers are the controllers that are known to make an evicted pod again. A Job's pod would lose its work, and
// might use up the Job's retries.
var replacers = []string{kindReplicaSet, kindStatefulSet, kindReplicationController}

// evictionOrder returns the pods that a controller would replace on another node, least harm first.
func (a *auditor) evictionOrder(pods []*v1.Pod) []*v1.Pod {
	pods = slices.DeleteFunc(pods, func(pod *v1.Pod) bool {
		owner, w := metav1.GetControllerOfNoCopy(pod), a.workloads.byPod[pod]
		return owner == nil || !slices.Contains(replacers, owner.Kind) || !w.keepsRunning(pod) || w.namesNode()
	})
	slices.SortStableFunc(pods, func(x, y *v1.Pod) int {
		return cmp.Or(
			cmp.Compare(corev1helpers.PodPriority(x), corev1helpers.PodPriority(y)),
			cmp.Compare(len(a.workloads.byPod[y].pods), len(a.workloads.byPod[x].pods)),
			y.CreationTimestamp.Compare(x.CreationTimestamp.Time),
		)
	})
	return pods
}

// chooseSurplus picks pods that their budgets let go, and that another node takes within its cap.
func (r *rehearsal) chooseSurplus(ctx context.Context, node *crowdedNode) {
	elsewhere := replacement{capped: true, evicted: true, only: func(other *v1.Node) bool { return other.Name != node.Name }}
	refused := map[*workload]bool{}
	for _, pod := range node.evictable {
		switch w := r.workloads.byPod[pod]; {
		case len(node.chosen) == node.held-node.limit || len(refused) == mostRefusals:
			return
		case refused[w] || !r.coverage().mayEvict(pod):
		case r.replace(ctx, pod, elsewhere) == nil:
			node.chosen = append(node.chosen, pod)
		default:
			refused[w] = true
		}
	}
}

// evictSurplus returns the fix that brings the node down to its cap, as far as that is safe. unknown is why no
// rehearsal was possible.
func (n *crowdedNode) evictSurplus(unknown error) fix {
	object, left := ref{kind: kindNode, name: n.Name}, n.held-len(n.chosen)
	f := advice.of()
	if len(n.chosen) > 0 {
		f = n.drainChosen()
	}
	switch {
	case left <= n.limit:
		return f.then(comment(fmt.Sprintf("Other schedulers will fill the node again, unless its kubelet has maxPods: %d.", n.limit)))
	case len(n.chosen) < len(n.evictable):
		cause := "no other node has room for them within its cap, or their budgets allow no eviction"
		if unknown != nil {
			cause = unknown.Error()
		}
		return f.then(comment(fmt.Sprintf("It keeps %s too many, because %s. Add a node, and run the audit again.", phrase.Count(left-n.limit, "pod"), cause)),
			kubectl("get", "pods", "-A", "--field-selector", "spec.nodeName="+n.Name))
	case len(n.chosen) == 0:
		f.kind = raiseCap
	}
	return f.then(comment(fmt.Sprintf("No controller is known to move the other %s. Delete %d of them, or if the node can run them, raise its cap:", phrase.Count(left, "pod"), left-n.limit)),
		object.kubectl("label", fmt.Sprintf("%s=%d", wellknown.MaxPodsLabel, left), "--overwrite"))
}

func (n *crowdedNode) drainChosen() fix {
	object := ref{kind: kindNode, name: n.Name}
	f := drainSurplus.of(comment("Evict the surplus, lowest priority first and within disruption budgets. Other nodes have room for it."))
	// The timeout ends a drain that a budget holds up, so that the node does not stay cordoned.
	drain := []string{"--pod-selector=" + surplusLabel, "--timeout=10m"}
	if slices.ContainsFunc(n.chosen, func(pod *v1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.EmptyDir != nil })
	}) {
		f, drain = f.then(comment("The data in their emptyDir volumes is lost.")), append(drain, "--delete-emptydir-data")
	}
	byNamespace := map[string][]string{}
	for _, pod := range n.chosen {
		byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], podRef(pod).arg())
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		f = f.then(kubectl(slices.Concat([]string{"label", "-n", namespace}, byNamespace[namespace], []string{surplusLabel})...))
	}
	f = f.then(object.kubectl("drain", drain...))
	if !n.Spec.Unschedulable {
		f = f.then(object.kubectl("uncordon"))
	}
	return f
}
