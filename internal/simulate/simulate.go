// Package simulate runs a scenario on the embedded control plane, and reports where the pods end up.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"evenkeel.dev/evenkeel/internal/controlplane"
	"evenkeel.dev/evenkeel/internal/controlplane/kubelet"
	"evenkeel.dev/evenkeel/internal/simulate/report"
	"evenkeel.dev/evenkeel/internal/simulate/scenario"
)

// Options describe a simulation.
type Options struct {
	Steps      []scenario.Step
	Schedulers []Scheduler
	// StepTimeout is how long a step may take to go quiet.
	StepTimeout time.Duration
}

// Run takes each scheduler through the steps, on a new cluster of its own.
//
// It needs the process to itself, because it takes an idle process as a sign of a quiet cluster. If
// ctx ends, Run removes its files and returns at once, and the caller should exit.
func Run(ctx context.Context, options Options) (report.Report, error) {
	var result report.Report
	for _, scheduler := range options.Schedulers {
		run, err := runScheduler(ctx, scheduler, options)
		if err != nil {
			return report.Report{}, err
		}
		result.Runs = append(result.Runs, run)
	}
	return result, nil
}

func runScheduler(ctx context.Context, scheduler Scheduler, options Options) (run report.Run, err error) {
	cp, err := controlplane.Start(ctx)
	if err != nil {
		return run, err
	}
	clientCtx, stopClients := context.WithCancel(ctx)
	defer func() {
		stopClients()
		if ctx.Err() != nil {
			err = errors.Join(ctx.Err(), cp.Abandon())
		} else {
			err = errors.Join(err, cp.Stop())
		}
	}()

	c, err := startCluster(clientCtx, cp.Config(), scheduler)
	if err != nil {
		return run, err
	}
	run.Scheduler = scheduler.Name
	for _, step := range options.Steps {
		outcome, err := c.runStep(clientCtx, step, options.StepTimeout)
		if err != nil {
			return run, err
		}
		run.Steps = append(run.Steps, outcome)
	}
	return run, nil
}

// cluster is a running cluster with one scheduler under test.
type cluster struct {
	client    kubernetes.Interface
	scheduler Scheduler
	running   *controlplane.Scheduler
	view      *view
	applier   *applier
	// waitingFor is the latest reason why the cluster was not quiet.
	waitingFor string
}

// startCluster starts components that run until ctx ends.
func startCluster(ctx context.Context, config *rest.Config, scheduler Scheduler) (*cluster, error) {
	client, err := kubernetes.NewForConfig(controlplane.Protobuf(config))
	if err != nil {
		return nil, err
	}
	c := &cluster{client: client, scheduler: scheduler}
	controllers, err := controlplane.StartControllers(ctx, config)
	if err != nil {
		return nil, err
	}
	if _, err = kubelet.Start(ctx, client, controllers.Informers, kubelet.Hold{}); err != nil {
		return nil, err
	}
	if c.view, err = newView(controllers.Informers); err != nil {
		return nil, err
	}
	scheduler.Spec.Observe = c.view.onEvent
	if c.running, err = controlplane.StartScheduler(ctx, config, scheduler.Spec); err != nil {
		return nil, err
	}
	c.applier, err = newApplier(config, client, scheduler.Spec.Config.Profiles[0].SchedulerName)
	return c, err
}

func (c *cluster) runStep(ctx context.Context, step scenario.Step, timeout time.Duration) (report.Step, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	notes, err := c.runChanges(ctx, step.Changes)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("%s: not quiet under %s after %v (see --timeout): %s", step.Name, c.scheduler.Name, timeout, c.waitingFor)
	}
	if err != nil {
		return report.Step{}, err
	}
	outcome, err := c.outcome(ctx)
	outcome.Name, outcome.Notes = step.Name, slices.Concat(step.Notes, notes)
	return outcome, err
}

func (c *cluster) runChanges(ctx context.Context, changes []scenario.Change) (notes []string, err error) {
	for _, b := range batches(changes) {
		c.waitingFor = "its objects were still being applied"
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
