package fastpath

import (
	"cmp"
	"slices"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
)

// parallelAbove is the number of rows up to which starting the workers would cost more than it saves.
const parallelAbove = 32

// row is what the plugins say of one node. It has scores only if the node fits.
type row struct {
	fits, limited bool
	verdict       Verdict
	scores        []fwk.PluginScore
}

// rowsOf puts those nodes to the real plugins, and returns their rows in the order of the Set.
func (c *cycle) rowsOf(nodes nodeset.Set) ([]row, error) {
	state, enforces := c.byShapeOnly(c.state), c.filtersBy(c.state, Limits)
	positions := slices.Collect(nodes.Positions())
	rows, errs := make([]row, len(positions)), make([]error, len(positions))
	ask := func(i int) { rows[i], errs[i] = c.rowOf(state, c.nodes.Infos()[positions[i]], enforces) }
	if len(rows) > parallelAbove {
		c.framework.Parallelizer().Until(c.ctx, len(rows), ask, metrics.Filter)
	} else {
		for i := range rows {
			ask(i)
		}
	}
	// The workers leave rows out once the context has ended.
	return rows, cmp.Or(c.ctx.Err(), cmp.Or(errs...))
}

// rowOf takes the Limiter's refusal as final only if the profile enforces it.
func (c *cycle) rowOf(state fwk.CycleState, node fwk.NodeInfo, enforces bool) (r row, err error) {
	status := c.framework.RunFilterPlugins(c.ctx, state, c.pod, node)
	if status.IsRejected() {
		return r, nil
	}
	if !status.IsSuccess() {
		return r, status.AsError()
	}
	if c.limiter != nil {
		r.verdict = c.limiter.Judge(state, node)
	}
	if r.limited = enforces && r.verdict.Refused; r.limited {
		return r, nil
	}
	r.fits = true
	r.scores, status = c.framework.RunRawScorePlugins(c.ctx, state, c.pod, node)
	return r, status.AsError()
}
