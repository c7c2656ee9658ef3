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
	inner := stockIn(reflect.ValueOf(plugin), 2)
	if inner == nil {
		return nil, errors.New(preemption.Name + " no longer holds a *DefaultPreemption, through which the tests reach its executor")
	}
	return &DefaultPreemption{plugin.(extensionPoints), inner.Executor}, nil
}

// stockIn returns the stock plugin that is at most depth fields below a pointer, or nil. Reflection
// keeps the executor out of the exported API of Evenkeel's plugin.
func stockIn(pointer reflect.Value, depth int) *stock.DefaultPreemption {
	if pointer.Type() == reflect.TypeFor[*stock.DefaultPreemption]() {
		return (*stock.DefaultPreemption)(pointer.UnsafePointer())
	}
	if depth == 0 || pointer.Kind() != reflect.Pointer || pointer.Elem().Kind() != reflect.Struct {
		return nil
	}
	for _, field := range pointer.Elem().Fields() {
		if found := stockIn(field, depth-1); found != nil {
			return found
		}
	}
	return nil
}
