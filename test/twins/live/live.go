// Package live runs the twin test's lives on a real etcd, API server and controllers.
package live

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/cli/simulate"
	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	"evenkeel.dev/evenkeel/pkg/plugins"
	"evenkeel.dev/evenkeel/test/twins"
)

// stepTimeout is how long a step may take to go quiet. Most take under a second.
const stepTimeout = 2 * time.Minute

// Cluster serves one life after another. It needs the process to itself.
type Cluster struct{ *simulate.Series }

// Start returns a cluster that runs until Stop.
func Start(ctx context.Context) (Cluster, error) {
	series, err := simulate.StartSeries(ctx)
	return Cluster{series}, err
}

// Run is a twins.Runner.
func (c Cluster) Run(ctx context.Context, twin twins.Scheduler, configFile []byte, steps []twins.Step) (twins.End, error) {
	scheduler, err := configure(twin, configFile)
	if err != nil {
		return twins.End{}, fmt.Errorf("the config: %w", err)
	}
	loaded, err := load(steps)
	if err != nil {
		return twins.End{}, err
	}
	state, err := c.Series.Run(ctx, scheduler, loaded, stepTimeout)
	end := twins.End{
		Nodes: state.Nodes,
		Pods:  slices.DeleteFunc(state.Pods, func(pod *v1.Pod) bool { return pod.DeletionTimestamp != nil || podutil.IsPodTerminal(pod) }),
	}
	for _, step := range state.Run.Steps {
		end.Preempted += len(step.Victims)
		end.Trace = append(end.Trace, placement(step))
	}
	if notQuiet, ok := errors.AsType[simulate.NotQuietError](err); ok {
		end.NotQuiet, err = notQuiet.Error(), nil
		end.Trace = append(end.Trace, end.NotQuiet)
	}
	return end, err
}

func configure(twin twins.Scheduler, configFile []byte) (simulate.Scheduler, error) {
	if twin == twins.Stock {
		return simulate.StockWith(configFile)
	}
	cfg, err := plugins.LoadConfig(configFile)
	if err != nil {
		return simulate.Scheduler{}, err
	}
	return simulate.EvenkeelWith(string(twin), cfg)
}

// load reads the steps from files as `evenkeel simulate` does, so that a saved life replays there.
func load(steps []twins.Step) (_ []scenario.Step, err error) {
	dir, err := os.MkdirTemp("", "twins-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := twins.WriteSteps(dir, steps); err != nil {
		return nil, err
	}
	return scenario.Options{AllowEmpty: true}.Load([]string{dir}, nil)
}

// placement describes a step's outcome, as in "web: a0=2 b1=1 Pending=1 | db: b1=1".
func placement(step report.Step) string {
	var workloads []string
	for _, workload := range step.Workloads {
		text := workload.Name + ":"
		add := func(where string, pods int) {
			if pods > 0 {
				text += fmt.Sprintf(" %s=%d", where, pods)
			}
		}
		for _, node := range step.Nodes {
			for _, count := range node.Workloads {
				if count.WorkloadID == workload.WorkloadID {
					add(node.Name, count.Pods)
				}
			}
		}
		add("stranded", workload.Stranded)
		add("Pending", workload.Pending)
		add("evicted", workload.Preempted)
		workloads = append(workloads, text)
	}
	return strings.Join(workloads, " | ")
}
