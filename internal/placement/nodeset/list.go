package nodeset

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// List is the nodes of the scheduler's snapshot, with a log of which have changed. The snapshot shuffles
// its own list when a node comes or goes. Here a new node is appended and the last one fills a gap, so
// whatever is known of the other positions stays true. The zero value is an empty List.
type List struct {
	infos     []fwk.NodeInfo
	positions map[string]int
	// disfavoured has the nodes with a PreferNoSchedule taint.
	disfavoured Set

	// log has the position of each of the latest changes, and forgotten counts those before them.
	log       []int32
	forgotten Version
}

// Version is a moment in the life of a List. The zero value is before all others.
type Version int64

// Infos returns the nodes by position. The caller must not change the slice.
func (l *List) Infos() []fwk.NodeInfo { return l.infos }

// Len returns the number of nodes.
func (l *List) Len() int { return len(l.infos) }

// Position returns false for a node that the List does not have.
func (l *List) Position(name string) (int, bool) {
	position, ok := l.positions[name]
	return position, ok
}

// Disfavoured returns the nodes with a PreferNoSchedule taint. The caller must not change the Set.
func (l *List) Disfavoured() Set { return l.disfavoured }

// Put adds a node, or notes that it has changed.
func (l *List) Put(info fwk.NodeInfo) {
	position, known := l.positions[info.Node().Name]
	if !known {
		position, l.infos = len(l.infos), append(l.infos, nil)
		l.disfavoured = l.disfavoured.Resized(len(l.infos))
	}
	l.putAt(position, info)
}

func (l *List) putAt(position int, info fwk.NodeInfo) {
	if l.positions == nil {
		l.positions = map[string]int{}
	}
	l.infos[position], l.positions[info.Node().Name] = info, position
	l.disfavoured.Put(position, slices.ContainsFunc(info.Node().Spec.Taints, func(t v1.Taint) bool { return t.Effect == v1.TaintEffectPreferNoSchedule }))

	// Whoever is further behind than this has to look at most nodes anyway.
	if keep := 2 * len(l.infos); len(l.log) >= 2*keep {
		l.forgotten += Version(len(l.log) - keep)
		l.log = slices.Delete(l.log, 0, len(l.log)-keep)
	}
	l.log = append(l.log, int32(position))
}

// Remove drops a node, if the List has it.
func (l *List) Remove(name string) {
	position, known := l.positions[name]
	if !known {
		return
	}
	last := len(l.infos) - 1
	if position != last {
		l.putAt(position, l.infos[last])
	}
	delete(l.positions, name)
	l.infos = slices.Delete(l.infos, last, last+1)
	l.disfavoured = l.disfavoured.Resized(last)
}

// Reset replaces all nodes.
func (l *List) Reset(infos []fwk.NodeInfo) {
	*l = List{forgotten: l.Version()}
	for _, info := range infos {
		l.Put(info)
	}
}

// Version returns the present.
func (l *List) Version() Version { return l.forgotten + Version(len(l.log)) }

// ChangedSince returns the positions that have another node than at v, or one that has changed.
func (l *List) ChangedSince(v Version) Set {
	if v == 0 || v < l.forgotten {
		return All(l.Len())
	}
	changed := None(l.Len())
	for _, position := range l.log[v-l.forgotten:] {
		if int(position) < l.Len() {
			changed.Put(int(position), true)
		}
	}
	return changed
}

const stateKey fwk.StateKey = "evenkeel.dev/nodes"

// Store tells the plugins of a cycle that l has the nodes of its snapshot.
func (l *List) Store(state fwk.CycleState) { state.Write(stateKey, l) }

// ListOf returns the cycle's List, or nil if it has none.
func ListOf(state fwk.CycleState) *List {
	data, _ := state.Read(stateKey) // The only error is that there is none.
	l, _ := data.(*List)
	return l
}

// Clone need not copy, since no dry run changes a List.
func (l *List) Clone() fwk.StateData { return l }
