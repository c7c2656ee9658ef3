package spread

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/lru"
)

// The caches are bounded by these. Rebuilding a tally costs a pass over its own pods, and
// rebuilding a layout a pass over the nodes, so a miss is never as dear as a walk of all pods.
const (
	maxTallies = 2048
	maxLayouts = 256
)

// index mirrors the scheduler's snapshot, and keeps tallies of it up to date.
//
// It follows the snapshot through NodeInfo generations, which are unique across nodes and change
// with every pod that is added, assumed, updated, forgotten or removed. So it is exact for the
// cycle, which an informer's handler could not be. Only the scheduling goroutine changes it, before
// the cycle's filters run.
type index struct {
	// nodes and generations are in the order of the snapshot's list.
	nodes       []*nodeEntry
	generations []int64
	byName      map[string]*nodeEntry
	// byAddress spares Filter a read of the node itself, which is seldom in the CPU's cache.
	byAddress map[*v1.Node]*nodeEntry

	cohorts cohorts
	ranks   *rankLedger

	layouts  map[domainRuleID]*layout
	tallies  *lru.Cache
	watchers multimap[*tally]
}

// nodeEntry is a node of the snapshot.
type nodeEntry struct {
	node       *v1.Node
	position   int
	generation int64
	// members is in the order of the NodeInfo's pods.
	members []member
}

// member stands for a pod. A terminating pod has no cohort.
type member struct {
	cohort *cohort
	rank   int32
}

type tallyID struct {
	namespace string
	owner     types.UID
	selector  string
	layout    *layout
}

func newIndex(ranks *rankLedger) *index {
	ix := &index{byName: map[string]*nodeEntry{}, byAddress: map[*v1.Node]*nodeEntry{}, cohorts: newCohorts(), ranks: ranks}
	ix.dropCaches()
	return ix
}

func (ix *index) dropCaches() {
	ix.layouts = map[domainRuleID]*layout{}
	ix.watchers = multimap[*tally]{}
	ix.tallies = lru.NewWithEvictionFunc(maxTallies, func(_ lru.Key, value any) {
		t := value.(*tally)
		for _, anchor := range t.anchors {
			ix.watchers.remove(anchor, t)
		}
	})
}

// sync brings the index up to date with the snapshot's nodes.
func (ix *index) sync(infos []fwk.NodeInfo) {
	if len(infos) != len(ix.nodes) {
		ix.remap(infos)
		return
	}
	for i, info := range infos {
		if generationOf(info) == ix.generations[i] {
			continue
		}
		entry, node := ix.nodes[i], info.Node()
		if entry.node != node && (entry.node.Name != node.Name || !sameTopology(entry.node, node)) {
			ix.remap(infos)
			return
		}
		ix.refresh(entry, info)
		ix.generations[i] = entry.generation
	}
}

// generationOf avoids a call through the interface, so that sync's cache misses can overlap.
func generationOf(info fwk.NodeInfo) int64 {
	if concrete, ok := info.(*framework.NodeInfo); ok {
		return concrete.Generation
	}
	return info.GetGeneration()
}

// remap follows a change to the nodes themselves, after which no layout holds.
func (ix *index) remap(infos []fwk.NodeInfo) {
	ix.dropCaches()
	previous := ix.byName
	ix.byName = make(map[string]*nodeEntry, len(infos))
	ix.nodes, ix.generations = make([]*nodeEntry, len(infos)), make([]int64, len(infos))
	for i, info := range infos {
		name := info.Node().Name
		entry, known := previous[name]
		if !known {
			entry = &nodeEntry{}
		}
		delete(previous, name)
		entry.position = i
		if !known || entry.generation != info.GetGeneration() {
			ix.refresh(entry, info)
		}
		ix.byName[name], ix.nodes[i], ix.generations[i] = entry, entry, entry.generation
	}
	for _, gone := range previous {
		ix.truncate(gone, 0)
		delete(ix.byAddress, gone.node)
	}
}

// find returns nil for a node that is not in the snapshot.
func (ix *index) find(node *v1.Node) *nodeEntry {
	if entry := ix.byAddress[node]; entry != nil {
		return entry
	}
	return ix.byName[node.Name]
}

// sameTopology reports whether two versions of a node have the same standing under every rule.
func sameTopology(a, b *v1.Node) bool {
	sameTaint := func(x, y v1.Taint) bool { return x.MatchTaint(&y) && x.Value == y.Value }
	return a.Spec.Unschedulable == b.Spec.Unschedulable &&
		maps.Equal(a.Labels, b.Labels) &&
		slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, sameTaint)
}

// refresh compares a node's pods with its members by position. The scheduler's cache appends a
// new pod and moves the last one into a gap, so few positions differ.
func (ix *index) refresh(entry *nodeEntry, info fwk.NodeInfo) {
	if entry.node != info.Node() {
		delete(ix.byAddress, entry.node)
		entry.node, ix.byAddress[info.Node()] = info.Node(), entry
	}
	entry.generation = info.GetGeneration()
	pods := info.GetPods()
	for i, podInfo := range pods {
		if i == len(entry.members) {
			entry.members = append(entry.members, member{})
		}
		pod, old := podInfo.GetPod(), entry.members[i]
		var now member
		if pod.DeletionTimestamp == nil {
			now.rank = ix.ranks.rankOf(pod)
			if old.cohort != nil && old.rank == now.rank && old.cohort.includes(pod) {
				continue
			}
			now.cohort = ix.cohorts.join(pod, entry)
			ix.notify(entry, now, +1)
		}
		ix.release(entry, old)
		entry.members[i] = now
	}
	ix.truncate(entry, len(pods))
}

func (ix *index) truncate(entry *nodeEntry, length int) {
	for _, m := range entry.members[length:] {
		ix.release(entry, m)
	}
	entry.members = slices.Delete(entry.members, length, len(entry.members))
}

func (ix *index) release(entry *nodeEntry, m member) {
	if m.cohort != nil {
		ix.notify(entry, m, -1)
		ix.cohorts.leave(m.cohort, entry)
	}
}

// notify tells the tallies that count a pod that it came or went.
func (ix *index) notify(entry *nodeEntry, m member, delta int32) {
	if len(ix.watchers) == 0 {
		return
	}
	for trait := range m.cohort.traits() {
		for t := range ix.watchers[trait] {
			if t.group.selects(m.cohort.id.owner, m.cohort.labels) {
				t.add(entry, m.rank, delta)
			}
		}
	}
}

// layout applies the rule to the nodes as of the last sync.
func (ix *index) layout(rule domainRule) *layout {
	id := rule.id()
	l := ix.layouts[id]
	if l == nil {
		// Tallies hold their layout, so only dropping both bounds the memory.
		if len(ix.layouts) == maxLayouts {
			ix.dropCaches()
		}
		l = newLayout(rule, ix.nodes)
		ix.layouts[id] = l
	}
	return l
}

// tally counts the group's pods over the layout. The result is good until the next sync.
func (ix *index) tally(g group, l *layout) *tally {
	id := tallyID{namespace: g.namespace, owner: g.owner, layout: l}
	if g.owner == "" {
		id.selector = g.selector.String()
	}
	if cached, ok := ix.tallies.Get(id); ok {
		return cached.(*tally)
	}
	t := newTally(g, l, ix.cohorts.anchors(g))
	for _, anchor := range t.anchors {
		ix.watchers.add(anchor, t)
		for c := range ix.cohorts.byTrait[anchor] {
			if g.selects(c.id.owner, c.labels) {
				t.addCohort(c)
			}
		}
	}
	ix.tallies.Add(id, t)
	return t
}
