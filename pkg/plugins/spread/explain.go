package spread

import (
	"slices"

	fwk "k8s.io/kube-scheduler/framework"
)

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

// Readings returns the constraints by which Filter refuses nodes in this cycle: the hard ones, and
// then the enforced soft ones. They are good until the plugin's next PreFilter.
func Readings(cs fwk.CycleState) []Reading {
	s := stateOf(cs)
	if s == nil || s.cycle == nil {
		return nil
	}
	var readings []Reading
	for _, t := range slices.Concat(s.hard, s.tiers[:s.promised]) {
		readings = append(readings, t.reading(s.cycle))
	}
	return readings
}

func (t *term) reading(c *cycle) Reading {
	l := t.tally.layout
	r := Reading{
		TopologyKey: t.key, MaxSkew: int(t.maxSkew), MinDomains: int(t.minDomains), Hard: t.hard,
		Domains:       make(map[string]DomainReading, l.countedDomains),
		TooFewDomains: l.countedDomains+l.downDomains < t.minDomains,
	}
	for _, node := range c.index.nodes {
		if l.nodeStanding[node.position] < l.counted {
			continue
		}
		domain := l.domainOf[node.position]
		skew := t.skew(t.expected, domain)
		if t.hard {
			skew = max(skew, t.skew(t.bound, domain))
		}
		pods := t.pods(t.bound, domain)
		r.Domains[node.node.Labels[t.key]] = DomainReading{
			Pods: int(pods), Nominated: int(t.pods(t.expected, domain) - pods), Skew: int(skew),
			Awaited: c.waits.describe(l.domainStanding[domain]),
		}
	}
	return r
}
