package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/phrase"
)

const (
	// maxRows is the most workloads that the table shows for one step.
	maxRows = 40
	// maxPreemptors is the most that it names for one workload.
	maxPreemptors = 2
)

// WriteTable writes a summary with the schedulers side by side: where they differ, then for each
// step what it changed, then the fullest node, why pods are pending, and the notes.
func WriteTable(w io.Writer, report Report) error {
	steps := compare(report)
	if len(steps) == 0 {
		return nil
	}
	schedulers, names := report.schedulers(), labelsOf(steps)
	header := append([]string{"STEP", "WORKLOAD"}, each(schedulers, heading)...)
	lines := [][]string{header}
	before := comparison{runs: make([]Step, len(schedulers))}
	for _, s := range steps {
		stepLines := slices.Concat(linesOf(changed(before.rows, s.rows), names), nodeLines(before, s, describeHealth), nodeLines(before, s, describeCaps))
		if len(stepLines) == 0 {
			stepLines = [][]string{{"", describeQuietStep(before.runs[0], s.runs[0])}}
		}
		stepLines[0][0] = s.name
		lines, before = append(lines, stepLines...), s
	}
	last := steps[len(steps)-1]
	lines = append(lines, append([]string{"at the end", "fullest node"}, each(last.runs, fullestNode)...))
	if used := each(last.runs, nodesUsed); slices.Min(used) != slices.Max(used) {
		lines = append(lines, append([]string{"", "nodes in use"}, each(used, strconv.Itoa)...))
	}

	remarks := slices.Concat(reasons(schedulers, steps, names), nodesOverCap(schedulers, last), notes(schedulers, steps))
	_, err := io.WriteString(w, paragraphs(headlines(schedulers, steps, names))+output.Table(lines)+paragraphs(remarks))
	return err
}

// heading returns a scheduler's column heading in capitals, unless it is the name of a config file.
func heading(scheduler string) string {
	if strings.ContainsFunc(scheduler, func(r rune) bool { return !unicode.IsLower(r) }) {
		return scheduler
	}
	return strings.ToUpper(scheduler)
}

// describeQuietStep stands in for the rows of a step that changed no workload's counts.
func describeQuietStep(before, after Step) string {
	if len(after.Nodes)+len(after.Workloads) > 0 && len(after.Nodes) == len(before.Nodes) {
		return "(same counts)"
	}
	return "(" + phrase.Count(len(after.Nodes), "node") + ")"
}

// changed returns the rows that are new or differ from the step before, and empty ones for the
// workloads that have gone.
func changed(before, after []row) []row {
	old := map[WorkloadID]row{}
	for _, r := range before {
		old[r.id] = r
	}
	same := func(was, is Workload) bool {
		return was.Bound == is.Bound && was.Pending == is.Pending && was.Stranded == is.Stranded &&
			is.Preempted+is.Lost+is.Undrained == 0 && slices.Equal(was.Spread, is.Spread)
	}
	var rows []row
	for _, r := range after {
		if !slices.EqualFunc(old[r.id].cells, r.cells, same) {
			rows = append(rows, r)
		}
		delete(old, r.id)
	}
	for _, r := range before {
		if _, gone := old[r.id]; gone && slices.ContainsFunc(r.cells, func(w Workload) bool { return w.Bound+w.Pending+w.Stranded > 0 }) {
			rows = append(rows, row{id: r.id, cells: make([]Workload, len(r.cells))})
		}
	}
	return rows
}

func linesOf(rows []row, names labels) [][]string {
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.interest(), a.interest()) })
	var lines [][]string
	add := func(subject string, cells []string) { lines = append(lines, append([]string{"", subject}, cells...)) }
	for _, r := range rows[:min(len(rows), maxRows)] {
		add(names[r.id], each(r.cells, describe))
		if slices.ContainsFunc(r.cells, func(w Workload) bool { return len(w.PreemptedBy) > 0 }) {
			add("  preempted", each(r.cells, func(w Workload) string { return describePreemptors(w, names) }))
		}
		for _, c := range r.constraints() {
			add("  skew by "+topology(c.TopologyKey), each(r.cells, func(w Workload) string { return describeSkew(w, c) }))
		}
	}
	if len(rows) > maxRows {
		sums := make([]Workload, len(rows[0].cells))
		for _, r := range rows[maxRows:] {
			for i, cell := range r.cells {
				sums[i].Bound += cell.Bound
				sums[i].Pending += cell.Pending
				sums[i].Preempted += cell.Preempted
				sums[i].Lost += cell.Lost
				sums[i].Stranded += cell.Stranded
				sums[i].Undrained += cell.Undrained
			}
		}
		add(fmt.Sprintf("(%d more)", len(rows)-maxRows), each(sums, describe))
	}
	return lines
}

func describe(w Workload) string {
	return cmp.Or(amounts(
		amount{w.Bound, "bound"}, amount{w.Pending, "pending"}, amount{w.Preempted, "preempted"},
		amount{w.Lost, "lost"}, amount{w.Stranded, "stranded"}, amount{w.Undrained, "undrained"},
	), "no pods")
}

func describePreemptors(w Workload, names labels) string {
	var parts []amount
	rest := w.Preempted
	for _, by := range w.PreemptedBy[:min(len(w.PreemptedBy), maxPreemptors)] {
		parts, rest = append(parts, amount{by.Pods, "by " + names[by.WorkloadID]}), rest-by.Pods
	}
	return cmp.Or(amounts(append(parts, amount{rest, "by others"})...), "none")
}

func describeSkew(w Workload, c Spread) string {
	switch s, ok := w.measured(c); {
	case !ok:
		return "-"
	case s.Domains == 0:
		return "no domain"
	case s.exceeded():
		return fmt.Sprintf("%d, OVER max %d", s.Skew, s.MaxSkew)
	default:
		return fmt.Sprintf("%d, max %d", s.Skew, s.MaxSkew)
	}
}

// nodeLines returns a line if the step changed what describe says of the nodes, and otherwise none.
func nodeLines(before, after comparison, describe func(Step) string) [][]string {
	cells := each(after.runs, describe)
	if slices.Equal(each(before.runs, describe), cells) {
		return nil
	}
	return [][]string{append([]string{"", "(" + phrase.Count(len(after.runs[0].Nodes), "node") + ")"}, cells...)}
}

func describeHealth(step Step) string {
	return cmp.Or(amounts(amount{countFunc(step.Nodes, Node.isDown), "DOWN"}), "none down")
}

func describeCaps(step Step) string {
	at := countFunc(step.Nodes, func(n Node) bool { return n.Pods == n.Cap })
	return cmp.Or(amounts(amount{at, "at cap"}, amount{countFunc(step.Nodes, Node.overCap), "OVER cap"}), "all below cap")
}

func fullestNode(step Step) string {
	if len(step.Nodes) == 0 {
		return "no nodes"
	}
	up := slices.DeleteFunc(slices.Clone(step.Nodes), Node.isDown)
	if len(up) == 0 {
		return "every node is DOWN"
	}
	node := slices.MaxFunc(up, byFullness)
	return fmt.Sprintf("%s, cap %d", phrase.Count(node.Pods, "pod"), node.Cap)
}

// byFullness orders nodes by the share of their cap that is taken.
func byFullness(a, b Node) int {
	share := func(n Node) float64 { return float64(n.Pods) / max(float64(n.Cap), 0.5) }
	return cmp.Or(cmp.Compare(share(a), share(b)), cmp.Compare(a.Pods, b.Pods))
}
