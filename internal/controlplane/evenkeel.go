package controlplane

import "evenkeel.dev/evenkeel/pkg/plugins"

// Evenkeel returns the scheduler that evenkeel-scheduler would run with that configuration file, or
// with none if it is empty.
func Evenkeel(configFile []byte) (SchedulerSpec, error) {
	if len(configFile) == 0 {
		configFile = nil
	}
	cfg, err := plugins.LoadConfig(configFile)
	return SchedulerSpec{Config: cfg, Registry: plugins.Registry(), Attach: plugins.Attach}, err
}
