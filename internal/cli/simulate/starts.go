package simulate

import (
	"fmt"
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
)

// starts tracks how many pods are starting on each node. A quiet cluster has none, so only the peak can show
// what maxStarting did.
type starts struct {
	mu        sync.Mutex
	now, peak map[string]int
	// first is when a pod first began to start, and last is when one last ended.
	first, last time.Time
}

// watchStarts begins to track starting pods. Without a start-up delay it tracks nothing, since the peaks would
// be a matter of chance.
func watchStarts(factory informers.SharedInformerFactory, delay time.Duration) (*starts, error) {
	s := &starts{now: map[string]int{}, peak: map[string]int{}}
	if delay <= 0 {
		return s, nil
	}
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(pod any) { s.count(pod, 1) },
		UpdateFunc: func(old, pod any) {
			s.count(old, -1)
			s.count(pod, 1)
		},
		DeleteFunc: func(pod any) { s.count(pod, -1) },
	})
	return s, err
}

func (s *starts) count(obj any, change int) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	pod, ok := obj.(*v1.Pod)
	if !ok || pod.Spec.NodeName == "" || pod.Status.Phase != v1.PodPending || pod.DeletionTimestamp != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	node := pod.Spec.NodeName
	s.now[node] += change
	s.peak[node] = max(s.peak[node], s.now[node])
	if s.last = time.Now(); s.first.IsZero() {
		s.first = s.last
	}
}

// describe gives nodes their peaks since the last call, and returns a note on the highest.
func (s *starts) describe(nodes []report.Node) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	highest := 0
	for i := range nodes {
		nodes[i].PeakStarting = s.peak[nodes[i].Name]
		highest = max(highest, nodes[i].PeakStarting)
	}
	took := s.last.Sub(s.first).Round(100 * time.Millisecond)
	s.peak, s.first = maps.Clone(s.now), time.Time{}
	if highest == 0 {
		return nil
	}
	return []string{fmt.Sprintf("at most %d pod(s) were starting at once on one node; all were ready after %v", highest, took)}
}
