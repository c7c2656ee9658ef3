package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"evenkeel.dev/evenkeel/internal/controlplane"
	"evenkeel.dev/evenkeel/internal/manifest"
	"evenkeel.dev/evenkeel/internal/simulate"
	"evenkeel.dev/evenkeel/internal/simulate/report"
	"evenkeel.dev/evenkeel/internal/simulate/scenario"
)

const simulateHelp = `Run manifests on a throwaway cluster, and report where the pods end up.

The cluster is a real etcd, API server, workload controllers and scheduler on
loopback, with simulated kubelets. Your kubeconfig is never read.

A STEP is a file of YAML or JSON manifests, or - for standard input. A folder
stands for its files in name order, each a step. A step is applied as kubectl
apply would, and the cluster runs until it is quiet. Every pod goes to the
scheduler under test.

Annotations:
  evenkeel.dev/replicas: "16"   on a Node: make NAME-0 to NAME-15
  evenkeel.dev/action: delete   on any object: delete it
  evenkeel.dev/action: drain    on a Node: cordon it and evict its pods

Limits: %d nodes, %d pods, %d MiB a file.
Exit status: 0 when done, 2 for bad input or an error.`

var writers = map[string]func(io.Writer, report.Report) error{
	"table": report.WriteTable,
	"json":  report.WriteJSON,
}

type simulateFlags struct {
	compare bool
	output  string
	timeout time.Duration
}

func newSimulateCommand() *cobra.Command {
	var flags simulateFlags
	cmd := &cobra.Command{
		Use:   "simulate STEP...",
		Short: "Run manifests on a throwaway cluster, and report where the pods end up",
		Long:  fmt.Sprintf(simulateHelp, scenario.MaxNodes, scenario.MaxPods, manifest.MaxFileSize>>20),
		Example: `  evenkeel simulate --compare examples/tainted-masters
  helm template ./chart | evenkeel simulate nodes.yaml - -o json`,
		RunE: flags.run,
	}
	cmd.Flags().BoolVar(&flags.compare, "compare", false, "also run the stock scheduler")
	cmd.Flags().StringVarP(&flags.output, "output", "o", "table", "output format: "+formats())
	cmd.Flags().DurationVar(&flags.timeout, "timeout", 10*time.Minute, "how long one step may take to go quiet")
	return cmd
}

func formats() string { return strings.Join(slices.Sorted(maps.Keys(writers)), " or ") }

func (f *simulateFlags) run(cmd *cobra.Command, args []string) error {
	write, ok := writers[f.output]
	switch {
	case !ok:
		return fmt.Errorf("--output is %q; it must be %s", f.output, formats())
	case f.timeout <= 0:
		return fmt.Errorf("--timeout is %v; it must be positive", f.timeout)
	case len(args) == 0:
		return fmt.Errorf("no step given: name a file, a folder or -; see '%s --help'", cmd.CommandPath())
	}
	steps, err := scenario.Load(args, cmd.InOrStdin())
	if err != nil {
		return err
	}
	controlplane.SetLogOutput(io.Discard)
	schedulers, err := f.schedulers()
	if err != nil {
		return err
	}

	// Until here there is nothing to clean up, and a signal may simply end the process.
	ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals()...)
	result, err := simulate.Run(ctx, simulate.Options{Steps: steps, Schedulers: schedulers, StepTimeout: f.timeout})
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		return err
	}
	return write(cmd.OutOrStdout(), result)
}

func (f *simulateFlags) schedulers() ([]simulate.Scheduler, error) {
	evenkeel, err := simulate.Evenkeel()
	if err != nil || !f.compare {
		return []simulate.Scheduler{evenkeel}, err
	}
	stock, err := simulate.Stock()
	return []simulate.Scheduler{evenkeel, stock}, err
}

func stopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}
