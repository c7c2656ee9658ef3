package audit

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"time"

	"evenkeel.dev/evenkeel/internal/cli/ordered"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// maxSkipsShown bounds the skips of one check in the table. The other formats have them all.
const maxSkipsShown = 5

// WriteTable writes the findings for people, then the status of each check.
func WriteTable(w io.Writer, r Report) error {
	var out bytes.Buffer
	// A fix that serves many pods or nodes is shown once.
	for _, group := range ordered.GroupBy(r.Findings, func(f Finding) [2]string { return [2]string{f.Check, f.Fix} }) {
		for i, f := range group {
			fmt.Fprintf(&out, "%s  %s  %s\n", strings.ToUpper(string(f.Severity)), f.Check, output.Printable(f.Object))
			if i == len(group)-1 || group[i+1].Message != f.Message {
				fmt.Fprintf(&out, "  %s\n", output.Printable(f.Message))
			}
		}
		out.WriteString("  Fix:\n")
		for line := range strings.SplitSeq(group[0].Fix, "\n") {
			fmt.Fprintf(&out, "    %s\n", output.Printable(line))
		}
		out.WriteString("\n")
	}

	findings := map[string]int{}
	for _, f := range r.Findings {
		findings[f.Check]++
	}
	byStatus := map[Status]int{}
	rows := [][]string{{"CHECK", "STATUS", "FINDINGS"}}
	for _, c := range r.Checks {
		byStatus[c.Status]++
		rows = append(rows, []string{c.Check, string(c.Status), fmt.Sprint(findings[c.Check])})
	}
	out.WriteString(output.Table(rows))
	writeSkips(&out, r.Skipped)
	total := "No findings"
	if len(r.Findings) > 0 {
		total = phrase.Count(len(r.Findings), "finding")
	}
	fmt.Fprintf(&out, "\n%s. Checks: %d passed, %d failed, %d skipped.\n", total, byStatus[Passed], byStatus[Failed], byStatus[Skipped])
	out.WriteString(r.Config.String())
	if !r.TakenAt.IsZero() {
		fmt.Fprintf(&out, "Ages are as of %s, when the snapshot was taken.\n", r.TakenAt.Format(time.RFC3339))
	}
	_, err := out.WriteTo(w)
	return err
}

func writeSkips(out *bytes.Buffer, skips []Skip) {
	if len(skips) > 0 {
		out.WriteString("\nSkipped:\n")
	}
	seen := map[string]int{}
	for i, s := range skips {
		seen[s.Check]++
		if n := seen[s.Check]; n <= maxSkipsShown {
			fmt.Fprintf(out, "  %s\n", output.Printable(strings.TrimSpace(s.Check+" "+s.Object)+": "+s.Reason))
		} else if i == len(skips)-1 || skips[i+1].Check != s.Check {
			fmt.Fprintf(out, "  %s: and %d more, which -o json lists\n", s.Check, n-maxSkipsShown)
		}
	}
}
