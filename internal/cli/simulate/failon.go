package simulate

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
)

// failOn has the --fail-on flags.
type failOn struct{ pending, lost, blockedDrain bool }

func (f *failOn) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&f.pending, "fail-on-pending", false, "exit with status 1 if pods are pending under Evenkeel after the last step")
	flags.BoolVar(&f.lost, "fail-on-lost", false, "exit with status 1 if a failed or deleted node, a taint or a drain takes a pod in any step")
	flags.BoolVar(&f.blockedDrain, "fail-on-blocked-drain", false, "exit with status 1 if a budget stops a drain in any step")
}

// check returns an output.UnmetError that names everything in the runs that a flag fails on.
func (f failOn) check(runs []report.Run) error {
	var unmet []string
	add := func(pods []int, what, when string) {
		var found []string
		for i, n := range pods {
			if n > 0 {
				found = append(found, fmt.Sprintf("%d pod(s) %s under %s", n, what, runs[i].Scheduler))
			}
		}
		if len(found) > 0 {
			unmet = append(unmet, strings.Join(found, ", and ")+when)
		}
	}
	result := report.Report{Runs: runs}
	if f.pending {
		add(result.Pending(), "are pending", " after the last step")
	}
	if f.lost {
		add(result.Total(func(w report.Workload) int { return w.Lost }), "were lost", "")
	}
	if f.blockedDrain {
		add(result.Total(func(w report.Workload) int { return w.Undrained }), "blocked a drain", "")
	}
	if len(unmet) == 0 {
		return nil
	}
	return output.UnmetError(strings.Join(unmet, "; "))
}
