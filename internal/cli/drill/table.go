package drill

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// A long table is cut to maxRows, with at most maxAlike of one verdict and kind of failure, so that one common fault
// does not hide the others.
const (
	maxRows      = 20
	maxAlike     = 5
	maxExplained = 8
)

// row is a workload's findings for one kind of failure. Either may be nil.
type row struct{ ours, stock *Finding }

// lead returns the finding that the row is about.
func (r row) lead() *Finding { return cmp.Or(r.ours, r.stock) }

func verdictOf(f *Finding) string {
	if f == nil {
		return string(OK)
	}
	return string(f.Verdict)
}

// rows has Evenkeel's findings, and then those that only stock has.
func (r Report) rows() []row {
	type key struct {
		model.ID
		Kind
	}
	var rows []row
	at := map[key]int{}
	for i, f := range r.Findings {
		at[key{f.ID, f.Failure}], rows = i, append(rows, row{ours: &r.Findings[i]})
	}
	if r.Stock == nil {
		return rows
	}
	for i, f := range r.Stock.Findings {
		if n, shared := at[key{f.ID, f.Failure}]; shared {
			rows[n].stock = &r.Stock.Findings[i]
		} else {
			rows = append(rows, row{stock: &r.Stock.Findings[i]})
		}
	}
	// A failure under stock alone matters more than a gap.
	fails := func(r row) int {
		if r.ours != nil && r.ours.Verdict.fails() || r.stock != nil && r.stock.Verdict.fails() {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(rows, func(a, b row) int { return fails(b) - fails(a) })
	return rows
}

// scope reads like "3 workloads with 9 pods. Drills: 3 zones, 12 nodes, 12 drains."
func (r *Run) scope() string {
	var tried []string
	for _, kind := range kinds {
		if n := r.tried(kind); n > 0 {
			tried = append(tried, phrase.Count(n, string(kind)))
		}
	}
	return fmt.Sprintf("%s with %s. Drills: %s.", phrase.Count(len(r.Workloads), "workload"), phrase.Count(r.Pods, "pod"), strings.Join(tried, ", "))
}

// tally counts the workloads by their worst verdict, as in "1 down, 1 blocks, 1 ok".
func (r *Run) tally() string {
	worst := map[model.ID]Verdict{}
	for _, id := range r.Workloads {
		worst[id] = OK
	}
	for _, f := range r.Findings {
		worst[f.ID] = worse(worst[f.ID], f.Verdict)
	}
	counts := map[Verdict]int{}
	for _, verdict := range worst {
		counts[verdict]++
	}
	var parts []string
	for _, verdict := range slices.Backward(verdicts) {
		if counts[verdict] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[verdict], verdict))
		}
	}
	return strings.Join(parts, ", ")
}

// headlines sum up the report.
func (r Report) headlines() []string {
	if r.Stock == nil {
		return []string{r.scope(), "At worst: " + r.tally() + "."}
	}
	return []string{r.scope(), "At worst under Evenkeel: " + r.tally() + ".", "At worst under stock: " + r.Stock.tally() + "."}
}

// WriteTable writes the worst findings, with their causes and fixes.
func WriteTable(w io.Writer, r Report) error {
	var text strings.Builder
	for _, line := range r.headlines() {
		text.WriteString(output.Paragraph(line))
	}
	all := r.rows()
	rows := cut(all)
	if len(rows) > 0 {
		text.WriteString("\n" + tableOf(rows, r.Stock != nil))
	}
	if len(all) > len(rows) {
		fmt.Fprintf(&text, "... and %d more, which -o html and -o json show.\n", len(all)-len(rows))
	}
	explained := map[string]bool{}
	for _, row := range rows {
		// One fix often mends a workload's other findings too. A cut table gives each piece of advice once.
		fix := row.lead().Fix
		key := fix.Text + fix.Command
		if len(all) == len(rows) {
			key += row.lead().String()
		}
		if len(explained) < maxExplained && !explained[key] {
			explained[key] = true
			text.WriteString("\n" + explain(row))
		}
	}
	text.WriteString("\n" + r.Config.String())
	for _, note := range r.Notes {
		text.WriteString(output.Paragraph("Note: " + note))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func cut(all []row) (rows []row) {
	if len(all) <= maxRows {
		return all
	}
	alike := map[[3]string]int{}
	for _, r := range all {
		key := [3]string{verdictOf(r.ours), verdictOf(r.stock), string(r.lead().Failure)}
		if alike[key]++; alike[key] <= maxAlike && len(rows) < maxRows {
			rows = append(rows, r)
		}
	}
	return rows
}

func tableOf(rows []row, compared bool) string {
	lines := [][]string{{"VERDICT", "WORKLOAD", "WHEN"}}
	if compared {
		lines = [][]string{{"EVENKEEL", "STOCK", "WORKLOAD", "WHEN"}}
	}
	for _, row := range rows {
		line := []string{verdictOf(row.ours)}
		if compared {
			line = append(line, verdictOf(row.stock))
		}
		lines = append(lines, append(line, row.lead().String(), row.lead().when()))
	}
	return output.Table(lines)
}

func explain(r row) string {
	f, under := r.lead(), ""
	if r.ours == nil {
		under = " under stock"
	}
	text := output.Paragraph(fmt.Sprintf("%s%s, %s: %s.", f.ID, under, f.when(), f.Cause)) + "  " + output.Paragraph(f.Fix.describe())
	if f.Fix.Command != "" {
		text += "    " + output.Printable(f.Fix.Command) + "\n"
	}
	return text
}
