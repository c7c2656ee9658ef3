package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	appslisters "k8s.io/client-go/listers/apps/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const (
	constraintsPath = "/spec/template/spec/topologySpreadConstraints/"
	// progressDeadline is a Deployment's default. Other controllers do not say when a rollout stalls.
	progressDeadline = 10 * time.Minute
)

func newMeter(c *snapshot.Cluster, nodes []*v1.Node) *skew.Meter {
	m := skew.NewMeter(nodes, c.Pods)
	services, controllers := corelisters.NewServiceLister(indexed(c.Services)), corelisters.NewReplicationControllerLister(indexed(c.ReplicationControllers))
	replicaSets, statefulSets := appslisters.NewReplicaSetLister(indexed(c.ReplicaSets)), appslisters.NewStatefulSetLister(indexed(c.StatefulSets))
	m.Rollouts.ReplicaSets, m.Rollouts.Deployments = replicaSets, appslisters.NewDeploymentLister(indexed(c.Deployments))
	m.DefaultSelector = func(pod *v1.Pod) labels.Selector {
		return helper.DefaultSelector(pod, services, controllers, replicaSets, statefulSets)
	}
	return m
}

func indexed[T snapshot.Object](objects []T) cache.Indexer {
	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	for _, object := range objects {
		_ = indexer.Add(object) // It fails only for an object without metadata.
	}
	return indexer
}

// newReadyMeter measures as the descheduler does, which leaves out the nodes that are not Ready.
func (a *auditor) newReadyMeter() *skew.Meter {
	ready := slices.DeleteFunc(slices.Clone(a.Nodes), func(node *v1.Node) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
			return c.Type == v1.NodeReady && c.Status != v1.ConditionTrue
		})
	})
	if len(ready) == len(a.Nodes) {
		return a.meter()
	}
	return newMeter(a.Cluster, ready)
}

// measure returns the skew of each of the pod's constraints as written, over all revisions together.
func (a *auditor) measure(m *skew.Meter, pod *v1.Pod) ([]skew.Skew, error) {
	args := a.profiles.spreadSettings(pod)
	args.PerRevision = false
	if i := slices.IndexFunc(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool { return c.MaxSkew < 1 }); i >= 0 {
		return nil, fmt.Errorf("spec.topologySpreadConstraints[%d].maxSkew must be at least 1", i)
	}
	return m.Measure(pod, args)
}

func (a *auditor) rollingOut(w *workload) bool {
	if !w.hasRevisions() || w.stalled {
		return false
	}
	return w.kind == kindDeployment || a.within(progressDeadline, w.newest().CreationTimestamp.Time)
}

func (a *auditor) spreadSkew(ctx context.Context, r *recorder) {
	for _, w := range a.workloads.sorted {
		// A Job's pods end wherever they are, and nothing is meant to replace them.
		if len(w.pods) == 0 || w.kind == kindDaemonSet || w.kind == kindJob || !a.inScope(w.namespace) {
			continue
		}
		beyond, err := a.beyondMaxSkew(w.newest())
		switch {
		case err != nil:
			r.skipObject(w.ref, err.Error())
		case len(beyond) == 0:
		case a.rollingOut(w):
			r.skipObject(w.ref, "a rollout is in progress")
		case slices.ContainsFunc(w.pods, func(pod *v1.Pod) bool { return isWaiting(pod) && a.justCreated(pod) }):
			r.skipObject(w.ref, "new pods are being scheduled")
		default:
			var messages []string
			for _, s := range beyond {
				messages = append(messages, describeSkew(s))
			}
			a.skewed[w] = true
			r.find(Warning, w.ref, strings.Join(messages, " "), a.rebalance(ctx, w, beyond))
		}
	}
}

func (a *auditor) beyondMaxSkew(pod *v1.Pod) ([]skew.Skew, error) {
	skews, err := a.measure(a.meter(), pod)
	if err != nil || !slices.ContainsFunc(skews, func(s skew.Skew) bool { return s.Usable.Skew > s.MaxSkew }) {
		return nil, err
	}
	// During a rollout the plugin keeps a soft maxSkew only over the pods that will stay, so a finding needs
	// that skew to be too large as well.
	staying, err := a.meter().Measure(pod, a.profiles.spreadSettings(pod))
	if err != nil {
		return nil, err
	}
	optedOut := pod.Annotations[wellknown.SoftSpreadAnnotation] == string(spread.Score)
	var beyond []skew.Skew
	for i, s := range skews {
		if s.Usable.Skew > s.MaxSkew && staying[i].Usable.Skew > s.MaxSkew && (s.Hard || !optedOut) {
			beyond = append(beyond, s)
		}
	}
	return beyond, nil
}

func describeSkew(s skew.Skew) string {
	d := s.Usable
	text := fmt.Sprintf("The skew over %s is %d, beyond maxSkew %d (%s): %q holds %s and %q holds %d, of %s that it can use%s.",
		s.TopologyKey, d.Skew, s.MaxSkew, actionOf(s), d.Fullest, phrase.Count(d.Most, "pod"), d.Emptiest, d.Least, phrase.Count(d.Domains, "domain"), layoutOf(d))
	if lacksDomains(d) {
		text += " That is fewer than minDomains, so the skew is measured from 0."
	}
	return text
}

