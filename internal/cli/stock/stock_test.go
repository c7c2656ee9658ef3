package stock

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"

	"evenkeel.dev/evenkeel/pkg/plugins"
)

func file(profile string) []byte {
	return []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [{schedulerName: a, " + profile + "}]")
}

// running returns the plugins that kube-scheduler, which has none of Evenkeel's, runs for the profile a.
func running(t *testing.T, cfg *config.KubeSchedulerConfiguration) *config.Plugins {
	t.Helper()
	client := fake.NewClientset()
	discard := func(string) events.EventRecorderLogger { return &events.FakeRecorder{} }
	sched, err := scheduler.New(t.Context(), client, informers.NewSharedInformerFactory(client, 0), nil, discard, scheduler.WithProfiles(cfg.Profiles...))
	require.NoError(t, err)
	return sched.Profiles["a"].ListPlugins()
}

func TestSameConfigIsWhatKubeSchedulerMakesOfTheFile(t *testing.T) {
	const (
		packing  = "{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}"
		defaults = "{name: PodTopologySpread, args: {defaultingType: List, defaultConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule}]}}"
	)
	for name, test := range map[string]struct{ evenkeel, stock string }{
		"the defaults":          {"", ""},
		"stock args stay":       {"pluginConfig: [" + packing + ", " + defaults + "]", "pluginConfig: [" + packing + ", " + defaults + "]"},
		"Evenkeel's args go":    {"pluginConfig: [{name: PodDensity, args: {maxPods: 5}}, " + packing + "]", "pluginConfig: [" + packing + "]"},
		"ours disabled":         {"plugins: {multiPoint: {disabled: [{name: TaintAwareSpread}, {name: PodDensity}]}}", ""},
		"a weight carries over": {"plugins: {score: {enabled: [{name: TaintAwareSpread, weight: 9}]}}", "plugins: {score: {enabled: [{name: PodTopologySpread, weight: 9}]}}"},
		"no preemption":         {"plugins: {postFilter: {disabled: [{name: DefaultPreemption}]}}", "plugins: {postFilter: {disabled: [{name: DefaultPreemption}]}}"},
		"a listed binder":       {"plugins: {bind: {enabled: [{name: DefaultBinder}]}}", "plugins: {bind: {enabled: [{name: DefaultBinder}]}}"},
		"default constraints carry over": {
			"pluginConfig: [" + strings.Replace(defaults, "PodTopologySpread", "TaintAwareSpread", 1) + "]", "pluginConfig: [" + defaults + "]",
		},
		"ours named in the place of a stock plugin": {
			"plugins: {multiPoint: {disabled: [{name: DefaultPreemption}], enabled: [{name: LeastHarmPreemption}]}}",
			"plugins: {multiPoint: {disabled: [{name: DefaultPreemption}], enabled: [{name: DefaultPreemption}]}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, err := plugins.LoadConfig(file(test.evenkeel))
			require.NoError(t, err)
			before := cfg.DeepCopy()
			got, err := SameConfig(cfg)
			require.NoError(t, err)
			assert.Equal(t, before, cfg)

			want := &config.KubeSchedulerConfiguration{}
			require.NoError(t, runtime.DecodeInto(scheme.Codecs.UniversalDecoder(), file(test.stock), want))
			require.Len(t, got.Profiles[0].PluginConfig, len(want.Profiles[0].PluginConfig))
			assert.ElementsMatch(t, want.Profiles[0].PluginConfig, got.Profiles[0].PluginConfig)
			assert.Equal(t, running(t, want), running(t, got))
		})
	}
}
