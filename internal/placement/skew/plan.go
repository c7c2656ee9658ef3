package skew

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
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
	// List, if set, has the same nodes and takes their place. Only those that have changed are then read.
	List *nodeset.List
	Now  time.Time
	// Enforce makes the soft constraints Preferences. Otherwise they are only a score.
	Enforce bool
	// Recount counts every pod afresh, for a snapshot whose pods changed although its generations did not.
	Recount bool
	// Siblings can add Preferences, whatever Enforce says.
	Siblings Siblings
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
	// are the pod's soft constraints, in its order. The rest are a hard constraint over the pods that
	// will stay, the constraints over a StatefulSet's ordinals, and a soft one over the pods of all revisions.
	preferred []term
	promised  int
	// unshifted is preferred as it was before any Shift, and so as the cycle's Preferences have it.
	unshifted []term
	// forSiblings are the Preferences that are no constraints.
	forSiblings []Preference
	siblingWait SiblingWait
	// scored terms make the score. If tieBreak is set, they are the pod's hard constraints, since it
	// has no others, and the score only breaks ties.
	scored   []term
	tieBreak bool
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

// Plan counts a pod's constraints and siblings.
func (pl *Planner) Plan(logger klog.Logger, r Request) *Plan {
	if len(r.Constraints) == 0 && !r.Siblings.needIndex(r.Pod) {
		return &Plan{}
	}
	if pl.index == nil {
		pl.index = newIndex()
	}
	p := &Plan{index: pl.index, nodes: r.Nodes, requirements: newNodeRequirements(logger, r.Pod, pl.Features, r.Now)}
	if r.Recount {
		p.index = newIndex()
	}
	if r.List == nil {
		p.index.sync(r.Nodes)
	} else {
		p.nodes = r.List.Infos()
		p.index.follow(r.List)
	}

	storage, rolling := pl.Volumes.of(r.Pod, r.Constraints), pl.Rollouts.of(r.Pod, r.Constraints)
	p.waits = pl.waitsOf(r.Pod, storage.choosesForGood)
	set := p.ordinalsOf(r)
	var lists termLists
	for _, c := range r.Constraints {
		if storage.confines(&c, p.index.nodes) {
			continue
		}
		if c.heedsOutages() {
			c.awaited = p.waits.awaited(r.Now)
		}
		m := domainMapFor(p.index, p.requirements, c, r.Constraints)
		asWritten := newTerm(c, rollout{}, r.Pod, p.index, m)
		switch {
		case c.perRevision:
			lists.add(asWritten, newTerm(c, rolling, r.Pod, p.index, m))
		case set != nil && asWritten.self == 1 && (c.hard || r.Enforce):
			lists.addOrdinals(asWritten, set, p.index.nodes)
		default:
			lists.add(asWritten, asWritten)
		}
	}
	p.hard, p.scored = lists.hard, lists.soft
	if r.Enforce {
		p.preferred, p.promised = slices.Concat(lists.soft, lists.hardOverStaying, lists.overOrdinals, lists.softOverAll), len(lists.soft)
	} else {
		p.preferred, p.scored = lists.overOrdinals, append(p.scored, lists.hardOverStaying...)
	}
	p.unshifted = p.preferred
	if len(p.scored) == 0 && !pl.Packing {
		p.scored, p.tieBreak = lists.final, true
	}
	p.awaitSiblings(r, lists.final)
	if p.siblingWait.Until.IsZero() {
		p.avoidDeadEnds(r.Siblings, lists.final)
		p.spreadReplicas(r.Siblings, pl.Volumes)
	}
	return p
}

// termLists sorts a pod's terms by their use. Each list is in the order of the pod's constraints.
type termLists struct {
	// hard has the hard constraints as written, and final the same over the pods that will be there in the end.
	hard, final []term
	// soft has the soft constraints over the pods that will be there in the end.
	soft []term
	// These have only the terms that differ from those above.
	hardOverStaying, overOrdinals, softOverAll []term
}

// add takes a constraint as written, and without the pods that a rollout replaces.
func (l *termLists) add(asWritten, staying term) {
	someLeave := staying.counts.total < asWritten.counts.total
	if !asWritten.hard {
		l.soft = append(l.soft, staying)
		if someLeave {
			asWritten.purpose = ForRollout
			l.softOverAll = append(l.softOverAll, asWritten)
		}
		return
	}
	l.hard, l.final = append(l.hard, asWritten), append(l.final, staying)
	if someLeave {
		staying.purpose = ForRollout
		l.hardOverStaying = append(l.hardOverStaying, staying)
	}
}

// addOrdinals takes a constraint of a StatefulSet's pod.
func (l *termLists) addOrdinals(asWritten term, set *ordinals, nodes []*nodeEntry) {
	homes := set.homes(&asWritten, nodes)
	whole := withAbsent(asWritten, homes)
	if asWritten.hard {
		l.hard, l.final = append(l.hard, asWritten), append(l.final, withAbsent(asWritten, set.returning(homes)))
		if len(homes) > 0 {
			whole.purpose = ForAbsentees
			l.overOrdinals = append(l.overOrdinals, whole)
		}
	} else {
		l.soft = append(l.soft, whole)
	}
	if prefix, differs := set.prefix(whole, homes); differs {
		l.overOrdinals = append(l.overOrdinals, prefix)
	}
}

// Constrained reports whether there is a Plan, and its pod has a constraint, its own or a default, or
// has to mind its siblings.
func (p *Plan) Constrained() bool { return p != nil && p.index != nil }

// Filters reports whether the Plan has hard constraints or Preferences.
func (p *Plan) Filters() bool { return len(p.hard)+len(p.preferred)+len(p.forSiblings) > 0 }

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

// The Verdicts. Preferred is Allowed for a node that meets the soft constraints, if those are the only Preferences.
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
	if len(p.unshifted) > p.promised || len(p.forSiblings) > 0 {
		return Allowed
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
