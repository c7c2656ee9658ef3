package simulate

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/transport"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/controlplane"
	"evenkeel.dev/evenkeel/internal/controlplane/kubelet"
)

// cluster is a running control plane with one scheduler under test.
type cluster struct {
	scheduler Scheduler
	options   Options
	plane     *controlplane.ControlPlane
	client    kubernetes.Interface
	applier   *applier
	components
	// wrapControllers, if set, wraps the transport of the controllers' clients.
	wrapControllers transport.WrapperFunc

	// everCordoned has the nodes whose spec.unschedulable has been true. A node that was only given the cordon's
	// taint is not among them, and keeps that taint.
	everCordoned sets.Set[types.UID]

	// stranded has the pods that were on a node that is down at the end of the last step.
	stranded sets.Set[types.UID]
	// keptNames is set once the cluster is kept. It has the scheduler names that the steps left in use.
	keptNames atomic.Pointer[sets.Set[string]]

	// measured has the usage from the snapshots so far.
	measured scenario.Usage

	progress progress
	// waitingFor is the latest reason why the cluster was not quiet.
	waitingFor string
}

// components are the scheduler, controllers and kubelets that act on the cluster. The zero value is stopped.
type components struct {
	running *controlplane.Scheduler
	view    *view
	volumes *volumes
	starts  *starts
	// release lets the controllers work. It may be called more than once.
	release func()
	stop    func()
}

func (c *cluster) connect() (err error) {
	if c.client, err = kubernetes.NewForConfig(controlplane.Protobuf(c.plane.Config())); err != nil {
		return err
	}
	c.applier, err = newApplier(c.plane.Config(), c.client)
	return err
}

// restore stops the components, and stores a snapshot. Controllers that saw half of it would create the pods
// that seem to be missing, and delete those whose owner is yet to come.
func (c *cluster) restore(ctx context.Context, objects *snapshot.Cluster) error {
	if c.stop != nil {
		c.stop()
		c.components = components{}
	}
	for _, kind := range snapshot.Kinds() {
		list := objects.Objects(kind)
		c.announce(fmt.Sprintf("loading %d %s", len(list), kind))
		if err := controlplane.Restore(ctx, c.plane, kind.Resource(), list); err != nil {
			return err
		}
	}
	return nil
}

// startComponents starts the components unless they run already. They stop when ctx ends. The controllers do
// nothing until release is called.
func (c *cluster) startComponents(ctx context.Context) error {
	if c.stop != nil {
		return nil
	}
	c.announce("starting the controllers and the scheduler")
	config := c.plane.Config()
	released := make(chan struct{})
	c.release = sync.OnceFunc(func() { close(released) })
	forControllers := c.plane.Config()
	forControllers.Wrap(c.wrapControllers)
	controllers, err := controlplane.StartControllers(ctx, forControllers, controlplane.ControllerOptions{Transform: adopt.HoldRollouts, Release: released})
	if err != nil {
		return err
	}
	if c.view, err = newView(controllers.Informers); err != nil {
		return err
	}
	c.volumes = newVolumes(controllers.Informers)
	if c.starts, err = watchStarts(controllers.Informers, c.options.StartupDelay); err != nil {
		return err
	}
	hold := kubelet.Hold{StartupDelay: c.options.StartupDelay, Overlooked: c.scheduler.extenderResources()}
	kubelets, err := kubelet.Start(ctx, c.client, controllers.Informers, hold)
	if err != nil {
		return err
	}
	spec := c.scheduler.Spec
	spec.CatchAll, spec.Catches, spec.SeeNode = c.scheduler.mainProfile(), c.standsInFor, ageLostNode
	spec.Observe, spec.DropEvents = c.view.onEvent, c.options.Keep == nil
	spec.Attach = c.withUsage(spec.Attach)
	if c.running, err = controlplane.StartScheduler(ctx, config, spec); err != nil {
		return fmt.Errorf("%s: %w", c.scheduler.Name, err)
	}
	c.stop = func() {
		c.running.Stop()
		kubelets.Stop()
		controllers.Stop()
	}
	return nil
}
