package simulate

import (
	"context"
	"errors"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// housekeepingPeriod is how often housekeeping runs under --keep.
const housekeepingPeriod = 250 * time.Millisecond

// keep calls use, and until it returns does the housekeeping and ends new hooks in the background.
func (c *cluster) keep(ctx context.Context, use func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	c.keptNames.Store(new(c.view.schedulerNames()))
	reported := c.view.jobsAndPods()
	var housekeeping sync.WaitGroup
	housekeeping.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := errors.Join(c.housekeep(ctx), c.finishHooks(ctx, reported)); err != nil {
				klog.FromContext(ctx).Error(err, "Housekeeping failed, and will be tried again")
			}
		}, housekeepingPeriod)
	})
	defer housekeeping.Wait()
	defer cancel()
	return use()
}

// standsInFor reports whether the scheduler under test takes the pods of a scheduler that its config lacks. During
// the steps it takes all. In a kept cluster, a pod that names a new scheduler waits for it, as in a real one.
func (c *cluster) standsInFor(schedulerName string) bool {
	names := c.keptNames.Load()
	return names == nil || names.Has(schedulerName)
}

// schedulerNames returns default-scheduler, and the names that pods and workloads use now.
func (v *view) schedulerNames() sets.Set[string] {
	names := sets.New(v1.DefaultSchedulerName)
	for _, pod := range v.pods.list() {
		names.Insert(pod.Spec.SchedulerName)
	}
	addSchedulerNames(names, v.deployments)
	addSchedulerNames(names, v.replicaSets)
	addSchedulerNames(names, v.controllers)
	addSchedulerNames(names, v.statefulSets)
	addSchedulerNames(names, v.daemonSets)
	addSchedulerNames(names, v.jobs)
	return names
}

func addSchedulerNames[T snapshot.Object](names sets.Set[string], workloads store[T]) {
	for _, workload := range workloads.list() {
		if template := adopt.Template(workload); template != nil {
			names.Insert(template.Spec.SchedulerName)
		}
	}
}
