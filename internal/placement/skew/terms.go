package skew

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
	counts *podCounts
	// self is 1 if the pod being scheduled would count toward its own constraint.
	self int32
	// bound counts the pods on the nodes. expected also counts those nominated to them.
	bound, expected view
	// purpose is that of the Preference that the term makes, if any.
	purpose Purpose
}

// view is a podCounts with changes of its own, which never reach the index.
type view struct {
	// shifts is shared between clones of the state, so it is replaced and never changed.
	shifts counter[domainID]
	// globalMinimum is the count of the emptiest domain, or 0 with fewer domains than minDomains.
	globalMinimum int32
}

// outside is the excess of a node that is in none of a soft constraint's domains. Such a node is
// the last resort, as it is in upstream's score.
const outside = math.MaxInt32

func newTerm(c constraint, r rollout, pod *v1.Pod, ix *index, m *domainMap) term {
	t := term{constraint: c, counts: ix.countsOf(group{namespace: pod.Namespace, selector: c.selector, rollout: r}, m)}
	if c.selector.Matches(labels.Set(pod.Labels)) {
		t.self = 1
	}
	t.bound = t.view(nil)
	t.expected = t.bound
	return t
}

func (t *term) view(shifts counter[domainID]) view {
	if m := t.counts.domainMap; m.countedDomains+m.downDomains < t.minDomains {
		return view{shifts: shifts}
	}
	return view{shifts: shifts, globalMinimum: t.counts.least(shifts)}
}

// expect counts nominated pods in the domains of their nodes.
func (t *term) expect(nominated []Nomination, ix *index) {
	shifts := counter[domainID]{}
	maps.Copy(shifts, t.bound.shifts)
	for _, n := range nominated {
		if domain, ok := t.counts.domainMap.countedIn(ix.byName[n.Node]); ok && t.counts.group.matches(n.Pod) {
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
		domain, ok := terms[i].counts.domainMap.countedIn(node)
		if !ok || !terms[i].counts.group.matches(pod) {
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
	return t.counts.pods[domain] + v.shifts[domain]
}

// skew is how far the domain would stand above the global minimum with the pod in it.
func (t *term) skew(v view, domain domainID) int32 {
	return t.pods(v, domain) + t.self - v.globalMinimum
}

// holds reports whether a hard term allows the pod in the domain. A nominated pod may or may not
// arrive, so maxSkew has to hold either way, unless nomineesArrived says that all will.
func (t *term) holds(domain domainID, nomineesArrived bool) bool {
	if nomineesArrived {
		return t.skew(t.expected, domain) <= t.maxSkew
	}
	if t.skew(t.bound, domain) > t.maxSkew {
		return false
	}
	return len(t.expected.shifts) == 0 || t.skew(t.expected, domain) <= t.maxSkew
}

// excess is the number of pods by which the pod, on the node, would pass maxSkew.
func (t *term) excess(node *nodeEntry) int {
	m := t.counts.domainMap
	if m.countedDomains == 0 {
		return 0
	}
	if m.nodeEligibility[node.position] != usable {
		return outside
	}
	return t.excessIn(m.domainOf[node.position])
}

func (t *term) excessIn(domain domainID) int {
	return int(max(0, t.skew(t.expected, domain)-t.maxSkew))
}

// domainMapFor follows Kubernetes in leaving out a node that lacks the key of another constraint of
// the same kind. If that leaves a soft constraint no domain, as with spread by zone and host in a
// cluster without zones, the constraint is taken on its own.
func domainMapFor(ix *index, requirements *nodeRequirements, c constraint, all []constraint) *domainMap {
	alone := domainRule{key: c.key, honorAffinity: c.honorAffinity, taints: c.taints, awaited: c.awaited, requirements: requirements}
	together := alone
	for _, other := range all {
		if !c.system && other.hard == c.hard && other.key != c.key {
			together.requiredKeys = append(together.requiredKeys, other.key)
		}
	}
	m := ix.domainMap(together)
	if m.countedDomains == 0 && !c.hard {
		return ix.domainMap(alone)
	}
	return m
}
