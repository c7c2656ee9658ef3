package startup

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

// firstLook is how long the caches get before WatchCaches asks what keeps them.
const firstLook = 3 * time.Second

// WatchCaches returns nil once the factory's informers have started and synced, or ctx has ended.
// Until then it logs what they wait for. A permission may yet be granted, so only an API that the
// server lacks is an error.
func WatchCaches(ctx context.Context, factory informers.SharedInformerFactory, client rest.Interface, clock clock.Clock) error {
	logger := klog.FromContext(ctx)
	noWait := make(chan struct{})
	close(noWait)
	for delay := firstLook; ; delay = reminderPeriod {
		select {
		case <-ctx.Done():
			return nil
		case <-clock.After(delay):
		}
		synced := factory.WaitForCacheSync(noWait)
		found := diagnose(ctx, client, unsyncedKinds(synced))
		switch {
		case len(found.absent) > 0:
			return fmt.Errorf("the API server does not serve %s", strings.Join(found.absent, ", "))
		case len(found.forbidden) > 0:
			logger.Error(nil, "No pod is scheduled until the scheduler's user is allowed to list and watch these resources",
				"resources", strings.Join(found.forbidden, ", "))
		case len(found.loading) > 0:
			logger.Info("No pod is scheduled until these have been read from the API server", "kinds", strings.Join(found.loading, ", "))
		case len(synced) > 0: // With delayCacheUntilActive, a standby has started none.
			return nil
		}
	}
}

func unsyncedKinds(synced map[reflect.Type]bool) []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
	for pointer, done := range synced {
		if object, ok := reflect.New(pointer.Elem()).Interface().(runtime.Object); ok && !done {
			if known, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
				kinds = append(kinds, known[0])
			}
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupVersionKind) int { return strings.Compare(a.Kind, b.Kind) })
	return kinds
}

// A diagnosis sorts the caches that have not synced by the cause.
type diagnosis struct{ absent, forbidden, loading []string }

func diagnose(ctx context.Context, client rest.Interface, kinds []schema.GroupVersionKind) diagnosis {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var found diagnosis
	for _, kind := range kinds {
		path := "/apis/" + kind.GroupVersion().String()
		if kind.Group == "" {
			path = "/api/" + kind.Version
		}
		// Discovery comes first, because a list of what does not exist is forbidden too.
		var served metav1.APIResourceList
		err := client.Get().AbsPath(path).Do(ctx).Into(&served)
		i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool {
			return r.Kind == kind.Kind && !strings.Contains(r.Name, "/")
		})
		switch {
		case apierrors.IsNotFound(err) || err == nil && i < 0:
			found.absent = append(found.absent, fmt.Sprintf("%s (%s)", kind.Kind, kind.GroupVersion()))
		case err == nil && apierrors.IsForbidden(client.Get().AbsPath(path, served.APIResources[i].Name).Param("limit", "1").Do(ctx).Error()):
			found.forbidden = append(found.forbidden, schema.GroupResource{Group: kind.Group, Resource: served.APIResources[i].Name}.String())
		default:
			found.loading = append(found.loading, kind.Kind)
		}
	}
	return found
}
