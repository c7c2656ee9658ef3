package offline

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/placement/topology"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// maxTolerationTrials is how many sets of tolerations are tried with the filters. The first set works unless a
// spread constraint refuses its nodes.
const maxTolerationTrials = 64

// Untolerated returns the taints that keep the pod off a node. A cordon counts as its taint. The autoscaler
// signal counts only in a profile with upstream's TaintToleration.
func (c *Cycle) Untolerated(node *v1.Node) []v1.Taint {
	all := node.Spec.Taints
	cordon := v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}
	if node.Spec.Unschedulable && !slices.ContainsFunc(all, func(t v1.Taint) bool { return t.MatchTaint(&cordon) }) {
		all = append(slices.Clip(all), cordon)
	}
	repels, overlooksSignal := helper.DoNotScheduleTaintsFilterFunc(), c.profile.plugins[density.TaintTolerationName] != nil
	comparisons := utilfeature.DefaultFeatureGate.Enabled(features.TaintTolerationComparisonOperators)
	var taints []v1.Taint
	for _, taint := range all {
		if repels(&taint) && (taint.Key != wellknown.FullTaint || !overlooksSignal) &&
			!corev1helpers.TolerationsTolerateTaint(logr.Discard(), c.Pod.Spec.Tolerations, &taint, comparisons) {
			taints = append(taints, taint)
		}
	}
	return taints
}

// IsOutage reports whether a taint stands for a cordon, a fault or the start-up of the node. Such a node should
// be repaired or waited for, and the taint not tolerated.
func IsOutage(taint v1.Taint) bool { return topology.IsOutage(taint) || topology.IsStartup(taint) }

// TolerationOf returns the narrowest toleration of a taint.
func TolerationOf(taint v1.Taint) v1.Toleration {
	if taint.Value == "" {
		return v1.Toleration{Key: taint.Key, Operator: v1.TolerationOpExists, Effect: taint.Effect}
	}
	return v1.Toleration{Key: taint.Key, Operator: v1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect}
}

// TolerationSet is a set of tolerations that lets a pod in.
type TolerationSet struct {
	Tolerations []v1.Toleration
	// Nodes take the pod once it has them, by all the filters. They are sorted.
	Nodes []string
	// Outage is set if some toleration is of a taint for which IsOutage holds.
	Outage bool
}

type taintGroup struct {
	id      string
	taints  []v1.Taint
	outages int
	nodes   []fwk.NodeInfo
}

// Tolerations returns the smallest set of tolerations that would open a node to the pod, or nil if
// no node is closed to it by taints alone. A set without outage taints is preferred to any with
// them, and of equal sets the one that opens more nodes. It never offers the autoscaler signal.
func (p *Profile) Tolerations(ctx context.Context, pod *v1.Pod) *TolerationSet {
	groups := p.Begin(ctx, pod).taintGroups()
	for _, group := range groups[:min(len(groups), maxTolerationTrials)] {
		set := &TolerationSet{Outage: group.outages > 0}
		for _, taint := range group.taints {
			set.Tolerations = append(set.Tolerations, TolerationOf(taint))
		}
		tolerant := *pod
		tolerant.Spec.Tolerations = slices.Concat(pod.Spec.Tolerations, set.Tolerations)
		cycle := p.Begin(ctx, &tolerant)
		for _, node := range group.nodes {
			if cycle.Refusal(node).IsSuccess() {
				set.Nodes = append(set.Nodes, node.Node().Name)
			}
		}
		if len(set.Nodes) > 0 {
			slices.Sort(set.Nodes)
			return set
		}
	}
	return nil
}

// dependsOnTolerations reports whether a refusal depends on the pod's tolerations.
func dependsOnTolerations(status *fwk.Status) bool {
	switch status.Plugin() {
	case names.NodeUnschedulable, names.TaintToleration, density.TaintTolerationName, names.PodTopologySpread, spread.Name:
		return true
	}
	return false
}

// taintGroups groups the nodes that tolerations may open by their taints. The group that needs the fewest
// tolerations, and none of an outage, comes first.
func (c *Cycle) taintGroups() []*taintGroup {
	if len(c.PreFilter) > 0 {
		return nil
	}
	byID := map[string]*taintGroup{}
	for _, node := range c.profile.scheduler.Nodes() {
		if spec := &node.Node().Spec; len(spec.Taints) == 0 && !spec.Unschedulable {
			continue
		}
		taints := c.Untolerated(node.Node())
		if len(taints) == 0 || slices.ContainsFunc(taints, func(t v1.Taint) bool { return t.Key == wellknown.FullTaint }) ||
			slices.ContainsFunc(c.Refusals(node), func(s *fwk.Status) bool { return !dependsOnTolerations(s) }) {
			continue
		}
		slices.SortFunc(taints, func(a, b v1.Taint) int { return cmp.Compare(a.ToString(), b.ToString()) })
		group := &taintGroup{taints: taints}
		for _, taint := range taints {
			group.id += taint.ToString() + " "
			if IsOutage(taint) {
				group.outages++
			}
		}
		group = cmp.Or(byID[group.id], group)
		group.nodes, byID[group.id] = append(group.nodes, node), group
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b *taintGroup) int {
		return cmp.Or(cmp.Compare(a.outages, b.outages), cmp.Compare(len(a.taints), len(b.taints)),
			cmp.Compare(len(b.nodes), len(a.nodes)), cmp.Compare(a.id, b.id))
	})
}
