package controlplane

import (
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/pkg/plugins"
)

// Evenkeel returns the scheduler that evenkeel-scheduler would run with that configuration file, or
// with none if it is empty.
func Evenkeel(configFile []byte) (SchedulerSpec, error) {
	if len(configFile) == 0 {
		configFile = nil
	}
	cfg, err := plugins.LoadConfig(configFile)
	return EvenkeelWith(cfg), err
}

// EvenkeelWith is Evenkeel for a configuration that plugins.LoadConfig returned.
func EvenkeelWith(cfg *config.KubeSchedulerConfiguration) SchedulerSpec {
	return SchedulerSpec{Config: cfg, Registry: plugins.Registry(), Attach: plugins.Attach}
}
