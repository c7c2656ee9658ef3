package skew

import (
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/lru"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// The caches are bounded by these. Counting a group again costs a pass over its own pods, and
// rebuilding a domain map a pass over the nodes, so a miss is never as dear as a walk of all pods.
const (
	maxCounts     = 2048
	maxDomainMaps = 256
)

// index mirrors the scheduler's snapshot, and keeps counts of it up to date.
//
// It follows the snapshot through NodeInfo generations, which are unique across nodes and change
// with every pod that is added, assumed, updated, forgotten or removed. So it is exact for the
// cycle, which an informer's handler could not be. Only the scheduling goroutine changes it, before
// the cycle's filters run.
type index struct {
	// nodes and generations are in the order of the list that sync was given.
	nodes       []*nodeEntry
	generations []int64
	byName      map[string]*nodeEntry
	// byAddress spares Filter a read of the node itself, which is seldom in the CPU's cache.
	byAddress map[*v1.Node]*nodeEntry
	// list is the List that the index has followed up to version, or nil if the last sync had none.
	list    *nodeset.List
	version nodeset.Version
	// accelerated is nil until acceleratedNodes is called.
	accelerated nodeset.Set

	podClasses podClasses
	columns    columns

	domainMaps map[domainRuleID]*domainMap
	// nestings says of two domain maps whether the first lies within the second.
	nestings map[[2]*domainMap]bool
	counts   *lru.Cache
	// watchers files each of counts under its lookupKeys.
	watchers multimap[*podCounts]
}

// nodeEntry is a node of the snapshot.
type nodeEntry struct {
	node       *v1.Node
	position   int
	generation int64
	// accelerated is set for a node with a GPU or the like.
	accelerated bool
	// members has the pod class of each of the NodeInfo's pods, in their order. A terminating pod's is nil.
	members []*podClass
}

type countsID struct {
	namespace string
	selector  string
	owner     types.UID
	rollout   rollout
	domainMap *domainMap
}

func newIndex() *index {
	ix := &index{byName: map[string]*nodeEntry{}, byAddress: map[*v1.Node]*nodeEntry{}, podClasses: newPodClasses(), columns: newColumns()}
	ix.dropCaches()
	return ix
}

func (ix *index) dropCaches() {
	ix.domainMaps = map[domainRuleID]*domainMap{}
	ix.nestings = map[[2]*domainMap]bool{}
	ix.watchers, ix.accelerated = multimap[*podCounts]{}, nil
	ix.counts = lru.NewWithEvictionFunc(maxCounts, func(_ lru.Key, value any) {
		t := value.(*podCounts)
		for _, key := range t.lookupKeys {
			ix.watchers.remove(key, t)
		}
	})
}

// sync brings the index up to date with the snapshot's nodes. It reads the generation of each.
func (ix *index) sync(infos []fwk.NodeInfo) {
	ix.list = nil
	ix.syncAmong(infos, nodeset.All(len(infos)))
}

// follow is sync for a List, which says which nodes have changed.
func (ix *index) follow(list *nodeset.List) {
	if ix.list != list {
		ix.version = 0
	}
	ix.syncAmong(list.Infos(), list.ChangedSince(ix.version))
	ix.list, ix.version = list, list.Version()
}

// syncAmong takes all other positions to be as they were.
func (ix *index) syncAmong(infos []fwk.NodeInfo, suspects nodeset.Set) {
	// Any change to the nodes themselves ends all domain maps, before a count is asked to follow it.
	dropCaches := sync.OnceFunc(ix.dropCaches)
	// displaced entries have lost their position. They have another in the end, or have gone.
	var displaced []*nodeEntry
	if len(infos) != len(ix.nodes) {
		dropCaches()
		displaced = slices.Clone(ix.nodes[min(len(infos), len(ix.nodes)):])
		ix.resize(len(infos))
	}
	for position := range suspects.Positions() {
		info, entry := infos[position], ix.nodes[position]
		if entry != nil && generationOf(info) == ix.generations[position] {
			continue
		}
		switch node := info.Node(); {
		case entry == nil || entry.node.Name != node.Name:
			dropCaches()
			displaced = append(displaced, entry)
			entry = ix.place(node, position)
		case entry.node != node && !sameTopology(entry.node, node):
			dropCaches()
			ix.columns.change(position, node)
		}
		if entry.node == nil || entry.generation != info.GetGeneration() {
			ix.refresh(entry, info)
		}
		ix.generations[position] = entry.generation
	}
	ix.forgetGone(displaced)
}

func (ix *index) resize(size int) {
	ix.nodes, ix.generations = resized(ix.nodes, size), resized(ix.generations, size)
	ix.columns.resize(size)
}

// place gives a node that position. The entry of a new one has no node yet.
func (ix *index) place(node *v1.Node, position int) *nodeEntry {
	entry := ix.byName[node.Name]
	if entry == nil {
		entry = &nodeEntry{}
	}
	entry.position, ix.byName[node.Name], ix.nodes[position] = position, entry, entry
	ix.columns.change(position, node)
	return entry
}

func (ix *index) forgetGone(displaced []*nodeEntry) {
	for _, entry := range displaced {
		if entry != nil && (entry.position >= len(ix.nodes) || ix.nodes[entry.position] != entry) {
			ix.truncate(entry, 0)
			delete(ix.byName, entry.node.Name)
			delete(ix.byAddress, entry.node)
		}
	}
}

// generationOf avoids a call through the interface, so that sync's cache misses can overlap.
func generationOf(info fwk.NodeInfo) int64 {
	if concrete, ok := info.(*framework.NodeInfo); ok {
		return concrete.Generation
	}
	return info.GetGeneration()
}

// find returns nil for a node that is not in the snapshot.
func (ix *index) find(node *v1.Node) *nodeEntry {
	if entry := ix.byAddress[node]; entry != nil {
		return entry
	}
	return ix.byName[node.Name]
}

// sameTopology reports whether two versions of a node have the same eligibility under every rule. One that
// was deleted and made again under its name has another age.
func sameTopology(a, b *v1.Node) bool {
	sameTaint := func(x, y v1.Taint) bool { return x.MatchTaint(&y) && x.Value == y.Value }
	return a.Spec.Unschedulable == b.Spec.Unschedulable &&
		a.CreationTimestamp.Equal(&b.CreationTimestamp) &&
		maps.Equal(a.Labels, b.Labels) &&
		slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, sameTaint)
}

