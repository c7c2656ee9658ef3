package density

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"evenkeel.dev/evenkeel/internal/scheduler/eventnote"
)

const (
	taintWorkers = 4
	fieldManager = "evenkeel-scheduler"
)

// taintChange is a state that a node's signal should be brought to.
type taintChange struct {
	marks
	// leftover marks a removal with the signal turned off, when node writes may well be forbidden.
	leftover bool
	// reporter records the event if the write is forbidden.
	reporter *plugin
}

// taintWriter patches nodes, apart from the monitor so that a slow API server delays no wake-up.
type taintWriter struct {
	monitor *monitor
	queue   workqueue.TypedRateLimitingInterface[string]
	// changes maps a node's name to the taintChange that is still to be made.
	changes sync.Map
}

func newTaintWriter(m *monitor) *taintWriter {
	return &taintWriter{monitor: m, queue: workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 30*time.Second))}
}

// start runs the workers, which idle until there is a request. The function that it returns ends them.
func (w *taintWriter) start(ctx context.Context) (stop func()) {
	var workers sync.WaitGroup
	for range taintWorkers {
		workers.Go(func() {
			for name, done := w.queue.Get(); !done; name, done = w.queue.Get() {
				w.process(ctx, name)
				w.queue.Done(name)
			}
		})
	}
	return func() {
		w.queue.ShutDown()
		workers.Wait()
	}
}

// request leaves a change that is already being retried to its backoff.
func (w *taintWriter) request(name string, change taintChange) {
	if previous, _ := w.changes.Swap(name, change); previous != change {
		w.queue.Add(name)
	}
}

func (w *taintWriter) cancel(name string) {
	w.changes.Delete(name)
}

func (w *taintWriter) process(ctx context.Context, name string) {
	requested, ok := w.changes.Load(name)
	node, err := w.monitor.nodes.Get(name)
	if !ok || err != nil || ctx.Err() != nil {
		w.queue.Forget(name)
		return
	}
	change := requested.(taintChange)
	err = w.write(ctx, node, change.marks)
	if apierrors.IsForbidden(err) {
		w.reportForbidden(node, change)
	}
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && change.leftover {
		w.changes.CompareAndDelete(name, change)
		w.queue.Forget(name)
		return
	}
	if !apierrors.IsConflict(err) {
		w.monitor.logger.Error(err, "Cannot write the autoscaler signal; will retry", "node", name)
	}
	w.queue.AddRateLimited(name)
}

func (w *taintWriter) write(ctx context.Context, node *v1.Node, want marks) error {
	// A user may have annotated the node since the change was requested.
	if want = want.applicableTo(node); marksOn(node) == want {
		return nil
	}
	action := "remove"
	if want.tainted {
		action = "add"
	}
	err := want.write(ctx, w.monitor.client.CoreV1().Nodes(), node)
	switch {
	case err == nil:
		signalWrites.WithLabelValues(action, "success").Inc()
	case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
		signalWrites.WithLabelValues(action, "error").Inc()
	}
	return err
}

func (w *taintWriter) reportForbidden(node *v1.Node, change taintChange) {
	note := "PodDensity signalAutoscaler needs permission to patch nodes, and cannot update this node's taint"
	if change.leftover {
		note = fmt.Sprintf("PodDensity signalAutoscaler is off, and the scheduler may not remove the taint that it left. Run: kubectl taint node %s %s-", node.Name, fullTaint.Key)
		for _, p := range []protection{fromKarpenter, fromClusterAutoscaler} {
			if p.setByUs(node) {
				note += fmt.Sprintf("; kubectl annotate node %[1]s %[2]s-; kubectl label node %[1]s %[3]s-", node.Name, p.annotation, p.label)
			}
		}
	}
	change.reporter.warn(node, eventSignalForbidden, eventnote.Fit(note))
}
