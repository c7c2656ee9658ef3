package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// comparison is one step with the runs side by side.
type comparison struct {
	name string
	// runs holds the step as each run ended it.
	runs []Step
	// rows are in the order of their IDs.
	rows []row
	// differences has the most important first.
	differences []difference
}

// row is one workload in one step, with a cell for each run.
type row struct {
	id      WorkloadID
	cells   []Workload
	differs bool
}

// What the runs can differ in.
const (
	measurePending   = "pending"
	measurePreempted = "preempted"
	measureLost      = "lost"
	measureUndrained = "undrained"
	measureBound     = "bound"
	measureSkew      = "skew"
	measureOverCap   = "nodesOverCap"
	measureNodesUsed = "nodesUsed"
	measureBusiest   = "busiestNodePercent"
)

// difference is a number on which the runs disagree. Which node got a pod does not count as one, nor does a skew
// within maxSkew, since a scheduler breaks ties by chance.
type difference struct {
	Step string `json:"step"`
	// Workload is unset for a measure of nodes.
	Workload    WorkloadID `json:"workload,omitzero"`
	Measure     string     `json:"measure"`
	TopologyKey string     `json:"topologyKey,omitempty"`
	MaxSkew     int        `json:"maxSkew,omitempty"`
	// Values has one for each run.
	Values []int `json:"values"`

	placeholder bool
}

// compare returns the steps that all runs have ended.
func compare(report Report) []comparison {
	if len(report.Runs) == 0 {
		return nil
	}
	steps := make([]comparison, slices.Min(each(report.Runs, func(run Run) int { return len(run.Steps) })))
	for i := range steps {
		s := &steps[i]
		s.runs = each(report.Runs, func(run Run) Step { return run.Steps[i] })
		s.name, s.rows = s.runs[0].Name, rowsOf(s.runs)
		for j, r := range s.rows {
			found := r.differences(s.name)
			s.rows[j].differs = len(found) > 0
			s.differences = append(s.differences, found...)
		}
		overCap := each(s.runs, func(step Step) int { return countFunc(step.Nodes, Node.overCap) })
		if d := (difference{Step: s.name, Measure: measureOverCap, Values: overCap}); d.size() > 0 {
			s.differences = append(s.differences, d)
		}
		if d := (difference{Step: s.name, Measure: measureBusiest, Values: each(s.runs, busiest)}); d.size() > 0 && slices.Max(d.Values) > BusyPercent {
			s.differences = append(s.differences, d)
		}
		// Ties alone can leave a few more nodes empty, so the runs must be over a tenth apart.
		if d := (difference{Step: s.name, Measure: measureNodesUsed, Values: each(s.runs, nodesUsed)}); 10*d.size() > slices.Min(d.Values) {
			s.differences = append(s.differences, d)
		}
		slices.SortStableFunc(s.differences, byImportance)
	}
	return steps
}

// nodesUsed counts the nodes with a pod that an empty node would not have too.
func nodesUsed(step Step) int {
	static := map[WorkloadID]bool{}
	for _, w := range step.Workloads {
		static[w.WorkloadID] = w.Static
	}
	return countFunc(step.Nodes, func(n Node) bool {
		return slices.ContainsFunc(n.Workloads, func(c PodCount) bool { return c.Kind != "DaemonSet" && !static[c.WorkloadID] })
	})
}

// busiest returns the highest usage of CPU or memory on any node, in percent.
func busiest(step Step) (percent int) {
	for _, node := range step.Nodes {
		if u := node.Usage; u != nil {
			percent = max(percent, u.CPUPercent, u.MemoryPercent)
		}
	}
	return percent
}

func rowsOf(runs []Step) []row {
	byID := map[WorkloadID]row{}
	for i, step := range runs {
		for _, workload := range step.Workloads {
			if _, ok := byID[workload.WorkloadID]; !ok {
				byID[workload.WorkloadID] = row{id: workload.WorkloadID, cells: make([]Workload, len(runs))}
			}
			byID[workload.WorkloadID].cells[i] = workload
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b row) int { return a.id.Compare(b.id) })
}

func (r row) differences(step string) []difference {
	var found []difference
	note := func(d difference, value func(Workload) int) {
		d.Step, d.Workload, d.Values, d.placeholder = step, r.id, each(r.cells, value), r.isPlaceholder()
		if d.size() > 0 {
			found = append(found, d)
		}
	}
	note(difference{Measure: measurePending}, func(w Workload) int { return w.Pending })
	note(difference{Measure: measurePreempted}, func(w Workload) int { return w.Preempted })
	note(difference{Measure: measureLost}, func(w Workload) int { return w.Lost })
	note(difference{Measure: measureUndrained}, func(w Workload) int { return w.Undrained })
	// If the runs have the same number of pods in all, a difference in bound pods only repeats the one in
	// pending pods.
	if totals := each(r.cells, func(w Workload) int { return w.Bound + w.Pending }); slices.Min(totals) != slices.Max(totals) {
		note(difference{Measure: measureBound}, func(w Workload) int { return w.Bound })
	}
	for _, c := range r.constraints() {
		// A run that lacks the constraint, as another config's default, has no skew to compare.
		measured := countFunc(r.cells, func(w Workload) bool { _, ok := w.measured(c); return ok })
		exceeded := countFunc(r.cells, func(w Workload) bool { s, _ := w.measured(c); return s.exceeded() })
		if measured == len(r.cells) && exceeded > 0 {
			d := difference{Measure: measureSkew, TopologyKey: c.TopologyKey, MaxSkew: c.MaxSkew}
			note(d, func(w Workload) int { s, _ := w.measured(c); return s.Skew })
		}
	}
	return found
}

