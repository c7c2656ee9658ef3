package upstream

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/fields"
	clienttesting "k8s.io/client-go/testing"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	upstreamv1 "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
)

func TestExtensionPointsAreAllButMultiPoint(t *testing.T) {
	var plugins configv1.Plugins
	for _, point := range append(ExtensionPoints(&plugins), &plugins.MultiPoint) {
		point.Enabled = []configv1.Plugin{{Name: "listed"}}
	}
	for field, value := range reflect.ValueOf(plugins).Fields() {
		assert.False(t, value.IsZero(), "add %s to ExtensionPoints", field.Name)
	}
}

func TestReplacedDefaultsApplyWithAndWithoutAFile(t *testing.T) {
	t.Cleanup(func() { ReplaceDefaults(upstreamv1.SetObjectDefaults_KubeSchedulerConfiguration) })
	ReplaceDefaults(func(cfg *configv1.KubeSchedulerConfiguration) {
		cfg.Parallelism = new(int32(3))
		upstreamv1.SetObjectDefaults_KubeSchedulerConfiguration(cfg)
	})
	cfg, err := latest.Default()
	require.NoError(t, err)
	assert.EqualValues(t, 3, cfg.Parallelism)

	file := []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration")
	decoded, _, err := scheme.Codecs.UniversalDecoder().Decode(file, nil, nil)
	require.NoError(t, err)
	assert.EqualValues(t, 3, decoded.(*config.KubeSchedulerConfiguration).Parallelism)
}

func TestUnfinishedPodsIsTheInformersSelector(t *testing.T) {
	w := newWorld(t, nil)
	w.fill()
	var selectors []string
	for _, action := range w.client.Actions() {
		if list, ok := action.(clienttesting.ListActionImpl); ok && list.Resource.Resource == "pods" {
			selectors = append(selectors, list.ListRestrictions.Fields.String())
		}
	}
	assert.Equal(t, []string{fields.ParseSelectorOrDie(UnfinishedPods).String()}, selectors)
}
