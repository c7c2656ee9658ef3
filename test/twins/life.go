// Package twins looks for situations in which Evenkeel does worse than kube-scheduler. It generates
// the life of a small cluster from a seed, has a Runner live it under each scheduler, and compares
// the harm. docs/twins.md gives the method.
//
// Three tables hold what it knows: eventKinds, harms and trades. The package imports no plugin, so
// that a fault in one cannot hide in the judging. Package live has the Runner.
package twins

import (
	"cmp"
	"slices"
)

// Life is a cluster, a scheduler config and what happens to them. It stays valid when any node,
// workload or event is taken out, since an event that lacks its subject does nothing.
type Life struct {
	Seed   uint64 `json:"seed"`
	Config Config `json:"config,omitzero"`
	// Nodes are there from the start, unless an event has them join.
	Nodes []Node `json:"nodes"`
	// Workloads come with an event of the kind Deploy.
	Workloads []Workload `json:"workloads"`
	Events    []Event    `json:"events"`
}

// Node has 4Gi of memory for each CPU.
type Node struct {
	Name string `json:"name"`
	Zone string `json:"zone"`
	CPUs int    `json:"cpus"`
	// ControlPlane gives it kubeadm's taint.
	ControlPlane bool `json:"controlPlane,omitempty"`
	// InPool gives it the label that RequirePool and PreferPool select.
	InPool bool `json:"inPool,omitempty"`

	// neverStarts gives a control plane a start-up taint in place of kubeadm's. Only a remedy sets it.
	neverStarts bool
}

// Kind is the kind of a workload's object.
type Kind string

// The kinds of workload.
const (
	Deployment  Kind = "Deployment"
	StatefulSet Kind = "StatefulSet"
	Job         Kind = "Job"
	DaemonSet   Kind = "DaemonSet"
)

// Priority is the name of a PriorityClass.
type Priority string

// The priorities: -1, 0 and 1000.
const (
	Placeholder Priority = "placeholder"
	Normal      Priority = ""
	High        Priority = "high"
)

// Affinity is a pod's wish about nodes or other pods.
type Affinity string

// The affinities.
const (
	RequireOwnHost Affinity = "requires a host of its own"
	PreferOwnHost  Affinity = "prefers a host of its own"
	PreferOwnZone  Affinity = "prefers a zone of its own"
	PreferSameZone Affinity = "prefers its siblings' zone"
	RequirePool    Affinity = "requires the pool"
	PreferPool     Affinity = "prefers the pool"
)

// Volume is the name of a StorageClass that waits for the first consumer.
type Volume string

// A Zonal volume keeps its pod to a zone, and a Local one to a node.
const (
	Zonal Volume = "zonal"
	Local Volume = "local"
)

// Workload is a controller and its pods.
type Workload struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// App is the label that its constraints and affinities select. It defaults to Name.
	App string `json:"app,omitempty"`
	// Replicas is a Job's parallelism. A DaemonSet has none.
	Replicas int `json:"replicas,omitempty"`
	MilliCPU int `json:"milliCPU"`
	MemoryMi int `json:"memoryMi"`
	// UsedMilliCPU is what a pod uses, if that is not what it requests.
	UsedMilliCPU int          `json:"usedMilliCPU,omitempty"`
	Priority     Priority     `json:"priority,omitempty"`
	Spread       []Constraint `json:"spread,omitempty"`
	Affinity     Affinity     `json:"affinity,omitempty"`
	// Budget gives it a PodDisruptionBudget with maxUnavailable 1.
	Budget bool `json:"budget,omitempty"`
	// Surge is a Deployment's maxSurge, with maxUnavailable 0. Empty keeps Kubernetes' defaults.
	Surge string `json:"surge,omitempty"`
	// Volume and Parallel are for a StatefulSet.
	Volume   Volume `json:"volume,omitempty"`
	Parallel bool   `json:"parallel,omitempty"`

	// scoresSoftSpread annotates the pods, so that their soft constraints are only a score. Only a remedy sets it.
	scoresSoftSpread bool
}

func (w Workload) app() string { return cmp.Or(w.App, w.Name) }

// Constraint is a topology spread constraint.
type Constraint struct {
	Key        string `json:"key"`
	MaxSkew    int32  `json:"maxSkew"`
	Hard       bool   `json:"hard,omitempty"`
	MinDomains int32  `json:"minDomains,omitempty"`
	// Taints is the nodeTaintsPolicy.
	Taints string `json:"taints,omitempty"`
	// ByRevision sets matchLabelKeys to pod-template-hash.
	ByRevision bool `json:"byRevision,omitempty"`
}

// Event is one thing that happens. Its kind says which of the other fields it reads.
type Event struct {
	Kind     EventKind `json:"kind"`
	Workload string    `json:"workload,omitempty"`
	Replicas int       `json:"replicas,omitempty"`
	Nodes    []string  `json:"nodes,omitempty"`
	// During are the events between this one's beginning and its end.
	During []Event `json:"during,omitempty"`
}

func (l Life) clone() Life {
	l.Config.Defaults = slices.Clone(l.Config.Defaults)
	l.Nodes, l.Workloads, l.Events = slices.Clone(l.Nodes), slices.Clone(l.Workloads), cloneEvents(l.Events)
	for i := range l.Workloads {
		l.Workloads[i].Spread = slices.Clone(l.Workloads[i].Spread)
	}
	return l
}

func cloneEvents(events []Event) []Event {
	events = slices.Clone(events)
	for i := range events {
		events[i].Nodes, events[i].During = slices.Clone(events[i].Nodes), cloneEvents(events[i].During)
	}
	return events
}

// anyEvent reports whether an event matches, at any depth.
func anyEvent(events []Event, matches func(Event) bool) bool {
	return slices.ContainsFunc(events, func(e Event) bool { return matches(e) || anyEvent(e.During, matches) })
}

func (l Life) hasEvent(kinds ...EventKind) bool {
	return anyEvent(l.Events, func(e Event) bool { return slices.Contains(kinds, e.Kind) })
}

func (l Life) hasWorkload(matches func(Workload) bool) bool {
	return slices.ContainsFunc(l.Workloads, matches)
}
