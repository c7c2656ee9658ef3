// Command upstream runs the integration tests of Kubernetes' scheduler under Evenkeel and under the
// stock scheduler. `make test-upstream` builds what it needs; docs/upstream-tests.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// workDir has etcd, and gets the source, the test binary and the results. It is relative to the
// module's root, where the command runs.
const workDir = "bin/upstream"

const (
	evenkeel = "evenkeel"
	stock    = "stock"
)

var schedulers = []string{evenkeel, stock}

type options struct {
	upstream, tmp             string
	suites, tests, schedulers string
	fresh, keep               bool
	jobs, verbosity           int
}

func main() {
	var o options
	flag.StringVar(&o.upstream, "upstream", "", "directory of the k8s.io/kubernetes module")
	flag.StringVar(&o.tmp, "tmp", "", "directory for etcd's data, such as /dev/shm (default: the system's)")
	flag.StringVar(&o.suites, "suites", "", "comma-separated suites (default: all)")
	flag.StringVar(&o.tests, "tests", "", "regular expression for the test functions to run (default: all)")
	flag.StringVar(&o.schedulers, "schedulers", "", "evenkeel or stock (default: both)")
	flag.BoolVar(&o.fresh, "fresh", false, "also run the tests that have a result from this build")
	flag.BoolVar(&o.keep, "keep", false, "do not run the tests that have a result from another build")
	flag.IntVar(&o.jobs, "jobs", runtime.NumCPU(), "number of tests that run at a time")
	flag.IntVar(&o.verbosity, "v", 0, "verbosity of the logs")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.runAll(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (o options) runAll(ctx context.Context) error {
	suites := allSuites()
	var dirs []string
	for _, s := range suites {
		dirs = append(dirs, s.Dir)
	}
	dirs, suitesErr := choose("-suites", o.suites, dirs)
	sides, schedulersErr := choose("-schedulers", o.schedulers, schedulers)
	tests, testsErr := regexp.Compile(o.tests)
	listed, listErr := parseDifferences(differencesYAML)
	var jobsErr error
	if o.jobs < 1 {
		jobsErr = errors.New("-jobs: must be at least 1")
	}
	if err := errors.Join(suitesErr, schedulersErr, testsErr, listErr, jobsErr); err != nil {
		return err
	}
	hash, err := build(ctx, o.upstream, suites)
	if err != nil {
		return err
	}

	runs := plan(suites, dirs, tests)
	if len(runs) == 0 {
		return fmt.Errorf("-tests: no test in the chosen suites matches %q", o.tests)
	}
	r := runner{options: o, build: hash, differences: listed}
	for _, scheduler := range sides {
		if err := r.runSuites(ctx, scheduler, runs); err != nil {
			return err
		}
	}
	fmt.Print(report(runs, listed))
	var faults []error
	for _, run := range runs {
		faults = append(faults, run.check(listed))
	}
	return errors.Join(faults...)
}

// plan returns the suites in dirs, each with only its tests that match.
func plan(suites []suite, dirs []string, tests *regexp.Regexp) []suiteRun {
	var runs []suiteRun
	for _, s := range suites {
		all := len(s.Tests)
		s.Tests = slices.DeleteFunc(slices.Clone(s.Tests), func(test string) bool { return !tests.MatchString(test) })
		if slices.Contains(dirs, s.Dir) && len(s.Tests) > 0 {
			runs = append(runs, suiteRun{suite: s, whole: len(s.Tests) == all, byScheduler: map[string]result{}})
		}
	}
	return runs
}

// runSuites adds one scheduler's results to runs.
func (r runner) runSuites(ctx context.Context, scheduler string, runs []suiteRun) error {
	var tasks []task
	for _, run := range runs {
		for _, test := range run.Tests {
			tasks = append(tasks, task{scheduler, test})
		}
	}
	results, err := r.results(ctx, tasks)
	if err != nil {
		return err
	}
	for _, run := range runs {
		for _, test := range run.Tests {
			run.add(scheduler, results[task{scheduler, test}])
		}
	}
	return nil
}

// choose returns the values in a comma-separated list, or all of them if it is empty.
func choose(flagName, list string, all []string) ([]string, error) {
	if list == "" {
		return all, nil
	}
	chosen := strings.Split(list, ",")
	for _, name := range chosen {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("%s: %q is none of %s", flagName, name, strings.Join(all, ", "))
		}
	}
	return chosen, nil
}
