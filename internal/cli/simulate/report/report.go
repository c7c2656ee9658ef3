// Package report holds the outcome of a simulation, and writes it in each output format.
package report

import (
	"cmp"
	"io"

	"evenkeel.dev/evenkeel/internal/cli/output"
)

// Report has one run for each scheduler. All runs have the same steps, but one that timed out lacks the last ones.
type Report struct {
	Runs []Run `json:"runs"`
}

// Pending returns, for each run, how many pods are pending after the last step.
func (r Report) Pending() []int {
	pending := make([]int, len(r.Runs))
	for i, run := range r.Runs {
		if len(run.Steps) == 0 {
			continue
		}
		for _, workload := range run.Steps[len(run.Steps)-1].Workloads {
			pending[i] += workload.Pending
		}
	}
	return pending
}

// Total returns, for each run, the sum of a count over the workloads of all steps.
func (r Report) Total(count func(Workload) int) []int {
	return each(r.Runs, func(run Run) (total int) {
		for _, step := range run.Steps {
			for _, workload := range step.Workloads {
				total += count(workload)
			}
		}
		return total
	})
}

// Run is the outcome of each step under one scheduler.
type Run struct {
	Scheduler string `json:"scheduler"`
	Steps     []Step `json:"steps"`
}

// Step is the cluster once it was quiet after a step.
type Step struct {
	Name      string     `json:"name"`
	Workloads []Workload `json:"workloads"`
	Nodes     []Node     `json:"nodes"`
	// Victims are the pods lost to preemption during this step.
	Victims []Victim `json:"victims,omitempty"`
	// Notes says what was left out or could not be done.
	Notes []string `json:"notes,omitempty"`
}

// WorkloadID names a pod's topmost controller, or the pod if it has none.
type WorkloadID struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Kind      string `json:"kind"`
}

// Compare orders by namespace, name and kind.
func (id WorkloadID) Compare(other WorkloadID) int {
	return cmp.Or(cmp.Compare(id.Namespace, other.Namespace), cmp.Compare(id.Name, other.Name), cmp.Compare(id.Kind, other.Kind))
}

// Workload counts a workload's pods.
type Workload struct {
	WorkloadID
	// Bound counts the pods on nodes that are up.
	Bound   int `json:"bound"`
	Pending int `json:"pending"`
	// Preempted counts the pods lost to preemption during this step.
	Preempted int `json:"preempted"`
	// Lost counts the pods that a failed or deleted node, a taint or a drain took during this step.
	Lost int `json:"lost"`
	// Stranded counts the pods that stay on nodes that are down.
	Stranded int `json:"stranded,omitempty"`
	// Undrained counts the pods that a drain could not evict during this step.
	Undrained int `json:"undrained,omitempty"`
	// Placeholder says that its pods only hold room for others.
	Placeholder bool `json:"placeholder,omitempty"`
	// Static says that it is a static pod, which a kubelet runs from a file.
	Static bool `json:"static,omitempty"`
	// Reason is the scheduler's commonest message about the pending pods.
	Reason string `json:"reason,omitempty"`
	// Reasons has all such messages, the commonest first.
	Reasons []Reason `json:"reasons,omitempty"`
	// PreemptedBy counts the preempted pods by the workload that took their room, the largest share first.
	PreemptedBy []PodCount `json:"preemptedBy,omitempty"`
	// Spread has an entry for each topology spread constraint, in the pods' order.
	Spread []Spread `json:"spread,omitempty"`
}

// Reason is a message of the scheduler, and how many pending pods have it.
type Reason struct {
	Message string `json:"message"`
	Pods    int    `json:"pods"`
}

// PodCount is a number of pods that belong to, or are due to, a workload.
type PodCount struct {
	WorkloadID
	Pods int `json:"pods"`
}

// Spread measures a workload against one topology spread constraint.
type Spread struct {
	TopologyKey       string `json:"topologyKey"`
	WhenUnsatisfiable string `json:"whenUnsatisfiable"`
	MaxSkew           int    `json:"maxSkew"`
	Skew              int    `json:"skew"`
	// Domains is how many domains count.
	Domains int `json:"domains"`
}

func (s Spread) exceeded() bool { return s.Skew > s.MaxSkew }

// Node counts a node's pods.
type Node struct {
	Name string `json:"name"`
	Pods int    `json:"pods"`
	// Cap is the most pods that the run's scheduler allows there.
	Cap      int    `json:"cap"`
	Zone     string `json:"zone,omitempty"`
	Cordoned bool   `json:"cordoned,omitempty"`
	// Down says that the node has failed or is not ready. Its pods are stranded, and not counted here.
	Down bool `json:"down,omitempty"`
	// Taints read key=value:effect.
	Taints []string `json:"taints,omitempty"`
	// PeakStarting is the most pods that were starting at once during the step, under a start-up delay.
	PeakStarting int `json:"peakStarting,omitempty"`
	// Usage is set if the scenario says what some pod or node uses.
	Usage *Usage `json:"usage,omitempty"`
	// Workloads divides Pods by workload.
	Workloads []PodCount `json:"workloads,omitempty"`
}

// BusyPercent is the usage above which a report speaks of a node.
const BusyPercent = 90

// Usage is what a node uses, in percent of allocatable.
type Usage struct {
	CPUPercent    int `json:"cpuPercent"`
	MemoryPercent int `json:"memoryPercent"`
}

func (n Node) overCap() bool { return n.Pods > n.Cap }

func (n Node) isDown() bool { return n.Down }

// Victim is a pod that was preempted.
type Victim struct {
	Pod
	Node string `json:"node"`
	// By is the pod that it made room for. It is nil if that was no single pod, or has gone.
	By *Pod `json:"by,omitempty"`
}

// Pod names a pod, which is in its workload's namespace.
type Pod struct {
	Name     string     `json:"pod"`
	Workload WorkloadID `json:"workload"`
}

// WriteJSON writes the whole report. With several runs, their differences come first.
func WriteJSON(w io.Writer, report Report) error {
	document := struct {
		Differences []difference `json:"differences,omitzero"`
		Report
	}{Report: report}
	if len(report.Runs) > 1 {
		document.Differences = []difference{}
		for _, s := range compare(report) {
			document.Differences = append(document.Differences, s.differences...)
		}
	}
	return output.WriteJSON(w, document)
}
