// Package junit writes results in the XML format that CI systems read.
package junit

import (
	"encoding/xml"
	"fmt"
	"io"
)

// Counts are the name and the totals of a suite.
type Counts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
}

// Suites is the root of a document.
type Suites struct {
	XMLName xml.Name `xml:"testsuites"`
	Counts
	Suite Suite `xml:"testsuite"`
}

// Suite is a list of test cases.
type Suite struct {
	Counts
	Cases []Case `xml:"testcase"`
}

// Case is a test case. It passed if it has neither Failure nor Skipped.
type Case struct {
	Name      string   `xml:"name,attr"`
	ClassName string   `xml:"classname,attr"`
	Failure   *Message `xml:"failure"`
	Skipped   *Message `xml:"skipped"`
	Output    string   `xml:"system-out,omitempty"`
}

// Message says why a case failed or was skipped.
type Message struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// Write writes a document with one suite.
func Write(w io.Writer, name string, cases []Case) error {
	counts := Counts{Name: name, Tests: len(cases)}
	for _, c := range cases {
		switch {
		case c.Skipped != nil:
			counts.Skipped++
		case c.Failure != nil:
			counts.Failures++
		}
	}
	text, err := xml.MarshalIndent(Suites{Counts: counts, Suite: Suite{Counts: counts, Cases: cases}}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}
