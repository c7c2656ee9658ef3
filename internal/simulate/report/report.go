// Package report holds the outcome of a simulation, and writes it in each output format.
package report

import (
	"cmp"
	"encoding/json"
	"io"
)

// Report has one run for each scheduler. All runs have the same steps.
type Report struct {
	Runs []Run `json:"runs"`
}

// Run is one scheduler's way through the steps.
type Run struct {
	Scheduler string `json:"scheduler"`
	Steps     []Step `json:"steps"`
}

// Step is the cluster once it was quiet after a step.
type Step struct {
	Name      string     `json:"name"`
	Workloads []Workload `json:"workloads"`
	Nodes     []Node     `json:"nodes"`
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
	Bound   int `json:"bound"`
	Pending int `json:"pending"`
	// Preempted counts the pods lost to preemption during this step.
	Preempted int `json:"preempted"`
	// Reason is the scheduler's commonest message about the pending pods.
	Reason string `json:"reason,omitempty"`
}

// Node counts a node's pods.
type Node struct {
	Name string `json:"name"`
	Pods int    `json:"pods"`
	// Cap is the most pods that the run's scheduler allows there.
	Cap int `json:"cap"`
}

// WriteJSON writes the whole report.
func WriteJSON(w io.Writer, report Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
