package scheduler

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/testutil"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"evenkeel.dev/evenkeel/pkg/plugins"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
)

// replaced are the stock plugins whose places Evenkeel's take.
var replaced = []string{names.TaintToleration, names.PodTopologySpread, names.DefaultPreemption}

// checkProfiles fails if a profile has a plugin of the scheduler that is not under test.
func checkProfiles(sched *Scheduler) error {
	ours := plugins.Registry()
	for name, profile := range sched.Profiles {
		enabled := profile.ListPlugins()
		for _, plugin := range enabled.Names() {
			if IsEvenkeel() && slices.Contains(replaced, plugin) || !IsEvenkeel() && ours[plugin] != nil {
				return fmt.Errorf("profile %s has the other scheduler's plugin %s", name, plugin)
			}
		}
	}
	return nil
}

var noted sync.Map

// note tells the runner, once, of something that a plugin has been seen to do.
func note(plugin, action string) {
	line := "\nEVIDENCE " + plugin + "/" + action
	if _, seen := noted.LoadOrStore(line, true); !seen {
		fmt.Println(line)
	}
}

// watchCalls notes the calls to Evenkeel's plugins that the framework has counted. It looks after
// each cycle, since some tests reset the metrics.
func watchCalls(sched *Scheduler) {
	schedulePod, ours := sched.SchedulePod, plugins.Registry()
	sched.SchedulePod = func(ctx context.Context, f framework.Framework, state fwk.CycleState, pod *framework.QueuedPodInfo) (upstream.ScheduleResult, error) {
		result, err := schedulePod(ctx, f, state, pod)
		for plugin := range ours {
			for _, point := range []string{metrics.Filter, metrics.Score} {
				counter := metrics.PluginEvaluationTotal.WithLabelValues(plugin, point, f.ProfileName())
				if calls, err := testutil.GetCounterMetricValue(counter); err == nil && calls > 0 {
					note(plugin, point)
				}
			}
		}
		return result, err
	}
}

// noteVictims notes whether Evenkeel's preemption has evicted a pod.
func noteVictims() error {
	families, err := legacyregistry.DefaultGatherer.Gather()
	for _, family := range families {
		if family.GetName() != "evenkeel_preemption_victims_total" {
			continue
		}
		for _, series := range family.GetMetric() {
			if series.GetCounter().GetValue() > 0 {
				note(preemption.Name, "Evict")
			}
		}
	}
	return err
}
