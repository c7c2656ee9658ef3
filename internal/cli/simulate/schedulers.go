package simulate

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/cli/stock"
	"evenkeel.dev/evenkeel/internal/controlplane"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// Scheduler is a scheduler under test. A pod goes to the profile that it names, or else to the main one.
type Scheduler struct {
	// Name labels it in the report.
	Name string
	Spec controlplane.SchedulerSpec
	// Notes says what was left out of its configuration.
	Notes []string

	// caps and spreadArgs are what the report measures each profile's pods by. A cap is the most pods that the
	// profile allows on a node.
	caps       map[string]func(*v1.Node) int
	spreadArgs map[string]spread.Args
}

// EvenkeelWith returns Evenkeel with a configuration that plugins.LoadConfig returned.
func EvenkeelWith(name string, cfg *config.KubeSchedulerConfiguration) (Scheduler, error) {
	return newScheduler(name, controlplane.EvenkeelWith(cfg))
}

// Stock returns kube-scheduler with its defaults.
func Stock() (Scheduler, error) {
	spec, err := controlplane.Stock()
	if err != nil {
		return Scheduler{}, err
	}
	return newScheduler("stock", spec)
}

// StockWith returns kube-scheduler with the contents of a configuration file.
func StockWith(configFile []byte) (Scheduler, error) {
	cfg := &config.KubeSchedulerConfiguration{}
	if err := runtime.DecodeInto(scheme.Codecs.UniversalDecoder(), configFile, cfg); err != nil {
		return Scheduler{}, err
	}
	cfg.APIVersion = configv1.SchemeGroupVersion.String()
	return newScheduler("stock", controlplane.SchedulerSpec{Config: cfg})
}

// stockLike returns kube-scheduler with as much of Evenkeel's configuration as it can take.
func stockLike(evenkeel Scheduler) (Scheduler, error) {
	cfg, err := stock.SameConfig(evenkeel.Spec.Config)
	if err != nil {
		return Scheduler{}, err
	}
	s, err := newScheduler("stock", controlplane.SchedulerSpec{Config: cfg})
	// Both runs are measured against the same default constraints.
	s.spreadArgs = evenkeel.spreadArgs
	return s, err
}

func newScheduler(name string, spec controlplane.SchedulerSpec) (Scheduler, error) {
	s := Scheduler{Name: name, Spec: spec, caps: map[string]func(*v1.Node) int{}, spreadArgs: map[string]spread.Args{}}
	if len(spec.Config.Extenders) > 0 {
		// Extenders belong to a real cluster, and one that binds or preempts would write to it.
		spec.Config.Extenders = offline.WithoutEndpoints(spec.Config.Extenders)
		note := "the extenders of the config are not called"
		if resources := s.extenderResources(); len(resources) > 0 {
			note += ", so nothing limits " + phrase.ListFunc(resources, len(resources), v1.ResourceName.String)
		}
		s.Notes = append(s.Notes, note)
	}
	for i := range spec.Config.Profiles {
		profile := &spec.Config.Profiles[i]
		densityArgs, densityFaults := density.ParseArgs(pluginset.Args(profile, density.Name), field.NewPath(density.Name))
		spreadArgs, spreadFaults := spread.ParseArgs(pluginset.Args(profile, spread.Name), field.NewPath(spread.Name))
		if faults := slices.Concat(densityFaults, spreadFaults); len(faults) > 0 {
			return Scheduler{}, faults.ToAggregate()
		}
		s.caps[profile.SchedulerName], s.spreadArgs[profile.SchedulerName] = densityArgs.Cap, spreadArgs
		if !pluginset.CapsPods(profile.Plugins) {
			s.caps[profile.SchedulerName] = func(node *v1.Node) int { return int(node.Status.Allocatable.Pods().Value()) }
		}
	}
	return s, nil
}

// extenderResources returns the resources that the scheduler leaves to its extenders to count.
func (s Scheduler) extenderResources() (resources []v1.ResourceName) {
	for _, extender := range s.Spec.Config.Extenders {
		for _, managed := range extender.ManagedResources {
			if managed.IgnoredByScheduler {
				resources = append(resources, v1.ResourceName(managed.Name))
			}
		}
	}
	return resources
}

// mainProfile names the profile for the pods that name no scheduler, or one that the config lacks.
func (s Scheduler) mainProfile() string {
	if s.caps[v1.DefaultSchedulerName] != nil {
		return v1.DefaultSchedulerName
	}
	return s.Spec.Config.Profiles[0].SchedulerName
}

func (s Scheduler) profileOf(pod *v1.Pod) string {
	if s.caps[pod.Spec.SchedulerName] != nil {
		return pod.Spec.SchedulerName
	}
	return s.mainProfile()
}

// capsOf returns a function that gives a node's cap: the highest under the profiles of its pods, since any of
// those may have filled it. An empty node goes by the profiles of all pods. No cap refuses a pod that comes with
// its node, so those pods have no say.
func (s Scheduler) capsOf(pods []*v1.Pod) func(*v1.Node) int {
	inUse, onNode := sets.New[string](), map[string]sets.Set[string]{}
	for _, pod := range pods {
		if !snapshot.IsActive(pod) || snapshot.ComesWithNode(pod) {
			continue
		}
		if onNode[pod.Spec.NodeName] == nil {
			onNode[pod.Spec.NodeName] = sets.New[string]()
		}
		inUse.Insert(s.profileOf(pod))
		onNode[pod.Spec.NodeName].Insert(s.profileOf(pod))
	}
	if len(inUse) == 0 {
		inUse.Insert(s.mainProfile())
	}
	return func(node *v1.Node) (highest int) {
		profiles := onNode[node.Name]
		if profiles == nil {
			profiles = inUse
		}
		for profile := range profiles {
			highest = max(highest, s.caps[profile](node))
		}
		return highest
	}
}
