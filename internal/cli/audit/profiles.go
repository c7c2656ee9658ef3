package audit

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/health"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// profiles holds the plugins' args for each profile of a configuration. Nodes, and pods that no profile serves,
// are judged by the first profile.
type profiles struct {
	all         []profile
	lease       string
	otherLeases map[string]string
}

type profile struct {
	name    string
	spread  spread.Args
	density density.Args
	health  health.Args
	// capless marks a profile that disables PodDensity.
	capless bool
}

func readProfiles(cfg *config.KubeSchedulerConfiguration) (profiles, error) {
	ps := profiles{lease: cfg.LeaderElection.ResourceName}
	for i, source := range cfg.Profiles {
		path := field.NewPath("profiles").Index(i).Child("pluginConfig")
		spreadArgs, spreadErrs := spread.ParseArgs(pluginset.Args(&source, spread.Name), path.Key(spread.Name))
		densityArgs, densityErrs := density.ParseArgs(pluginset.Args(&source, density.Name), path.Key(density.Name))
		healthArgs, healthErrs := health.ParseArgs(pluginset.Args(&source, health.Name), path.Key(health.Name))
		if errs := slices.Concat(spreadErrs, densityErrs, healthErrs); len(errs) > 0 {
			return profiles{}, errs.ToAggregate()
		}
		ps.all = append(ps.all, profile{name: source.SchedulerName, spread: spreadArgs, density: densityArgs, health: healthArgs, capless: !pluginset.CapsPods(source.Plugins)})
	}
	return ps, nil
}

// hasCaps reports whether the first profile caps nodes, and records a skip if it does not.
func (ps profiles) hasCaps(r *recorder) bool {
	if ps.all[0].capless {
		r.skip("the configuration disables " + density.Name + ", so nodes have no cap")
	}
	return !ps.all[0].capless
}

func (ps profiles) index(name string) int {
	return slices.IndexFunc(ps.all, func(p profile) bool { return p.name == name })
}

func (ps profiles) serve(pod *v1.Pod) bool { return ps.index(schedulerOf(pod)) >= 0 }

func (ps profiles) of(pod *v1.Pod) *profile { return &ps.all[max(0, ps.index(schedulerOf(pod)))] }

func (ps profiles) nodeArgs() density.Args { return ps.all[0].density }

// spreadSettings returns the spread settings for the pod. Default constraints apply only to pods that a profile serves.
func (ps profiles) spreadSettings(pod *v1.Pod) skew.Settings {
	args := ps.of(pod).spread
	settings := skew.Settings{PerRevision: args.PerRevision}
	if ps.serve(pod) {
		settings.DefaultConstraints = args.DefaultConstraints
	}
	return settings
}

// leaseNames returns the names under which the scheduler of that name is likely to hold its lease.
func (ps profiles) leaseNames(scheduler string) []string {
	names := []string{scheduler, scheduler + "-scheduler"}
	if scheduler == v1.DefaultSchedulerName {
		names = append(names, "kube-scheduler")
	}
	if ps.index(scheduler) >= 0 {
		names = append(names, cmp.Or(ps.otherLeases[scheduler], ps.lease))
	}
	return names
}
