package fastpath

import (
	"errors"

	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	"evenkeel.dev/evenkeel/internal/placement/skew"
)

// best returns the candidates with the highest total score. The table has the sum of most scores. The others
// depend on the pod's images or on which nodes are candidates, and take few values, so they come as Groups.
func (c *cycle) best(candidates nodeset.Set) (nodeset.Set, error) {
	bonuses := nodeset.Groups{0: candidates}
	for name, s := range c.scores {
		if c.state.GetSkipScorePlugins().Has(name) {
			continue
		}
		var scores nodeset.Groups
		var err error
		switch s.role {
		case Normalized:
			scores, err = c.normalized(s.normalizer, c.table.raw[name], candidates)
		case ByImages:
			scores, err = c.imageScores(candidates)
		case BySpread:
			scores, err = c.spreadScores(candidates)
		}
		if err != nil {
			return nil, err
		}
		// A score that all candidates share decides nothing.
		if len(scores) > 1 {
			bonuses = bonuses.Plus(scores, s.weight)
		}
	}
	return c.table.sums.Best(bonuses), nil
}

// normalized has the plugin normalize one of each raw score that some candidate has.
func (c *cycle) normalized(normalizer fwk.ScoreExtensions, raw nodeset.Groups, candidates nodeset.Set) (nodeset.Groups, error) {
	var scores fwk.NodeScoreList
	var holders []nodeset.Set
	for score, nodes := range raw {
		if nodes.Meets(candidates) {
			scores, holders = append(scores, fwk.NodeScore{Score: int64(score)}), append(holders, nodes)
		}
	}
	if len(scores) < 2 {
		return nil, nil
	}
	if status := normalizer.NormalizeScore(c.ctx, c.state, c.pod, scores); !status.IsSuccess() {
		return nil, status.AsError()
	}
	groups := nodeset.Groups{}
	for i, nodes := range holders {
		groups.Add(int(scores[i].Score), nodes.And(candidates))
	}
	return groups, nil
}

func (c *cycle) spreadScores(candidates nodeset.Set) (nodeset.Groups, error) {
	plan := skew.PlanOf(c.state)
	if !plan.Constrained() {
		return nil, errNoPlan
	}
	return plan.SplitByScore(candidates), nil
}

// errNoPlan is for a profile that scores spread without PreScore. The plugin says so on upstream's path.
var errNoPlan = errors.New("the cycle has no spread plan")
