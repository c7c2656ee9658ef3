package audit

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"evenkeel.dev/evenkeel/internal/simulate/report"
)

// maxSkipsShown bounds the skips of one check in the table. The other formats have them all.
const maxSkipsShown = 5

// WriteTable writes the findings for people, then the status of each check.
func WriteTable(w io.Writer, r Report) error {
	var out bytes.Buffer
	for _, group := range sharingAFix(r.Findings) {
		for i, f := range group {
			fmt.Fprintf(&out, "%s  %s  %s\n", strings.ToUpper(string(f.Severity)), f.Check, report.Printable(f.Object))
			if i == len(group)-1 || group[i+1].Message != f.Message {
				fmt.Fprintf(&out, "  %s\n", report.Printable(f.Message))
			}
		}
		out.WriteString("  Fix:\n")
		for line := range strings.SplitSeq(group[0].Fix, "\n") {
			fmt.Fprintf(&out, "    %s\n", report.Printable(line))
		}
		out.WriteString("\n")
	}

	findings := map[string]int{}
	for _, f := range r.Findings {
		findings[f.Check]++
	}
	byStatus := map[Status]int{}
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	rows := []string{"CHECK\tSTATUS\tFINDINGS"}
	for _, c := range r.Checks {
		byStatus[c.Status]++
		rows = append(rows, fmt.Sprintf("%s\t%s\t%d", c.Check, c.Status, findings[c.Check]))
	}
	if _, err := fmt.Fprintln(table, strings.Join(rows, "\n")); err != nil {
		return err
	}
	if err := table.Flush(); err != nil {
		return err
	}
	writeSkips(&out, r.Skipped)
	total := "No findings"
	if len(r.Findings) > 0 {
		total = count(len(r.Findings), "finding")
	}
	fmt.Fprintf(&out, "\n%s. Checks: %d passed, %d failed, %d skipped.\n", total, byStatus[Passed], byStatus[Failed], byStatus[Skipped])
	if !r.TakenAt.IsZero() {
		fmt.Fprintf(&out, "Ages are as of %s, when the snapshot was taken.\n", r.TakenAt.Format(time.RFC3339))
	}
	_, err := out.WriteTo(w)
	return err
}

// sharingAFix groups findings, so that a fix for many pods or nodes is shown once.
func sharingAFix(findings []Finding) [][]Finding {
	var groups [][]Finding
	places := map[[2]string]int{}
	for _, f := range findings {
		key := [2]string{f.Check, f.Fix}
		place, ok := places[key]
		if !ok {
			place, places[key], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[place] = append(groups[place], f)
	}
	return groups
}

func writeSkips(out *bytes.Buffer, skips []Skip) {
	if len(skips) > 0 {
		out.WriteString("\nSkipped:\n")
	}
	seen := map[string]int{}
	for i, s := range skips {
		seen[s.Check]++
		if n := seen[s.Check]; n <= maxSkipsShown {
			fmt.Fprintf(out, "  %s\n", report.Printable(strings.TrimSpace(s.Check+" "+s.Object)+": "+s.Reason))
		} else if i == len(skips)-1 || skips[i+1].Check != s.Check {
			fmt.Fprintf(out, "  %s: and %d more, which -o json lists\n", s.Check, n-maxSkipsShown)
		}
	}
}
