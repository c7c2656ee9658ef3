package spread

import (
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// term is one constraint, measured over one group of pods.
type term struct {
	constraint
	tally *tally
	// self is 1 if the pod being scheduled would count toward its own constraint.
	self int32
	// bound counts the pods on the nodes. expected also counts those nominated to them.
	bound, expected view
}

// view is a tally with changes of its own, which never reach the index.
type view struct {
	// shifts is shared between clones of the state, so it is replaced and never changed.
	shifts counter[domainID]
	// floor is what Kubernetes calls the global minimum.
	floor int32
}

// outside is the excess of a node that is in none of a soft constraint's domains. Such a node is
// the last resort, as it is in upstream's score.
const outside = math.MaxInt32

func newTerm(c constraint, r rollout, pod *v1.Pod, ix *index, l *layout) term {
	t := term{constraint: c, tally: ix.tally(group{namespace: pod.Namespace, selector: c.selector, rollout: r}, l)}
	if c.selector.Matches(labels.Set(pod.Labels)) {
		t.self = 1
	}
	t.bound = t.view(nil)
	t.expected = t.bound
	return t
}

func (t *term) view(shifts counter[domainID]) view {
	if l := t.tally.layout; l.countedDomains+l.downDomains < t.minDomains {
		return view{shifts: shifts}
	}
	return view{shifts: shifts, floor: t.tally.least(shifts)}
}

// expect counts nominated pods in the domains of their nodes.
func (t *term) expect(nominated []nomination) {
	shifts := counter[domainID]{}
	for _, n := range nominated {
		if domain, ok := t.tally.layout.countedIn(n.node); ok && t.tally.group.counts(n.pod) {
			shifts.add(domain, 1)
		}
	}
	if len(shifts) > 0 {
		t.expected = t.view(shifts)
	}
}

// shifted returns the terms with a pod added to or removed from a node, and leaves terms as they are.
func shifted(terms []term, pod *v1.Pod, node *nodeEntry, delta int32) []term {
	copied := false
	for i := range terms {
		domain, ok := terms[i].tally.layout.countedIn(node)
		if !ok || !terms[i].tally.group.counts(pod) {
			continue
		}
		if !copied {
			terms, copied = slices.Clone(terms), true
		}
		t := &terms[i]
		for _, v := range []*view{&t.bound, &t.expected} {
			shifts := make(counter[domainID], len(v.shifts)+1)
			maps.Copy(shifts, v.shifts)
			shifts.add(domain, delta)
			*v = t.view(shifts)
		}
	}
	return terms
}

func (t *term) pods(v view, domain domainID) int32 {
	return t.tally.pods[domain] + v.shifts[domain]
}

// skew is how far the domain would stand above the floor with the pod in it.
func (t *term) skew(v view, domain domainID) int32 {
	return t.pods(v, domain) + t.self - v.floor
}

// holds reports whether a hard term allows the pod in the domain. A nominated pod may or may not
// arrive, so maxSkew has to hold either way.
func (t *term) holds(domain domainID) bool {
	if t.skew(t.bound, domain) > t.maxSkew {
		return false
	}
	return len(t.expected.shifts) == 0 || t.skew(t.expected, domain) <= t.maxSkew
}

// excess is the number of pods by which the pod, on the node, would pass maxSkew.
func (t *term) excess(node *nodeEntry) int {
	l := t.tally.layout
	if l.countedDomains == 0 {
		return 0
	}
	if l.nodeStanding[node.position] != usable {
		return outside
	}
	return int(max(0, t.skew(t.expected, l.domainOf[node.position])-t.maxSkew))
}

// excessAt appends the node's excess under each term.
func excessAt(into Excess, terms []term, node *nodeEntry) Excess {
	for i := range terms {
		into = append(into, terms[i].excess(node))
	}
	return into
}

// plan sorts a pod's terms by what each is for.
type plan struct {
	// hard terms filter.
	hard []term
	// tiers rank the nodes by their excess under each term in turn. The first promised of them
	// are the pod's soft constraints, in its order. The rest only break ties, and come from
	// perRevision: a hard constraint over the pods that will stay, then a soft one over all.
	tiers    []term
	promised int
	// scored terms make the score. For a pod with only hard constraints they are those, and the
	// score only breaks ties.
	scored   []term
	tieBreak bool
}

// newPlan measures the constraints. r is the pod's rollout, if that replaces other pods.
func newPlan(ix *index, pod *v1.Pod, reach *podReach, constraints []constraint, r rollout, enforce bool) plan {
	var p plan
	var hardOverStaying, softOverAll, all []term
	for _, c := range constraints {
		if c.confined {
			continue
		}
		l := layoutFor(ix, reach, c, constraints)
		asWritten := newTerm(c, rollout{}, pod, ix, l)
		staying := asWritten
		if c.perRevision {
			staying = newTerm(c, r, pod, ix, l)
		}
		all = append(all, staying)
		someLeave := staying.tally.total < asWritten.tally.total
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
	if enforce {
		p.tiers, p.promised = slices.Concat(p.scored, hardOverStaying, softOverAll), len(p.scored)
	} else {
		p.scored = append(p.scored, hardOverStaying...)
	}
	if len(p.scored) == 0 {
		p.scored, p.tieBreak = all, true
	}
	return p
}

// layoutFor follows Kubernetes in leaving out a node that lacks the key of another constraint of
// the same kind. If that leaves a soft constraint no domain, as with spread by zone and host in a
// cluster without zones, the constraint is taken on its own.
func layoutFor(ix *index, reach *podReach, c constraint, all []constraint) *layout {
	alone := domainRule{key: c.key, honorAffinity: c.honorAffinity, taints: c.taints, awaited: c.awaited, reach: reach}
	together := alone
	for _, other := range all {
		if !c.system && other.hard == c.hard && other.key != c.key {
			together.requiredKeys = append(together.requiredKeys, other.key)
		}
	}
	l := ix.layout(together)
	if l.countedDomains == 0 && !c.hard {
		return ix.layout(alone)
	}
	return l
}
