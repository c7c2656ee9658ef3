package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"sync"

	"golang.org/x/sync/errgroup"

	"evenkeel.dev/evenkeel/internal/controlplane"
	"evenkeel.dev/evenkeel/test/twins"
	"evenkeel.dev/evenkeel/test/twins/live"
)

// distribute has copies of this program judge the lives, and calls done for one result at a time. A
// life spends most of its time waiting, and its end is told from an idle process, so each needs its own.
func distribute(ctx context.Context, lives []twins.Life, done func(twins.Result) error) error {
	queue := make(chan twins.Life, len(lives))
	for _, life := range lives {
		queue <- life
	}
	close(queue)
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for range min(*jobs, len(lives)) {
		group.Go(func() error {
			return runWorker(ctx, queue, func(r twins.Result) error {
				mu.Lock()
				defer mu.Unlock()
				return done(r)
			})
		})
	}
	return group.Wait()
}

func runWorker(ctx context.Context, queue <-chan twins.Life, done func(twins.Result) error) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	worker := exec.CommandContext(ctx, self, append([]string{"-worker"}, os.Args[1:]...)...)
	worker.Stderr = os.Stderr
	// A worker that is interrupted removes its files.
	worker.Cancel = func() error { return worker.Process.Signal(os.Interrupt) }
	input, inputErr := worker.StdinPipe()
	output, outputErr := worker.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return err
	}
	if err := worker.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, input.Close(), worker.Wait()) }()

	lives, results := json.NewEncoder(input), json.NewDecoder(output)
	for life := range queue {
		var result twins.Result
		if err := errors.Join(lives.Encode(life), results.Decode(&result)); err != nil {
			return fmt.Errorf("the worker for seed %d ended: %w", life.Seed, err)
		}
		if err := done(result); err != nil {
			return err
		}
	}
	return nil
}

// work answers each life on standard input with its result.
func work(ctx context.Context) (err error) {
	// The heap is small, and by default collecting it would take much of the time.
	debug.SetGCPercent(400)
	controlplane.SetLogOutput(io.Discard)
	cluster, err := live.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	judge := twins.Judge{Run: cluster.Run, LossRounds: *rounds, WinRounds: *rounds, Settings: settings}

	lives, results := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for lives.More() {
		var life twins.Life
		if err := lives.Decode(&life); err != nil {
			return err
		}
		result, err := judge.Compare(ctx, life)
		if err == nil && (*shrink == "all" && len(result.Losses) > 0 || *shrink == "unlisted" && result.Verdict() == twins.UnlistedLoss) {
			var small twins.Result
			small, err = judge.Shrink(ctx, result)
			result.Shrunk = &small
		}
		if err != nil {
			return err
		}
		if err := results.Encode(result); err != nil {
			return err
		}
	}
	return nil
}
