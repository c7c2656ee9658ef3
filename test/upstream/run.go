package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// runner runs tests, each in a process of its own, and stores their results.
type runner struct {
	options
	build       string
	differences differences
}

// task is a test function under one scheduler.
type task struct{ scheduler, test string }

// path returns the file in which a task's result or log is stored.
func (t task) path(extension string) string {
	return filepath.Join(workDir, "results", t.scheduler, t.test+extension)
}

// results runs the tasks that have no stored result, several at a time. Then it gives each failure
// that is not listed a second run with no other test beside it, since upstream's timeouts are too
// short for a busy machine.
func (r runner) results(ctx context.Context, tasks []task) (map[task]result, error) {
	first := make([]result, len(tasks))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(r.jobs)
	for i, t := range tasks {
		group.Go(func() (err error) {
			first[i], err = r.firstRun(groupCtx, t)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	results := map[task]result{}
	for i, t := range tasks {
		var err error
		if results[t], err = r.secondRun(ctx, t, first[i]); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (r runner) firstRun(ctx context.Context, t task) (result, error) {
	var stored result
	if data, err := os.ReadFile(t.path(".json")); err == nil && json.Unmarshal(data, &stored) == nil {
		if !r.fresh && (r.keep || stored.Build == r.build) {
			return stored, nil
		}
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(t.path("")), 0o755), os.RemoveAll(t.path(".again.log"))); err != nil {
		return result{}, err
	}
	got, err := r.run(ctx, t, runPattern(t.test), t.path(".log"))
	if err != nil {
		return result{}, fmt.Errorf("running %s: %w", t.test, err)
	}
	got.Build = r.build
	return got, store(t, got)
}

func (r runner) secondRun(ctx context.Context, t task, got result) (result, error) {
	unlisted := slices.DeleteFunc(got.with(fail), func(name string) bool { return r.differences.explain(t.scheduler, name) != "" })
	if got.Retried || len(unlisted) == 0 {
		return got, nil
	}
	again, err := r.run(ctx, t, runPattern(unlisted...), t.path(".again.log"))
	if err != nil {
		return result{}, fmt.Errorf("running %s again: %w", t.test, err)
	}
	got.merge(again, unlisted)
	got.Retried = true
	return got, store(t, got)
}

func store(t task, r result) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(t.path(".json"), data, 0o644)
}

func (r runner) run(ctx context.Context, t task, pattern, logPath string) (result, error) {
	if err := ctx.Err(); err != nil {
		return result{}, err
	}
	log, err := os.Create(logPath)
	if err != nil {
		return result{}, err
	}
	defer func() { _ = log.Close() }()
	tmp, err := os.MkdirTemp(r.tmp, "upstream")
	if err != nil {
		return result{}, err
	}
	defer func() { _ = os.RemoveAll(tmp) }()
	bin, err := filepath.Abs(workDir)
	if err != nil {
		return result{}, err
	}

	cmd := exec.CommandContext(ctx, testBinary, fmt.Sprint("-evenkeel=", t.scheduler == evenkeel), fmt.Sprint("-v=", r.verbosity),
		"-test.v=test2json", "-test.timeout=1h", "-test.run="+pattern)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = append(os.Environ(),
		"PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"),
		"TMPDIR="+tmp,
		// Upstream would use any etcd at 127.0.0.1:2379. Given no address, it starts its own on a socket.
		"KUBE_INTEGRATION_ETCD_URL=none",
		// Starting an API server makes mostly garbage.
		"GOGC=400",
	)
	// A test that crashes leaves its etcd behind, so the two get a process group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	start := time.Now()
	if err := cmd.Run(); cmd.ProcessState == nil {
		return result{}, err
	}
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	if ctx.Err() != nil {
		return result{}, ctx.Err()
	}

	output, err := os.ReadFile(logPath)
	if err != nil {
		return result{}, err
	}
	got := parse(t.test, string(output), cmd.ProcessState.ExitCode())
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	fmt.Fprintf(os.Stderr, "%s: %d cases, %d failed, in %v (CPU %v)\n", strings.TrimSuffix(logPath, ".log"),
		len(got.Cases), len(got.with(fail)), time.Since(start).Round(time.Second), cpu.Round(time.Second))
	return got, nil
}
