package simulate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/controlplane"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const help = `Run manifests on a throwaway cluster, and report where the pods end up.

The cluster is a real etcd, API server, workload controllers and scheduler on
loopback, with simulated kubelets. Your kubeconfig is read only for
--from-cluster, which lists objects and never writes.

A STEP is a file of YAML or JSON manifests, or - for standard input. A folder
stands for its files in name order, each a step. A step is applied as kubectl
apply would, and the cluster runs until it is quiet. Every pod goes to the
scheduler under test. The output of kubectl get -A -o yaml is a step too: its
running pods stay where they are. A kubectl cluster-info dump, or the folder of
a support bundle, is one such step. A workload with only spec.replicas is scaled.

Annotations:
  evenkeel.dev/action: ACTION   on any object: delete, patch
                                on a workload: restart
                                on a Node: cordon, uncordon, drain, taint,
                                untaint, fail, recover
  evenkeel.dev/replicas: "16"   on a Node: make NAME-0 to NAME-15
  evenkeel.dev/like: NODE       on a Node: copy that node
  evenkeel.dev/selector: k=v    on a Node: act on the nodes with these labels

Limits: %d nodes, %d pods, %d MiB a file.
Exit status: 0 when done, 1 for a --fail-on flag, 2 for bad input or an error.`

const examples = `  evenkeel simulate --compare examples/tainted-masters
  evenkeel simulate --from-cluster --replace --compare -o html > report.html
  helm template ./chart | evenkeel simulate nodes.yaml - --fail-on-pending
  evenkeel simulate --config now.yaml --config next.yaml snapshot.yaml drain.yaml`

var writers = map[string]func(io.Writer, report.Report) error{
	"table": report.WriteTable,
	"json":  report.WriteJSON,
	"html":  report.WriteHTML,
}

type commandFlags struct {
	compare, sameConfig, fromCluster, replace, keep bool

	failOn                failOn
	configs               []string
	output                string
	timeout, startupDelay time.Duration
	kube                  *input.KubeFlags
}

// NewCommand returns `evenkeel simulate`.
func NewCommand() *cobra.Command {
	var f commandFlags
	cmd := &cobra.Command{
		Use:     "simulate STEP...",
		Short:   "Run manifests on a throwaway cluster, and report where the pods end up",
		Long:    fmt.Sprintf(help, scenario.MaxNodes, scenario.MaxPods, int64(snapshot.MaxFileSize)>>20),
		Example: examples,
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false // kubectl's many flags come last.
	flags.BoolVar(&f.compare, "compare", false, "also run the stock scheduler")
	flags.StringArrayVar(&f.configs, "config", nil, "a scheduler config, the chart's values or its ConfigMap; give two to compare them")
	flags.BoolVar(&f.sameConfig, "same-config", false, "with --compare, give the stock scheduler the first --config too, less Evenkeel's plugins")
	flags.BoolVar(&f.fromCluster, "from-cluster", false, "start from a copy of the cluster that kubectl would use")
	flags.BoolVar(&f.replace, "replace", false, "place the movable pods of the cluster or snapshot afresh")
	flags.StringVarP(&f.output, "output", "o", "table", "output format: "+formats())
	f.failOn.addFlags(flags)
	flags.DurationVar(&f.startupDelay, "startup-delay", 0, "how long a bound pod takes to get ready")
	flags.DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long one step may take to go quiet")
	flags.BoolVar(&f.keep, "keep", false, "leave the cluster running until Ctrl-C, and print a kubeconfig for kubectl")
	f.kube = input.AddKubeFlags(cmd)
	flags.Lookup("namespace").Usage = "the namespace for manifests that name none"
	return cmd
}

func formats() string { return strings.Join(slices.Sorted(maps.Keys(writers)), " or ") }

func (f *commandFlags) check(cmd *cobra.Command, args []string) error {
	switch {
	case writers[f.output] == nil:
		return fmt.Errorf("--output is %q; it must be %s", f.output, formats())
	case f.timeout <= 0:
		return fmt.Errorf("--timeout is %v; it must be positive", f.timeout)
	case f.startupDelay < 0:
		return fmt.Errorf("--startup-delay is %v; it must not be negative", f.startupDelay)
	case len(f.configs) > 2:
		return fmt.Errorf("--config is given %d times; give one, or two to compare", len(f.configs))
	case slices.Contains(f.configs, ""):
		return errors.New("--config is empty; it must name a file")
	case f.sameConfig && !f.compare:
		return errors.New("--same-config has no effect without --compare")
	case !f.fromCluster && f.kube.Given() != "":
		return fmt.Errorf("%s has no effect without --from-cluster", f.kube.Given())
	case !f.fromCluster && len(args) == 0:
		return fmt.Errorf("no step given: name a file, a folder or -, or give --from-cluster; see '%s --help'", cmd.CommandPath())
	}
	return nil
}

func (f *commandFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.check(cmd, args); err != nil {
		return err
	}
	controlplane.SetLogOutput(io.Discard)
	status := output.NewStatusLine(cmd.ErrOrStderr())
	defer status.Clear()
	options := Options{StepTimeout: f.timeout, StartupDelay: f.startupDelay}
	if status.IsTerminal() {
		options.Progress = status.Show
	}
	var err error
	if options.Schedulers, err = f.schedulers(); err != nil {
		return err
	}
	if options.Steps, err = f.load(cmd, args, status); err != nil {
		return err
	}

	// Until here there is nothing to clean up, and a signal may simply end the process.
	ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals()...)
	defer stop()
	written := false
	write := func(result report.Report) error {
		status.Clear()
		written = true
		if !slices.ContainsFunc(result.Runs, func(run report.Run) bool { return len(run.Steps) > 0 }) {
			return nil
		}
		return writers[f.output](cmd.OutOrStdout(), result)
	}
	if f.keep {
		options.Keep = func(config *rest.Config, result report.Report, notQuiet error) error {
			// If the reader of the report has gone, SIGPIPE must not end the process before its files are removed.
			signal.Ignore(syscall.SIGPIPE)
			if err := write(result); err != nil {
				return err
			}
			if notQuiet != nil {
				cmd.PrintErrln(output.Printable(strings.ReplaceAll(notQuiet.Error(), "\n", "; ")))
			}
			return offerCluster(ctx, cmd.ErrOrStderr(), result.Runs[0].Scheduler, config)
		}
	}
	result, err := Run(ctx, options)
	_, notQuiet := errors.AsType[NotQuietError](err)
	switch {
	case written:
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case err == nil || notQuiet:
		stop()
		err = errors.Join(err, write(result))
	}
	if err != nil {
		return err
	}
	// The stock scheduler runs only for comparison, and does not count.
	return f.failOn.check(result.Runs[:max(len(f.configs), 1)])
}

func (f *commandFlags) load(cmd *cobra.Command, args []string, status *output.StatusLine) ([]scenario.Step, error) {
	options := scenario.Options{Namespace: *f.kube.Namespace, Replace: f.replace, AllowEmpty: f.keep}
	if f.fromCluster {
		options.ReadCluster = f.kube.Reader(cmd.Context(), status.Show)
	}
	// No status is shown while standard input is read, since someone may be typing on the same terminal.
	if !slices.Contains(args, scenario.Stdin) {
		status.Show("reading the steps")
	}
	return options.Load(args, cmd.InOrStdin())
}

// schedulers returns Evenkeel under each config, and then the stock scheduler.
func (f *commandFlags) schedulers() ([]Scheduler, error) {
	paths, names := []string{""}, []string{wellknown.SchedulerName}
	if len(f.configs) > 0 {
		paths = f.configs
	}
	if len(paths) == 2 {
		names = configNames(paths[0], paths[1])
	}
	var schedulers []Scheduler
	for i, path := range paths {
		cfg, err := input.LoadConfig(path)
		if err != nil {
			return nil, err
		}
		scheduler, err := EvenkeelWith(names[i], cfg.Scheduler)
		if err != nil {
			return nil, err
		}
		scheduler.Notes = append(scheduler.Notes, cfg.Origin.Warnings...)
		schedulers = append(schedulers, scheduler)
	}
	if !f.compare {
		return schedulers, nil
	}
	stock, err := Stock()
	if f.sameConfig {
		stock, err = stockLike(schedulers[0])
	}
	return append(schedulers, stock), err
}

// configNames returns the shortest names that tell two files apart.
func configNames(a, b string) []string {
	switch {
	case filepath.Base(a) != filepath.Base(b):
		return []string{filepath.Base(a), filepath.Base(b)}
	case a != b:
		return []string{a, b}
	}
	return []string{filepath.Base(a), filepath.Base(b) + " (again)"}
}

// offerCluster writes a kubeconfig, and removes it once ctx ends.
func offerCluster(ctx context.Context, w io.Writer, scheduler string, config *rest.Config) (err error) {
	dir, err := os.MkdirTemp("", "evenkeel-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "kubeconfig")
	if err := controlplane.WriteKubeconfig(config, path); err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "\nThe cluster of %s runs until you press Ctrl-C. In another terminal:\n\n  export KUBECONFIG=%s\n  kubectl get pods -A -o wide\n",
		output.Printable(scheduler), output.Shell(path))
	if err == nil {
		<-ctx.Done()
	}
	return err
}

func stopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}
