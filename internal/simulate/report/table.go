package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// maxRows is the most workloads that the table shows for one step.
const maxRows = 40

// WriteTable writes a summary with the schedulers side by side: for each step the workloads that it
// changed, then the fullest node and why pods are pending at the end.
func WriteTable(w io.Writer, report Report) error {
	if len(report.Runs) == 0 || len(report.Runs[0].Steps) == 0 {
		return nil
	}
	header := []string{"STEP", "WORKLOAD"}
	for _, run := range report.Runs {
		header = append(header, strings.ToUpper(run.Scheduler))
	}
	lines := [][]string{header}
	var rows []row
	for i, step := range report.Runs[0].Steps {
		before := rows
		rows = rowsOf(report, i)
		stepLines := linesOf(changed(before, rows, len(report.Runs)), rows)
		if len(stepLines) == 0 {
			stepLines = [][]string{{"", describeQuietStep(report.Runs[0].Steps, i)}}
		}
		stepLines[0][0] = step.Name
		lines = append(lines, stepLines...)
	}
	lines = append(lines, fullestNodes(report))

	text, err := align(lines, len(header))
	if err != nil {
		return err
	}
	for _, remark := range slices.Concat(reasons(report, rows), notes(report)) {
		text += wrap(Printable(remark))
	}
	_, err = io.WriteString(w, text)
	return err
}

// describeQuietStep stands in for the rows of a step that changed no workload's counts.
func describeQuietStep(steps []Step, i int) string {
	if i > 0 && len(steps[i].Nodes) == len(steps[i-1].Nodes) {
		return "(same counts)"
	}
	return "(" + plural(len(steps[i].Nodes), "node") + ")"
}

// row is one workload in one step, with a cell for each run.
type row struct {
	id    WorkloadID
	cells []Workload
}

func rowsOf(report Report, step int) []row {
	byID := map[WorkloadID]row{}
	for i, run := range report.Runs {
		for _, workload := range run.Steps[step].Workloads {
			if _, ok := byID[workload.WorkloadID]; !ok {
				byID[workload.WorkloadID] = row{id: workload.WorkloadID, cells: make([]Workload, len(report.Runs))}
			}
			byID[workload.WorkloadID].cells[i] = workload
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b row) int { return a.id.Compare(b.id) })
}

// changed returns the rows that are new or differ from the step before, and empty ones for the
// workloads that have gone.
func changed(before, after []row, runs int) []row {
	old := map[WorkloadID]row{}
	for _, r := range before {
		old[r.id] = r
	}
	same := func(was, is Workload) bool {
		return was.Bound == is.Bound && was.Pending == is.Pending && is.Preempted == 0
	}
	var rows []row
	for _, r := range after {
		if !slices.EqualFunc(old[r.id].cells, r.cells, same) {
			rows = append(rows, r)
		}
		delete(old, r.id)
	}
	for _, r := range before {
		if _, gone := old[r.id]; gone && slices.ContainsFunc(r.cells, func(w Workload) bool { return w.Bound+w.Pending > 0 }) {
			rows = append(rows, row{id: r.id, cells: make([]Workload, runs)})
		}
	}
	return rows
}

// interest ranks the rows that must not be cut first.
func (r row) interest() int {
	switch {
	case slices.ContainsFunc(r.cells, func(w Workload) bool { return describe(w) != describe(r.cells[0]) }):
		return 2
	case r.cells[0].Pending+r.cells[0].Preempted > 0:
		return 1
	}
	return 0
}

func linesOf(rows, all []row) [][]string {
	if len(rows) > maxRows {
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.interest(), a.interest()) })
	}
	var lines [][]string
	for _, r := range rows[:min(len(rows), maxRows)] {
		line := []string{"", label(r.id, all)}
		for _, cell := range r.cells {
			line = append(line, describe(cell))
		}
		lines = append(lines, line)
	}
	if len(rows) > maxRows {
		line := []string{"", fmt.Sprintf("(%d more)", len(rows)-maxRows)}
		for run := range rows[0].cells {
			var sum Workload
			for _, r := range rows[maxRows:] {
				cell := r.cells[run]
				sum.Bound, sum.Pending, sum.Preempted = sum.Bound+cell.Bound, sum.Pending+cell.Pending, sum.Preempted+cell.Preempted
			}
			line = append(line, describe(sum))
		}
		lines = append(lines, line)
	}
	return lines
}

// label names a workload as briefly as tells it from the others.
func label(id WorkloadID, all []row) string {
	name := id.Name
	if id.Namespace != "default" {
		name = id.Namespace + "/" + name
	}
	if slices.ContainsFunc(all, func(r row) bool { return r.id.Namespace == id.Namespace && r.id.Name == id.Name && r.id != id }) {
		name += " (" + id.Kind + ")"
	}
	return name
}

func describe(w Workload) string {
	var parts []string
	for _, part := range []struct {
		n    int
		what string
	}{{w.Bound, "bound"}, {w.Pending, "pending"}, {w.Preempted, "preempted"}} {
		if part.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", part.n, part.what))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no pods")
}

func fullestNodes(report Report) []string {
	line := []string{"at the end", "fullest node"}
	for _, run := range report.Runs {
		nodes := run.Steps[len(run.Steps)-1].Nodes
		if len(nodes) == 0 {
			line = append(line, "no nodes")
			continue
		}
		node := slices.MaxFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Pods, b.Pods) })
		line = append(line, fmt.Sprintf("%s, cap %d", plural(node.Pods, "pod"), node.Cap))
	}
	return line
}

func align(lines [][]string, columns int) (string, error) {
	var aligned strings.Builder
	writer := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, line := range lines {
		// A short line would end a column, and the lines after it would be aligned afresh.
		cells := make([]string, columns)
		for i, cell := range line {
			cells[i] = Printable(cell)
		}
		if _, err := fmt.Fprintln(writer, strings.Join(cells, "\t")); err != nil {
			return "", err
		}
	}
	err := writer.Flush()
	var text strings.Builder
	for line := range strings.Lines(aligned.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String(), err
}
