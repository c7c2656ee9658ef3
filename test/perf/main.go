// Command perf compares Evenkeel with the stock scheduler on upstream's scheduler_perf. It runs this
// package's test binary once for each workload and scheduler, so that no run inherits another's heap.
// `make bench` builds what it needs; docs/performance.md explains the output.
package main

import (
	"context"
	"encoding/json"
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
	bin, upstream, out  string
	workloads, variants string
	runs, referenceRuns int
	quick, profile      bool
}

func main() {
	var o options
	flag.StringVar(&o.bin, "bin", "bin/perf", "directory with perf.test, etcd, kube-scheduler and evenkeel-scheduler")
	flag.StringVar(&o.upstream, "upstream", "", "directory of the k8s.io/kubernetes module")
	flag.StringVar(&o.out, "out", "bin/perf/results", "directory for each run's log, data and profile")
	flag.StringVar(&o.workloads, "workloads", "", "comma-separated workloads (default: all)")
	flag.StringVar(&o.variants, "schedulers", "stock,stock-list,evenkeel,limit", "comma-separated schedulers")
	flag.IntVar(&o.runs, "runs", 3, "runs of stock and evenkeel")
	flag.IntVar(&o.referenceRuns, "reference-runs", 1, "runs of stock-list and limit, which no target depends on")
	flag.BoolVar(&o.quick, "quick", false, "one run of each workload's small size; the targets do not apply")
	flag.BoolVar(&o.profile, "profile", false, "write a CPU profile of each run")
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
			if slices.Contains(variants, string(v)) && (v == stock || v == evenkeel || round <= o.referenceRuns) {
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

	size, benchmark := j.workload.size, "^BenchmarkPerfScheduling$"
	if o.quick {
		size = j.workload.quickSize
	}
	if j.workload.name == memory {
		benchmark = "^BenchmarkMemory$"
	}
	cmd := exec.CommandContext(ctx, filepath.Join(bin, "perf.test"), "-test.run=^$", "-test.bench="+benchmark, "-test.benchtime=1x",
		"-workload="+j.workload.name, "-size="+size, "-scheduler="+string(j.variant), "-rounds="+strconv.Itoa(o.runs),
		"-upstream="+o.upstream, "-data-items-dir="+dir, "-perf-cpuprofile="+strconv.FormatBool(o.profile))
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append(os.Environ(), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "ARTIFACTS="+dir, "TMPDIR="+scratch)
	// A process group of its own lets an interrupt end the run's etcd too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	start := time.Now()
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("%s failed, see %s: %w", name, log.Name(), err)
	}
	data, err := os.ReadFile(filepath.Join(dir, resultFile))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &results); err != nil {
		return nil, err
	}
	fmt.Fprintf(os.Stderr, "%s took %s\n", name, time.Since(start).Round(time.Second))
	return results, nil
}

// resultFile is where the test binary leaves its results, in its working directory.
const resultFile = "result.json"
