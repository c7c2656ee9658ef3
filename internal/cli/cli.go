// Package cli is the evenkeel command line. Each command has a package, which imports no other
// command's: drill, capacity, simulate, audit and explain. They share the rest:
//   - input: the flags that name a cluster, a snapshot or a scheduler config
//   - manifest: objects from YAML and JSON
//   - snapshot: a cluster's objects, from files or from its API server
//   - offline: the real scheduler plugins, run over a snapshot
//   - scenario and adopt: steps, checked and made ready to run
//   - model and study: a cluster in memory, and the flags of the commands that ask questions of one
//   - output, junit, page and ordered: escaping, tables, formats, and grouping in a repeatable order
package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"evenkeel.dev/evenkeel/internal/cli/audit"
	"evenkeel.dev/evenkeel/internal/cli/capacity"
	"evenkeel.dev/evenkeel/internal/cli/drill"
	"evenkeel.dev/evenkeel/internal/cli/explain"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/simulate"
	"evenkeel.dev/evenkeel/internal/version"
)

const (
	// exitUnmet is the status for findings, or for pending pods under --fail-on-pending.
	exitUnmet = 1
	// exitError is the status for bad input or an error.
	exitError = 2
)

// Main runs the process's command line, and returns its exit status.
func Main() int {
	// cobra adopts global flags, and Kubernetes' libraries register a --version that it cannot read.
	pflag.CommandLine = pflag.NewFlagSet(os.Args[0], pflag.ContinueOnError)
	err := newRootCommand(filepath.Base(os.Args[0])).Execute()
	if err == nil {
		return 0
	}
	for line := range strings.Lines("evenkeel: " + strings.TrimSpace(err.Error())) {
		fmt.Fprintln(os.Stderr, output.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
	}
	if _, ok := errors.AsType[output.UnmetError](err); ok {
		return exitUnmet
	}
	return exitError
}

func newRootCommand(program string) *cobra.Command {
	root := &cobra.Command{
		Use:           "evenkeel",
		Short:         "Show what the Evenkeel scheduler would do",
		Version:       version.Get(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if strings.HasPrefix(program, "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl evenkeel"}
	}
	root.SetVersionTemplate("evenkeel {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(drill.NewCommand(), capacity.NewCommand(), simulate.NewCommand(), audit.NewCommand(), explain.NewCommand(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "evenkeel", version.Get())
			return err
		},
	})
	return root
}
