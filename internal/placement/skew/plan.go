package skew

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

// Planner makes the Plans of one profile. Only the scheduling goroutine may call Plan.
type Planner struct {
	Resolver
	Rollouts Rollouts
	Volumes  Volumes
	// OutageWait, ClaimWait and Packing are the plugin args of those names.
	OutageWait, ClaimWait time.Duration
	Packing               bool

	index *index
}

// Request is what a Plan is made for.
type Request struct {
	Pod         *v1.Pod
	Constraints Constraints
	// Nodes are all of the snapshot's.
	Nodes []fwk.NodeInfo
	Now   time.Time
	// Enforce makes the soft constraints Preferences. Otherwise they are only a score.
	Enforce bool
	// Recount counts every pod afresh, for a snapshot whose pods changed although its generations did not.
	Recount bool
}

// Plan is a pod's constraints, counted on one snapshot. It is good until the Planner's next Plan.
// The zero value is that of a pod without constraints.
//
// It is also the plugin's CycleState. A clone shares everything until Shift replaces the terms that
// it changes.
type Plan struct {
	index        *index
	nodes        []fwk.NodeInfo
	requirements *nodeRequirements
	waits        waits
	// nominated are the pods that the terms already expect.
	nominated sets.Set[types.UID]

	// hard terms filter.
	hard []term
	// preferred terms rank the nodes by their excess under each in turn. The first promised of them
	// are the pod's soft constraints, in its order. The rest come from perRevision: a hard constraint
	// over the pods that will stay, then a soft one over all.
	preferred []term
	promised  int
	// unshifted is preferred as it was before any Shift, and so as the cycle's Preferences have it.
	unshifted []term
	// scored terms make the score. If tieBreak is set, they are the pod's hard constraints, since it
	// has no others, and the score only breaks ties.
	scored   []term
	tieBreak bool
	// wasScored is set once Score has run.
	wasScored bool
}

const stateKey fwk.StateKey = "TaintAwareSpread"

// PlanOf returns the cycle's Plan, or nil if none has been stored.
func PlanOf(state fwk.CycleState) *Plan {
	data, _ := state.Read(stateKey) // The only error is that there is none.
	p, _ := data.(*Plan)
	return p
}

// Store makes p the cycle's Plan.
func (p *Plan) Store(state fwk.CycleState) { state.Write(stateKey, p) }

// Clone implements fwk.StateData.
func (p *Plan) Clone() fwk.StateData { return new(*p) }

// Plan counts a pod's constraints.
func (pl *Planner) Plan(logger klog.Logger, r Request) *Plan {
	if len(r.Constraints) == 0 {
		return &Plan{}
	}
	if pl.index == nil {
		pl.index = newIndex()
	}
	p := &Plan{index: pl.index, nodes: r.Nodes, requirements: newNodeRequirements(logger, r.Pod, pl.Features, r.Now)}
	if r.Recount {
		p.index = newIndex()
	}
	p.index.sync(r.Nodes)

	storage, rolling := pl.Volumes.of(r.Pod, r.Constraints), pl.Rollouts.of(r.Pod, r.Constraints)
	p.waits = pl.waitsOf(r.Pod, storage.choosesForGood)
	var hardOverStaying, softOverAll, all []term
	for _, c := range r.Constraints {
		if storage.confines(&c, p.index.nodes) {
			continue
		}
		if c.heedsOutages() {
			c.awaited = p.waits.awaited(r.Now)
		}
		m := domainMapFor(p.index, p.requirements, c, r.Constraints)
		asWritten := newTerm(c, rollout{}, r.Pod, p.index, m)
		staying := asWritten
		if c.perRevision {
			staying = newTerm(c, rolling, r.Pod, p.index, m)
		}
		all = append(all, staying)
		someLeave := staying.counts.total < asWritten.counts.total
		switch {
		case c.hard:
			p.hard = append(p.hard, asWritten)
			if someLeave {
				hardOverStaying = append(hardOverStaying, staying)
			}
		case someLeave:
			softOverAll = append(softOverAll, asWritten)
			fallthrough
		default:
			p.scored = append(p.scored, staying)
		}
	}
	if r.Enforce {
		p.preferred, p.promised = slices.Concat(p.scored, hardOverStaying, softOverAll), len(p.scored)
		p.unshifted = p.preferred
	} else {
		p.scored = append(p.scored, hardOverStaying...)
	}
	if len(p.scored) == 0 && !pl.Packing {
		p.scored, p.tieBreak = all, true
	}
	return p
}

