package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"evenkeel.dev/evenkeel/internal/cli/input"
)

// Severity says how urgent a finding is.
type Severity string

// The severities, least first.
const (
	// Info is the threshold that every finding meets.
	Info Severity = "info"
	// Warning is a fault that can cause an outage.
	Warning Severity = "warning"
	// Critical is a fault that keeps pods from running now.
	Critical Severity = "critical"
	// Never is the threshold that no finding meets.
	Never Severity = "never"
)

var severities = []Severity{Info, Warning, Critical, Never}

// ParseThreshold reads the value of --fail-on.
func ParseThreshold(text string) (Severity, error) {
	switch s := Severity(strings.ToLower(text)); {
	case s == "error":
		return Critical, nil
	case s == "none":
		return Never, nil
	case slices.Contains(severities, s):
		return s, nil
	}
	return "", fmt.Errorf("it must be %s, %s, %s or %s", Info, Warning, Critical, Never)
}

func (s Severity) atLeast(threshold Severity) bool {
	return slices.Index(severities, s) >= slices.Index(severities, threshold)
}

// Finding is one fault of one object.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	// Object is kind/namespace/name or kind/name, with the kind in lower case.
	Object  string `json:"object"`
	Message string `json:"message"`
	// Fix is shell commands, or a piece of a YAML file. Either way, prose is on lines that start with #.
	Fix     string  `json:"fix"`
	FixKind FixKind `json:"fixKind"`
}

// Skip is something that a check could not judge, for lack of permission or data.
type Skip struct {
	Check string `json:"check"`
	// Object is empty if the skip is not about one object.
	Object string `json:"object,omitempty"`
	Reason string `json:"reason"`
}

// Status is the outcome of a check.
type Status string

// A check passes only if it found nothing and skipped nothing.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Outcome is the status of one check.
type Outcome struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
}

// Report is the result of an audit. Its lists are in the order of the checks, then of the objects.
type Report struct {
	// TakenAt is the moment from which ages were measured. It is zero if that is the present.
	TakenAt  time.Time `json:"takenAt,omitzero"`
	FailOn   Severity  `json:"failOn"`
	Findings []Finding `json:"findings"`
	Skipped  []Skip    `json:"skipped"`
	Checks   []Outcome `json:"checks"`
	// Config says whose rules were used.
	Config input.Origin `json:"config,omitzero"`
}

// Failures counts the findings at or above FailOn.
func (r Report) Failures() (n int) {
	for _, f := range r.Findings {
		if f.Severity.atLeast(r.FailOn) {
			n++
		}
	}
	return n
}

// testCase is a finding, a skip or a passed check, as formats for test results show it.
type testCase struct {
	check, name string
	status      Status
	// finding is nil for a skip and for a passed check.
	finding *Finding
	reason  string
}

// testCases lists the report as tests. Each name starts with its check, because many readers drop JUnit's
// classname. A finding below FailOn passes.
func (r Report) testCases() []testCase {
	var cases []testCase
	for _, outcome := range r.Checks {
		id := outcome.Check
		if outcome.Status == Passed {
			cases = append(cases, testCase{check: id, name: id, status: Passed})
		}
		for i := range r.Findings {
			if f := &r.Findings[i]; f.Check == id {
				c := testCase{check: id, name: id + " " + f.Object, status: Passed, finding: f}
				if f.Severity.atLeast(r.FailOn) {
					c.status = Failed
				}
				cases = append(cases, c)
			}
		}
		for _, s := range r.Skipped {
			if s.Check == id {
				cases = append(cases, testCase{check: id, name: strings.TrimSpace(id + " " + s.Object), status: Skipped, reason: s.Reason})
			}
		}
	}
	return cases
}
