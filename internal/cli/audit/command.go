package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/output"
)

const help = `Find placement trouble in a cluster, each finding with its numbers and a fix.

It only reads, and needs no Evenkeel in the cluster. It reads every namespace of
the cluster that kubectl would reach, or with -f a snapshot such as:

  kubectl get -A -o json nodes,pods,deploy,rs,sts,ds,pdb,hpa,pc,leases,pvc,pv,sc

With metrics-server, add nodes.metrics.k8s.io,pods.metrics.k8s.io to that list.

Checks:
%s
A check that lacks permission or data is skipped, not passed. With -n, findings
in other namespaces are left out.

Exit status: 0 for no finding at or above --fail-on, 1 for some, 2 for bad input
or an error. With -o sonobuoy and $SONOBUOY_RESULTS_DIR set, the results are also
submitted there, and findings leave the status 0.`

const sonobuoyFormat = "sonobuoy"

var writers = map[string]func(io.Writer, Report) error{
	"table":        WriteTable,
	"json":         output.WriteJSON[Report],
	"junit":        WriteJUnit,
	sonobuoyFormat: WriteSonobuoy,
}

type commandFlags struct {
	source                  *input.Source
	config                  *input.ConfigFlags
	output, failOn, takenAt string
	highPriority            int32
}

// NewCommand returns `evenkeel audit`.
func NewCommand() *cobra.Command {
	var flags commandFlags
	var summaries strings.Builder
	for _, c := range checks {
		fmt.Fprintf(&summaries, "  %-23s %s\n", c.id, c.summary)
	}
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Find placement trouble in a cluster or a snapshot",
		Long:  fmt.Sprintf(help, &summaries),
		Example: `  evenkeel audit --context production
  evenkeel audit -f snapshot.json --config scheduler.yaml -o junit --fail-on critical`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("audit takes no argument, but got %q; give each snapshot file with -f", args[0])
			}
			return nil
		},
		RunE: flags.run,
	}
	flags.source = input.AddSourceFlags(cmd)
	flags.config = input.AddConfigFlags(cmd)
	cmd.Flags().StringVarP(&flags.output, "output", "o", "table", "output format: table, json, junit or sonobuoy")
	cmd.Flags().StringVar(&flags.failOn, "fail-on", string(Warning), "the least severity that gives exit status 1: info, warning, critical or never")
	cmd.Flags().Int32Var(&flags.highPriority, "high-priority", DefaultHighPriority, "the least priority that needs a disruption budget")
	cmd.Flags().StringVar(&flags.takenAt, "taken-at", "", "when the snapshot was taken, in RFC 3339 (default: inferred from its leases and heartbeats, else now)")
	return cmd
}

func (f *commandFlags) run(cmd *cobra.Command, _ []string) error {
	write, ok := writers[f.output]
	if !ok {
		return fmt.Errorf("--output is %q; it must be table, json, junit or sonobuoy", f.output)
	}
	result, err := f.audit(cmd)
	if dir := os.Getenv("SONOBUOY_RESULTS_DIR"); dir != "" && f.output == sonobuoyFormat {
		return submit(cmd.OutOrStdout(), dir, result, err)
	}
	if err != nil {
		return err
	}
	if err := write(cmd.OutOrStdout(), result); err != nil {
		return err
	}
	if n := result.Failures(); n > 0 {
		return output.UnmetError(fmt.Sprintf("%d finding(s) at or above %s", n, result.FailOn))
	}
	return nil
}

// submit hands the results to Sonobuoy. It submits an error too, or Sonobuoy would wait until its timeout.
func submit(out io.Writer, dir string, result Report, failure error) error {
	var results bytes.Buffer
	var err error
	if failure != nil {
		err = WriteSonobuoyError(&results, failure)
	} else {
		err = WriteSonobuoy(&results, result)
	}
	if err == nil {
		err = SubmitToSonobuoy(dir, results.Bytes())
	}
	if err == nil {
		_, err = results.WriteTo(out)
	}
	return errors.Join(failure, err)
}

func (f *commandFlags) options() (options Options, err error) {
	options = Options{Now: time.Now(), Namespace: *f.source.Kube.Namespace, HighPriority: f.highPriority}
	if options.FailOn, err = ParseThreshold(f.failOn); err != nil {
		return options, fmt.Errorf("--fail-on is %q; %w", f.failOn, err)
	}
	if f.takenAt != "" {
		if f.source.Live() {
			return options, errors.New("--taken-at is for a snapshot, and needs -f")
		}
		if options.TakenAt, err = time.Parse(time.RFC3339, f.takenAt); err != nil {
			return options, fmt.Errorf("--taken-at is %q; it must be a time such as 2026-01-31T08:00:00Z", f.takenAt)
		}
	}
	if err = f.config.Check(); err != nil || !f.source.Live() {
		return options, err
	}
	restConfig, err := f.source.Kube.RESTConfig()
	if err == nil {
		options.Live, err = NewLive(restConfig)
	}
	return options, err
}

func (f *commandFlags) audit(cmd *cobra.Command) (Report, error) {
	// Whatever client-go would log is in the report or in the error.
	klog.SetLogger(logr.Discard())
	options, err := f.options()
	if err != nil {
		return Report{}, err
	}
	cluster, err := f.source.Read(cmd, Kinds()...)
	if err != nil {
		return Report{}, err
	}
	config, err := f.config.Load(cmd.Context(), cluster, f.source.LiveFlags())
	if err != nil {
		return Report{}, err
	}
	options.Config, options.OtherLeases = config.Scheduler, config.Leases
	result, err := Run(cmd.Context(), cluster, options)
	result.Config = config.Origin
	return result, err
}
