package simulate

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"

	"evenkeel.dev/evenkeel/internal/controlplane"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

// Scheduler is a scheduler under test. A pod goes to the profile that it names, or else to the main one.
type Scheduler struct {
	// Name labels it in the report.
	Name string
	Spec controlplane.SchedulerSpec
	// Cap returns the most pods that it allows on a node.
	Cap func(*v1.Node) int
	// Notes says what was left out of its configuration.
	Notes []string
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

func newScheduler(name string, spec controlplane.SchedulerSpec) (Scheduler, error) {
	s := Scheduler{Name: name, Spec: spec}
	if len(spec.Config.Extenders) > 0 {
		// Extenders belong to a real cluster, and one that binds or preempts would write to it.
		spec.Config.Extenders = nil
		s.Notes = append(s.Notes, "the extenders of the config are not called")
	}

	if !pluginset.CapsPods(s.mainProfile().Plugins) {
		s.Cap = func(node *v1.Node) int { return int(node.Status.Allocatable.Pods().Value()) }
		return s, nil
	}
	args, faults := density.ParseArgs(pluginset.Args(s.mainProfile(), density.Name), field.NewPath(density.Name))
	s.Cap = args.Cap
	return s, faults.ToAggregate()
}

// mainProfile returns the profile for the pods that name no scheduler, or one that the config lacks.
func (s Scheduler) mainProfile() *config.KubeSchedulerProfile {
	profiles := s.Spec.Config.Profiles
	i := slices.IndexFunc(profiles, func(p config.KubeSchedulerProfile) bool { return p.SchedulerName == v1.DefaultSchedulerName })
	return &profiles[max(i, 0)]
}
