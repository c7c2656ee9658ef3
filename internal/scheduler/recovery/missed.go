package recovery

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

const (
	pageSize = 500
	// replaySeconds is the life of a watch. The API server sends a bookmark about 2 seconds before it ends.
	replaySeconds = 3
	// replayTimeout ends a watch that the API server does not end, or whose events are held up on the way.
	replayTimeout = 10 * time.Second
)

// A change is a state of a pod that the informer's store has to reach.
type change struct {
	name    cache.ObjectName
	uid     types.UID
	version string
	// gone is true if the pod was deleted or has finished.
	gone bool
}

func changeTo(pod *v1.Pod) change {
	return change{name: cache.MetaObjectToName(pod), uid: pod.UID, version: pod.ResourceVersion}
}

// missed returns every change to a pod that was made before the call, and that the store may lack.
//
// The version of a consistent list says how far to go, but the store cannot simply wait for it: it
// counts the writes to all kinds, and a watch of pods gets there only with the next change to a pod.
// A small cluster's pods all come with that list. For a large one, a second watch replays what has
// changed, and only if that fails is the rest of the list read.
func (c *catchUp) missed(ctx context.Context) ([]change, error) {
	from := c.progress.version()
	page, err := c.list(ctx, "")
	if err != nil {
		return nil, err
	}
	if page.Continue != "" && from != "" {
		if changes, complete := c.replay(ctx, from, page.ResourceVersion); complete {
			return changes, nil
		}
		klog.FromContext(ctx).Info("Cannot replay the recent changes to pods; listing all pods instead", "from", from, "to", page.ResourceVersion)
	}
	return c.compareWithList(ctx, page)
}

func (c *catchUp) list(ctx context.Context, continueToken string) (*v1.PodList, error) {
	return c.client.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: upstream.UnfinishedPods, Limit: pageSize, Continue: continueToken})
}

// replay returns each pod's last change between two versions. It is complete only once an event or a
// bookmark has reached the second; a watch that merely ends proves nothing.
func (c *catchUp) replay(ctx context.Context, from, to string) (_ []change, complete bool) {
	changes := map[types.UID]change{}
	for !atLeast(from, to) {
		reached := c.replayOnce(ctx, from, to, changes)
		if !older(from, reached) {
			return nil, false
		}
		from = reached
	}
	return slices.Collect(maps.Values(changes)), true
}

// replayOnce adds the events of one watch to changes, and returns the version that it got to.
func (c *catchUp) replayOnce(ctx context.Context, from, to string, changes map[types.UID]change) (reached string) {
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	events, err := c.client.Pods(metav1.NamespaceAll).Watch(ctx, metav1.ListOptions{
		FieldSelector: upstream.UnfinishedPods, ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(replaySeconds)),
	})
	if err != nil {
		return from
	}
	context.AfterFunc(ctx, events.Stop)
	reached = from
	for event := range events.ResultChan() {
		pod, ok := event.Object.(*v1.Pod)
		if !ok {
			break // The event is an error, such as that the version has expired.
		}
		if event.Type != watch.Bookmark {
			last := changeTo(pod)
			last.gone = event.Type == watch.Deleted
			changes[pod.UID] = last
		}
		if reached = pod.ResourceVersion; atLeast(reached, to) {
			break
		}
	}
	return reached
}

// compareWithList reads a list to its end, and returns where the store is behind it.
func (c *catchUp) compareWithList(ctx context.Context, page *v1.PodList) (changes []change, err error) {
	version, listed := page.ResourceVersion, sets.New[types.UID]()
	for {
		for i := range page.Items {
			listed.Insert(page.Items[i].UID)
			if listing := changeTo(&page.Items[i]); !c.stored(listing) {
				changes = append(changes, listing)
			}
		}
		if page.Continue == "" {
			break
		}
		if page, err = c.list(ctx, page.Continue); err != nil {
			return nil, err
		}
	}
	for _, obj := range c.progress.store.List() {
		if pod := obj.(*v1.Pod); !listed.Has(pod.UID) && atLeast(version, pod.ResourceVersion) {
			changes = append(changes, change{name: cache.MetaObjectToName(pod), uid: pod.UID, version: version, gone: true})
		}
	}
	return changes, nil
}
