package fastpath

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// cycle is one pod's try at the fast path.
type cycle struct {
	*profile
	ctx context.Context
	// framework remembers what has been run, so that upstream's search can go on from there.
	framework framework.Framework
	state     fwk.CycleState
	pod       *v1.Pod
	nodes     *nodeset.List

	// These are unset until the cycle has got that far.
	hasVolumes bool
	shape      *shape
	table      *table
}

// run returns a result only with the reason taken.
func (c *cycle) run() (result scheduler.ScheduleResult, why reason) {
	if why = c.begin(); why != taken {
		return result, why
	}
	start := time.Now()
	if why = c.updateTable(); why != taken {
		return result, why
	}
	feasible, why := c.feasible()
	if why != taken {
		return result, why
	}
	if c.hasVolumes && c.scoresDependOn(feasible) {
		c.shape.volumePause = volumePause
		return result, hasVolumes
	}
	candidates := preference.Narrow(c.state, feasible)
	scoreStart := time.Now()
	best, err := c.best(candidates)
	scoring := time.Since(scoreStart)
	if err != nil || best.Empty() {
		return result, pluginError
	}
	position := c.breakTie(best)
	name := c.nodes.Infos()[position].Node().Name
	node, err := c.framework.SnapshotSharedLister().NodeInfos().Get(name)
	if err != nil || !c.framework.RunFilterPluginsWithNominatedPods(c.ctx, c.state, c.pod, node).IsSuccess() {
		// As a rule the pod is to displace a placeholder, or the node has too many volumes. In case the row is wrong, it has ended long ago.
		c.table.endAt(position, time.Unix(0, 0))
		if c.hasVolumes {
			c.shape.volumePause = volumePause
		}
		return result, refused
	}
	c.logLimit()
	observe(c.framework.ProfileName(), time.Since(start)-scoring, scoring)
	return scheduler.ScheduleResult{SuggestedHost: name, EvaluatedNodes: c.nodes.Len(), FeasibleNodes: candidates.Len()}, taken
}

func (c *cycle) breakTie(best nodeset.Set) (position int) {
	if c.args.Packing {
		return best.Nth(0)
	}
	return best.Nth(rand.IntN(best.Len()))
}

// begin runs PreFilter, unless it is plain before then that the pod takes upstream's path.
func (c *cycle) begin() reason {
	asksExtender := func(e fwk.Extender) bool { return (e.IsFilter() || e.IsPrioritizer()) && e.IsInterested(c.pod) }
	switch {
	case c.obstacle != "":
		return c.obstacle
	case c.nodes.Len() == 0:
		return noFit
	case c.pod.Status.NominatedNodeName != "":
		return isNominated
	case c.pod.Spec.NodeName != "" || hasResourceStatus(c.pod):
		return namesNodes
	case slices.ContainsFunc(c.framework.Extenders(), asksExtender):
		return hasExtender
	case klog.FromContext(c.ctx).V(5).Enabled():
		return logsEachNode
	}
	begun := upstream.Begin(c.ctx, c.framework, c.state, c.pod)
	c.framework = begun
	switch {
	case !begun.Status.IsSuccess():
		return noFit
	case !begun.Narrowed.AllNodes():
		return namesNodes
	case upstream.AsksDeviceClass(c.framework, c.pod):
		return names.DynamicResources
	}
	if name := c.filterOf(c.state, unknownFilter); name != "" {
		return reason(name)
	}
	if c.hasVolumes = c.filtersBy(c.state, ByVolumes); c.hasVolumes && !c.mayDeferVolumes() {
		return hasVolumes
	}
	return taken
}

// updateTable runs PreScore and makes the shape's table true, if that is worth the cost.
func (c *cycle) updateTable() reason {
	id, sample := shapeOf(c.pod), upstream.SampleSize(c.framework, c.nodes.Len())
	c.shape = c.shapes.recordOf(id)
	if c.hasVolumes && c.shape.volumePause > 0 {
		c.shape.volumePause--
		return hasVolumes
	}
	if c.shape.earn(c.nodes, sample); c.shape.failed {
		return noFit
	}
	var now Stamp
	if c.limiter != nil {
		now = c.limiter.Stamp()
	}
	c.table = c.shapes.tableOf(id)
	stale := c.table.stale(c.nodes, now)
	if !c.shape.affords(stale.Len(), sample) {
		return rareShape
	}
	if !c.framework.RunPreScorePlugins(c.ctx, c.state, c.pod, c.nodes.Infos()).IsSuccess() {
		return pluginError
	}
	if name := c.unknownScoreOf(c.state); name != "" {
		return reason(name)
	}
	c.shape.spend(stale.Len(), sample)
	rows, err := c.rowsOf(stale)
	if err != nil {
		return pluginError
	}
	c.table.fill(c.nodes, now, stale, rows, c.scores)
	c.shapes.keep(id, c.table, c.nodes.Len())
	return taken
}

// feasible returns the nodes that pass all filters but the tiers. The caller must not change the Set.
func (c *cycle) feasible() (nodeset.Set, reason) {
	feasible := c.table.fits
	if c.filtersBy(c.state, Spread) {
		feasible = skew.PlanOf(c.state).Allowed(feasible)
	}
	if feasible.Empty() {
		return nil, noFit
	}
	nominations := c.nominated.Ahead(c.pod, c.nodes.Infos())
	if len(nominations) == 0 {
		return feasible, taken
	}

	// A nomination does not change a NodeInfo, so no row knows of it.
	awaited := nodeset.None(c.nodes.Len())
	for _, n := range nominations {
		if position, ok := c.nodes.Position(n.Node); ok {
			awaited.Put(position, feasible.Has(position))
		}
	}
	// Each such node is cloned and filtered twice, and upstream's search would meet only some of them.
	if 2*awaited.Len() > upstream.SampleSize(c.framework, c.nodes.Len()) {
		return nil, manyNominations
	}
	feasible, hardOnly := feasible.Clone(), preference.HardOnly(c.state)
	for position := range awaited.Positions() {
		feasible.Put(position, c.framework.RunFilterPluginsWithNominatedPods(c.ctx, hardOnly, c.pod, c.nodes.Infos()[position]).IsSuccess())
	}
	if feasible.Empty() {
		return nil, noFit
	}
	return feasible, taken
}

// logLimit shows the Limiter one of the nodes that it refused, which it logs at verbosity 3.
func (c *cycle) logLimit() {
	if klog.FromContext(c.ctx).V(3).Enabled() && !c.table.limited.Empty() {
		c.limiter.Filter(c.ctx, c.state, c.pod, c.nodes.Infos()[c.table.limited.Nth(0)])
	}
}
