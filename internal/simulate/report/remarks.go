package report

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	lineWidth  = 80
	maxReasons = 10
)

// boilerplate matches the parts of a scheduler's message that say the same for most pods: the node
// count before the reasons, and what the PostFilter plugins could not do after them.
var boilerplate = regexp.MustCompile(`^0/\d+ nodes are available: |\.( .*)?$`)

// reasons says why the pods of the last step's rows are pending.
func reasons(report Report, rows []row) []string {
	var remarks []string
	pending := slices.DeleteFunc(slices.Clone(rows), func(r row) bool {
		return !slices.ContainsFunc(r.cells, func(w Workload) bool { return w.Pending > 0 })
	})
	for _, r := range pending[:min(len(pending), maxReasons)] {
		texts := make([][]string, len(r.cells))
		for i, cell := range r.cells {
			if cell.Pending > 0 {
				texts[i] = []string{shorten(cell.Reason)}
			}
		}
		remarks = append(remarks, attribute(report, label(r.id, rows)+" is pending", texts)...)
	}
	if len(pending) > maxReasons {
		remarks = append(remarks, fmt.Sprintf("For %s with pending pods, see -o json.", plural(len(pending)-maxReasons, "more workload")))
	}
	return remarks
}

func shorten(reason string) string {
	short := boilerplate.ReplaceAllString(reason, "")
	// A budget is the one obstacle to preemption that its owner can lift.
	if _, preemption, ok := strings.Cut(reason, " preemption: "); ok && strings.Contains(strings.ToLower(preemption), "budget") {
		short += "; preemption: " + preemption
	}
	return short
}

func notes(report Report) []string {
	var remarks []string
	for i, step := range report.Runs[0].Steps {
		texts := make([][]string, len(report.Runs))
		for j, run := range report.Runs {
			texts[j] = run.Steps[i].Notes
		}
		remarks = append(remarks, attribute(report, step.Name, texts)...)
	}
	return remarks
}

// attribute returns "subject: text" for each run's texts. It names the scheduler, unless all runs
// have that text.
func attribute(report Report, subject string, textsByRun [][]string) []string {
	var remarks []string
	for i, texts := range textsByRun {
		for _, text := range texts {
			switch {
			case slices.ContainsFunc(textsByRun, func(others []string) bool { return !slices.Contains(others, text) }):
				remarks = append(remarks, fmt.Sprintf("%s under %s: %s", subject, report.Runs[i].Scheduler, text))
			case i == 0:
				remarks = append(remarks, subject+": "+text)
			}
		}
	}
	return remarks
}

// wrap breaks text into lines, and indents all but the first.
func wrap(text string) string {
	var wrapped strings.Builder
	column := 0
	for i, word := range strings.Fields(text) {
		switch {
		case i == 0:
		case column+1+len(word) > lineWidth:
			wrapped.WriteString("\n  ")
			column = 2
		default:
			wrapped.WriteByte(' ')
			column++
		}
		wrapped.WriteString(word)
		column += len(word)
	}
	return wrapped.String() + "\n"
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Printable escapes the characters that a terminal would act on instead of showing.
func Printable(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}
