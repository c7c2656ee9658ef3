// Package fastpath finds the best of all nodes for a pod, and asks the plugins only about the nodes that have changed.
//
// Most filters and scores depend on nothing but the node and the pod's shape: its requests, node affinity,
// tolerations, host ports and priority. A cluster has far fewer shapes than workloads. For each shape that keeps
// coming, a table has what those plugins said of each node. One cycle goes like this:
//
//  1. PreFilter runs as ever.
//  2. The table's rows for the nodes that have changed are filled again, by the real plugins (rows.go, table.go).
//  3. Hard spread, nominated pods and the tiers narrow the nodes that fit, a Set at a time (cycle.go).
//  4. The scores that depend on the other candidates are added, and one of the best nodes is drawn (score.go).
//  5. All the real filters run on that node.
//
// If any step cannot be sure of its answer, or no node is left, upstream's search takes the cycle over. So the
// fast path never refuses a pod, and a fault in a table can cost a pod its best node but cannot break a filter.
package fastpath

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	"evenkeel.dev/evenkeel/internal/scheduler/nominated"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// Name is that of a plugin that is little more than a switch: a profile has the fast path if it has the plugin.
const Name = "EvenkeelFastPath"

// plugin also holds what only a factory can make.
type plugin struct {
	pluginset.Idle
	args          Args
	nominated     *nominated.Tracker
	imageLocality fwk.ScorePlugin
	storage       storage
}

// New is the plugin's factory.
func New(ctx context.Context, obj runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	args, errs := ParseArgs(obj, field.NewPath("args"))
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	core := handle.SharedInformerFactory().Core().V1()
	pl := &plugin{Idle: Name, args: args, storage: storage{core.PersistentVolumeClaims().Lister(), core.PersistentVolumes().Lister()}}
	var err error
	if pl.nominated, err = nominated.SharedTracker(ctx, handle); err != nil {
		return nil, fmt.Errorf("watching nominated pods: %w", err)
	}
	if pl.imageLocality, err = upstream.NewImageLocality(ctx, handle); err != nil {
		return nil, err
	}
	return pl, nil
}

// engine is the fast path of one scheduler. Only the scheduling goroutine uses it.
type engine struct {
	profiles  map[string]*profile
	nominated *nominated.Tracker
	changes   *upstream.Changes
	nodes     nodeset.List
	// upstream is the search that the scheduler had before.
	upstream upstream.Search
}

// Attach gives the fast path to the profiles that have the plugin. If none has, it leaves the scheduler as it is.
func Attach(sched *scheduler.Scheduler, roles map[string]Role) {
	e := &engine{profiles: map[string]*profile{}}
	for name, f := range sched.Profiles {
		if pl, enabled := upstream.PluginsOf(f)[Name].(*plugin); enabled {
			e.profiles[name], e.nominated = newProfile(f, pl, roles), pl.nominated
			registerMetrics(name)
		}
	}
	if len(e.profiles) == 0 {
		return
	}
	e.changes = upstream.FollowChanges(sched)
	upstream.WrapProfiles(sched, func(f framework.Framework) framework.Framework { return watchedProfile{f, e.nominated} })
	upstream.ReplaceSearch(sched, func(search upstream.Search) upstream.Search {
		e.upstream = search
		return e.search
	})
}

func (e *engine) search(ctx context.Context, f framework.Framework, state fwk.CycleState, queued *framework.QueuedPodInfo) (scheduler.ScheduleResult, error) {
	p := e.profiles[f.ProfileName()]
	if p == nil {
		return e.upstream(ctx, f, state, queued)
	}
	// A pod group's cycle changes the snapshot itself, which the List does not follow.
	if state.IsPodGroupSchedulingCycle() || queued.Pod.Spec.SchedulingGroup != nil {
		count(f.ProfileName(), inPodGroup)
		e.nominated.MayChange() // A group preempts outside PostFilter.
		return e.upstream(ctx, f, state, queued)
	}
	e.followSnapshot(f.SnapshotSharedLister().NodeInfos())
	e.nodes.Store(state)

	c := &cycle{profile: p, ctx: ctx, framework: f, state: state, pod: queued.Pod, nodes: &e.nodes}
	result, why := c.run()
	count(f.ProfileName(), why)
	var err error
	if why != taken {
		result, err = e.upstream(ctx, c.framework, state, queued)
	}
	if c.shape != nil {
		c.shape.failed = err != nil
	}
	return result, err
}

// watchedProfile tells the Tracker of nominations, whichever plugin makes them.
type watchedProfile struct {
	framework.Framework
	nominated *nominated.Tracker
}

func (p watchedProfile) RunPostFilterPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	return p.nominated.Around(func() (*fwk.PostFilterResult, *fwk.Status) {
		return p.Framework.RunPostFilterPlugins(ctx, state, pod, statuses)
	})
}

func (e *engine) followSnapshot(snapshot fwk.NodeInfoLister) {
	changed, all := e.changes.Take()
	for name := range changed {
		if info, err := snapshot.Get(name); err == nil {
			e.nodes.Put(info)
		} else {
			e.nodes.Remove(name)
		}
	}
	// A snapshot's List cannot fail.
	if infos, _ := snapshot.List(); all || len(infos) != e.nodes.Len() {
		e.nodes.Reset(infos)
	}
}
