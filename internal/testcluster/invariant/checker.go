// Package invariant replays a cluster's history, and reports each bind and eviction that broke a
// promise, also if the cluster has recovered since. It shares no code with the plugins.
//
// A scheduler acts on what it has seen, so a bind is wrong only if no view that it can have had
// allows it. The history bounds those views. A scheduler that knows a pod has seen all earlier writes
// to pods, and one that has bound a pod to a node has seen all writes to nodes up to that node's creation.
//
// The checker knows node selectors, taints, cordons, requests, caps, DoNotSchedule constraints and
// budgets with a whole-number minAvailable. It takes the pods that a constraint selects to share
// that constraint, with its policies unset, and takes no preemptor to be allowed to break a budget.
package invariant

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Checker follows a cluster that starts empty.
type Checker struct {
	// Binds and Evictions count those that were checked.
	Binds, Evictions int

	defaultCap int
	// now numbers the writes. nodesSeen is the last write to a node that the scheduler must know.
	now, nodesSeen int

	pods       map[types.UID]*pod
	nodes      map[string][]nodeVersion
	budgets    map[types.UID]*policyv1.PodDisruptionBudget
	departed   []*pod // in the order in which they left
	suspects   []suspectBind
	violations []string
}

type pod struct {
	*v1.Pod
	// created, bound and left are the numbers of the writes at which the pod was created, got its node, and
	// began to terminate. 0 means not yet.
	created, bound, left int
	// nodesSeen is the value of Checker.nodesSeen when the pod was created.
	nodesSeen int
	// interrupted is true if a bind of the pod may have been decided and never stored.
	interrupted bool
}

func (p *pod) pending() bool { return p.bound == 0 && p.left == 0 }

type nodeVersion struct {
	node  *v1.Node // nil from its deletion
	since int
}

// New returns a checker for nodes that have this cap unless their label sets another.
func New(defaultCap int) *Checker {
	return &Checker{
		defaultCap: defaultCap,
		pods:       map[types.UID]*pod{},
		nodes:      map[string][]nodeVersion{},
		budgets:    map[types.UID]*policyv1.PodDisruptionBudget{},
	}
}

// Observe takes the next writes to pods, nodes and budgets, in the order in which they were stored.
func (c *Checker) Observe(events ...watch.Event) {
	for _, event := range events {
		c.now++
		switch object := event.Object.(type) {
		case *v1.Pod:
			c.observePod(object, event.Type == watch.Deleted)
		case *v1.Node:
			version := nodeVersion{node: object, since: c.now}
			if event.Type == watch.Deleted {
				version.node = nil
			}
			c.nodes[object.Name] = append(c.nodes[object.Name], version)
		case *policyv1.PodDisruptionBudget:
			if c.budgets[object.UID] = object; event.Type == watch.Deleted {
				delete(c.budgets, object.UID)
			}
		}
	}
}

func (c *Checker) observePod(object *v1.Pod, deleted bool) {
	p, known := c.pods[object.UID]
	if !known {
		p = &pod{created: c.now, nodesSeen: c.nodesSeen}
		c.pods[object.UID] = p
	}
	p.Pod = object
	p.interrupted = p.interrupted || conditionOf(object, v1.PodScheduled).Reason == v1.PodReasonSchedulerError
	if p.bound == 0 && object.Spec.NodeName != "" {
		if p.bound = c.now; known {
			c.checkBind(p)
		}
	}
	if p.left == 0 && (deleted || object.DeletionTimestamp != nil) {
		p.left, c.departed = c.now, append(c.departed, p)
		if conditionOf(object, v1.DisruptionTarget).Reason == v1.PodReasonPreemptionByScheduler {
			c.checkEviction(p)
		}
	}
	if deleted {
		delete(c.pods, object.UID)
	}
}

// Interrupt says that the binds now under way may be lost, as they are when a scheduler dies.
func (c *Checker) Interrupt() {
	for _, p := range c.pods {
		p.interrupted = p.interrupted || p.pending()
	}
}

// Pending counts the pods that wait for a node.
func (c *Checker) Pending() (count int) {
	for _, p := range c.pods {
		if p.pending() {
			count++
		}
	}
	return count
}

// Violations returns what has gone wrong since the last call. No bind may be under way.
func (c *Checker) Violations() []string {
	found := c.violations
	for _, d := range c.suspects {
		if !c.excused(d) {
			found = append(found, d.violation)
		}
	}
	c.violations, c.suspects = nil, nil
	return found
}

func (c *Checker) violate(format string, args ...any) {
	c.violations = append(c.violations, fmt.Sprintf(format, args...))
}

// views returns the versions of a node that p can have been scheduled on. nil stands for no node.
func (c *Checker) views(name string, p *pod) (views []*v1.Node) {
	for _, version := range slices.Backward(c.nodes[name]) {
		if views = append(views, version.node); version.since <= p.nodesSeen {
			return views
		}
	}
	return append(views, nil)
}

func (c *Checker) checkBind(p *pod) {
	c.Binds++
	name := p.Spec.NodeName
	admitting := slices.DeleteFunc(c.views(name, p), func(node *v1.Node) bool { return !admits(node, p.Pod) })
	if len(admitting) == 0 {
		c.violate("%s was bound to %s, which is gone or does not admit it", p.Name, name)
		return
	}
	c.nodesSeen = max(c.nodesSeen, c.nodes[name][0].since)

	// An exempt pod can be decided after this one, and be stored before it.
	others := slices.DeleteFunc(c.podsOn(name), func(other *pod) bool { return other == p || exempt(other.Pod) && other.bound > p.created })
	if !slices.ContainsFunc(admitting, func(node *v1.Node) bool { return c.lacks(node, others, p) == "" }) {
		c.violate("%s took %s past its %s", p.Name, name, c.lacks(admitting[0], others, p))
	}
	for _, constraint := range hardConstraints(p.Pod) {
		c.checkSpread(p, constraint)
	}
}

func (c *Checker) checkEviction(victim *pod) {
	c.Evictions++
	for _, budget := range c.guarding(victim) {
		if spare := c.spare(budget); spare < 0 {
			c.violate("evicting %s left the budget %s short by %d", victim.Name, budget.Name, -spare)
		}
	}
}

// podsOn returns the pods on a node, with the terminating ones, which still take room.
func (c *Checker) podsOn(node string) (pods []*pod) {
	for _, p := range c.pods {
		if p.Spec.NodeName == node {
			pods = append(pods, p)
		}
	}
	return pods
}

func (c *Checker) guarding(p *pod) (budgets []*policyv1.PodDisruptionBudget) {
	for _, budget := range c.budgets {
		if ready(p.Pod) && selects(budget.Namespace, budget.Spec.Selector, p.Pod) {
			budgets = append(budgets, budget)
		}
	}
	return budgets
}

// spare counts a budget's healthy pods beyond its minimum. It does not rely on the budget's status.
func (c *Checker) spare(budget *policyv1.PodDisruptionBudget) int {
	spare := -budget.Spec.MinAvailable.IntValue()
	for _, p := range c.pods {
		if p.left == 0 && ready(p.Pod) && selects(budget.Namespace, budget.Spec.Selector, p.Pod) {
			spare++
		}
	}
	return spare
}