// refresh compares a node's pods with its members by position. The scheduler's cache appends a
// new pod and moves the last one into a gap, so few positions differ.
func (ix *index) refresh(entry *nodeEntry, info fwk.NodeInfo) {
	if entry.node != info.Node() {
		delete(ix.byAddress, entry.node)
		entry.node, ix.byAddress[info.Node()] = info.Node(), entry
		if accelerated := workload.HasAccelerator(entry.node); accelerated != entry.accelerated {
			entry.accelerated, ix.accelerated = accelerated, nil
		}
	}
	entry.generation = info.GetGeneration()
	pods := info.GetPods()
	for i, podInfo := range pods {
		if i == len(entry.members) {
			entry.members = append(entry.members, nil)
		}
		pod, old := podInfo.GetPod(), entry.members[i]
		var now *podClass
		if pod.DeletionTimestamp == nil {
			if old != nil && old.includes(pod) {
				continue
			}
			now = ix.podClasses.join(pod, entry)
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

func (ix *index) release(entry *nodeEntry, c *podClass) {
	if c != nil {
		ix.notify(entry, c, -1)
		ix.podClasses.leave(c, entry)
	}
}

// notify adds a pod to, or takes it from, every podCounts whose group has it.
func (ix *index) notify(entry *nodeEntry, c *podClass, delta int32) {
	if len(ix.watchers) == 0 {
		return
	}
	for indexKey := range c.indexKeys() {
		for t := range ix.watchers[indexKey] {
			if t.group.includes(c) {
				t.add(entry, delta)
			}
		}
	}
}

// domainMap applies the rule to the nodes as of the last sync.
func (ix *index) domainMap(rule domainRule) *domainMap {
	id := rule.id()
	m := ix.domainMaps[id]
	if m == nil || !m.expires.IsZero() && !rule.requirements.now.Before(m.expires) {
		// Counts refer to their domain map, so only dropping both bounds the memory.
		if m != nil || len(ix.domainMaps) == maxDomainMaps {
			ix.dropCaches()
		}
		m = newDomainMap(rule, ix)
		ix.domainMaps[id] = m
	}
	return m
}

// countsOf counts the group's pods over the domain map. The result is good until the next sync.
func (ix *index) countsOf(g group, m *domainMap) *podCounts {
	id := countsID{namespace: g.namespace, owner: g.owner, rollout: g.rollout, domainMap: m}
	if g.owner == "" {
		id.selector = g.selector.String()
	}
	if cached, ok := ix.counts.Get(id); ok {
		return cached.(*podCounts)
	}
	t := newPodCounts(g, m, ix.podClasses.lookupKeys(g))
	for _, key := range t.lookupKeys {
		ix.watchers.add(key, t)
		for c := range ix.podClasses.byKey[key] {
			if g.includes(c) {
				t.addClass(c)
			}
		}
	}
	ix.counts.Add(id, t)
	return t
}
