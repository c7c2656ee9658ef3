package preemption

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	schedulinginformers "k8s.io/client-go/informers/scheduling/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// The annotations of scheduler-plugins' PreemptionToleration, on a PriorityClass.
const (
	minimumPreemptableAnnotation = "preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority"
	tolerationSecondsAnnotation  = "preemption-toleration.scheduling.x-k8s.io/toleration-seconds"
)

// A toleration exempts the pods of a PriorityClass from preemptors below a priority, for a time.
type toleration struct {
	minimumPriority int64
	seconds         int64 // negative is for ever
}

// tolerations are by the name of their PriorityClass.
type tolerations map[string]toleration

func parseToleration(class *schedulingv1.PriorityClass) (toleration, error) {
	t := toleration{minimumPriority: int64(class.Value) + 1}
	var err error
	if text, ok := class.Annotations[minimumPreemptableAnnotation]; ok {
		if t.minimumPriority, err = strconv.ParseInt(text, 10, 32); err != nil {
			return t, fmt.Errorf("annotation %s: %w", minimumPreemptableAnnotation, err)
		}
	}
	if text, ok := class.Annotations[tolerationSecondsAnnotation]; ok {
		if t.seconds, err = strconv.ParseInt(text, 10, 64); err != nil {
			return t, fmt.Errorf("annotation %s: %w", tolerationSecondsAnnotation, err)
		}
	}
	return t, nil
}

// exempt reports whether victim is safe from a preemptor of this priority, and until when. A zero
// time stands for no end.
func (all tolerations) exempt(victim *v1.Pod, priority int32, now time.Time) (until time.Time, exempt bool) {
	if len(all) == 0 {
		return time.Time{}, false
	}
	t, ok := all[victim.Spec.PriorityClassName]
	if !ok || int64(priority) >= t.minimumPriority {
		return time.Time{}, false
	}
	if t.seconds < 0 || t.seconds > math.MaxInt64/int64(time.Second) {
		return time.Time{}, true
	}
	period := time.Duration(t.seconds) * time.Second
	_, scheduled := podutil.GetPodCondition(&victim.Status, v1.PodScheduled)
	if scheduled == nil || scheduled.Status != v1.ConditionTrue {
		return now.Add(max(period, time.Second)), true // it is being bound, so its time has not begun
	}
	until = scheduled.LastTransitionTime.Add(period)
	return until, until.After(now)
}

// priorityClasses follows the cluster's tolerations. Its informer is not the shared one: the stock
// scheduler's role may not list PriorityClasses, and a shared informer that cannot sync keeps the
// scheduler from ever starting.
type priorityClasses struct {
	current   atomic.Pointer[tolerations]
	synced    func() bool
	forbidden atomic.Bool
}

func watchPriorityClasses(ctx context.Context, client kubernetes.Interface) (*priorityClasses, error) {
	logger := klog.FromContext(ctx)
	classes := &priorityClasses{}
	classes.current.Store(&tolerations{})
	informer := schedulinginformers.NewPriorityClassInformer(client, 0, nil)
	err := informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if !apierrors.IsForbidden(err) {
			cache.DefaultWatchErrorHandler(ctx, r, err)
		} else if !classes.forbidden.Swap(true) {
			logger.Error(err, "PreemptionToleration annotations are ignored until the scheduler may list and watch priorityclasses.scheduling.k8s.io", "plugin", Name)
		}
	})
	if err != nil {
		return nil, err
	}
	reload := func() { classes.load(logger, informer.GetStore()) }
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { reload() },
		UpdateFunc: func(_, _ any) { reload() },
		DeleteFunc: func(any) { reload() },
	})
	if err != nil {
		return nil, err
	}
	classes.synced = handler.HasSynced
	go informer.RunWithContext(ctx)
	return classes, nil
}

func (p *priorityClasses) load(logger klog.Logger, store cache.Store) {
	all := tolerations{}
	for _, obj := range store.List() {
		class, ok := obj.(*schedulingv1.PriorityClass)
		if !ok {
			continue
		}
		switch t, err := parseToleration(class); {
		case err != nil:
			logger.Error(err, "Ignoring the preemption toleration of a PriorityClass", "priorityClass", klog.KObj(class))
		case t.minimumPriority > int64(class.Value)+1:
			all[class.Name] = t
		}
	}
	p.current.Store(&all)
}

// known reports whether the classes have been read, or may not be.
func (p *priorityClasses) known() bool {
	return p.synced() || p.forbidden.Load()
}
