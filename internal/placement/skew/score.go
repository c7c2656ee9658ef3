package skew

import (
	"math"

	fwk "k8s.io/kube-scheduler/framework"
)

// unscored is the crowding of a node that lacks a topology key. It scores zero.
const unscored = -1

// Scores reports whether the pod has anything to score by.
func (p *Plan) Scores() bool { return len(p.scored) > 0 }

// Score scores the least crowded of the named nodes highest. The scale is upstream's, so that a
// weight chosen for PodTopologySpread weighs the same here.
func (p *Plan) Score(scores fwk.NodeScoreList) {
	nodes := make([]*nodeEntry, len(scores))
	for i := range scores {
		if node := p.index.byName[scores[i].Name]; node != nil && inEveryTopology(p.scored, node) {
			nodes[i] = node
		}
	}
	crowding := make([]float64, len(scores))
	for i := range p.scored {
		p.scored[i].addCrowding(nodes, crowding)
	}

	for i, node := range nodes {
		scores[i].Score = unscored
		if node != nil {
			scores[i].Score = int64(math.Round(crowding[i]))
		}
	}
	p.normalize(scores)
}

// normalize turns crowdings into scores.
func (p *Plan) normalize(scores fwk.NodeScoreList) {
	least, most := int64(math.MaxInt64), int64(0)
	for _, s := range scores {
		if s.Score != unscored {
			least, most = min(least, s.Score), max(most, s.Score)
		}
	}
	for i := range scores {
		switch {
		case scores[i].Score == unscored:
			scores[i].Score = 0
		case p.tieBreak:
			// Among otherwise equal nodes, the emptiest domain keeps the workload off its maxSkew. Every
			// domain then stays open to the next pod.
			scores[i].Score = 1 - min(1, scores[i].Score-least)
		case most == 0:
			scores[i].Score = fwk.MaxScore
		default:
			scores[i].Score = fwk.MaxScore * (most + least - scores[i].Score) / most
		}
	}
}

// scoresOnlyLabelled lets the system defaults spread by host where nodes have no zone, and overlooks
// a key that no node has.
func (t *term) scoresOnlyLabelled() bool { return !t.system && t.counts.domainMap.countedDomains > 0 }

func inEveryTopology(terms []term, node *nodeEntry) bool {
	for i := range terms {
		if terms[i].scoresOnlyLabelled() && terms[i].counts.domainMap.domainOf[node.position] == noDomain {
			return false
		}
	}
	return true
}

// podWeight is greater where the candidates span more domains, so that hosts are not drowned out by zones.
func podWeight(spanned int) float64 { return math.Log(float64(spanned + 2)) }

// crowding is a node's share under this term. A large maxSkew waters differences down.
func (t *term) crowding(weight float64, pods int32) float64 {
	return weight*float64(pods) + float64(t.maxSkew-1)
}

// addCrowding adds each node's share under this term.
func (t *term) addCrowding(nodes []*nodeEntry, crowding []float64) {
	m := t.counts.domainMap
	// The last entry stands for noDomain, which upstream counts as one more domain.
	seen, spanned := make([]bool, len(m.domainEligibility)+1), 0
	for _, node := range nodes {
		if node == nil {
			continue
		}
		i := int(m.domainOf[node.position])
		if i == int(noDomain) {
			i = len(seen) - 1
		}
		if !seen[i] {
			seen[i] = true
			spanned++
		}
	}
	weight := podWeight(spanned)
	for i, node := range nodes {
		if node != nil && m.domainOf[node.position] != noDomain {
			crowding[i] += t.crowding(weight, t.pods(t.expected, m.domainOf[node.position]))
		}
	}
}
