package spread

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/eventnote"
)

// ReasonSoftSkewExceeded is the reason of the event on a pod that had to exceed a soft maxSkew.
const ReasonSoftSkewExceeded = "SoftSkewExceeded"

var softSkewExceeded = metrics.NewCounterVec(&metrics.CounterOpts{
	Namespace:      "evenkeel",
	Name:           "soft_skew_exceeded_total",
	Help:           "Pods bound beyond the maxSkew of a ScheduleAnyway constraint because no better node could take them.",
	StabilityLevel: metrics.ALPHA,
}, []string{"profile"})

var registerOnce sync.Once

// registerMetrics also starts the profile's series at zero, so that a rate sees its first rise.
func registerMetrics(profile string) {
	registerOnce.Do(func() { legacyregistry.MustRegister(softSkewExceeded) })
	softSkewExceeded.WithLabelValues(profile)
}

// PostBind reports a placement that exceeds a soft maxSkew.
func (pl *Plugin) PostBind(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, _ string) {
	note := outcomeOf(cs).exceeded
	if note == "" {
		return
	}
	softSkewExceeded.WithLabelValues(pl.handle.ProfileName()).Inc()
	pl.handle.EventRecorder().WithLogger(klog.FromContext(ctx)).
		Eventf(pod, nil, v1.EventTypeWarning, ReasonSoftSkewExceeded, "Scheduling", "%s", eventnote.Fit(note))
}

// explainExcess says which soft constraints the pod exceeds on the node, and why the emptiest
// domain of each could not take it. It is empty if there is no excess.
func (s *state) explainExcess(node *nodeEntry) string {
	if s.cycle.found == nil {
		return ""
	}
	var notes []string
	for i := range s.promised {
		t := &s.tiers[i]
		var note string
		switch t.excess(node) {
		case 0:
			continue
		case outside:
			note = fmt.Sprintf("Placed outside the domains of %s: node %s lacks a topology label", t.key, node.node.Name)
		default:
			note = fmt.Sprintf("Exceeded maxSkew %d over %s: the skew is %d with this pod in %q", t.maxSkew, t.key,
				t.skew(t.expected, t.tally.layout.domainOf[node.position]), node.node.Labels[t.key])
		}
		notes = append(notes, note+". "+s.explainEmptiest(t))
	}
	return strings.Join(notes, " ")
}

func (s *state) explainEmptiest(t *term) string {
	l := t.tally.layout
	var emptiest *nodeEntry
	podsAt := func(node *nodeEntry) int32 { return t.pods(t.expected, l.domainOf[node.position]) }
	for _, node := range s.cycle.index.nodes {
		if l.nodeStanding[node.position] != usable {
			continue
		}
		if emptiest == nil || cmp.Or(
			cmp.Compare(podsAt(node), podsAt(emptiest)),
			cmp.Compare(node.node.Labels[t.key], emptiest.node.Labels[t.key]),
		) < 0 {
			emptiest = node
		}
	}

	nodesByReason := map[string]int{}
	for _, node := range s.cycle.index.nodes {
		if l.domainOf[node.position] != l.domainOf[emptiest.position] || l.nodeStanding[node.position] != usable {
			continue
		}
		// The probe tries every node of a better tier, so one that it left out lost on an earlier term.
		reasons := []string{"node(s) would exceed an earlier constraint by more"}
		if status := s.cycle.found.refusals[node]; status != nil {
			reasons = status.Reasons()
		}
		for _, reason := range reasons {
			nodesByReason[reason]++
		}
	}
	var causes []string
	for _, reason := range slices.Sorted(maps.Keys(nodesByReason)) {
		causes = append(causes, fmt.Sprintf("%d %s", nodesByReason[reason], reason))
	}
	return fmt.Sprintf("%q holds %d and could not take it: %s.", emptiest.node.Labels[t.key], podsAt(emptiest), strings.Join(causes, ", "))
}
