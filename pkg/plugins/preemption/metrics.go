package preemption

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"evenkeel.dev/evenkeel/internal/placement/harm"
)

const (
	kindPlaceholder = "placeholder"
	kindReal        = "real"

	backOffEvictionFailed = "eviction_failed"
	backOffRoomLost       = "room_lost"
)

var (
	victimsTotal = metrics.NewCounterVec(counter("victims_total",
		"Pods evicted by preemption, by kind: placeholder or real."), []string{"kind"})
	budgetWaitsTotal = metrics.NewCounter(counter("budget_waits_total",
		"Times that a pod began to wait because disruption budgets protect its candidates."))
	backOffsTotal = metrics.NewCounterVec(counter("backoffs_total",
		"Times that a pod backed off from preempting, by reason: eviction_failed or room_lost."), []string{"reason"})
	limitedSearchesTotal = metrics.NewCounter(counter("limited_searches_total",
		"Searches for victims that reached a limit, so that a less harmful choice may have existed."))
)

func counter(name, help string) *metrics.CounterOpts {
	return &metrics.CounterOpts{Namespace: "evenkeel", Subsystem: "preemption", Name: name, Help: help, StabilityLevel: metrics.ALPHA}
}

// registerMetrics starts every series at zero, so that its first increase shows in a rate.
var registerMetrics = sync.OnceFunc(func() {
	legacyregistry.MustRegister(victimsTotal, budgetWaitsTotal, backOffsTotal, limitedSearchesTotal)
	victimsTotal.WithLabelValues(kindPlaceholder)
	victimsTotal.WithLabelValues(kindReal)
	backOffsTotal.WithLabelValues(backOffEvictionFailed)
	backOffsTotal.WithLabelValues(backOffRoomLost)
})

func kindOf(victim *v1.Pod) string {
	if harm.IsPlaceholder(victim) {
		return kindPlaceholder
	}
	return kindReal
}
