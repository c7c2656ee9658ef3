package skew

import (
	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
)

// TierName names the Preferences ForSoftSkew and ForRollout in the order of preference.
const TierName = "a soft maxSkew"

// Purpose is what a Preference is for.
type Purpose int

const (
	// ForSoftSkew is one of the pod's soft constraints.
	ForSoftSkew Purpose = iota
	// ForRollout is a constraint over the pods that will stay, or a soft one over all that are there.
	ForRollout
	// ForAbsentees is a hard constraint that also counts a StatefulSet's absent replicas.
	ForAbsentees
	// ForOrdinals is a constraint over a StatefulSet's first ordinals.
	ForOrdinals
	// ForTheRest avoids a dead end for the replicas that are yet to come.
	ForTheRest
	// ForNoAccelerator keeps the next three from sending a pod to a node with a GPU.
	ForNoAccelerator
	// ForNewNode keeps a revision's first replicas on different nodes.
	ForNewNode
	// ForNewZone gives them a second zone.
	ForNewZone
	// ForFewest sends a replica to a node with the fewest of its revision.
	ForFewest
)

// Preference is a rule that the pod should keep if any feasible node allows it.
type Preference struct {
	Purpose     Purpose
	TopologyKey string
	// Excess of a constraint counts the nominated pods too. A later Shift does not change it.
	Excess func(*v1.Node) int
	// Split, if set, groups a Set of the Request's nodes by Excess, without asking about each.
	Split func(nodeset.Set) nodeset.Groups
}

// Preferences returns the constraints, the most important first, and then the rest.
func (p *Plan) Preferences() []Preference {
	preferences := make([]Preference, len(p.preferred), len(p.preferred)+len(p.forSiblings))
	for i := range p.preferred {
		t := &p.preferred[i]
		preferences[i] = p.preference(t.purpose, t.key, t.excess, t.splitByExcess)
	}
	return append(preferences, p.forSiblings...)
}

func (p *Plan) preference(purpose Purpose, key string, excess func(*nodeEntry) int, split func(nodeset.Set) nodeset.Groups) Preference {
	ix := p.index
	return Preference{Purpose: purpose, TopologyKey: key, Split: split, Excess: func(node *v1.Node) int {
		if entry := ix.find(node); entry != nil {
			return excess(entry)
		}
		return outside
	}}
}

// prefer adds a Preference that is no constraint.
func (p *Plan) prefer(purpose Purpose, key string, excess func(*nodeEntry) int, split func(nodeset.Set) nodeset.Groups) {
	p.forSiblings = append(p.forSiblings, p.preference(purpose, key, excess, split))
}