// constraints returns each constraint that some run has measured, once.
func (r row) constraints() []Spread {
	var all Workload
	for _, cell := range r.cells {
		for _, s := range cell.Spread {
			if _, ok := all.measured(s); !ok {
				all.Spread = append(all.Spread, s)
			}
		}
	}
	return all.Spread
}

// measured returns the workload's measure of the constraint c. A pod's constraints are unique by topologyKey and
// whenUnsatisfiable.
func (w Workload) measured(c Spread) (Spread, bool) {
	for _, s := range w.Spread {
		if s.TopologyKey == c.TopologyKey && s.WhenUnsatisfiable == c.WhenUnsatisfiable {
			return s, true
		}
	}
	return Spread{}, false
}

// interest ranks the rows that a reader should see first.
func (r row) interest() int {
	switch {
	case r.differs && !r.isPlaceholder():
		return 3
	case r.differs:
		return 2
	case slices.ContainsFunc(r.cells, Workload.troubled):
		return 1
	}
	return 0
}

func (r row) isPlaceholder() bool {
	return slices.ContainsFunc(r.cells, func(w Workload) bool { return w.Placeholder })
}

func (w Workload) troubled() bool {
	return w.Pending+w.Preempted+w.Lost+w.Stranded+w.Undrained > 0 || slices.ContainsFunc(w.Spread, Spread.exceeded)
}

func (d difference) size() int { return slices.Max(d.Values) - slices.Min(d.Values) }

// isEvent reports whether the measure counts what happened during the step, and not a state that lasts.
func (d difference) isEvent() bool {
	return d.Measure == measurePreempted || d.Measure == measureLost || d.Measure == measureUndrained
}

// byImportance puts the largest first. The nodes in use, which harm no pod, come after the rest, and placeholders,
// which are there to be lost, last.
func byImportance(a, b difference) int {
	rank := func(d difference) int {
		switch {
		case d.placeholder:
			return 2
		case d.Measure == measureNodesUsed:
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.size(), a.size()))
}

// sentence reads "web has 0 pending under evenkeel, 32 under stock".
func (d difference) sentence(schedulers []string, names labels) string {
	var parts []string
	for i, value := range d.Values {
		parts = append(parts, fmt.Sprintf("%d under %s", value, schedulers[i]))
	}
	switch d.Measure {
	case measureOverCap:
		return "nodes over their cap: " + strings.Join(parts, ", ")
	case measureNodesUsed:
		return "nodes in use: " + strings.Join(parts, ", ")
	case measureBusiest:
		return "percent used of the busiest node: " + strings.Join(parts, ", ")
	case measureSkew:
		return fmt.Sprintf("%s has a skew by %s (max %d) of %s", names[d.Workload], topology(d.TopologyKey), d.MaxSkew, strings.Join(parts, ", "))
	}
	parts[0] = fmt.Sprintf("%d %s under %s", d.Values[0], d.Measure, schedulers[0])
	return names[d.Workload] + " has " + strings.Join(parts, ", ")
}

// labels names each workload as briefly as tells it from the others.
type labels map[WorkloadID]string

func labelsOf(steps []comparison) labels {
	names := labels{}
	for _, s := range steps {
		for _, r := range s.rows {
			names[r.id] = ""
			for _, cell := range r.cells {
				for _, by := range cell.PreemptedBy {
					names[by.WorkloadID] = ""
				}
			}
		}
	}
	namesakes := map[[2]string]int{}
	for id := range names {
		namesakes[[2]string{id.Namespace, id.Name}]++
	}
	for id := range names {
		name := id.Name
		if id.Namespace != "default" {
			name = id.Namespace + "/" + name
		}
		if namesakes[[2]string{id.Namespace, id.Name}] > 1 {
			name += " (" + id.Kind + ")"
		}
		names[id] = name
	}
	return names
}

func (r Report) schedulers() []string {
	return each(r.Runs, func(run Run) string { return run.Scheduler })
}

func each[T, U any](items []T, f func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

func countFunc[T any](items []T, f func(T) bool) int {
	n := 0
	for _, item := range items {
		if f(item) {
			n++
		}
	}
	return n
}
