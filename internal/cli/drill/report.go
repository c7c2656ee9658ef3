package drill

import (
	"cmp"
	"fmt"
	"slices"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// Kind is a kind of failure.
type Kind string

// The kinds. Before is none: it is the kind of the trouble that a cluster starts with.
const (
	Before Kind = "before"
	Zone   Kind = "zone"
	Node   Kind = "node"
	Drain  Kind = "drain"
)

var kinds = []Kind{Zone, Node, Drain}

// Verdict is how a workload comes through a failure.
type Verdict string

const (
	// OK means that a replica was ready throughout, and that all came back.
	OK Verdict = "ok"
	// Gap means that it lost every ready replica, and that all came back.
	Gap Verdict = "gap"
	// Blocks means that its budget stops the drain.
	Blocks Verdict = "blocks"
	// Short means that some replicas did not come back.
	Short Verdict = "short"
	// Down means that no replica is ready afterwards.
	Down Verdict = "down"
)

// verdicts are in the order from best to worst.
var verdicts = []Verdict{OK, Gap, Blocks, Short, Down}

func (v Verdict) severity() int { return slices.Index(verdicts, v) }

func (v Verdict) fails() bool { return v.severity() > Gap.severity() }

func worse(a, b Verdict) Verdict { return verdicts[max(a.severity(), b.severity(), 0)] }

// Report is the command's result: that for Evenkeel, and with --compare that for stock.
type Report struct {
	Config input.Origin `json:"config"`
	Run
	Stock *Run `json:"stock,omitempty"`
}

// Run is the result under one scheduler.
type Run struct {
	Scheduler string `json:"scheduler"`
	Nodes     int    `json:"nodes"`
	Zones     int    `json:"zones"`
	// Pods counts those of Workloads.
	Pods int `json:"pods"`
	// Findings are worst first.
	Findings []Finding `json:"findings"`
	// Notes says what was left out or assumed.
	Notes []string `json:"notes,omitempty"`
	// Workloads are those that get verdicts.
	Workloads []model.ID `json:"workloads"`
	Drills    []Drill    `json:"drills"`
}

// Drill is one failure.
type Drill struct {
	Kind   Kind   `json:"kind"`
	Target string `json:"target"`
	// Workloads are worst first. The node drills and drains of a large cluster leave out those that are Untouched.
	Workloads []Result `json:"workloads"`
}

// Result is what one failure did to one workload.
type Result struct {
	model.ID
	Verdict Verdict `json:"verdict"`
	// Lost counts the pods that were stopped, and Missing those of them that did not come back.
	Lost    int `json:"lost"`
	Missing int `json:"missing"`
	// Ready counts the replicas that are, afterwards.
	Ready int    `json:"ready"`
	Cause string `json:"cause,omitempty"`
	// Untouched is set if the failure left the workload as it was.
	Untouched bool `json:"untouched,omitempty"`

	workload *model.Workload
	cause    *model.Cause
}

// Finding is a workload's worst verdict, other than OK, over the failures of one kind.
type Finding struct {
	model.ID
	Failure Kind    `json:"failure"`
	Verdict Verdict `json:"verdict"`
	// Targets are the zones or nodes that give this verdict. Cause is that under the first.
	Targets []string `json:"targets,omitempty"`
	Cause   string   `json:"cause"`
	Fix     Fix      `json:"fix"`
}

// Fix is what to do about a Finding.
type Fix struct {
	Text string `json:"text"`
	// Command is for a POSIX shell. Only a fix that was tried has one.
	Command string `json:"command,omitempty"`
	// Then is the verdict that the drills gave with the fix in place. It is empty for a fix that was not tried.
	Then Verdict `json:"then,omitempty"`
}

func compareFindings(a, b Finding) int {
	return cmp.Or(b.Verdict.severity()-a.Verdict.severity(), slices.Index(kinds, a.Failure)-slices.Index(kinds, b.Failure), a.Compare(b.ID))
}

// when reads like "zone a or b is lost".
func (f Finding) when() string {
	targets := f.Targets
	switch {
	case f.Failure == Before:
		return "before any failure"
	case len(targets) > 3:
		return describeFailure(f.Failure, fmt.Sprintf("%s or any of %d others", targets[0], len(targets)-1))
	case len(targets) > 1:
		return describeFailure(f.Failure, phrase.List(targets[:len(targets)-1], 2)+" or "+targets[len(targets)-1])
	}
	return describeFailure(f.Failure, targets[0])
}

func describeFailure(kind Kind, target string) string {
	if kind == Drain {
		return "node " + target + " is drained"
	}
	return string(kind) + " " + target + " is lost"
}

// describe reads like "Fix (tried: ok): run 2 replicas."
func (f Fix) describe() string {
	if f.Then == "" {
		return "Fix: " + f.Text + "."
	}
	return fmt.Sprintf("Fix (tried: %s): %s.", f.Then, f.Text)
}

// failing counts the workloads with a verdict that gives exit status 1.
func (r *Run) failing() int {
	ids := map[model.ID]bool{}
	for _, f := range r.Findings {
		if f.Verdict.fails() {
			ids[f.ID] = true
		}
	}
	return len(ids)
}

// tried counts the drills of a kind.
func (r *Run) tried(kind Kind) (n int) {
	for _, d := range r.Drills {
		if d.Kind == kind {
			n++
		}
	}
	return n
}
