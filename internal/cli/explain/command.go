package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

const help = `Say why a pod is Pending, or why it landed where it did.

The scheduler's own plugins judge the pod on every node. The answer has every
filter that fails, with the numbers, nearest miss first; the smallest change
that lets the pod in; and what preemption would do or what stops it. A pod that
has a node is taken off it, and judged on the cluster as it is today.

POD is NAME, NAMESPACE/NAME or pod/NAME. WORKLOAD is deploy/NAME, or likewise
with sts, ds, rs, rc, job or cronjob: one of its Pending pods is explained, or
else why it has none.

The cluster is a live one, or a snapshot given with -f. It is only read, and need
not run Evenkeel. If it does, the installed config is used where it can be read.

Exit status: 0 when done, whatever the answer; 2 for bad input or an error.`

type commandFlags struct {
	source *input.Source
	config *input.ConfigFlags
	output string
	all    bool
}

// NewCommand returns `evenkeel explain`.
func NewCommand() *cobra.Command {
	var flags commandFlags
	cmd := &cobra.Command{
		Use:   "explain POD|WORKLOAD",
		Short: "Say why a pod is Pending, or why it landed where it did",
		Long:  help,
		Example: `  evenkeel explain web-0 -n shop
  evenkeel explain deploy/web -n shop
  evenkeel explain shop/web-0 -f cluster.yaml --config values.yaml -o json`,
		RunE: flags.run,
	}
	flags.source = input.AddSourceFlags(cmd)
	flags.config = input.AddConfigFlags(cmd)
	cmd.Flags().StringVarP(&flags.output, "output", "o", "text", "output format: json or text")
	cmd.Flags().BoolVar(&flags.all, "all", false, "list every node in the text, as the JSON always does")
	return cmd
}

func (f *commandFlags) run(cmd *cobra.Command, args []string) error {
	// "table" is accepted because the other commands have that name for their text output.
	if f.output != "text" && f.output != "table" && f.output != "json" {
		return fmt.Errorf("--output is %q; it must be json or text", f.output)
	}
	ref, namespacedPod, err := parseArgs(args, *f.source.Kube.Namespace)
	if err != nil {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	}
	if err := f.config.Check(); err != nil {
		return err
	}
	klog.SetLogger(logr.Discard())
	cluster, err := f.source.Read(cmd, append(offline.Kinds(), offline.HealthKinds()...)...)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(cluster.Pods, func(pod *v1.Pod) bool { return nameOf(pod) == namespacedPod }) {
		ref.Kind = "Pod"
		ref.Namespace, ref.Name, _ = strings.Cut(namespacedPod, "/")
	}
	result, err := f.answer(cmd.Context(), cluster, ref)
	if err != nil {
		return err
	}
	if f.output == "json" {
		return output.WriteJSON(cmd.OutOrStdout(), result)
	}
	return result.writeText(cmd.OutOrStdout(), f.all)
}

func (f *commandFlags) answer(ctx context.Context, cluster *snapshot.Cluster, ref input.Reference) (_ Answer, err error) {
	if ref.Namespace == "" {
		if ref.Namespace, err = f.source.Namespace(); err != nil {
			return Answer{}, err
		}
	}
	cfg, err := f.config.Load(ctx, cluster, f.source.LiveFlags())
	if err != nil {
		return Answer{}, err
	}
	if f.source.Live() && isWorkload(ref) {
		client, err := f.source.Kube.Client()
		if err != nil {
			return Answer{}, err
		}
		readExtras(ctx, client, cluster, ref)
	}
	return answer(ctx, cluster, cfg, ref)
}

// parseArgs reads what to explain. A namespace may be named like a kind, so jobs/report can also be NAMESPACE/NAME.
// That reading is returned as namespacedPod, and holds if there is such a pod.
func parseArgs(args []string, namespaceFlag string) (ref input.Reference, namespacedPod string, err error) {
	switch {
	// As in kubectl, the kind may be a word of its own.
	case len(args) == 2 && input.KindOf(args[0]) != "":
		ref, err = input.ParseReference(args[0]+"/"+args[1], namespaceFlag)
		return ref, "", err
	case len(args) != 1:
		return ref, "", errors.New("name one pod or workload, as NAME, NAMESPACE/NAME or KIND/NAME")
	}
	ref, err = input.ParseReference(args[0], namespaceFlag)
	if first, _, _ := strings.Cut(args[0], "/"); isWorkload(ref) && (namespaceFlag == "" || namespaceFlag == first) {
		namespacedPod = args[0]
	}
	return ref, namespacedPod, err
}
