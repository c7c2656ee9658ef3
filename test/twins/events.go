package twins

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// EventKind names an entry of eventKinds.
type EventKind string

// The kinds of event.
const (
	// Deploy creates Workload.
	Deploy EventKind = "deploy"
	// Scale gives Workload that many Replicas.
	Scale EventKind = "scale"
	// Rollout replaces Workload's pods with a new revision.
	Rollout EventKind = "rollout"
	// Join registers Nodes with their start-up taints, which go at its end.
	Join EventKind = "join"
	// Drain drains Nodes, and uncordons them at its end.
	Drain EventKind = "drain"
	// Outage makes Nodes unreachable and removes their pods. They recover at its end.
	Outage EventKind = "outage"
	// Upgrade drains and uncordons each of Nodes in turn.
	Upgrade EventKind = "upgrade"
	// Retire drains and deletes Nodes.
	Retire EventKind = "retire"
)

// eventKind is all there is to know of a kind of event.
type eventKind struct {
	name EventKind
	// weight is how often the generator tries it, relative to the others.
	weight int
	// generate fills in an event, or returns false if the life so far has no place for one.
	generate func(*generator, *Event) bool
	// begin writes the event's steps. If the kind has an end, other events may come before that.
	begin, end func(*scriptWriter, Event)
}

var eventKinds = []eventKind{
	{name: Deploy, weight: 4, generate: (*generator).deploy, begin: (*scriptWriter).deploy},
	{name: Scale, weight: 6, generate: (*generator).scale, begin: (*scriptWriter).scale},
	{name: Rollout, weight: 3, generate: (*generator).rollout, begin: (*scriptWriter).rollout},
	{name: Join, weight: 3, generate: (*generator).join, begin: (*scriptWriter).register, end: (*scriptWriter).untaint},
	{name: Drain, weight: 2, generate: (*generator).nodeOrZone, begin: acting("drain"), end: acting("uncordon")},
	{name: Outage, weight: 2, generate: (*generator).nodeOrZone, begin: acting("fail"), end: acting("recover")},
	{name: Upgrade, weight: 1, generate: (*generator).upgrade, begin: (*scriptWriter).upgrade},
	{name: Retire, weight: 1, generate: (*generator).retire, begin: (*scriptWriter).retire},
}

func acting(what string) func(*scriptWriter, Event) {
	return func(w *scriptWriter, e Event) { w.onNodes(what, e.Nodes, "") }
}

func (g *generator) deploy(e *Event) bool {
	if len(g.Workloads) == maxWorkloads {
		return false
	}
	workload := g.workload()
	g.Workloads, e.Workload = append(g.Workloads, workload), workload.Name
	return true
}

func (w *scriptWriter) deploy(e Event) {
	if i := slices.IndexFunc(w.life.Workloads, named(e.Workload)); i >= 0 {
		w.Wanted = append(w.Wanted, w.life.Workloads[i])
		w.apply("deploy "+e.Workload, w.life.Workloads[i].objects()...)
	}
}

func (g *generator) scale(e *Event) bool {
	workload := oneOf(g, g.Workloads...)
	e.Workload, e.Replicas = workload.Name, g.replicas(workload.Kind)
	return workload.Kind != DaemonSet && e.Replicas != workload.Replicas
}

func (w *scriptWriter) scale(e Event) {
	workload := w.deployed(e.Workload)
	if workload == nil {
		return
	}
	workload.Replicas = e.Replicas
	field := "replicas"
	if workload.Kind == Job {
		field = "parallelism"
	}
	w.step(fmt.Sprintf("scale %s to %d", e.Workload, e.Replicas),
		action(workload.Kind.apiVersion(), string(workload.Kind), e.Workload, "patch", fmt.Sprintf("%s: %d", field, e.Replicas)))
}

func (g *generator) rollout(e *Event) bool {
	workload := oneOf(g, g.Workloads...)
	e.Workload = workload.Name
	return workload.Kind != Job
}

func (w *scriptWriter) rollout(e Event) {
	if workload := w.deployed(e.Workload); workload != nil {
		w.step("roll out "+e.Workload, action(workload.Kind.apiVersion(), string(workload.Kind), e.Workload, "restart", ""))
	}
}

// join adds a node to the zone that has none, if there is one.
func (g *generator) join(e *Event) bool {
	zone := oneOf(g, g.zones...)
	for _, empty := range g.zones {
		if !slices.ContainsFunc(g.workers, func(n Node) bool { return n.Zone == empty }) {
			zone = empty
		}
	}
	e.Nodes = []string{g.addWorker(zone).Name}
	return true
}

// startupTaints are a kubelet's, and a network plugin's.
var startupTaints = []string{v1.TaintNodeNotReady, agentTaint}

func (w *scriptWriter) register(e Event) {
	var taints []v1.Taint
	for _, key := range startupTaints {
		taints = append(taints, v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule})
	}
	var nodes []runtime.Object
	for _, node := range w.life.Nodes {
		if slices.Contains(e.Nodes, node.Name) {
			nodes, w.present[node.Name] = append(nodes, node.object(taints...)), true
		}
	}
	w.apply("register "+strings.Join(e.Nodes, " ")+" with start-up taints", nodes...)
}

func (w *scriptWriter) untaint(e Event) {
	for _, key := range startupTaints {
		w.onNodes("untaint", e.Nodes, fmt.Sprintf("taints: [{key: %s, effect: NoSchedule}]", key))
	}
}

func (g *generator) nodeOrZone(e *Event) bool {
	chosen, wholeZone := oneOf(g, g.workers...), g.chance(40)
	for _, node := range g.workers {
		if node == chosen || wholeZone && node.Zone == chosen.Zone {
			e.Nodes = append(e.Nodes, node.Name)
		}
	}
	return len(e.Nodes) < len(g.workers)
}

func (g *generator) upgrade(e *Event) bool {
	for _, i := range g.Perm(len(g.workers)) {
		e.Nodes = append(e.Nodes, g.workers[i].Name)
	}
	return !g.hasEvent(Upgrade)
}

func (w *scriptWriter) upgrade(e Event) {
	for _, name := range e.Nodes {
		w.onNodes("drain", []string{name}, "")
		w.onNodes("uncordon", []string{name}, "")
	}
}

// retire spares a zone's last node and nodes with local volumes: their pods would be lost for good,
// under whichever scheduler happened to put them there.
func (g *generator) retire(e *Event) bool {
	i := g.IntN(len(g.workers))
	node := g.workers[i]
	if !slices.ContainsFunc(g.workers, func(n Node) bool { return n != node && n.Zone == node.Zone }) ||
		g.hasWorkload(func(w Workload) bool { return w.Volume == Local }) {
		return false
	}
	g.workers, e.Nodes = slices.Delete(g.workers, i, i+1), []string{node.Name}
	return true
}

func (w *scriptWriter) retire(e Event) {
	w.onNodes("drain", e.Nodes, "")
	w.onNodes("delete", e.Nodes, "")
	for _, name := range e.Nodes {
		delete(w.present, name)
	}
}
