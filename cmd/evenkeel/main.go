// Command evenkeel shows what the Evenkeel scheduler would do. Installed as kubectl-evenkeel, it is
// a kubectl plugin.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/version"
)

const (
	// exitUnmet is the status for findings, or for pending pods under --fail-on-pending.
	exitUnmet = 1
	// exitError is the status for bad input or an error.
	exitError = 2
)

// unmet is the error of a command that did its work, and found what it was told to fail on.
type unmet string

func (u unmet) Error() string { return string(u) }

func main() {
	if err := newRootCommand(filepath.Base(os.Args[0])).Execute(); err != nil {
		for line := range strings.Lines("evenkeel: " + strings.TrimSpace(err.Error())) {
			fmt.Fprintln(os.Stderr, output.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
		}
		if _, ok := errors.AsType[unmet](err); ok {
			os.Exit(exitUnmet)
		}
		os.Exit(exitError)
	}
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
	root.AddCommand(newSimulateCommand(), newAuditCommand(), newExplainCommand(), &cobra.Command{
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
