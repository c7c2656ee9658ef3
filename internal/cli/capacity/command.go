package capacity

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/study"
	"evenkeel.dev/evenkeel/internal/phrase"
)

const help = `Find how few nodes of each pool hold every pod, with caps, DaemonSets and hard
constraints kept. That may be more than there are. The count is that of a
placement that was found, and a lower bound is given beside it.

` + study.StepsHelp + `

Exit status: 0 when done; 1 if no node of any pool holds some pod, or if the
loss of --survive leaves a workload down at any count; 2 for bad input or an error.`

const examples = `  evenkeel capacity --from-cluster --survive zone
  evenkeel capacity --from-cluster --grow deploy/web
  helm template ./chart | evenkeel capacity nodes.yaml - -o json`

var writers = map[string]func(io.Writer, Report) error{"table": WriteTable, "json": output.WriteJSON[Report]}

type commandFlags struct {
	survive, grow, poolLabel, output string

	study *study.Flags
}

// NewCommand returns `evenkeel capacity`.
func NewCommand() *cobra.Command {
	var f commandFlags
	cmd := &cobra.Command{
		Use:     "capacity STEP...",
		Short:   "Say how few nodes hold every pod, and how many more replicas fit",
		Long:    help,
		Example: examples,
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.survive, "survive", "", "add the nodes that it takes to lose any one zone, or any one node: zone or node")
	flags.StringVar(&f.grow, "grow", "", "also say how many more replicas of a workload fit today, as in deploy/web")
	flags.StringVar(&f.poolLabel, "pool-label", "", "the node label that names a pool (default: that of a cloud or autoscaler, else the node's type or size)")
	flags.StringVarP(&f.output, "output", "o", "table", "output format: table or json")
	f.study = study.AddFlags(cmd)
	return cmd
}

func (f *commandFlags) question(cmd *cobra.Command) (question, error) {
	q := question{survive: Failure(f.survive), poolLabel: f.poolLabel}
	switch {
	case writers[f.output] == nil:
		return q, fmt.Errorf("--output is %q; it must be table or json", f.output)
	case cmd.Flags().Changed("survive") && q.survive != Zone && q.survive != Node:
		return q, fmt.Errorf("--survive is %q; it must be zone or node", f.survive)
	case !cmd.Flags().Changed("grow"):
		return q, nil
	}
	ref, err := input.ParseReference(f.grow, f.study.Namespace())
	if err != nil {
		return q, fmt.Errorf("--grow: %w", err)
	}
	q.grow = &ref
	return q, nil
}

func (f *commandFlags) run(cmd *cobra.Command, args []string) error {
	q, err := f.question(cmd)
	if err != nil {
		return err
	}
	answers, err := study.Ask(cmd, f.study, args, q.answer)
	if err != nil {
		return err
	}
	report := Report{Config: answers.Config, Run: answers.Evenkeel, Stock: answers.Stock}
	if err := writers[f.output](cmd.OutOrStdout(), report); err != nil {
		return err
	}
	down := slices.DeleteFunc(slices.Clone(report.Stranded), func(s Shortfall) bool { return !s.Down })
	switch {
	case len(report.Unplaced) > 0:
		return output.UnmetError("no node of any pool holds " + phrase.Count(podsIn(report.Unplaced), "pod"))
	case len(down) > 0:
		return output.UnmetError(fmt.Sprintf("at any count, the loss of a %s leaves %s down", q.survive, phrase.Count(len(down), "workload")))
	}
	return nil
}
