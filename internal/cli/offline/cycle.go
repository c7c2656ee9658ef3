package offline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/autoscaler"
	"evenkeel.dev/evenkeel/internal/scheduler/nominated"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

// Profile is one set of plugins by which pods are judged.
type Profile struct {
	scheduler *Scheduler
	framework framework.Framework
	enabled   *config.Plugins
	// plugins has, by name, every plugin that can refuse a pod.
	plugins map[string]fwk.Plugin
	// focus is nil until Focus.
	focus *focus
}

func newProfile(s *Scheduler, f framework.Framework) *Profile {
	return &Profile{scheduler: s, framework: f, enabled: f.ListPlugins(), plugins: upstream.PluginsOf(f)}
}

// Name returns the profile's scheduler name.
func (p *Profile) Name() string { return p.framework.ProfileName() }

// Cycle is one attempt to schedule a pod. It is valid only while the cluster is as it was at Begin.
type Cycle struct {
	// Pod has no node.
	Pod *v1.Pod
	// State is as PreFilter left it.
	State fwk.CycleState
	// Gates are the refusals that keep the pod out of the scheduler's queue. The rest of a Cycle
	// says what would happen without them.
	Gates []*fwk.Status
	// PreFilter has the refusals that hold for every node, such as an unbound volume claim. The
	// plugins that made them take no part in Refusals.
	PreFilter []*fwk.Status

	ctx     context.Context
	profile *Profile
	// hard is State with soft constraints refusing no node.
	hard fwk.CycleState
	// narrowed are the PreFilters that named the only nodes worth trying.
	narrowed []narrowing
}

type narrowing struct {
	plugin string
	nodes  sets.Set[string]
}

// Begin starts a cycle by running PreEnqueue and PreFilter. Unlike the framework it goes on after a refusal, and
// it treats a plugin's error as a refusal. The pod must have no node, and need not be in the snapshot.
func (p *Profile) Begin(ctx context.Context, pod *v1.Pod) *Cycle {
	c := &Cycle{Pod: pod, State: framework.NewCycleState(), ctx: withoutLogs(ctx), profile: p}
	for _, plugin := range p.framework.PreEnqueuePlugins() {
		if status := plugin.PreEnqueue(c.ctx, pod); !status.IsSuccess() {
			c.Gates = append(c.Gates, status.WithPlugin(plugin.Name()))
		}
	}
	skip := sets.New[string]()
	for _, enabled := range p.enabled.PreFilter.Enabled {
		instance, nodes := p.preFilter(enabled.Name, pod)
		plugin, ok := instance.(fwk.PreFilterPlugin)
		if !ok {
			c.PreFilter = append(c.PreFilter, fwk.AsStatus(fmt.Errorf("the PreFilter of %s cannot be run on its own", enabled.Name)).WithPlugin(enabled.Name))
			skip.Insert(enabled.Name)
			continue
		}
		switch result, status := plugin.PreFilter(c.ctx, c.State, pod, nodes); {
		case status.IsSkip():
			skip.Insert(enabled.Name)
		case !status.IsSuccess():
			c.PreFilter = append(c.PreFilter, status.WithPlugin(enabled.Name))
			skip.Insert(enabled.Name)
		case !result.AllNodes():
			c.narrowed = append(c.narrowed, narrowing{enabled.Name, result.NodeNames})
		}
	}
	// NodeVolumeLimits looks claims up only in Filter, and would report a missing one again on every node.
	if slices.ContainsFunc(c.PreFilter, func(s *fwk.Status) bool { return s.Plugin() == names.VolumeBinding }) {
		skip.Insert(names.NodeVolumeLimits)
	}
	c.State.SetSkipFilterPlugins(skip)
	c.hard = preference.HardOnly(c.State)
	return c
}

func (c *Cycle) filter(state fwk.CycleState, node fwk.NodeInfo) *fwk.Status {
	if c.profile.scheduler.nominated.Has(node.Node().Name) {
		return c.profile.framework.RunFilterPluginsWithNominatedPods(c.ctx, state, c.Pod, node)
	}
	return c.profile.framework.RunFilterPlugins(c.ctx, state, c.Pod, node)
}

func (c *Cycle) first(state fwk.CycleState, node fwk.NodeInfo) *fwk.Status {
	if len(c.PreFilter) > 0 {
		return c.PreFilter[0]
	}
	for _, n := range c.narrowed {
		if !n.nodes.Has(node.Node().Name) {
			return n.refusal()
		}
	}
	return c.filter(state, node)
}

