// Command perf compares Evenkeel with the stock scheduler on upstream's scheduler_perf. It runs this
// package's test binary once for each workload and scheduler, so that no run inherits another's heap.
// Started again with the same build, it goes on where it stopped.
// `make bench` builds what it needs; docs/performance.md explains the output.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type options struct {
	bin, upstream, out    string
	workloads, variants   string
	runs, referenceRuns   int
	quick, profile, fresh bool
	// build identifies the test binary, and so the plugins.
	build string
}

func main() {
	var o options
	flag.StringVar(&o.bin, "bin", "bin/perf", "directory with perf.test, etcd, kube-scheduler and evenkeel-scheduler")
	flag.StringVar(&o.upstream, "upstream", "", "directory of the k8s.io/kubernetes module")
	flag.StringVar(&o.out, "out", "bin/perf/results", "directory for each run's log, data and profile")
	flag.StringVar(&o.workloads, "workloads", "", "comma-separated workloads (default: all)")
	flag.StringVar(&o.variants, "schedulers", "stock,stock-list,evenkeel,limit", "comma-separated schedulers")
	flag.IntVar(&o.runs, "runs", 3, "runs of stock, evenkeel and limit")
	flag.IntVar(&o.referenceRuns, "reference-runs", 1, "runs of stock-list, which no target depends on")
	flag.BoolVar(&o.quick, "quick", false, "one run of each workload's small size; the targets do not apply")
	flag.BoolVar(&o.profile, "profile", false, "write a CPU profile of each run")
	flag.BoolVar(&o.fresh, "fresh", false, "repeat the runs that -out already has for this build")
	flag.Parse()
	if o.quick {
		o.runs = 1
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	results, err := o.runAll(ctx)
	stop()
	if len(results) > 0 {
		err = errors.Join(err, report(os.Stdout, results, !o.quick))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "perf:", err)
		os.Exit(1)
	}
}

// runAll returns the results of the runs that succeeded, also beside an error.
func (o options) runAll(ctx context.Context) ([]result, error) {
	chosen := workloads
	if o.workloads != "" {
		chosen = nil
		for name := range strings.SplitSeq(o.workloads, ",") {
			w, err := workloadNamed(name)
			if err != nil {
				return nil, fmt.Errorf("-workloads: %w", err)
			}
			chosen = append(chosen, w)
		}
	}
	variants := strings.Split(o.variants, ",")
	for _, v := range variants {
		if !slices.Contains(forPlain, variant(v)) {
			return nil, fmt.Errorf("-schedulers: no scheduler is named %q; there are %v", v, forPlain)
		}
	}

	var err error
	if o.build, err = digest(filepath.Join(o.bin, "perf.test")); err != nil {
		return nil, err
	}

	var results []result
	var failures error
	for _, w := range chosen {
		for _, j := range o.jobs(w, variants) {
			got, err := o.run(ctx, j)
			if ctx.Err() != nil {
				return results, errors.Join(failures, ctx.Err())
			}
			results, failures = append(results, got...), errors.Join(failures, err)
		}
	}
	return results, failures
}

// job is one start of the test binary.
type job struct {
	workload workload
	variant  variant
	round    int
}

// jobs alternates the schedulers, so that a drift in the machine's speed meets them all.
func (o options) jobs(w workload, variants []string) []job {
	if w.name == memory {
		// Its cluster takes minutes to fill, so one job alternates the schedulers itself.
		return []job{{workload: w, variant: "both", round: 1}}
	}
	var jobs []job
	for round := 1; round <= o.runs; round++ {
		for _, v := range w.variants {
			if slices.Contains(variants, string(v)) && (v != list || round <= o.referenceRuns) {
				jobs = append(jobs, job{w, v, round})
			}
		}
	}
	return jobs
}

func (o options) run(ctx context.Context, j job) (results []result, err error) {
	name := fmt.Sprintf("%s-%s-%d", j.workload.name, j.variant, j.round)
	dir, err := filepath.Abs(filepath.Join(o.out, name))
	if err != nil {
		return nil, err
	}
	bin, err := filepath.Abs(o.bin)
	if err != nil {
		return nil, err
	}
	args := o.args(j)
	// The directory of upstream's module and that of the results play no part in what is measured.
	settings := o.build + " " + strings.Join(args, " ")
	if results = finished(dir, settings); results != nil && !o.fresh {
		fmt.Fprintf(os.Stderr, "%s is kept from an earlier start\n", name)
		return results, nil
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o750)); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "output.log"))
	if err != nil {
		return nil, err
	}
	// etcd syncs every write, so it gets a RAM disk where there is one.
	scratch, err := os.MkdirTemp("/dev/shm", "perf")
	if err != nil {
		if scratch, err = os.MkdirTemp("", "perf"); err != nil {
			return nil, errors.Join(err, log.Close())
		}
	}
	defer func() { err = errors.Join(err, log.Close(), os.RemoveAll(scratch)) }()

	cmd := exec.CommandContext(ctx, filepath.Join(bin, "perf.test"), append(args, "-upstream="+o.upstream, "-data-items-dir="+dir)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append(os.Environ(), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "ARTIFACTS="+dir, "TMPDIR="+scratch)
	// A process group of its own lets an interrupt end the run's etcd too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	start := time.Now()
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("%s failed, see %s: %w", name, log.Name(), err)
	}
	fmt.Fprintf(os.Stderr, "%s took %s\n", name, time.Since(start).Round(time.Second))
	return finish(dir, settings, j.round)
}

// args returns the test binary's arguments that decide what a job measures.
func (o options) args(j job) []string {
	size := j.workload.size
	if o.quick {
		size = j.workload.quickSize
	}
	args := []string{
		"-test.run=^$", "-test.benchtime=1x", "-workload=" + j.workload.name, "-size=" + size, "-scheduler=" + string(j.variant),
		"-perf-cpuprofile=" + strconv.FormatBool(o.profile),
	}
	switch {
	case j.workload.name == memory:
		return append(args, "-test.bench=^BenchmarkMemory$", "-rounds="+strconv.Itoa(o.runs))
	case j.workload.process:
		return append(args, "-test.bench=^BenchmarkProcess$")
	default:
		return append(args, "-test.bench=^BenchmarkPerfScheduling$")
	}
}
