package drill

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/study"
	"evenkeel.dev/evenkeel/internal/phrase"
)

const help = `Lose each zone, lose each node and drain each node, one at a time, and say how
each workload comes through.

  ok      a replica stays ready, and the others come back
  gap     it loses every ready replica, and they come back
  blocks  its disruption budget stops the drain
  short   some replicas do not come back
  down    none runs

` + study.StepsHelp + `

Exit status: 0 if every verdict is ok or gap, 1 if not, 2 for bad input or an error.`

const examples = `  evenkeel drill --from-cluster
  evenkeel drill --compare examples/fragile-shop -o html > drill.html
  helm template ./chart | evenkeel drill nodes.yaml - --only zone,drain -o junit`

var writers = map[string]func(io.Writer, Report) error{
	"table": WriteTable,
	"json":  output.WriteJSON[Report],
	"junit": WriteJUnit,
	"html":  WriteHTML,
}

type commandFlags struct {
	only   []string
	output string
	study  *study.Flags
}

// NewCommand returns `evenkeel drill`.
func NewCommand() *cobra.Command {
	var f commandFlags
	cmd := &cobra.Command{
		Use:     "drill STEP...",
		Short:   "Lose each zone and node, drain each node, and say which workloads survive",
		Long:    help,
		Example: examples,
		RunE:    f.run,
	}
	cmd.Flags().StringSliceVar(&f.only, "only", []string{string(Zone), string(Node), string(Drain)}, "the kinds of failure to try")
	cmd.Flags().StringVarP(&f.output, "output", "o", "table", "output format: table, json, junit or html")
	f.study = study.AddFlags(cmd)
	return cmd
}

func (f *commandFlags) run(cmd *cobra.Command, args []string) error {
	if writers[f.output] == nil {
		return fmt.Errorf("--output is %q; it must be table, json, junit or html", f.output)
	}
	only := slices.DeleteFunc(slices.Clone(kinds), func(kind Kind) bool { return !slices.Contains(f.only, string(kind)) })
	if len(only) == 0 || slices.ContainsFunc(f.only, func(kind string) bool { return !slices.Contains(kinds, Kind(kind)) }) {
		return fmt.Errorf("--only is %q; it must list some of zone, node and drain", phrase.List(f.only, len(f.only)))
	}
	answers, err := study.Ask(cmd, f.study, args, func(subject study.Subject) (Run, error) { return run(subject, only) })
	if err != nil {
		return err
	}
	report := Report{Config: answers.Config, Run: answers.Evenkeel, Stock: answers.Stock}
	if err := writers[f.output](cmd.OutOrStdout(), report); err != nil {
		return err
	}
	if failing := report.failing(); failing > 0 {
		return output.UnmetError("the drill failed for " + phrase.Count(failing, "workload"))
	}
	return nil
}