// Constrained reports whether there is a Plan, and its pod has a constraint, its own or a default.
func (p *Plan) Constrained() bool { return p != nil && p.index != nil }

// Filters reports whether the Plan has hard constraints or Preferences.
func (p *Plan) Filters() bool { return len(p.hard)+len(p.preferred) > 0 }

// Nomination is a pod that waits for room on a node of the snapshot.
type Nomination struct {
	Pod  *v1.Pod
	Node string
}

// Expect counts nominated pods in the whole domain of their nodes. Call it once, before any other use.
func (p *Plan) Expect(nominated []Nomination) {
	if len(nominated) == 0 {
		return
	}
	p.nominated = sets.New[types.UID]()
	for _, n := range nominated {
		p.nominated.Insert(n.Pod.UID)
	}
	for _, terms := range [][]term{p.hard, p.preferred, p.scored} {
		for i := range terms {
			terms[i].expect(nominated, p.index)
		}
	}
}

// Shift counts a pod that a dry run puts on a node (+1) or takes off it (-1).
func (p *Plan) Shift(pod *v1.Pod, node *v1.Node, delta int32) {
	if entry := p.index.find(node); entry != nil && !p.nominated.Has(pod.UID) {
		p.hard = shifted(p.hard, pod, entry, delta)
		p.preferred = shifted(p.preferred, pod, entry, delta)
	}
}

// Verdict is what the constraints say of a node.
type Verdict int

// The Verdicts. Preferred is Allowed for a node that also meets all Preferences.
const (
	Preferred Verdict = iota
	Allowed
	OverMaxSkew
	MissingTopologyKey
	NotInSnapshot
)

// Check applies the hard constraints. They have to hold both with and without the nominated pods,
// unless nomineesArrived says that those will all come.
func (p *Plan) Check(node *v1.Node, nomineesArrived bool) Verdict {
	entry := p.index.find(node)
	if entry == nil {
		return NotInSnapshot
	}
	for i := range p.hard {
		t := &p.hard[i]
		switch domain := t.counts.domainMap.domainOf[entry.position]; {
		case domain == noDomain:
			return MissingTopologyKey
		case !t.holds(domain, nomineesArrived):
			return OverMaxSkew
		}
	}
	for i := range p.unshifted {
		if p.unshifted[i].excess(entry) > 0 {
			return Allowed
		}
	}
	return Preferred
}

// ExpectsNominees reports whether Check's nomineesArrived can make a difference.
func (p *Plan) ExpectsNominees() bool { return len(p.nominated) > 0 }

// TierName names a Preference in the order of preference.
const TierName = "a soft maxSkew"

// Preference is a maxSkew that the pod should keep if any feasible node allows it.
type Preference struct {
	TopologyKey string
	// Promised is true for the pod's soft constraints, and false for those that only even out a rollout.
	Promised bool
	// Excess counts the nominated pods too. A later Shift does not change it.
	Excess func(*v1.Node) int
}

// Preferences returns the most important first.
func (p *Plan) Preferences() []Preference {
	preferences, ix := make([]Preference, len(p.preferred)), p.index
	for i := range p.preferred {
		t := &p.preferred[i]
		preferences[i] = Preference{TopologyKey: t.key, Promised: i < p.promised, Excess: func(node *v1.Node) int {
			if entry := ix.find(node); entry != nil {
				return t.excess(entry)
			}
			return outside
		}}
	}
	return preferences
}
