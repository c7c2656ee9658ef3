package spread

import (
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/podwatch"
)

// nomination is a pod that waits for room on a node.
type nomination struct {
	pod  *v1.Pod
	node *nodeEntry
}

// nominees knows which nodes may have nominated pods. The framework's nominator is the authority,
// but it answers for one node at a time, and asking about all of them would cost more than the rest
// of PreFilter.
type nominees struct {
	nominator fwk.PodNominator

	// recent and stale cover the time until a nomination by this profile returns through the API
	// server. They belong to the scheduling goroutine.
	recent sets.Set[string]
	stale  bool

	mu sync.Mutex
	// observed is the nominated node of each unbound pod that has one.
	observed map[types.UID]string
}

func watchNominees(handle fwk.Handle) (*nominees, error) {
	n := &nominees{nominator: handle, recent: sets.New[string](), stale: true, observed: map[types.UID]string{}}
	err := onPodChange(handle, func(pod *v1.Pod, waiting bool) {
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

// mayChange is called when a cycle fails, since preemption may then nominate any node.
func (n *nominees) mayChange() { n.stale = true }

// ahead returns the nominated pods that the pod has to reckon with: as in the framework, the others
// of equal or higher priority.
func (n *nominees) ahead(pod *v1.Pod, ix *index, infos []fwk.NodeInfo) []nomination {
	candidates := n.recent
	n.mu.Lock()
	for _, name := range n.observed {
		candidates.Insert(name)
	}
	n.mu.Unlock()

	var nominated []nomination
	n.recent = sets.New[string]()
	visit := func(node *nodeEntry) {
		for _, info := range n.nominator.NominatedPodsForNode(node.node.Name) {
			n.recent.Insert(node.node.Name)
			other := info.GetPod()
			if other.UID == pod.UID || corev1helpers.PodPriority(other) < corev1helpers.PodPriority(pod) {
				continue
			}
			arrived := func(p fwk.PodInfo) bool { return p.GetPod().UID == other.UID }
			if !slices.ContainsFunc(infos[node.position].GetPods(), arrived) {
				nominated = append(nominated, nomination{other, node})
			}
		}
	}
	if n.stale {
		n.stale = false
		for _, node := range ix.nodes {
			visit(node)
		}
		return nominated
	}
	for name := range candidates {
		if node := ix.byName[name]; node != nil {
			visit(node)
		}
	}
	return nominated
}

// onPodChange calls handler for every pod event, and says whether the pod still waits for a node.
func onPodChange(handle fwk.Handle, handler func(pod *v1.Pod, waiting bool)) error {
	exists := func(pod *v1.Pod) { handler(pod, pod.Spec.NodeName == "") }
	_, err := podwatch.Watch(handle, podwatch.Handler{Added: exists, Updated: exists, Deleted: func(pod *v1.Pod) { handler(pod, false) }})
	return err
}
