// Package study has the flags and the input of the commands that ask a question of a model: drill and capacity.
package study

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/cli/stock"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// StepsHelp describes the arguments, for a command's help.
const StepsHelp = `A STEP is what simulate takes: a file or folder of manifests, a dump of a
cluster, or - for standard input. Running pods stay where they are, and the
real plugins place the rest. --from-cluster lists objects and never writes.`

// Flags choose the cluster and the schedulers.
type Flags struct {
	fromCluster, replace, compare, sameConfig bool

	config *input.ConfigFlags
	kube   *input.KubeFlags
}

// AddFlags gives cmd the flags. A command adds its own first, since kubectl's many come last.
func AddFlags(cmd *cobra.Command) *Flags {
	f, flags := &Flags{}, cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&f.fromCluster, "from-cluster", false, "start from a copy of the cluster that kubectl would use")
	flags.BoolVar(&f.replace, "replace", false, "place the movable pods of the cluster or snapshot afresh")
	flags.BoolVar(&f.compare, "compare", false, "also answer for the stock scheduler")
	flags.BoolVar(&f.sameConfig, "same-config", false, "with --compare, give the stock scheduler Evenkeel's config, less its plugins")
	f.config, f.kube = input.AddConfigFlags(cmd), input.AddKubeFlags(cmd)
	flags.Lookup("namespace").Usage = "the namespace for manifests that name none"
	return f
}

// Namespace returns the value of -n, or "".
func (f *Flags) Namespace() string { return *f.kube.Namespace }

// Subject is a cluster under one scheduler.
type Subject struct {
	*model.Cluster
	// Scheduler is "evenkeel" or "stock".
	Scheduler string
	// Progress shows a line about the work on standard error.
	Progress func(string)
}

// Answers has what a command found for each scheduler.
type Answers[T any] struct {
	Config   input.Origin
	Evenkeel T
	// Stock is nil without --compare.
	Stock *T
}

// Ask reads the input, and calls answer with its cluster under each scheduler.
func Ask[T any](cmd *cobra.Command, f *Flags, args []string, answer func(Subject) (T, error)) (answers Answers[T], err error) {
	if err := f.check(cmd, args); err != nil {
		return answers, err
	}
	progress := newProgress(cmd.ErrOrStderr())
	defer progress.stop()
	steps, cfg, err := f.load(cmd, args, progress)
	if err != nil {
		return answers, err
	}
	under := func(name string, cfg *config.KubeSchedulerConfiguration) (result T, err error) {
		show := func(text string) { progress.show(name + ": " + text) }
		cluster, err := model.New(cmd.Context(), steps, cfg, show)
		if err == nil {
			err = requireSubject(cluster)
		}
		if err != nil {
			return result, err
		}
		result, err = answer(Subject{cluster, name, show})
		return result, cmp.Or(cluster.Err(), err)
	}
	answers.Config = cfg.Origin
	if answers.Evenkeel, err = under(wellknown.SchedulerName, cfg.Scheduler); err != nil || !f.compare {
		return answers, err
	}
	stockConfig, err := latest.Default()
	if f.sameConfig {
		stockConfig, err = stock.SameConfig(cfg.Scheduler)
	}
	if err != nil {
		return answers, err
	}
	other, err := under("stock", stockConfig)
	answers.Stock = &other
	return answers, err
}

func (f *Flags) check(cmd *cobra.Command, args []string) error {
	switch {
	case f.sameConfig && !f.compare:
		return errors.New("--same-config has no effect without --compare")
	case !f.fromCluster && f.kube.Given() != "":
		return fmt.Errorf("%s has no effect without --from-cluster", f.kube.Given())
	case !f.fromCluster && len(args) == 0:
		return fmt.Errorf("no step given: name a file, a folder or -, or give --from-cluster; see '%s --help'", cmd.CommandPath())
	}
	return f.config.Check()
}

func (f *Flags) load(cmd *cobra.Command, args []string, progress *progress) ([]scenario.Step, *input.Config, error) {
	input.LimitMemory()
	options := scenario.Options{Namespace: f.Namespace(), Replace: f.replace}
	var live *input.KubeFlags
	if f.fromCluster {
		live = f.kube
		options.ReadCluster = f.kube.Reader(cmd.Context(), progress.show)
	}
	// Nothing is shown while standard input is read, since someone may be typing on the same terminal.
	if !slices.Contains(args, scenario.Stdin) {
		progress.show("reading the steps")
	}
	steps, err := options.Load(args, cmd.InOrStdin())
	if err != nil {
		return nil, nil, err
	}
	// The first snapshot with pods is the one that shows what is installed.
	var cluster *snapshot.Cluster
	for _, step := range steps {
		if step.Snapshot != nil && (cluster == nil || live == nil && len(cluster.Pods) == 0) {
			cluster = step.Snapshot
		}
	}
	cfg, err := f.config.Load(cmd.Context(), cluster, live)
	return steps, cfg, err
}

// requireSubject returns an error for a cluster about which every answer would be "all is well".
func requireSubject(cluster *model.Cluster) error {
	var fault string
	switch {
	case len(cluster.Nodes()) == 0:
		fault = "the input has no nodes: add a file of Nodes, or give --from-cluster"
	case !slices.ContainsFunc(cluster.Workloads(), (*model.Workload).IsApplication):
		fault = "the input has no workload with pods, other than DaemonSets, static pods and placeholders"
	default:
		return nil
	}
	return errors.New(strings.Join(append([]string{fault}, cluster.Notes()...), "; "))
}
