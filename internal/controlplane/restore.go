package controlplane

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/kubernetes/pkg/kubeapiserver"
)

const (
	// etcdPrefix is the API server's default.
	etcdPrefix     = "/registry"
	parallelStores = 16
)

// Object is an API object that has its type.
type Object interface {
	runtime.Object
	metav1.Object
}

// Restore stores objects of one resource as restoring a backup of etcd would: in one write each,
// with their UIDs, ages and status, and with no admission or validation. It returns once the API
// server serves them all. Controllers should not run until all related objects are there.
func Restore[T Object](ctx context.Context, cp *ControlPlane, resource schema.GroupVersionResource, objects []T) error {
	if len(objects) == 0 {
		return nil
	}
	prefix, special := kubeapiserver.SpecialDefaultResourcePrefixes[resource.GroupResource()]
	if !special {
		prefix = resource.Resource
	}
	encoder := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	put := func(ctx context.Context, object T) (revision int64, err error) {
		data, err := runtime.Encode(encoder, object)
		if err != nil {
			return 0, err
		}
		key := path.Join(etcdPrefix, prefix, object.GetNamespace(), object.GetName())
		response, err := cp.etcd.etcd.Server.Put(ctx, &etcdserverpb.PutRequest{Key: []byte(key), Value: data})
		if err != nil {
			return 0, fmt.Errorf("storing %s %q: %w", resource.Resource, object.GetName(), err)
		}
		return response.Header.Revision, nil
	}

	last := objects[len(objects)-1]
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelStores)
	for _, object := range objects[:len(objects)-1] {
		group.Go(func() error {
			_, err := put(groupCtx, object)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	revision, err := put(ctx, last)
	if err != nil {
		return err
	}
	return cp.waitForCache(ctx, resource, last, revision)
}

// waitForCache returns once the API server's cache has seen object at that revision. An informer that started
// sooner could miss a pod, and its controller would then create a duplicate.
func (cp *ControlPlane) waitForCache(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object, revision int64) error {
	client, err := metadata.NewForConfig(cp.Config())
	if err != nil {
		return err
	}
	options := metav1.GetOptions{ResourceVersion: strconv.FormatInt(revision, 10)}
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		_, err := client.Resource(resource).Namespace(object.GetNamespace()).Get(ctx, object.GetName(), options)
		if apierrors.IsTimeout(err) || apierrors.IsTooManyRequests(err) {
			return false, nil
		}
		return true, err
	})
}
