package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// suiteRun is the joined results of a suite's chosen tests.
type suiteRun struct {
	suite
	// whole is true if every test was chosen.
	whole       bool
	byScheduler map[string]result
}

func (s suiteRun) add(scheduler string, r result) {
	sum := result{Cases: map[string]outcome{}, Evidence: append(s.byScheduler[scheduler].Evidence, r.Evidence...)}
	maps.Copy(sum.Cases, s.byScheduler[scheduler].Cases)
	maps.Copy(sum.Cases, r.Cases)
	s.byScheduler[scheduler] = sum
}

// check returns the faults for which the command fails.
func (s suiteRun) check(listed differences) error {
	var faults []error
	for _, scheduler := range schedulers {
		for _, name := range s.byScheduler[scheduler].with(fail) {
			if listed.explain(scheduler, name) == "" {
				faults = append(faults, fmt.Errorf("%s fails %s", scheduler, name))
			}
		}
	}
	ours, ranOurs := s.byScheduler[evenkeel]
	theirs, ranTheirs := s.byScheduler[stock]
	if len(theirs.Evidence) > 0 {
		faults = append(faults, fmt.Errorf("stock's run of %s used %s", s.Dir, theirs.Evidence[0]))
	}
	for _, want := range s.evidence {
		if ranOurs && s.whole && !slices.Contains(ours.Evidence, want) {
			faults = append(faults, fmt.Errorf("evenkeel's run of %s never used %s", s.Dir, want))
		}
	}
	if ranOurs && ranTheirs && len(ours.Cases) != len(theirs.Cases) {
		faults = append(faults, fmt.Errorf("%s ran %d cases under evenkeel and %d under stock", s.Dir, len(ours.Cases), len(theirs.Cases)))
	}
	return errors.Join(faults...)
}

// report returns the counts of each suite, and those of the failures by difference.
func report(runs []suiteRun, listed differences) string {
	lines := []string{"SUITE\tSCHEDULER\tCASES\tPASSED\tPASSED ON RETRY\tSKIPPED\tFAILED"}
	failures := map[string]int{}
	for _, s := range runs {
		for _, scheduler := range slices.Sorted(maps.Keys(s.byScheduler)) {
			r := s.byScheduler[scheduler]
			lines = append(lines, fmt.Sprintf("%s\t%s\t%d\t%d\t%d\t%d\t%d", s.Dir, scheduler,
				len(r.Cases), len(r.with(pass)), len(r.with(flaky)), len(r.with(skip)), len(r.with(fail))))
			for _, name := range r.with(fail) {
				failures[listed.explain(scheduler, name)]++
			}
		}
	}
	lines = append(lines, "", "DIFFERENCE\tFAILED")
	for _, d := range listed {
		lines = append(lines, fmt.Sprintf("%s\t%d", d.Name, failures[d.Name]))
	}
	lines = append(lines, fmt.Sprintf("(not listed)\t%d\n", failures[""]))

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = table.Write([]byte(strings.Join(lines, "\n")))
	_ = table.Flush()
	return text.String()
}
