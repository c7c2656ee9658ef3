package health

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"

	"evenkeel.dev/evenkeel/internal/placement/nodehealth"
	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// maxUnmeasured is how many pods of unknown usage a node takes between samples before it is no longer preferred
// to an overloaded one. Their requests may be far too low, and a pool's only cool node would get them all.
const maxUnmeasured = 16

// loads has the nodes' loads, corrected for the pods that have come and gone since their samples.
type loads struct {
	byNode map[string]*nodeLoad
	// all has the values of byNode, and is faster to walk.
	all []*nodeLoad
	// leastHeadroom is at most that of any node.
	leastHeadroom nodehealth.Amounts
	// anyCrowded is true if a node has been crowded since the last poll.
	anyCrowded bool
}

type nodeLoad struct {
	nodehealth.Load
	node     string
	was      nodehealth.Overload
	headroom nodehealth.Amounts
	// crowded is true if the node has reached maxUnmeasured.
	crowded bool
}

// view is the nodes' health for one pod. It does not change during the pod's cycle.
type view struct {
	silent, rejecting map[string]nodehealth.Mark

	// mayOverload is true if some node has an overloadExcess.
	mayOverload     bool
	loads           loads
	limits          nodehealth.Limits
	snapshot        fwk.SharedLister
	usage, requests nodehealth.Amounts
	// measured is false if usage is only the pod's requests.
	measured bool
	// avoidsCrowded is true if a crowded node counts as overloaded.
	avoidsCrowded bool
}

// viewFor is for the scheduling goroutine, between cycles or in PreFilter.
func (m *monitor) viewFor(j *judge, pod *v1.Pod, snapshot fwk.SharedLister) *view {
	m.mu.Lock()
	defer m.mu.Unlock()
	v, now := &view{silent: j.silent}, m.clock.Now()
	for node, s := range j.streaks {
		if s.avoided(now) {
			if v.rejecting == nil {
				v.rejecting = map[string]nodehealth.Mark{}
			}
			v.rejecting[node] = s.mark
		}
	}
	if len(m.samples) == 0 || !j.args.limitsUsage() {
		return v
	}
	// No cycle runs before the informers have synced, and the first may come before the next tick.
	if m.unjudged {
		m.judgeSamples()
	}
	m.refreshLoads(j)
	v.loads, v.limits, v.snapshot, v.requests = j.loads, j.args.limits(), snapshot, nodehealth.RequestsOf(pod)
	v.usage = v.requests
	if usage := m.estimateOf(workload.Known{}.Of(pod)); usage != nil {
		v.usage, v.measured = *usage, true
	}
	v.avoidsCrowded = j.loads.anyCrowded && m.poolHasOverloaded(j, pod)
	v.mayOverload = (v.avoidsCrowded || !v.usage.Within(j.loads.leastHeadroom)) && slices.ContainsFunc(j.loads.all, v.overloads)
	return v
}

// poolHasOverloaded reports whether the pod's node affinity and tolerations admit a node that is marked overloaded.
// If not, no mark drives the pod to the other nodes, and those need no maxUnmeasured.
func (m *monitor) poolHasOverloaded(j *judge, pod *v1.Pod) bool {
	affinity, comparisons := nodeaffinity.GetRequiredNodeAffinity(pod), upstream.Features().EnableTaintTolerationComparisonOperators
	for name := range j.overloaded {
		node, err := m.nodes.Get(name)
		if err != nil {
			continue
		}
		matches, _ := affinity.Match(node) // Terms that do not parse match nothing.
		_, untolerated := corev1helpers.FindMatchingUntoleratedTaint(m.logger, node.Spec.Taints, pod.Spec.Tolerations, helper.DoNotScheduleTaintsFilterFunc(), comparisons)
		if matches && !untolerated {
			return true
		}
	}
	return false
}

// refreshLoads visits all nodes once after each poll, and otherwise only those that changed.
func (m *monitor) refreshLoads(j *judge) {
	if j.allStale {
		j.loads = loads{byNode: make(map[string]*nodeLoad, len(m.samples)), leastHeadroom: nodehealth.Amounts{math.MaxInt64, math.MaxInt64}}
		for node := range m.samples {
			m.refreshLoad(j, node)
		}
		for node := range m.stays {
			if j.loads.byNode[node] == nil {
				m.refreshLoad(j, node)
			}
		}
		j.allStale = false
	}
	for node := range j.stale {
		m.refreshLoad(j, node)
	}
	clear(j.stale)
}

func (m *monitor) refreshLoad(j *judge, node string) {
	load, unmeasured, exists := m.loadOf(node)
	l := j.loads.byNode[node]
	switch {
	case !exists && l == nil:
		return
	case !exists:
		delete(j.loads.byNode, node)
		j.loads.all = slices.DeleteFunc(j.loads.all, func(other *nodeLoad) bool { return other == l })
		return
	case l == nil:
		l = &nodeLoad{}
		j.loads.byNode[node], j.loads.all = l, append(j.loads.all, l)
	}
	was := j.overloaded[node].resources
	*l = nodeLoad{load, node, was, load.Headroom(j.args.limits(), was), unmeasured >= maxUnmeasured}
	j.loads.leastHeadroom, j.loads.anyCrowded = j.loads.leastHeadroom.Min(l.headroom), j.loads.anyCrowded || l.crowded
}

func (v *view) anyFailing() bool { return len(v.silent)+len(v.rejecting) > 0 }

func (v *view) failingNodes(nodes *nodeset.List) nodeset.Set {
	failing := nodeset.None(nodes.Len())
	for _, marks := range []map[string]nodehealth.Mark{v.silent, v.rejecting} {
		for name := range marks {
			if position, ok := nodes.Position(name); ok {
				failing.Put(position, true)
			}
		}
	}
	return failing
}

func (v *view) failingMark(node string) nodehealth.Mark {
	if mark, ok := v.silent[node]; ok {
		return mark
	}
	return v.rejecting[node]
}

func (v *view) failingExcess(node *v1.Node) int {
	if v.failingMark(node.Name).State != "" {
		return 1
	}
	return 0
}

// tightNodes has all the nodes with an overloadExcess, and few others. It spares the rest a lookup by name.
func (v *view) tightNodes(nodes *nodeset.List) nodeset.Set {
	tight := nodeset.None(nodes.Len())
	for _, l := range v.loads.all {
		if l.crowded || !v.usage.Within(l.headroom) {
			if position, ok := nodes.Position(l.node); ok {
				tight.Put(position, true)
			}
		}
	}
	return tight
}

// overloadExcess has no degrees. Among overloaded nodes the scores decide, as they do without the plugin, so the
// least busy one does not get every pod.
func (v *view) overloadExcess(node *v1.Node) int {
	if l := v.loads.byNode[node.Name]; l != nil && v.overloads(l) {
		return 1
	}
	return 0
}

func (v *view) overloads(l *nodeLoad) bool {
	return l.crowded && v.avoidsCrowded || !v.usage.Within(l.headroom) && v.withPod(l).Overload(v.limits, l.was).Any()
}

// withPod adds the pod to a load, and the requests of the node's other pods.
func (v *view) withPod(l *nodeLoad) nodehealth.Load {
	load := l.With(v.usage, v.requests)
	if info, err := v.snapshot.NodeInfos().Get(l.node); err == nil {
		load.Requested = load.Requested.Plus(nodehealth.Amounts{info.GetRequested().GetMilliCPU(), info.GetRequested().GetMemory()})
	}
	return load
}
