package spread

import (
	"context"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// PreScore skips scoring for a pod with nothing to score by.
func (pl *Plugin) PreScore(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	s := stateOf(cs)
	if s == nil {
		// The profile uses the plugin as a score only.
		nodes, err := pl.handle.SnapshotSharedLister().NodeInfos().List()
		if err != nil {
			return fwk.AsStatus(err)
		}
		constraints, err := pl.resolver.constraints(pod)
		if err != nil {
			return fwk.AsStatus(err)
		}
		if s, err = pl.newState(ctx, cs, pod, constraints, nodes); err != nil {
			return fwk.AsStatus(err)
		}
		cs.Write(stateKey, s)
	}
	if len(s.scored) == 0 {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score leaves the work to NormalizeScore. A batch keeps raw scores from one pod to the next and
// recomputes only the chosen node's, while a placement changes the score of its whole domain.
func (pl *Plugin) Score(context.Context, fwk.CycleState, *v1.Pod, fwk.NodeInfo) (int64, *fwk.Status) {
	return 0, nil
}

// ScoreExtensions implements fwk.ScorePlugin.
func (pl *Plugin) ScoreExtensions() fwk.ScoreExtensions { return pl }

// unscored is the crowding of a node that lacks a topology key. It scores zero.
const unscored = -1

// NormalizeScore scores the least crowded candidates highest. The scale is upstream's, so that a
// weight chosen for PodTopologySpread weighs the same here.
func (pl *Plugin) NormalizeScore(_ context.Context, cs fwk.CycleState, _ *v1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	s, status := requireState(cs)
	if status != nil {
		return status
	}
	// If a Service appeared since the batch began, its candidates were not scored by this plugin and
	// come without names. Scoring only the last chosen node would draw every pod to it.
	if slices.ContainsFunc(scores, func(score fwk.NodeScore) bool { return score.Name == "" }) {
		return nil
	}
	s.cycle.scored = true
	nodes := make([]*nodeEntry, len(scores))
	for i := range scores {
		if node := s.cycle.index.byName[scores[i].Name]; node != nil && inEveryTopology(s.scored, node) {
			nodes[i] = node
		}
	}
	crowding := make([]float64, len(scores))
	for i := range s.scored {
		s.scored[i].addCrowding(nodes, crowding)
	}

	least, most := int64(math.MaxInt64), int64(0)
	for i, node := range nodes {
		scores[i].Score = unscored
		if node != nil {
			scores[i].Score = int64(math.Round(crowding[i]))
			least, most = min(least, scores[i].Score), max(most, scores[i].Score)
		}
	}
	for i := range scores {
		switch {
		case scores[i].Score == unscored:
			scores[i].Score = 0
		case s.tieBreak:
			// Among otherwise equal nodes, the emptiest domain keeps the workload off its maxSkew. Every
			// domain then stays open to the next pod, and so a batch's hints pass Filter.
			scores[i].Score = 1 - min(1, scores[i].Score-least)
		case most == 0:
			scores[i].Score = fwk.MaxScore
		default:
			scores[i].Score = fwk.MaxScore * (most + least - scores[i].Score) / most
		}
	}
	return nil
}

// inEveryTopology lets the system defaults spread by host where nodes have no zone, and overlooks
// a key that no node has.
func inEveryTopology(terms []term, node *nodeEntry) bool {
	for i := range terms {
		l := terms[i].tally.layout
		if !terms[i].system && l.countedDomains > 0 && l.domainOf[node.position] == noDomain {
			return false
		}
	}
	return true
}

// addCrowding adds each node's share under this term. A pod weighs more where the candidates span
// more domains, so that hosts are not drowned out by zones; a large maxSkew waters differences down.
func (t *term) addCrowding(nodes []*nodeEntry, crowding []float64) {
	l := t.tally.layout
	// The last entry stands for noDomain, which upstream counts as one more domain.
	seen, spanned := make([]bool, len(l.domainStanding)+1), 0
	for _, node := range nodes {
		if node == nil {
			continue
		}
		i := int(l.domainOf[node.position])
		if i == int(noDomain) {
			i = len(seen) - 1
		}
		if !seen[i] {
			seen[i] = true
			spanned++
		}
	}
	weight := math.Log(float64(spanned + 2))
	for i, node := range nodes {
		if node != nil && l.domainOf[node.position] != noDomain {
			crowding[i] += weight*float64(t.pods(t.expected, l.domainOf[node.position])) + float64(t.maxSkew-1)
		}
	}
}
