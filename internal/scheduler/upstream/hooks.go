package upstream

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// The hooks replace exported fields of the Scheduler. Install them before it runs.

// BeforeFirstPod calls prepare before the scheduler takes its first pod. By then its caches have
// synced, and it leads. A later hook runs before an earlier one. prepare returns false if ctx ended first.
func BeforeFirstPod(sched *scheduler.Scheduler, prepare func(ctx context.Context) bool) {
	prepared, next := false, sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		if !prepared {
			if prepared = prepare(klog.NewContext(wait.ContextForChannel(sched.StopEverything), logger)); !prepared {
				return nil, nil // The scheduler is stopping, and this is what a closed queue returns.
			}
		}
		return next(logger)
	}
}

// WrapProfiles replaces each profile for all that the scheduler does with it, binds included.
func WrapProfiles(sched *scheduler.Scheduler, wrap func(framework.Framework) framework.Framework) {
	for name, profile := range sched.Profiles {
		sched.Profiles[name] = wrap(profile)
	}
}

// WrapSearch replaces the profile for one search for a node: PreFilter, Filter and Score.
func WrapSearch(sched *scheduler.Scheduler, wrap func(framework.Framework) framework.Framework) {
	next := sched.SchedulePod
	sched.SchedulePod = func(ctx context.Context, profile framework.Framework, state fwk.CycleState, pod *framework.QueuedPodInfo) (scheduler.ScheduleResult, error) {
		return next(ctx, wrap(profile), state, pod)
	}
}

// AfterNodeRemoved calls removed once a deleted node has left the scheduler's cache.
func AfterNodeRemoved(sched *scheduler.Scheduler, removed func(klog.Logger, *v1.Node)) {
	sched.Cache = notifyingCache{sched.Cache, removed}
}

type notifyingCache struct {
	schedcache.Cache
	removed func(klog.Logger, *v1.Node)
}

func (c notifyingCache) RemoveNode(logger klog.Logger, node *v1.Node) error {
	defer c.removed(logger, node)
	return c.Cache.RemoveNode(logger, node)
}

// PluginsOf returns the plugins of a profile that can keep a pod waiting. The framework has no list
// of its plugins, but all of these have queueing hints or are given some.
func PluginsOf(profile framework.Framework) map[string]fwk.Plugin {
	byName := map[string]fwk.Plugin{}
	for _, plugin := range profile.EnqueueExtensions() {
		byName[plugin.Name()] = plugin
	}
	return byName
}

// SnapshotOf returns the snapshot that all of a scheduler's profiles read, for a caller that runs
// cycles itself and so has to update it.
func SnapshotOf(profile framework.Framework) (*schedcache.Snapshot, error) {
	snapshot, ok := profile.SnapshotSharedLister().(*schedcache.Snapshot)
	if !ok {
		return nil, fmt.Errorf("the scheduler's snapshot is a %T", profile.SnapshotSharedLister())
	}
	return snapshot, nil
}
