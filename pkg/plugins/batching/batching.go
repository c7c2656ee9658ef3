// Package batching lets the scheduler batch pods that differ only in labels that nothing reads.
//
// The framework reuses one pod's scored nodes for the next if their signatures are equal. Upstream's
// InterPodAffinity signs all labels, since an existing pod's affinity could select by any of them.
// That keeps apart the pods of an indexed Job or a StatefulSet, which each have a label of their own.
package batching

import (
	"context"
	"fmt"
	"iter"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/podwatch"
)

// Name is the plugin's name in the registry and in scheduler configurations.
const Name = "EvenkeelBatching"

var (
	_ fwk.PreFilterPlugin   = &plugin{}
	_ fwk.SignPlugin        = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
)

type plugin struct {
	registration cache.ResourceEventHandlerRegistration

	mu sync.RWMutex
	// readers counts, by label key, the affinity terms of all pods that select by it.
	readers map[string]int
}

// New is the plugin's factory. The plugin has to come after InterPodAffinity, because the framework
// keeps the last fragment of each name, and is wrong beside any other plugin that scores by labels.
func New(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	pl := &plugin{readers: map[string]int{}}
	var err error
	pl.registration, err = podwatch.Watch(handle, podwatch.Handler{
		Added:   func(pod *v1.Pod) { pl.count(pod, +1) },
		Deleted: func(pod *v1.Pod) { pl.count(pod, -1) },
	})
	if err != nil {
		return nil, fmt.Errorf("watching pod affinity: %w", err)
	}
	return pl, nil
}

func (*plugin) Name() string { return Name }

// PreFilter does nothing, but only a plugin that filters or scores is asked to sign.
func (*plugin) PreFilter(context.Context, fwk.CycleState, *v1.Pod, []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	return nil, fwk.NewStatus(fwk.Skip)
}

func (*plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// EventsToRegister returns none, since the plugin refuses no pod.
func (*plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) { return nil, nil }

// SignPod signs the labels that some pod's affinity or anti-affinity selects by. A term that appears
// while two pods are already queued can find them in one batch; their filters still run in full.
func (pl *plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	if !pl.registration.HasSynced() {
		return nil, nil
	}
	read := map[string]string{}
	pl.mu.RLock()
	defer pl.mu.RUnlock()
	for key, value := range pod.Labels {
		if pl.readers[key] > 0 {
			read[key] = value
		}
	}
	return []fwk.SignFragment{{Key: fwk.LabelsSignerName, Value: read}}, nil
}

// count need not follow updates, since a pod's affinity to other pods cannot change.
func (pl *plugin) count(pod *v1.Pod, delta int) {
	if pod.Spec.Affinity == nil {
		return
	}
	pl.mu.Lock()
	defer pl.mu.Unlock()
	for _, selector := range selectors(pod.Spec.Affinity) {
		for key := range keys(selector) {
			if pl.readers[key] += delta; pl.readers[key] == 0 {
				delete(pl.readers, key)
			}
		}
	}
}

func selectors(affinity *v1.Affinity) []*metav1.LabelSelector {
	var all []*metav1.LabelSelector
	add := func(required []v1.PodAffinityTerm, preferred []v1.WeightedPodAffinityTerm) {
		for _, term := range required {
			all = append(all, term.LabelSelector)
		}
		for _, weighted := range preferred {
			all = append(all, weighted.PodAffinityTerm.LabelSelector)
		}
	}
	if a := affinity.PodAffinity; a != nil {
		add(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		add(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return all
}

func keys(selector *metav1.LabelSelector) iter.Seq[string] {
	return func(yield func(string) bool) {
		if selector == nil {
			return
		}
		for key := range selector.MatchLabels {
			if !yield(key) {
				return
			}
		}
		for _, requirement := range selector.MatchExpressions {
			if !yield(requirement.Key) {
				return
			}
		}
	}
}
