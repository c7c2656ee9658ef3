package pluginset

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
)

// A later Kubernetes may add an extension point.
func TestUnknownSeesEveryExtensionPoint(t *testing.T) {
	for _, point := range reflect.VisibleFields(reflect.TypeFor[config.Plugins]()) {
		var plugins config.Plugins
		reflect.ValueOf(&plugins).Elem().FieldByIndex(point.Index).Set(reflect.ValueOf(config.PluginSet{Enabled: []config.Plugin{{Name: "Gang"}}}))
		assert.Equal(t, []string{"Gang"}, Unknown(&plugins, nil), point.Name)
	}
}
