package health

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/placement/nodehealth"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// ShowUsage is for a tool that stands in for metrics.k8s.io, which is disregarded from then on. It gives the usage
// of the nodes with the pods that now run there, and that of one pod of each workload.
func (pl *plugin) ShowUsage(nodes map[string]nodehealth.Amounts, workloads map[workload.Ref]nodehealth.Amounts) {
	m := pl.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock.Now()
	m.shown = true
	clear(m.estimates)
	for w, usage := range workloads {
		m.estimates[w] = &estimate{usage: &usage}
	}
	samples := make(map[string]nodehealth.Sample, len(nodes))
	for node, usage := range nodes {
		samples[node] = nodehealth.Sample{Usage: usage, Taken: now}
	}
	m.setSamples(samples, now)
}

// ShowFailing is for a tool that judges a snapshot, in which the plugin can watch nothing change.
func (pl *plugin) ShowFailing(marks map[string]nodehealth.Mark) {
	pl.monitor.mu.Lock()
	defer pl.monitor.mu.Unlock()
	// Silent marks need no back-off, so all go there, whatever their state.
	pl.judge.silent = marks
}

// Inspect returns the evidence on which the named tier counts against the node for that pod, or the zero value.
func (pl *plugin) Inspect(pod *v1.Pod, node *v1.Node, tier string) nodehealth.Mark {
	v := pl.monitor.viewFor(pl.judge, pod, pl.handle.SnapshotSharedLister())
	if tier == failingTier {
		return v.failingMark(node.Name)
	}
	if tier != overloadedTier || v.overloadExcess(node) == 0 {
		return nodehealth.Mark{}
	}
	l := v.loads.byNode[node.Name]
	if l.crowded && v.avoidsCrowded {
		return nodehealth.Mark{State: nodehealth.Overloaded, Evidence: fmt.Sprintf("it has taken %d or more pods of unknown usage since its sample", maxUnmeasured)}
	}
	load, basis := v.withPod(l), "requests"
	if v.measured {
		basis = "workload's usage"
	}
	return nodehealth.Mark{State: nodehealth.Overloaded, Evidence: fmt.Sprintf("with the pod, counted at its %s, %s", basis, load.Describe(load.Overload(v.limits, l.was)))}
}
