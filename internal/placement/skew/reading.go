package skew

import "slices"

// Reading is one of a pod's constraints as a scheduling cycle has counted it.
type Reading struct {
	TopologyKey         string
	MaxSkew, MinDomains int
	Hard                bool
	// Domains are those that count, by the value of TopologyKey.
	Domains map[string]DomainReading
	// TooFewDomains is set if MinDomains is not met, so that skew is measured from zero.
	TooFewDomains bool
}

// DomainReading is one domain of a Reading.
type DomainReading struct {
	// Pods are the matching pods in the domain, and Nominated those that wait for room there.
	Pods, Nominated int
	// Skew is what MaxSkew is compared with if the pod goes to the domain.
	Skew int
	// Awaited is empty if the domain has a node that the pod may use. Otherwise it says why the
	// domain counts all the same, and until when.
	Awaited string
}

// Readings returns the constraints by which nodes are refused: the hard ones, and then the enforced
// soft ones. A nil Plan has none.
func (p *Plan) Readings() []Reading {
	if p == nil {
		return nil
	}
	var readings []Reading
	for _, t := range slices.Concat(p.hard, p.preferred[:p.promised]) {
		readings = append(readings, p.reading(&t))
	}
	return readings
}

func (p *Plan) reading(t *term) Reading {
	m := t.counts.domainMap
	r := Reading{
		TopologyKey: t.key, MaxSkew: int(t.maxSkew), MinDomains: int(t.minDomains), Hard: t.hard,
		Domains:       make(map[string]DomainReading, m.countedDomains),
		TooFewDomains: m.countedDomains+m.downDomains < t.minDomains,
	}
	for _, node := range p.index.nodes {
		if m.nodeEligibility[node.position] < m.counted {
			continue
		}
		domain := m.domainOf[node.position]
		skew := t.skew(t.expected, domain)
		if t.hard {
			skew = max(skew, t.skew(t.bound, domain))
		}
		pods := t.pods(t.bound, domain)
		r.Domains[node.node.Labels[t.key]] = DomainReading{
			Pods: int(pods), Nominated: int(t.pods(t.expected, domain) - pods), Skew: int(skew),
			Awaited: p.waits.describe(m, domain),
		}
	}
	return r
}
