package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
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

func (a *auditor) spreadSkew(_ context.Context, r *recorder) {
	for _, w := range a.workloads.sorted {
		// A Job's pods end wherever they are, and nothing is meant to replace them.
		if len(w.pods) == 0 || w.kind == kindDaemonSet || w.kind == kindJob {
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
			r.find(Warning, w.ref, strings.Join(messages, " "), a.rebalance(w, beyond))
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

// rebalance returns the fix that has a workload's pods placed again.
func (a *auditor) rebalance(w *workload, beyond []skew.Skew) string {
	first, pod := beyond[0], w.newest()
	operations, room := amendConstraints(w, beyond, comment("If "+first.Usable.Emptiest+" has no room for these pods, add some first."))
	if slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.PersistentVolumeClaim != nil }) {
		room = lines(room, comment("A pod returns to its domain if its volume is bound there."))
	}
	switch {
	case lacksDomains(first.Usable) && len(operations) > 0:
		return lines(comment("Add nodes in another domain, or ask for no more domains than there are:"), w.patch(operations...))
	case lacksDomains(first.Usable):
		return comment(fmt.Sprintf("Add nodes in another domain of %s, or set minDomains: %d where the pods are defined.", first.TopologyKey, first.Usable.Domains))
	case len(operations) > 0 && w.rollsOut():
		return lines(room, comment("This rolls the pods out:"), w.patch(operations...))
	case w.rollsOut():
		return lines(room, w.kubectl("rollout restart"))
	case len(operations) > 0:
		room = lines(room, w.patch(operations...))
	}
	surplus := a.surplus(w, first)
	if len(surplus) == 0 {
		return lines(room, comment("The surplus is in other workloads. To list the pods that count:"),
			kubectl("get", "pods", "-n", w.namespace, "-l", first.Selector.String(), "-o", "wide"))
	}
	remove := kubectl(append([]string{"delete", "-n", w.namespace}, surplus...)...)
	if w.kind == kindPod {
		return lines(room, comment("These pods have no controller. Save them, delete them and create them again without a nodeName:"), remove)
	}
	return lines(room, comment("Their controller replaces these pods:"), remove)
}

// amendConstraints returns the patch operations that let new pods spread evenly. It also returns advice, with
// the reasons for them appended.
func amendConstraints(w *workload, beyond []skew.Skew, advice string) ([]string, string) {
	var operations []string
	pod := w.newest()
	for _, s := range beyond {
		if s.Index < 0 {
			continue
		}
		c := pod.Spec.TopologySpreadConstraints[s.Index]
		needsHonor := !honorsTaints(c) && s.AsWritten.Domains > s.Usable.Domains && len(w.pods) > int(s.MaxSkew)*s.Usable.Domains
		if needsHonor {
			advice = lines(advice, comment("The new pods need nodeTaintsPolicy: Honor over "+s.TopologyKey+", or tainted nodes get them blocked or evicted."))
		}
		if !w.hasTemplate() {
			continue
		}
		path := constraintsPath + strconv.Itoa(s.Index)
		if needsHonor {
			operations = append(operations, set(path+"/nodeTaintsPolicy", v1.NodeInclusionPolicyHonor))
		}
		if lacksDomains(s.Usable) || needsHonor && int(ptr.Deref(c.MinDomains, 1)) > s.Usable.Domains {
			operations = append(operations, set(path+"/minDomains", s.Usable.Domains))
		}
		// Without matchLabelKeys the old pods would decide where the new ones may go, and the rollout could end
		// uneven.
		if s.Hard && w.kind == kindDeployment && len(c.MatchLabelKeys) == 0 && countsOnlyItself(w, s) {
			operations = append(operations, set(path+"/matchLabelKeys", []string{appsv1.DefaultDeploymentUniqueLabelKey}))
		}
	}
	return operations, advice
}

func countsOnlyItself(w *workload, s skew.Skew) bool {
	var counted int32
	for _, n := range s.Usable.Pods {
		counted += n
	}
	return int(counted) <= len(w.pods) && s.Selector.Matches(labels.Set(w.newest().Labels))
}

// surplus returns the fewest pods that, placed again in the emptiest domains, restore maxSkew.
func (a *auditor) surplus(w *workload, s skew.Skew) []string {
	type domain struct {
		pods    int32
		movable []string
	}
	domains := make([]domain, s.Usable.Domains)
	places := map[string]int{}
	for i, name := range slices.Sorted(maps.Keys(s.Usable.Pods)) {
		places[name], domains[i].pods = i, s.Usable.Pods[name]
	}
	for _, pod := range w.pods {
		if node := a.nodeByName[pod.Spec.NodeName]; node != nil {
			if i, ok := places[node.Labels[s.TopologyKey]]; ok {
				domains[i].movable = append(domains[i].movable, podRef(pod).arg())
			}
		}
	}
	var moved []string
	for {
		fullest, emptiest := &domains[0], &domains[0]
		for i := range domains {
			if domains[i].pods > fullest.pods {
				fullest = &domains[i]
			} else if domains[i].pods < emptiest.pods {
				emptiest = &domains[i]
			}
		}
		if fullest.pods-emptiest.pods <= s.MaxSkew || len(fullest.movable) == 0 {
			return moved
		}
		moved, fullest.movable = append(moved, fullest.movable[0]), fullest.movable[1:]
		fullest.pods--
		emptiest.pods++
	}
}

func honorsTaints(c v1.TopologySpreadConstraint) bool {
	return ptr.Deref(c.NodeTaintsPolicy, v1.NodeInclusionPolicyIgnore) == v1.NodeInclusionPolicyHonor
}

func countsTaintedNodes(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool { return !honorsTaints(c) })
}

