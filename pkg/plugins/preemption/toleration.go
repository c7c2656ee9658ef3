package preemption

import (
	"sync"

	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"evenkeel.dev/evenkeel/internal/placement/harm"
	"evenkeel.dev/evenkeel/internal/scheduler/podwatch"
)

// priorityClasses follows the preemption tolerations of the cluster's PriorityClasses.
type priorityClasses struct {
	logger klog.Logger
	store  cache.Store
	synced func() bool

	mu sync.Mutex
	// read is nil from a change to a class until the next call of current.
	read *harm.Tolerations
}

func watchPriorityClasses(logger klog.Logger, informer cache.SharedIndexInformer) (*priorityClasses, error) {
	p := &priorityClasses{logger: logger, store: informer.GetStore(), synced: informer.HasSynced}
	return p, podwatch.OnChange(informer, func(_, _ *schedulingv1.PriorityClass) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.read = nil
	})
}

// current returns the same pointer until a class changes. It reads the informer's store, which is
// complete before the first cycle even if the event handler is still behind.
func (p *priorityClasses) current() *harm.Tolerations {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.read != nil {
		return p.read
	}
	all, complete := harm.Tolerations{}, p.synced()
	for _, obj := range p.store.List() {
		class := obj.(*schedulingv1.PriorityClass)
		if err := all.Add(class); err != nil {
			p.logger.Error(err, "Ignoring the preemption toleration of a PriorityClass", "priorityClass", klog.KObj(class))
		}
	}
	if complete {
		p.read = &all
	}
	return &all
}
