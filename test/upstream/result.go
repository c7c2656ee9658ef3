package main

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

type outcome string

const (
	pass outcome = "PASS"
	fail outcome = "FAIL"
	skip outcome = "SKIP"
	// flaky is a failure that passed when it was run again.
	flaky outcome = "FLAKY"
)

// result is one test function's run under one scheduler.
type result struct {
	// Build is the hash of the test binary.
	Build string
	// Cases has the innermost subtests, and each test that failed although none of its subtests did.
	Cases map[string]outcome
	// Evidence is what Evenkeel's plugins were seen to do.
	Evidence []string
	// Retried is true once the failures have had their second run.
	Retried bool
}

// processCase follows a test's name in the case that stands for a crash, a timeout or a leaked goroutine.
const processCase = "/(process)"

var (
	// Under -test.v=test2json, ^V starts the testing package's own lines.
	outcomeLine  = regexp.MustCompile(`\x16\s*--- (PASS|FAIL|SKIP): (\S+)`)
	evidenceLine = regexp.MustCompile(`(?m)^EVIDENCE (\S+)$`)
)

// parse reads the output of a process that ran one test.
func parse(test, log string, exitStatus int) result {
	all := map[string]outcome{}
	for _, match := range outcomeLine.FindAllStringSubmatch(log, -1) {
		all[match[2]] = outcome(match[1])
	}
	r := result{Cases: maps.Clone(all)}
	for parent, got := range all {
		for name, child := range all {
			if strings.HasPrefix(name, parent+"/") && (got != fail || child == fail) {
				delete(r.Cases, parent)
			}
		}
	}
	if ended := all[test]; ended == "" || exitStatus != 0 && (exitStatus != 1 || ended != fail) {
		r.Cases[test+processCase] = fail
	}
	for _, match := range evidenceLine.FindAllStringSubmatch(log, -1) {
		r.Evidence = append(r.Evidence, match[1])
	}
	return r
}

// with returns the sorted names of the cases that had an outcome.
func (r result) with(want outcome) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Cases)), func(name string) bool { return r.Cases[name] != want })
}

// merge takes in a second run of the cases that failed.
func (r *result) merge(again result, retried []string) {
	for name, got := range again.Cases {
		if _, ran := r.Cases[name]; !ran {
			r.Cases[name] = got // the first run ended before this case
		} else if r.Cases[name] == fail && got == pass {
			r.Cases[name] = flaky
		}
	}
	// A parent or a process that has failed by itself is a case only as long as it does.
	for _, name := range retried {
		if _, listed := again.Cases[name]; !listed && again.reached(strings.TrimSuffix(name, processCase)) {
			delete(r.Cases, name)
		}
	}
	r.Evidence = slices.Compact(slices.Sorted(slices.Values(append(r.Evidence, again.Evidence...))))
}

// reached reports whether the run has a test, or a subtest of it.
func (r result) reached(test string) bool {
	for name := range r.Cases {
		if name == test || strings.HasPrefix(name, test+"/") {
			return true
		}
	}
	return false
}

// runPattern returns the -test.run pattern for exactly these cases.
func runPattern(cases ...string) string {
	patterns := make([]string, len(cases))
	for i, name := range cases {
		name = strings.TrimSuffix(name, processCase)
		patterns[i] = "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
	}
	return strings.Join(patterns, "|")
}
