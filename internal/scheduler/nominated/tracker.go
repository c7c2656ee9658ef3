// Package nominated knows the pods that wait for room on a node after a preemption.
package nominated

import (
	"context"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/priority"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/podwatch"
	"evenkeel.dev/evenkeel/internal/scheduler/shared"
)

// Tracker knows which nodes may have nominated pods. The framework's nominator is the authority,
// but it answers for one node at a time, and asking about all of them would cost more than the rest
// of PreFilter.
type Tracker struct {
	handle fwk.Handle

	// A nomination by this scheduler takes a moment to return through the API server. So recent has the
	// nodes that had nominated pods at the last call, and stale says that all nodes have to be asked.
	// Both belong to the scheduling goroutine.
	recent sets.Set[string]
	stale  bool

	mu sync.Mutex
	// observed is the nominated node of each unbound pod that has one.
	observed map[types.UID]string
}

// SharedTracker returns the one Tracker of all the scheduler's plugins and profiles.
func SharedTracker(ctx context.Context, handle fwk.Handle) (*Tracker, error) {
	return shared.Get(ctx, handle, func() (*Tracker, error) { return newTracker(handle) })
}

func newTracker(handle fwk.Handle) (*Tracker, error) {
	n := &Tracker{handle: handle, recent: sets.New[string](), stale: true, observed: map[types.UID]string{}}
	err := podwatch.OnPending(handle, func(pod *v1.Pod, waiting bool) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if waiting && pod.Status.NominatedNodeName != "" {
			n.observed[pod.UID] = pod.Status.NominatedNodeName
		} else {
			delete(n.observed, pod.UID)
		}
	})
	return n, err
}

// MayChange is called when a cycle fails, since preemption may then nominate any node.
func (n *Tracker) MayChange() { n.stale = true }

// Around runs the PostFilter plugins of a cycle, and sees whether they nominate its pod. Most cycles that fail do not,
// and the next Ahead is then spared asking about all nodes.
func (n *Tracker) Around(postFilter func() (*fwk.PostFilterResult, *fwk.Status)) (*fwk.PostFilterResult, *fwk.Status) {
	stale := n.stale
	result, status := postFilter()
	n.stale = stale || status.IsSuccess() || result != nil && result.NominatingInfo != nil && result.NominatedNodeName != ""
	return result, status
}

// Ahead returns the nominated pods that pod has to leave room for, on any of the snapshot's nodes.
func (n *Tracker) Ahead(pod *v1.Pod, nodes []fwk.NodeInfo) []skew.Nomination {
	candidates := n.recent
	n.mu.Lock()
	for _, name := range n.observed {
		candidates.Insert(name)
	}
	n.mu.Unlock()
	if !n.stale {
		nodes = nil
		for name := range candidates {
			if node, err := n.handle.SnapshotSharedLister().NodeInfos().Get(name); err == nil {
				nodes = append(nodes, node)
			}
		}
	}

	var ahead []skew.Nomination
	n.recent, n.stale = sets.New[string](), false
	for _, node := range nodes {
		name := node.Node().Name
		for _, info := range n.handle.NominatedPodsForNode(name) {
			n.recent.Insert(name)
			other := info.GetPod()
			arrived := func(p fwk.PodInfo) bool { return p.GetPod().UID == other.UID }
			if priority.YieldsTo(pod, other) && !slices.ContainsFunc(node.GetPods(), arrived) {
				ahead = append(ahead, skew.Nomination{Pod: other, Node: name})
			}
		}
	}
	return ahead
}
