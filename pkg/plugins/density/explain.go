package density

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
)

// Inspector is what the plugin that New returns offers to a tool that judges a snapshot.
type Inspector interface {
	// DateHolds dates the holds for DaemonSet pods from the synced informers, as the plugin
	// otherwise does a moment after they sync. Until then every hold counts as new.
	DateHolds()
	// Inspect returns every limit that keeps the cycle's pod off a node, where Filter names the first.
	Inspect(state fwk.CycleState, node fwk.NodeInfo) (Inspection, error)
}

var _ Inspector = &plugin{}

// Inspection is how a node's limits bear on one pod.
type Inspection struct {
	Limits
	// AtCap: the node holds as many pods as its cap, or more. EatsReserved: the pod would take
	// reserved CPU or memory.
	AtCap, EatsReserved bool
	// HeldFor are the DaemonSets whose holds keep the pod off a node that otherwise has room. They
	// hold a slot each, and HeldMilliCPU and HeldMemory between them. The first ends at HeldUntil.
	HeldFor                  []types.NamespacedName
	HeldMilliCPU, HeldMemory int64
	HeldUntil                time.Time
	// StartingUntil is zero unless the node is at maxStarting. It is when the first of the starting
	// pods stops counting, should none get ready.
	StartingUntil time.Time
}

func (pl *plugin) DateHolds() {
	m := pl.monitor
	if len(m.catalog().daemons) == 0 {
		return
	}
	now := m.clock.Now()
	for name := range m.allNodes() {
		node, err := m.nodes.Get(name)
		if err != nil {
			continue
		}
		if current := m.view(node).vacancies(nil, true, now); len(current) > 0 {
			m.vacancies.LoadOrStore(name, current)
		}
	}
}

func (pl *plugin) Inspect(state fwk.CycleState, node fwk.NodeInfo) (Inspection, error) {
	s, err := readState(state)
	if err != nil {
		return Inspection{}, err
	}
	rules, requested := pl.rulesFor(node.Node()), requestedOn(node)
	room := rules.checkRoom(&s.demand, node, s.now)
	found := Inspection{
		Limits:        rules.Limits,
		AtCap:         room.limit == limitCap,
		EatsReserved:  rules.eatsReserved(&s.demand, &requested),
		HeldUntil:     room.until,
		StartingUntil: rules.checkStarting(node, s.now).until,
	}
	if room.limit != limitHold {
		return found, nil
	}
	for _, missing := range rules.censusOf(node).missing {
		if _, stands := rules.holdAgainst(&s.demand, missing, s.now); stands {
			found.HeldFor = append(found.HeldFor, missing.name)
			found.HeldMilliCPU += missing.requests.MilliCPU
			found.HeldMemory += missing.requests.Memory
		}
	}
	return found, nil
}
