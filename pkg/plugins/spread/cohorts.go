package spread

import (
	"iter"
	"maps"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// cohort is the pods that no group can tell apart: those with one namespace, controller and set
// of labels. The index holds cohorts and not pods, so it keeps no outdated pod object alive.
type cohort struct {
	id     cohortID
	labels labels.Set
	// deployment is the name of the Deployment behind the owner, if there is one.
	deployment string
	podsOnNode map[*nodeEntry]int32
}

type cohortID struct {
	namespace string
	owner     types.UID
	labels    string
}

func (c *cohort) includes(pod *v1.Pod) bool {
	return c.id.namespace == pod.Namespace && c.id.owner == ownerOf(pod) && maps.Equal(c.labels, pod.Labels)
}

func ownerOf(pod *v1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

// trait is a key by which cohorts and groups find each other: a label in a namespace, or only the
// namespace.
type trait struct {
	namespace  string
	key, value string
}

func (c *cohort) traits() iter.Seq[trait] {
	return func(yield func(trait) bool) {
		namespace := c.id.namespace
		if !yield(trait{namespace: namespace}) {
			return
		}
		for key, value := range c.labels {
			if !yield(trait{namespace: namespace, key: key, value: value}) {
				return
			}
		}
	}
}

// group is the pods that a tally counts: those of a selector, less those that a rollout replaces.
type group struct {
	namespace string
	selector  labels.Selector
	rollout   rollout
}

// rollout is a Deployment whose other ReplicaSets are making way for one. The zero value is none.
type rollout struct {
	deployment string
	current    types.UID
}

func (r rollout) replaces(deployment string, owner types.UID) bool {
	return deployment != "" && deployment == r.deployment && owner != r.current
}

// selects matches the labels of a pod in the group's namespace. An empty selector selects nothing,
// as upstream's plugin counts nothing for it.
func (g group) selects(podLabels labels.Set) bool {
	return !g.selector.Empty() && g.selector.Matches(podLabels)
}

// includes reports whether the group has the pods of a cohort in its namespace.
func (g group) includes(c *cohort) bool {
	return g.selects(c.labels) && !g.rollout.replaces(c.deployment, c.id.owner)
}

// counts reports whether the pod is one that a tally of the group would count.
func (g group) counts(pod *v1.Pod) bool {
	return pod.Namespace == g.namespace && pod.DeletionTimestamp == nil && g.selects(pod.Labels) &&
		!g.rollout.replaces(workload.DeploymentOf(pod), ownerOf(pod))
}

// multimap files values under traits, and forgets a trait with its last value.
type multimap[V comparable] map[trait]sets.Set[V]

func (m multimap[V]) add(t trait, value V) {
	if m[t] == nil {
		m[t] = sets.New[V]()
	}
	m[t].Insert(value)
}

func (m multimap[V]) remove(t trait, value V) {
	if m[t].Delete(value).Len() == 0 {
		delete(m, t)
	}
}

// cohorts holds every cohort that has a pod.
type cohorts struct {
	byID    map[cohortID]*cohort
	byTrait multimap[*cohort]
}

func newCohorts() cohorts {
	return cohorts{byID: map[cohortID]*cohort{}, byTrait: multimap[*cohort]{}}
}

// join records the pod on the node, and returns its cohort.
func (cs cohorts) join(pod *v1.Pod, node *nodeEntry) *cohort {
	id := cohortID{namespace: pod.Namespace, owner: ownerOf(pod), labels: labels.Set(pod.Labels).String()}
	c := cs.byID[id]
	if c == nil {
		c = &cohort{id: id, labels: pod.Labels, deployment: workload.DeploymentOf(pod), podsOnNode: map[*nodeEntry]int32{}}
		cs.byID[id] = c
		for t := range c.traits() {
			cs.byTrait.add(t, c)
		}
	}
	c.podsOnNode[node]++
	return c
}

// leave undoes one join.
func (cs cohorts) leave(c *cohort, node *nodeEntry) {
	if c.podsOnNode[node]--; c.podsOnNode[node] == 0 {
		delete(c.podsOnNode, node)
	}
	if len(c.podsOnNode) == 0 {
		delete(cs.byID, c.id)
		for t := range c.traits() {
			cs.byTrait.remove(t, c)
		}
	}
}

// anchors returns traits of which every cohort in the group has exactly one, and which few other
// cohorts have. A selector that names no label value is anchored on its whole namespace.
func (cs cohorts) anchors(g group) []trait {
	best := []trait{{namespace: g.namespace}}
	requirements, _ := g.selector.Requirements()
	if len(requirements) == 0 {
		return nil
	}
	fewest := -1
	for _, r := range requirements {
		if op := r.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		var traits []trait
		size := 0
		for value := range r.Values() {
			t := trait{namespace: g.namespace, key: r.Key(), value: value}
			traits = append(traits, t)
			size += cs.byTrait[t].Len()
		}
		if fewest < 0 || size < fewest {
			best, fewest = traits, size
		}
	}
	return best
}
