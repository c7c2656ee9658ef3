package offline

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
)

// focus spares InterPodAffinity and PodTopologySpread their walks over all pods, which would make each cycle cost as
// much as the cluster is large.
//
// It has second instances of them, whose snapshot lists only the nodes with pods that bear on the cycle's pod. These
// run PreFilter and PreScore, and come to the same counts. The framework's instances then filter and score by those.
type focus struct {
	fwk.NodeInfoLister
	scheduler *Scheduler
	// plugins has the second instances, and one of each PreScore plugin that the framework does not give out.
	plugins map[string]fwk.Plugin
	// listed and minding are what the running plugin gets for all nodes, and for those whose pods have terms.
	listed, minding []fwk.NodeInfo
}

func (f *focus) List() ([]fwk.NodeInfo, error)                     { return f.listed, nil }
func (f *focus) HavePodsWithAffinityList() ([]fwk.NodeInfo, error) { return f.minding, nil }
func (f *focus) HavePodsWithRequiredAntiAffinityList() ([]fwk.NodeInfo, error) {
	return f.minding, nil
}

type focusedSnapshot struct {
	fwk.SharedLister
	focus *focus
}

func (s focusedSnapshot) NodeInfos() fwk.NodeInfoLister { return s.focus }

type focusedHandle struct {
	fwk.Handle
	snapshot focusedSnapshot
}

func (h focusedHandle) SnapshotSharedLister() fwk.SharedLister { return h.snapshot }

// Focus makes the cost of a cycle follow the pods that bear on it. It is for a scheduler that got no pods from New. cfg is
// the one that New got.
func (s *Scheduler) Focus(ctx context.Context, cfg *config.KubeSchedulerConfiguration) error {
	registry := intree.NewInTreeRegistry()
	for i, p := range s.profiles {
		snapshot := p.framework.SnapshotSharedLister()
		p.focus = &focus{NodeInfoLister: snapshot.NodeInfos(), scheduler: s, plugins: map[string]fwk.Plugin{}}
		for _, enabled := range slices.Concat(p.enabled.PreFilter.Enabled, p.enabled.PreScore.Enabled) {
			name := enabled.Name
			if p.focus.plugins[name] != nil || p.plugins[name] != nil && name != names.InterPodAffinity && name != names.PodTopologySpread {
				continue
			}
			if registry[name] == nil {
				p.focus = nil
				break
			}
			plugin, err := registry[name](withoutLogs(ctx), pluginset.Args(&cfg.Profiles[i], name), focusedHandle{p.framework, focusedSnapshot{snapshot, p.focus}})
			if err != nil {
				return fmt.Errorf("building %s: %w", name, err)
			}
			p.focus.plugins[name] = plugin
		}
	}
	return nil
}

// preFilter returns a plugin to run PreFilter with, and the nodes to give it.
func (p *Profile) preFilter(name string, pod *v1.Pod) (fwk.Plugin, []fwk.NodeInfo) {
	f, all := p.focus, p.scheduler.Nodes()
	switch {
	case f == nil || f.plugins[name] == nil:
		return p.plugins[name], all
	case name == names.InterPodAffinity:
		f.onAffinity(pod)
		return f.plugins[name], f.listed
	case name == names.PodTopologySpread:
		if selectors := spreadSelectors(pod, v1.DoNotSchedule); len(selectors) > 0 {
			all = onlyPodsOf(all, f.scheduler.holders.matching(pod.Namespace, selectors))
		}
	}
	return f.plugins[name], all
}

