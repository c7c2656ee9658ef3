package plugins

import (
	goruntime "runtime"
	"slices"

	v1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	upstreamv1 "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/scheduler/fastpath"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/health"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// Every binding is a request, so upstream's 50 a second would be the scheduler's top speed.
const (
	defaultQPS   = 500
	defaultBurst = 1000
)

// maxParallelism is upstream's default.
const maxParallelism = 16

// SetDefaults applies Evenkeel's defaults and upstream's, and puts the plugins in every profile.
// A configuration without a kind is taken to come from no file.
func SetDefaults(cfg *configv1.KubeSchedulerConfiguration) {
	if len(cfg.Profiles) == 0 {
		// A file without profiles is a stock one, and has to go on serving default-scheduler.
		if cfg.Kind != "" {
			cfg.Profiles = append(cfg.Profiles, configv1.KubeSchedulerProfile{SchedulerName: ptr.To(v1.DefaultSchedulerName)})
		}
		cfg.Profiles = append(cfg.Profiles, configv1.KubeSchedulerProfile{SchedulerName: ptr.To(wellknown.SchedulerName)})
	}
	// In the stock scheduler's place Evenkeel keeps its lease. The two then never bind the same
	// pods during a swap, and the built-in role, which allows only that lease, is enough.
	if cfg.LeaderElection.ResourceName == "" && !slices.ContainsFunc(cfg.Profiles, servesDefault) {
		cfg.LeaderElection.ResourceName = wellknown.SchedulerName
	}
	if client := &cfg.ClientConnection; client.QPS == 0 {
		client.QPS = defaultQPS
		if client.Burst == 0 {
			client.Burst = defaultBurst
		}
	}
	// Filters and scores do not wait, so workers beyond the CPUs only add stacks and hand-offs.
	if cfg.Parallelism == nil {
		cfg.Parallelism = ptr.To(int32(min(goruntime.GOMAXPROCS(0), maxParallelism)))
	}
	// Upstream's default records every blocking call, which slows scheduling.
	if cfg.Kind == "" || cfg.EnableContentionProfiling == nil {
		cfg.EnableContentionProfiling = ptr.To(false)
	}

	upstreamv1.SetObjectDefaults_KubeSchedulerConfiguration(cfg)
	for i := range cfg.Profiles {
		profile := &cfg.Profiles[i]
		wire(profile)
		inheritArgs(profile, altersScoring(profile, cfg.Extenders))
	}
}

func servesDefault(profile configv1.KubeSchedulerProfile) bool {
	return ptr.Deref(profile.SchedulerName, v1.DefaultSchedulerName) == v1.DefaultSchedulerName
}

// InstallDefaults makes upstream's command apply SetDefaults, with or without a config file.
// It changes the process's scheme, so a stock scheduler cannot be configured beside it afterwards.
func InstallDefaults() {
	upstream.ReplaceDefaults(SetDefaults)
}

// LoadConfig decodes, defaults and validates the contents of a config file, plugin args included.
// Nil gives the default configuration. Overrides, such as those of flags, apply before validation.
func LoadConfig(data []byte, overrides ...func(*config.KubeSchedulerConfiguration)) (*config.KubeSchedulerConfiguration, error) {
	versioned := &configv1.KubeSchedulerConfiguration{}
	if data != nil {
		if err := decode(data, versioned); err != nil {
			return nil, err
		}
	}
	SetDefaults(versioned)

	cfg := &config.KubeSchedulerConfiguration{}
	if err := scheme.Scheme.Convert(versioned, cfg, nil); err != nil {
		return nil, err
	}
	cfg.APIVersion = configv1.SchemeGroupVersion.String()
	for _, override := range overrides {
		override(cfg)
	}

	faults := []error{validation.ValidateKubeSchedulerConfiguration(cfg), validateArgs(cfg).ToAggregate()}
	if err := utilerrors.NewAggregate(faults); err != nil {
		return nil, utilerrors.Flatten(err)
	}
	return cfg, nil
}

func validateArgs(cfg *config.KubeSchedulerConfiguration) field.ErrorList {
	var all field.ErrorList
	for i, profile := range cfg.Profiles {
		for j, plugin := range profile.PluginConfig {
			path := field.NewPath("profiles").Index(i).Child("pluginConfig").Index(j).Child("args")
			var errs field.ErrorList
			switch plugin.Name {
			case spread.Name:
				_, errs = spread.ParseArgs(plugin.Args, path)
			case density.Name:
				_, errs = density.ParseArgs(plugin.Args, path)
			case fastpath.Name:
				_, errs = fastpath.ParseArgs(plugin.Args, path)
			case health.Name:
				_, errs = health.ParseArgs(plugin.Args, path)
			case preemption.Name:
				_, errs = preemption.ParseArgs(plugin.Args, path)
			}
			all = append(all, errs...)
		}
	}
	return all
}