func (n narrowing) refusal() *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) didn't satisfy plugin "+n.plugin).WithPlugin(n.plugin)
}

// Refusal returns the first reason why the pod cannot run on a node, or nil. Soft constraints play
// no part. PodDensity filters last, so its refusal means that nothing else is in the way.
func (c *Cycle) Refusal(node fwk.NodeInfo) *fwk.Status { return c.first(c.hard, node) }

// Verdict returns the status that the scheduler gives the node. Unlike Refusal, it also refuses a node that a
// soft constraint ranks below another.
func (c *Cycle) Verdict(node fwk.NodeInfo) *fwk.Status { return c.first(c.State, node) }

// Refusals returns the status of every filter that refuses a node, in the profile's order. Soft
// constraints play no part.
func (c *Cycle) Refusals(node fwk.NodeInfo) []*fwk.Status {
	var refusals []*fwk.Status
	skip := c.hard.GetSkipFilterPlugins()
	var skipped []string
	for status := c.filter(c.hard, node); !status.IsSuccess(); status = c.filter(c.hard, node) {
		refusals = append(refusals, status)
		if status.Plugin() == "" {
			break
		}
		// The framework stops at the first refusal, so that plugin is skipped in the next round. State shares
		// the skip set, which is restored after the loop.
		skipped = append(skipped, status.Plugin())
		skip.Insert(status.Plugin())
	}
	skip.Delete(skipped...)
	for _, n := range c.narrowed {
		if !n.nodes.Has(node.Node().Name) && !slices.Contains(skipped, n.plugin) {
			refusals = append(refusals, n.refusal())
		}
	}
	return refusals
}

// Fits reports whether some node takes the pod as the cluster stands. It stops at the first.
func (c *Cycle) Fits() bool {
	return slices.ContainsFunc(c.profile.scheduler.Nodes(), func(node fwk.NodeInfo) bool { return c.Refusal(node).IsSuccess() })
}

// WithNominees returns the node as the filters see it: with the pods that are nominated to it and
// that the pod must leave room for. It also returns those.
func (c *Cycle) WithNominees(node fwk.NodeInfo) (fwk.NodeInfo, []*v1.Pod) {
	var nominees []*v1.Pod
	for _, info := range nominated.On(c.profile.framework, node.Node().Name, c.Pod) {
		if len(nominees) == 0 {
			node = node.Snapshot()
		}
		node.AddPodInfo(info)
		nominees = append(nominees, info.GetPod())
	}
	return node, nominees
}

// Disagreement says why an autoscaler sees room for a pod that fits nowhere, if the cause is how it
// counts a hard spread constraint. It is nil otherwise, and in a profile without TaintAwareSpread.
func (c *Cycle) Disagreement() (*skew.Disagreement, error) {
	if len(c.PreFilter) > 0 {
		return nil, nil
	}
	return autoscaler.Disagreement(c.ctx, c.profile.framework, c.State, c.Pod)
}

// densityInspector is what the PodDensity plugin offers to a tool that judges a snapshot.
type densityInspector interface {
	DateHolds()
	Inspect(fwk.CycleState, fwk.NodeInfo) (caps.Inspection, error)
}

// Density returns the numbers behind a refusal by PodDensity.
func (c *Cycle) Density(node fwk.NodeInfo) (caps.Inspection, error) {
	inspector, ok := c.profile.plugins[density.Name].(densityInspector)
	if !ok {
		return caps.Inspection{}, fmt.Errorf("profile %s has no %s", c.profile.Name(), density.Name)
	}
	node, _ = c.WithNominees(node)
	return inspector.Inspect(c.State, node)
}

// Scores scores nodes that take the pod, and returns them best first, and then by name.
func (c *Cycle) Scores(nodes []fwk.NodeInfo) ([]fwk.NodePluginScores, error) {
	if status := c.preScore(nodes); !status.IsSuccess() {
		return nil, status.AsError()
	}
	scores, status := c.profile.framework.RunScorePlugins(c.ctx, c.State, c.Pod, nodes)
	if !status.IsSuccess() {
		return nil, status.AsError()
	}
	slices.SortFunc(scores, func(a, b fwk.NodePluginScores) int {
		return cmp.Or(cmp.Compare(b.TotalScore, a.TotalScore), cmp.Compare(a.Name, b.Name))
	})
	return scores, nil
}
