package plugins

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/internal/scheduler/fastpath"
	"evenkeel.dev/evenkeel/pkg/plugins/batching"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
)

func TestATierPluginJoinsEveryProfileAheadOfPreemption(t *testing.T) {
	const name = "ToyTier"
	tierPlugins[name] = batching.New
	t.Cleanup(func() { delete(tierPlugins, name) })
	assert.Contains(t, Registry(), name)

	cfg, err := LoadConfig([]byte(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: with
- schedulerName: without
  plugins: {multiPoint: {disabled: [{name: ToyTier}]}}
`))
	require.NoError(t, err)
	with, without := cfg.Profiles[0].Plugins.MultiPoint.Enabled, cfg.Profiles[1].Plugins.MultiPoint.Enabled
	assert.Contains(t, with[:slices.Index(with, config.Plugin{Name: preemption.Name})], config.Plugin{Name: name})
	assert.Equal(t, fastpath.Tiers, roles()[name].Filter)
	assert.NotContains(t, without, config.Plugin{Name: name})
}
