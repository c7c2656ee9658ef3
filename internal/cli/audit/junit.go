package audit

import (
	"fmt"
	"io"

	"evenkeel.dev/evenkeel/internal/cli/junit"
)

// suiteName names the audit in JUnit and Sonobuoy results.
const suiteName = "evenkeel-audit"

// WriteJUnit writes a test case for each finding, each skip and each check that passed, and one that says whose rules were used.
func WriteJUnit(w io.Writer, r Report) error {
	var cases []junit.Case
	for _, c := range r.testCases() {
		out := junit.Case{Name: c.name, ClassName: c.check}
		switch f := c.finding; {
		case c.status == Skipped:
			out.Skipped = &junit.Message{Message: c.reason}
		case c.status == Failed:
			out.Failure = &junit.Message{Message: f.Message, Type: string(f.Severity), Text: "Fix:\n" + f.Fix}
		case f != nil:
			out.Output = fmt.Sprintf("%s: %s\nFix:\n%s", f.Severity, f.Message, f.Fix)
		}
		cases = append(cases, out)
	}
	if config := r.Config.String(); config != "" {
		cases = append(cases, junit.Case{Name: "config", ClassName: "input", Output: config})
	}
	return junit.Write(w, suiteName, cases)
}
