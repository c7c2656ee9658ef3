package density

import (
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"evenkeel.dev/evenkeel/internal/placement/deadline"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// vacancies says since when each DaemonSet has lacked its pod on one node. Once published, the map
// does not change.
type vacancies map[types.UID]time.Time

// nodeRecord is what the monitor remembers of a node.
type nodeRecord struct {
	uid       types.UID
	vacancies vacancies
	// labelFault is the last fault in the node's label that was reported.
	labelFault string
	signal     signalRecord
}

// nodeView is a node as the informers have it, without assumed or nominated pods.
type nodeView struct {
	node  *v1.Node
	bound []*v1.Pod
	// daemons belong on the node. arrived and pending hold DaemonSet pods by their owner.
	daemons          []*daemon
	arrived, pending map[types.UID]*v1.Pod
}

// vacantSince returns when a DaemonSet's pod went missing from a node. If the monitor has not seen
// that yet, it has only just happened, or is about to happen in a dry run.
func (m *monitor) vacantSince(node *v1.Node, daemonSet types.UID, now time.Time) time.Time {
	if published, ok := m.vacancies.Load(node.Name); ok {
		if since, ok := published.(vacancies)[daemonSet]; ok {
			// The record may still be that of an earlier node with this name.
			return deadline.Later(since, node.CreationTimestamp.Time)
		}
	}
	return now
}

func (m *monitor) allNodes() sets.Set[string] {
	nodes, err := m.nodes.List(labels.Everything())
	if err != nil {
		m.logger.Error(err, "Cannot list the cached nodes")
	}
	names := make(sets.Set[string], len(nodes))
	for _, node := range nodes {
		names.Insert(node.Name)
	}
	return names
}

func (m *monitor) view(node *v1.Node) *nodeView {
	pods, err := m.podIndex.ByIndex(byNode, node.Name)
	if err != nil {
		m.logger.Error(err, "Cannot list the cached pods of a node", "node", node.Name)
	}
	view := &nodeView{node: node, daemons: m.catalog().on(node), arrived: map[types.UID]*v1.Pod{}, pending: map[types.UID]*v1.Pod{}}
	for _, pod := range typed[v1.Pod](pods) {
		byOwner := view.pending
		if pod.Spec.NodeName != "" {
			view.bound, byOwner = append(view.bound, pod), view.arrived
		}
		// During a surge a DaemonSet has two pods on a node. The older is the one to be replaced.
		if owner := workload.DaemonSetOf(pod); owner != nil {
			if other := byOwner[owner.UID]; other == nil || pod.CreationTimestamp.Before(&other.CreationTimestamp) {
				byOwner[owner.UID] = pod
			}
		}
	}
	return view
}

func (m *monitor) reviewNode(name string, profiles []*plugin, now time.Time) {
	node, err := m.nodes.Get(name)
	record := m.records[name]
	if record != nil && (err != nil || record.uid != node.UID) {
		m.forgetNode(name, profiles)
		record = nil
	}
	if err != nil {
		return
	}
	firstSight := record == nil
	if firstSight {
		record = &nodeRecord{uid: node.UID}
		m.records[name] = record
	}

	view := m.view(node)
	if current := view.vacancies(record.vacancies, firstSight, now); !maps.Equal(current, record.vacancies) {
		record.vacancies = current
		m.vacancies.Store(name, current)
		m.holdsVersion.Add(1)
	}
	for _, pl := range profiles {
		switch {
		case len(view.bound) < pl.rulesFor(node).Cap:
			delete(m.atCap[pl], name)
		case m.atCap[pl] == nil:
			m.atCap[pl] = sets.New(name)
		default:
			m.atCap[pl].Insert(name)
		}
	}
	if m.leadingSince.Load() != nil {
		record.reportLabel(profiles[0], node)
		m.signal.review(view, record, profiles, now)
	}
}

func (m *monitor) forgetNode(name string, profiles []*plugin) {
	delete(m.records, name)
	m.vacancies.Delete(name)
	for _, pl := range profiles {
		delete(m.atCap[pl], name)
		pl.nodes.changed.Store(true)
	}
	m.signal.forget(name)
}

// vacancies carries the known vacancies forward and dates the new ones. Those found at the first
// sight of a node are dated from the objects, so that a restart does not renew a hold.
func (v *nodeView) vacancies(known vacancies, firstSight bool, now time.Time) vacancies {
	var current vacancies
	for _, d := range v.daemons {
		if v.arrived[d.uid] != nil {
			continue
		}
		since, ok := known[d.uid]
		switch {
		case firstSight:
			since = deadline.Later(v.node.CreationTimestamp.Time, d.created)
			if pod := v.pending[d.uid]; pod != nil {
				since = deadline.Later(since, pod.CreationTimestamp.Time)
			}
		case !ok:
			since = now
		}
		if current == nil {
			current = vacancies{}
		}
		current[d.uid] = since
	}
	return current
}

func (r *nodeRecord) reportLabel(pl *plugin, node *v1.Node) {
	rules := pl.rulesFor(node)
	if rules.LabelError == nil {
		r.labelFault = ""
	} else if fault := rules.LabelError.Error(); fault != r.labelFault {
		r.labelFault = fault
		pl.warn(node, eventInvalidLabel, fmt.Sprintf("The %s and is ignored; the cap is %d, set by %s", fault, rules.Cap, rules.CapSource))
	}
}