func lacksDomains(d skew.Distribution) bool { return d.Skew > d.Most-d.Least }

func actionOf(s skew.Skew) v1.UnsatisfiableConstraintAction {
	if s.Hard {
		return v1.DoNotSchedule
	}
	return v1.ScheduleAnyway
}

// layoutOf gives the counts of a few domains as " (4/1/0)".
func layoutOf(d skew.Distribution) string {
	if d.Domains < 3 || d.Domains > 8 {
		return ""
	}
	counts := slices.Repeat([]string{"0"}, d.Domains)
	for i, n := range slices.SortedFunc(maps.Values(d.Pods), func(a, b int32) int { return cmp.Compare(b, a) }) {
		counts[i] = strconv.Itoa(int(n))
	}
	return " (" + strings.Join(counts, "/") + ")"
}

func honorsTaints(c v1.TopologySpreadConstraint) bool {
	return ptr.Deref(c.NodeTaintsPolicy, v1.NodeInclusionPolicyIgnore) == v1.NodeInclusionPolicyHonor
}

func countsTaintedNodes(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool { return !honorsTaints(c) })
}

func (a *auditor) spreadTaintedDomains(ctx context.Context, r *recorder) {
	descheduled := sync.OnceValue(a.hasDescheduler)
	for _, w := range a.workloads.sorted {
		// One pod without Honor is enough to mislead the descheduler, unless a rollout is about to replace it.
		i := slices.IndexFunc(w.pods, countsTaintedNodes)
		if i < 0 || w.kind == kindDaemonSet || !a.inScope(w.namespace) {
			continue
		}
		pod := w.newest()
		if !countsTaintedNodes(pod) && !a.rollingOut(w) {
			pod = w.pods[i]
		}
		skews, err := a.measure(a.meter(), pod)
		if err != nil {
			r.skipObject(w.ref, err.Error())
			continue
		}
		var messages []string
		var harmed []skew.Skew
		for _, s := range skews {
			if harm := a.harmOfTaints(w, pod, s); harm != "" {
				harmed = append(harmed, s)
				messages = append(messages, fmt.Sprintf("The skew over %s is %d in the %s that it can use, within maxSkew %d (%s). But nodeTaintsPolicy is not Honor, "+
					"so the count includes %s with only tainted or cordoned nodes, and the skew reads %d: %q holds %d and %q holds %d. %s",
					s.TopologyKey, s.Usable.Skew, phrase.Count(s.Usable.Domains, "domain"), s.MaxSkew, actionOf(s), phrase.Count(s.AsWritten.Domains-s.Usable.Domains, "domain"),
					s.AsWritten.Skew, s.AsWritten.Fullest, s.AsWritten.Most, s.AsWritten.Emptiest, s.AsWritten.Least, harm))
			}
		}
		if len(harmed) == 0 {
			continue
		}
		severity := Warning
		if slices.ContainsFunc(harmed, func(s skew.Skew) bool { return blockedPods(w, s) > 0 }) {
			severity = Critical
			a.explain(w.pods...)
		} else if !descheduled() {
			severity, messages = Info, append(messages, "No descheduler was seen in the cluster.")
		}
		r.find(severity, w.ref, strings.Join(messages, " "), a.honorTaints(ctx, w, pod, harmed))
	}
}

// blockedPods counts the waiting pods, if the stock scheduler lets none into any domain that they can use.
func blockedPods(w *workload, s skew.Skew) int {
	floor := s.AsWritten.Most - s.AsWritten.Skew
	if !s.Hard || s.Usable.Least+1-floor <= s.MaxSkew {
		return 0
	}
	return w.countPods(isWaiting)
}

// harmOfTaints says what counting tainted nodes does to a workload that is even without them.
func (a *auditor) harmOfTaints(w *workload, pod *v1.Pod, s skew.Skew) string {
	if s.Index < 0 || honorsTaints(pod.Spec.TopologySpreadConstraints[s.Index]) ||
		s.Usable.Domains == 0 || s.Usable.Domains == s.AsWritten.Domains || s.Usable.Skew > s.MaxSkew {
		return ""
	}
	var harms []string
	if n := blockedPods(w, s); n > 0 {
		harms = append(harms, "The stock scheduler blocks its "+phrase.Count(n, "Pending pod")+".")
	}
	if s.AsWritten.Skew > s.MaxSkew {
		if seen, err := a.measure(a.readyMeter(), pod); err == nil && seen[s.Index].AsWritten.Most-seen[s.Index].AsWritten.Least > s.MaxSkew {
			harms = append(harms, "The descheduler takes that for a violation, and evicts pods whenever a usable domain is below the average.")
		}
	}
	return strings.Join(harms, " ")
}