func (a *auditor) spreadTaintedDomains(_ context.Context, r *recorder) {
	for _, w := range a.workloads.sorted {
		// One pod without Honor is enough to mislead the descheduler, unless a rollout is about to replace it.
		i := slices.IndexFunc(w.pods, countsTaintedNodes)
		if i < 0 || w.kind == kindDaemonSet {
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
		}
		r.find(severity, w.ref, strings.Join(messages, " "), honorTaints(w, pod, harmed))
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

func honorTaints(w *workload, pod *v1.Pod, harmed []skew.Skew) string {
	var operations, keys []string
	for _, s := range harmed {
		keys = append(keys, s.TopologyKey)
		c, index := pod.Spec.TopologySpreadConstraints[s.Index], s.Index
		if w.template != nil {
			// Admission may have added constraints, or the template may have changed since.
			written := w.template.Spec.TopologySpreadConstraints
			index = slices.IndexFunc(written, func(t v1.TopologySpreadConstraint) bool {
				return t.TopologyKey == c.TopologyKey && t.WhenUnsatisfiable == c.WhenUnsatisfiable && !honorsTaints(t)
			})
		}
		if index < 0 {
			continue
		}
		path := constraintsPath + strconv.Itoa(index)
		operations = append(operations, set(path+"/nodeTaintsPolicy", v1.NodeInclusionPolicyHonor))
		// Under Honor the tainted domains no longer count toward minDomains.
		if int(ptr.Deref(c.MinDomains, 1)) > s.Usable.Domains {
			operations = append(operations, set(path+"/minDomains", s.Usable.Domains))
		}
	}
	switch {
	case w.rollsOut() && len(operations) == 0:
		return lines(comment("The pods differ from the template. Replace them:"), w.kubectl("rollout restart"))
	case w.rollsOut():
		return w.patch(operations...)
	case w.hasTemplate() && len(operations) > 0:
		return lines(w.patch(operations...), comment("Then delete the pods a few at a time, since the field cannot change on a pod."))
	}
	return lines(comment("The field cannot change on a pod. Where the pods are defined, add this to the constraint over "+strings.Join(keys, " and ")+":"),
		"nodeTaintsPolicy: Honor")
}
