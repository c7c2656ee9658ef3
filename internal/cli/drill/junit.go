package drill

import (
	"io"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/junit"
	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/output"
)

// WriteJUnit writes a test case for each workload and kind of failure. Stock's findings are output, and fail nothing.
func WriteJUnit(w io.Writer, r Report) error {
	var cases []junit.Case
	found := map[Kind]map[model.ID]bool{Before: {}, Zone: {}, Node: {}, Drain: {}}
	for _, row := range r.rows() {
		f := row.lead()
		found[f.Failure][f.ID] = true
		c := junit.Case{Name: output.Printable(f.String()), ClassName: string(f.Failure)}
		if f := row.ours; f != nil && f.Verdict.fails() {
			c.Failure = &junit.Message{Message: output.Printable(f.when() + ": " + f.Cause), Type: string(f.Verdict), Text: explain(row)}
		} else if f != nil {
			c.Output = string(f.Verdict) + ": " + explain(row)
		}
		if row.stock != nil {
			c.Output += string(row.stock.Verdict) + ": " + explain(rowOfStock(row.stock))
		}
		cases = append(cases, c)
	}
	for _, kind := range kinds {
		if r.tried(kind) == 0 {
			cases = append(cases, junit.Case{Name: "all workloads", ClassName: string(kind), Skipped: &junit.Message{Message: "no such failure was tried"}})
			continue
		}
		for _, id := range r.Workloads {
			if !found[kind][id] {
				cases = append(cases, junit.Case{Name: output.Printable(id.String()), ClassName: string(kind)})
			}
		}
	}
	var notes strings.Builder
	for _, note := range r.Notes {
		notes.WriteString(output.Paragraph("Note: " + note))
	}
	cases = append(cases, junit.Case{Name: "config and notes", ClassName: "input", Output: r.Config.String() + notes.String()})
	return junit.Write(w, "evenkeel-drill", cases)
}

func rowOfStock(f *Finding) row { return row{stock: f} }
