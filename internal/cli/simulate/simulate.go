// Package simulate is `evenkeel simulate`. It runs a scenario on the embedded control plane, and reports where
// the pods end up. Package scenario reads the steps, adopt prepares snapshots, and report writes the result.
//
// Its terms:
//   - The cluster is still when nothing changes and no goroutine has work. It is quiet when, besides, no
//     component is due to act. To settle is to wait until it is quiet.
//   - A parked pod is in the scheduler's pool of unschedulable pods, and is retried only when the cluster
//     changes.
//   - Housekeeping is the work of controllers that do not run here, such as binding volume claims.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/pkg/controller/job"

	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	"evenkeel.dev/evenkeel/internal/controlplane"
)

// Options describe a simulation.
type Options struct {
	Steps      []scenario.Step
	Schedulers []Scheduler
	// StepTimeout is how long a step may take to go quiet.
	StepTimeout time.Duration
	// StartupDelay is how long a bound pod takes to get ready.
	StartupDelay time.Duration
	// Progress, if set, is given a line about the run a few times a second.
	Progress func(string)
	// Keep, if set, is called with what Run will return, while the first scheduler's cluster still
	// runs. The cluster ends when it returns.
	Keep func(config *rest.Config, result report.Report, notQuiet error) error
}

// NotQuietError says that a step ran into its timeout, and what still moved.
type NotQuietError string

func (e NotQuietError) Error() string { return string(e) }

// Run takes each scheduler through the steps, on a new cluster of its own. With a NotQuietError it
// also returns the steps that ended.
//
// It needs the process to itself, because it takes an idle process as a sign of a quiet cluster. If
// ctx ends, Run removes its files and returns at once, and the caller should exit.
func Run(ctx context.Context, options Options) (report.Report, error) {
	// A Job takes an eviction for a failure, and would wait up to ten minutes before its next pod.
	job.DefaultJobPodFailureBackOff, job.MaxJobPodFailureBackOff = time.Millisecond, time.Millisecond

	result := report.Report{Runs: make([]report.Run, len(options.Schedulers))}
	var notQuiet error
	// The first scheduler goes last, so that its cluster can be kept.
	for i, scheduler := range slices.Backward(options.Schedulers) {
		err := withCluster(ctx, scheduler, options, func(ctx context.Context, c *cluster) error {
			var err error
			result.Runs[i], err = c.runSteps(ctx)
			if _, ok := errors.AsType[NotQuietError](err); ok {
				notQuiet, err = errors.Join(err, notQuiet), nil
			}
			if err != nil || i > 0 || options.Keep == nil {
				return err
			}
			return c.keep(ctx, func() error { return options.Keep(c.plane.Config(), result, notQuiet) })
		})
		if err != nil {
			return report.Report{}, err
		}
	}
	return result, notQuiet
}

func withCluster(ctx context.Context, scheduler Scheduler, options Options, use func(context.Context, *cluster) error) (err error) {
	c := &cluster{scheduler: scheduler, options: options, everCordoned: sets.New[types.UID]()}
	c.announce("starting a cluster")
	if c.plane, err = controlplane.Start(ctx); err != nil {
		return err
	}
	clientCtx, stopClients := context.WithCancel(ctx)
	defer func() {
		stopClients()
		if ctx.Err() != nil {
			err = errors.Join(err, c.plane.Abandon())
		} else {
			err = errors.Join(err, c.plane.Stop())
		}
	}()
	if err := c.connect(); err != nil {
		return err
	}
	return use(clientCtx, c)
}

func (c *cluster) runSteps(ctx context.Context) (report.Run, error) {
	run := report.Run{Scheduler: c.scheduler.Name, Steps: []report.Step{}}
	for i, step := range c.options.Steps {
		c.progress.step = fmt.Sprintf("step %d of %d, %s", i+1, len(c.options.Steps), step.Name)
		if step.Snapshot != nil {
			c.measured.Add(step.Usage)
			if err := c.restore(ctx, step.Snapshot); err != nil {
				return run, fmt.Errorf("%s: %w", step.Name, err)
			}
		}
		if err := c.startComponents(ctx); err != nil {
			return run, err
		}
		outcome, err := c.runStep(ctx, step)
		if err != nil {
			return run, err
		}
		if i == 0 {
			outcome.Notes = append(outcome.Notes, c.scheduler.Notes...)
		}
		run.Steps = append(run.Steps, outcome)
	}
	return run, nil
}

func (c *cluster) runStep(ctx context.Context, step scenario.Step) (report.Step, error) {
	timeout := c.options.StepTimeout
	stepCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	notes, err := c.runChanges(stepCtx, step)
	if err != nil && errors.Is(stepCtx.Err(), context.DeadlineExceeded) {
		err = NotQuietError(fmt.Sprintf("%s: not quiet under %s after %v (see --timeout): %s", step.Name, c.scheduler.Name, timeout, c.stillMoving()))
	}
	if err != nil {
		return report.Step{}, err
	}
	outcome, err := c.outcome(ctx)
	outcome.Name = step.Name
	outcome.Notes = slices.Concat(step.Notes, notes, c.view.refusals(), c.view.runningTimers(), c.view.replicaHolds(),
		c.volumes.takeNotes(), c.starts.describe(outcome.Nodes), c.describeUsage(outcome.Nodes))
	return outcome, err
}

func (c *cluster) runChanges(ctx context.Context, step scenario.Step) (notes []string, err error) {
	// The controllers are held until the replaced pods are placed. They would otherwise rewrite the status of
	// each workload and budget for every pod that gets ready.
	if step.Replaced {
		_, err = c.waitUntilStill(ctx)
	}
	c.release()
	if err != nil {
		return nil, err
	}
	// The snapshot's pending pods are scheduled before the step's changes are made.
	if step.Snapshot != nil {
		if err := c.settle(ctx); err != nil {
			return nil, err
		}
	}
	for _, b := range scenario.Batches(step.Changes) {
		c.showUsage(c.running.Scheduler)
		c.waitingFor = "its objects were still being applied"
		c.announce(fmt.Sprintf("writing %d object(s)", len(b)))
		batchNotes, err := c.runBatch(ctx, b)
		if err != nil {
			return nil, err
		}
		notes = append(notes, batchNotes...)
	}
	// A last attempt makes each pending pod's reason describe the cluster as it now is.
	c.retryParked(ctx, wantsNode)
	return notes, c.settle(ctx)
}
