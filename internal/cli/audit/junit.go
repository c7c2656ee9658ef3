package audit

import (
	"encoding/xml"
	"fmt"
	"io"
)

// suiteName names the audit in JUnit and Sonobuoy results.
const suiteName = "evenkeel-audit"

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name      string        `xml:"name,attr"`
	ClassName string        `xml:"classname,attr"`
	Failure   *junitMessage `xml:"failure"`
	Skipped   *junitMessage `xml:"skipped"`
	Output    string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes a test case for each finding, each skip and each check that passed.
func WriteJUnit(w io.Writer, r Report) error {
	suite := junitSuite{junitCounts: junitCounts{Name: suiteName}}
	for _, c := range r.testCases() {
		out := junitCase{Name: c.name, ClassName: c.check}
		switch f := c.finding; {
		case c.status == Skipped:
			suite.Skipped++
			out.Skipped = &junitMessage{Message: c.reason}
		case c.status == Failed:
			suite.Failures++
			out.Failure = &junitMessage{Message: f.Message, Type: string(f.Severity), Text: "Fix:\n" + f.Fix}
		case f != nil:
			out.Output = fmt.Sprintf("%s: %s\nFix:\n%s", f.Severity, f.Message, f.Fix)
		}
		suite.Tests++
		suite.Cases = append(suite.Cases, out)
	}
	text, err := xml.MarshalIndent(junitSuites{junitCounts: suite.junitCounts, Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}
