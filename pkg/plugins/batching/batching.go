// Package batching keeps the plugin name EvenkeelBatching valid in configurations. The plugin does
// nothing, and no profile gets it unasked: a profile that enables it gets the fast path.
package batching

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
)

// Name is the plugin's name in the registry and in scheduler configurations.
const Name = "EvenkeelBatching"

// New is the plugin's factory.
func New(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
	return pluginset.Idle(Name), nil
}