// preScore is the framework's RunPreScorePlugins.
func (c *Cycle) preScore(nodes []fwk.NodeInfo) *fwk.Status {
	p := c.profile
	if p.focus == nil {
		return p.framework.RunPreScorePlugins(c.ctx, c.State, c.Pod, nodes)
	}
	skip := sets.New[string]()
	for _, enabled := range p.enabled.PreScore.Enabled {
		switch enabled.Name {
		case names.InterPodAffinity:
			p.focus.onAffinity(c.Pod)
		case names.PodTopologySpread:
			p.focus.onSoftSpread(c.Pod, nodes[0])
		}
		plugin := cmp.Or(p.focus.plugins[enabled.Name], p.plugins[enabled.Name]).(fwk.PreScorePlugin)
		if status := plugin.PreScore(c.ctx, c.State, c.Pod, nodes); status.IsSkip() {
			skip.Insert(enabled.Name)
		} else if !status.IsSuccess() {
			return status
		}
	}
	c.State.SetSkipScorePlugins(skip)
	return nil
}

func (f *focus) onAffinity(pod *v1.Pod) {
	h := f.scheduler.holders
	minding, matching := h.minding(pod), h.matching(pod.Namespace, affinitySelectors(pod))
	if matching != nil {
		matching = matching.Union(minding)
	}
	f.minding, f.listed = f.named(minding), f.named(matching)
}

// onSoftSpread also lists a candidate, since the plugin takes no nodes for an empty cluster.
func (f *focus) onSoftSpread(pod *v1.Pod, candidate fwk.NodeInfo) {
	selectors := spreadSelectors(pod, v1.ScheduleAnyway)
	if len(pod.Spec.TopologySpreadConstraints) == 0 {
		// The default constraints select some of the controller's pods.
		selectors = append(selectors, f.controllerSelector(pod))
	}
	matching := f.scheduler.holders.matching(pod.Namespace, selectors)
	if matching != nil {
		matching.Insert(candidate.Node().Name)
	}
	f.listed = f.named(matching)
}

// controllerSelector returns nil unless a known ReplicaSet or StatefulSet controls the pod.
func (f *focus) controllerSelector(pod *v1.Pod) *metav1.LabelSelector {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.APIVersion != appsv1.SchemeGroupVersion.String() {
		return nil
	}
	// A store's only answer for a key that it lacks is nil.
	set, _, _ := f.scheduler.stores[reflect.TypeFor[*appsv1.ReplicaSet]()].GetByKey(pod.Namespace + "/" + owner.Name)
	if set, ok := set.(*appsv1.ReplicaSet); ok && owner.Kind == "ReplicaSet" {
		return set.Spec.Selector
	}
	set, _, _ = f.scheduler.stores[reflect.TypeFor[*appsv1.StatefulSet]()].GetByKey(pod.Namespace + "/" + owner.Name)
	if set, ok := set.(*appsv1.StatefulSet); ok && owner.Kind == "StatefulSet" {
		return set.Spec.Selector
	}
	return nil
}

// named returns all nodes for a nil set.
func (f *focus) named(names sets.Set[string]) []fwk.NodeInfo {
	if names == nil {
		return f.scheduler.Nodes()
	}
	nodes := make([]fwk.NodeInfo, 0, len(names))
	for name := range names {
		nodes = append(nodes, f.scheduler.Node(name))
	}
	return nodes
}

func spreadSelectors(pod *v1.Pod, when v1.UnsatisfiableConstraintAction) (selectors []*metav1.LabelSelector) {
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == when {
			selectors = append(selectors, constraint.LabelSelector)
		}
	}
	return selectors
}

// withoutPods is a node none of whose pods matter to the plugin that sees it.
type withoutPods struct{ fwk.NodeInfo }

func (*withoutPods) GetPods() []fwk.PodInfo { return nil }

// onlyPodsOf keeps every node, since an empty one is a domain too. A nil set stands for all.
func onlyPodsOf(all []fwk.NodeInfo, holding sets.Set[string]) []fwk.NodeInfo {
	if holding == nil {
		return all
	}
	nodes, emptied := make([]fwk.NodeInfo, len(all)), make([]withoutPods, len(all))
	for i, node := range all {
		if nodes[i] = node; !holding.Has(node.Node().Name) {
			emptied[i].NodeInfo = node
			nodes[i] = &emptied[i]
		}
	}
	return nodes
}
