package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"evenkeel.dev/evenkeel/internal/audit"
	"evenkeel.dev/evenkeel/internal/cli/output"
)

const auditHelp = `Find placement trouble in a cluster, each finding with its numbers and a fix.

It only reads, and needs no Evenkeel in the cluster. It reads every namespace of
the cluster that kubectl would reach, or with -f a snapshot such as:

  kubectl get -A -o json nodes,pods,deploy,rs,sts,ds,pdb,hpa,pc,leases,pvc,pv,sc

Checks:
  spread-skew             a workload is beyond its maxSkew
  spread-tainted-domains  tainted nodes get an even workload evicted or blocked
  node-over-cap           a node holds more pods than its cap
  node-max-pods           kubelets advertise more pods than the cap
  node-no-reservation     a node keeps nothing for the system
  autoscaler-blind        pods wait on a cap that an autoscaler cannot see
  autoscaler-disagrees    pods wait on a spread that an autoscaler counts otherwise
  pod-untolerated         a pod is Pending only for taints
  pod-no-scheduler        a pod waits for a scheduler that nobody runs
  critical-no-budget      a high-priority workload has no disruption budget
  hpa-stuck               an autoscaler is not scaling when it should
  hpa-headroom            the cluster cannot hold a workload at maxReplicas

A check that lacks permission or data is skipped, not passed. With -n, findings
in other namespaces are left out.

Exit status: 0 for no finding at or above --fail-on, 1 for some, 2 for bad input
or an error. With -o sonobuoy and $SONOBUOY_RESULTS_DIR set, the results are also
submitted there, and findings leave the status 0.`

const sonobuoyFormat = "sonobuoy"

var auditWriters = map[string]func(io.Writer, audit.Report) error{
	"table":        audit.WriteTable,
	"json":         output.WriteJSON[audit.Report],
	"junit":        audit.WriteJUnit,
	sonobuoyFormat: audit.WriteSonobuoy,
}

type auditFlags struct {
	source                          *source
	config, output, failOn, takenAt string
	highPriority                    int32
}

func newAuditCommand() *cobra.Command {
	var flags auditFlags
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Find placement trouble in a cluster or a snapshot",
		Long:  auditHelp,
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
	flags.source = addSourceFlags(cmd)
	cmd.Flags().StringVar(&flags.config, "config", "", "the scheduler's configuration file, for its caps and spread args")
	cmd.Flags().StringVarP(&flags.output, "output", "o", "table", "output format: table, json, junit or sonobuoy")
	cmd.Flags().StringVar(&flags.failOn, "fail-on", string(audit.Warning), "the least severity that gives exit status 1: info, warning, critical or never")
	cmd.Flags().Int32Var(&flags.highPriority, "high-priority", audit.DefaultHighPriority, "the least priority that needs a disruption budget")
	cmd.Flags().StringVar(&flags.takenAt, "taken-at", "", "when the snapshot was taken, in RFC 3339 (default: inferred from its leases and heartbeats, else now)")
	return cmd
}

func (f *auditFlags) run(cmd *cobra.Command, _ []string) error {
	write, ok := auditWriters[f.output]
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
		return unmet(fmt.Sprintf("%d finding(s) at or above %s", n, result.FailOn))
	}
	return nil
}

// submit also hands over an audit that failed, or Sonobuoy would wait for it until its timeout.
func submit(out io.Writer, dir string, result audit.Report, failure error) error {
	var results bytes.Buffer
	var err error
	if failure != nil {
		err = audit.WriteSonobuoyError(&results, failure)
	} else {
		err = audit.WriteSonobuoy(&results, result)
	}
	if err == nil {
		err = audit.SubmitToSonobuoy(dir, results.Bytes())
	}
	if err == nil {
		_, err = results.WriteTo(out)
	}
	return errors.Join(failure, err)
}

func (f *auditFlags) options() (options audit.Options, err error) {
	options = audit.Options{Now: time.Now(), Namespace: *f.source.kube.Namespace, HighPriority: f.highPriority}
	if options.FailOn, err = audit.ParseThreshold(f.failOn); err != nil {
		return options, fmt.Errorf("--fail-on is %q; %w", f.failOn, err)
	}
	if f.takenAt != "" {
		if f.source.live() {
			return options, errors.New("--taken-at is for a snapshot, and needs -f")
		}
		if options.TakenAt, err = time.Parse(time.RFC3339, f.takenAt); err != nil {
			return options, fmt.Errorf("--taken-at is %q; it must be a time such as 2026-01-31T08:00:00Z", f.takenAt)
		}
	}
	if options.Config, err = loadConfig(f.config); err != nil || !f.source.live() {
		return options, err
	}
	restConfig, err := f.source.kube.restConfig()
	if err == nil {
		options.Live, err = audit.NewLive(restConfig)
	}
	return options, err
}

func (f *auditFlags) audit(cmd *cobra.Command) (audit.Report, error) {
	// Whatever client-go would log is in the report or in the error.
	klog.SetLogger(logr.Discard())
	options, err := f.options()
	if err != nil {
		return audit.Report{}, err
	}
	cluster, err := f.source.read(cmd, audit.Kinds()...)
	if err != nil {
		return audit.Report{}, err
	}
	return audit.Run(cmd.Context(), cluster, options)
}
