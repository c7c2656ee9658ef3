// Package shared owns what the profiles and plugins of one scheduler have in common, such as the
// evictions that no budget shows yet.
//
// The framework builds each profile's plugins apart, and gives a factory nothing that stands for
// its scheduler. But all profiles of one scheduler have the same informer factory, so that is the key.
package shared

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"k8s.io/client-go/informers"
	fwk "k8s.io/kube-scheduler/framework"
)

type key struct {
	scheduler informers.SharedInformerFactory
	kind      reflect.Type
}

var (
	mu     sync.Mutex
	values = map[key]any{}
)

// Get returns the scheduler's only T. The first call for a scheduler builds it, and it is forgotten
// when that call's ctx ends. Call Get from a plugin's factory; build must not call it.
func Get[T any](ctx context.Context, handle fwk.Handle, build func() (*T, error)) (*T, error) {
	k := key{handle.SharedInformerFactory(), reflect.TypeFor[T]()}
	if k.scheduler == nil {
		return nil, errors.New("the framework has no informer factory")
	}
	mu.Lock()
	defer mu.Unlock()
	if value, ok := values[k].(*T); ok {
		return value, nil
	}
	value, err := build()
	if err != nil {
		return nil, err
	}
	values[k] = value
	context.AfterFunc(ctx, func() {
		mu.Lock()
		defer mu.Unlock()
		delete(values, k)
	})
	return value, nil
}
