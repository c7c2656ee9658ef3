// Package scheduler stands in for k8s.io/kubernetes/pkg/scheduler in upstream's integration tests.
// It has the names that those tests use, and creates Evenkeel or the stock scheduler as Main is told.
package scheduler

import (
	"context"
	"fmt"
	"maps"

	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"evenkeel.dev/evenkeel/pkg/plugins"
)

type (
	// Scheduler is upstream's.
	Scheduler = upstream.Scheduler
	// Option is upstream's.
	Option = upstream.Option
)

// These are upstream's. A test's profiles need no conversion, since Main has installed the defaults.
var (
	NewInformerFactory           = upstream.NewInformerFactory
	WithExtenders                = upstream.WithExtenders
	WithKubeConfig               = upstream.WithKubeConfig
	WithParallelism              = upstream.WithParallelism
	WithPercentageOfNodesToScore = upstream.WithPercentageOfNodesToScore
	WithPodInitialBackoffSeconds = upstream.WithPodInitialBackoffSeconds
	WithPodMaxBackoffSeconds     = upstream.WithPodMaxBackoffSeconds
	WithProfiles                 = upstream.WithProfiles
)

// defaultConfig serves default-scheduler, which the tests' pods ask for.
const defaultConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{schedulerName: default-scheduler}]
`

// WithFrameworkOutOfTreeRegistry registers a test's plugins, and Evenkeel's beside them.
func WithFrameworkOutOfTreeRegistry(registry frameworkruntime.Registry) Option {
	if !IsEvenkeel() {
		return upstream.WithFrameworkOutOfTreeRegistry(registry)
	}
	merged := plugins.Registry()
	maps.Copy(merged, registry)
	return upstream.WithFrameworkOutOfTreeRegistry(merged)
}

// New creates the scheduler under test. The test's options override Evenkeel's defaults.
func New(ctx context.Context, client kubernetes.Interface, informers informers.SharedInformerFactory,
	dynamicInformers dynamicinformer.DynamicSharedInformerFactory, recorders profile.RecorderFactory, opts ...Option,
) (*Scheduler, error) {
	if IsEvenkeel() {
		// The default plugins depend on the feature gates, which tests change.
		cfg, err := plugins.LoadConfig([]byte(defaultConfig))
		if err != nil {
			return nil, fmt.Errorf("loading Evenkeel's default config: %w", err)
		}
		defaults := []Option{WithProfiles(cfg.Profiles...), WithParallelism(cfg.Parallelism), WithFrameworkOutOfTreeRegistry(nil)}
		opts = append(defaults, opts...)
	}
	sched, err := upstream.New(ctx, client, informers, dynamicInformers, recorders, opts...)
	if err != nil {
		return nil, err
	}
	if IsEvenkeel() {
		plugins.Attach(sched)
	}
	if err := checkProfiles(sched); err != nil {
		return nil, err
	}
	watchCalls(sched)
	return sched, nil
}
