package offline

import "evenkeel.dev/evenkeel/pkg/plugins/spread"

// Disagreement says why an autoscaler sees room for a pod that fits nowhere, if the cause is how it
// counts a hard spread constraint. It is nil otherwise, and in a profile without TaintAwareSpread.
func (c *Cycle) Disagreement() (*spread.Disagreement, error) {
	plugin, ok := c.profile.plugins[spread.Name].(*spread.Plugin)
	if !ok || len(c.PreFilter) > 0 {
		return nil, nil
	}
	return plugin.Disagreement(c.ctx, c.State, c.Pod)
}
