// Package defaultpreemption stands in for upstream's package of that name in its integration tests.
// Some of them create the plugin themselves, to hold up its evictions, and would otherwise test
// stock's preemption in either run.
package defaultpreemption

import (
	"context"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	stock "k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	upstream "k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/test/upstream/seam/scheduler"
)

// Name is the stock plugin's name, as a config that was written for stock has it.
const Name = stock.Name

type extensionPoints interface {
	fwk.PreEnqueuePlugin
	fwk.EnqueueExtensions
	fwk.PostFilterPlugin
	fwk.PodGroupPostFilterPlugin
}

// DefaultPreemption is the preemption plugin of the scheduler under test.
type DefaultPreemption struct {
	extensionPoints
	// Executor evicts the plugin's victims.
	Executor *upstream.Executor
}

// New creates the plugin. Evenkeel's has its default args, and takes its features from the gates.
func New(ctx context.Context, args runtime.Object, handle fwk.Handle, features feature.Features) (*DefaultPreemption, error) {
	if !scheduler.IsEvenkeel() {
		plugin, err := stock.New(ctx, args, handle, features)
		if err != nil {
			return nil, err
		}
		return &DefaultPreemption{plugin, plugin.Executor}, nil
	}

	plugin, err := preemption.New(ctx, nil, handle)
	if err != nil {
		return nil, err
	}
	// Reflection keeps the executor out of the plugin's exported API.
	for _, field := range reflect.ValueOf(plugin).Elem().Fields() {
		if field.Type() == reflect.TypeFor[*stock.DefaultPreemption]() {
			return &DefaultPreemption{plugin.(extensionPoints), (*stock.DefaultPreemption)(field.UnsafePointer()).Executor}, nil
		}
	}
	return nil, errors.New(preemption.Name + " no longer has a *DefaultPreemption field, through which the tests reach its executor")
}
