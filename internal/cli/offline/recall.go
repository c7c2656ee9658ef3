package offline

import "evenkeel.dev/evenkeel/pkg/plugins/preemption"

// RecallEvictions makes preemption debit budgets as the cluster's running scheduler does, as far as the messages on
// Pending pods tell.
func (s *Scheduler) RecallEvictions() {
	for _, p := range s.profiles {
		if plugin, ok := p.plugins[preemption.Name].(*preemption.Plugin); ok {
			plugin.Recall(s.cluster.Pods, s.cluster.Budgets)
			return // All profiles share their evictions.
		}
	}
}
