package explain

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// The bounds of the search for a change. A trial costs one PreFilter, and the filters on one node.
const (
	maxGroupsTried   = 8
	maxTrialsPerNode = 24
	maxChanges       = 3
	// maxPodsEdited is how many of the pods that an affinity is about a step may move or change.
	maxPodsEdited = 100
)

// lastResortPenalty ranks an edit, such as repairing a node, after others that close the same gap.
const lastResortPenalty = 0.5

// newNode is the name of the node that a plan adds to the cluster.
const newNode = "(new)"

// edit is a Step with the means to try it out on the offline scheduler.
type edit struct {
	Step
	// penalty adds to the size of a change, which is otherwise the gaps that it closes.
	penalty float64
	// unverifiable marks an edit that cannot do what its step says, and only takes the obstacle away.
	unverifiable bool

	// pod and node change a copy of the pod, and of the node that is to take it.
	pod  func(*v1.Pod)
	node func(*v1.Node)
	// without are bound pods that leave, and with those that then arrive.
	without, with []*v1.Pod
}

// plan is a list of edits that together aim to open one node to the pod.
type plan struct {
	// node is the node before any edit. joins is true if the plan adds it to the cluster.
	node  *v1.Node
	joins bool
	edits []edit
	size  float64
	// fixed names the filters whose failures the edits remove. Plans with the same value are of the same kind.
	fixed string
}

func (p plan) and(f *Failure, fix int) plan {
	p.edits = append(slices.Clip(p.edits), f.fixes[fix])
	p.size += f.gap + f.fixes[fix].penalty
	p.fixed += f.Filter + "\x00"
	return p
}

// try carries out the plan, calls look with a new scheduling attempt, and undoes the plan.
func (j *judge) try(p plan, look func(*attempt)) error {
	pod, node := j.pod.DeepCopy(), p.node.DeepCopy()
	var change offline.Change
	for _, e := range p.edits {
		if e.pod != nil {
			e.pod(pod)
		}
		if e.node != nil {
			e.node(node)
		}
		if e.node != nil || p.joins {
			change.Node = node
		}
		for _, leaving := range e.without {
			// A pod that an earlier edit added is not in the cluster yet, so it is only taken off that list.
			if at := slices.Index(change.With, leaving); at >= 0 {
				change.With = slices.Delete(change.With, at, at+1)
			} else {
				change.Without = append(change.Without, leaving)
			}
		}
		change.With = append(change.With, e.with...)
	}
	return j.scheduler.Suppose(change, func() error {
		look(j.newAttempt(pod))
		return j.ctx.Err()
	})
}

// search finds the plans that open one node. It tries each fix for the first failure, runs the filters again,
// and goes on with the failures that remain, since an edit can remove several or cause a new one.
type search struct {
	*judge
	trials int
	// steps is the length of the shortest plan so far. Longer plans are not tried.
	steps int
	found []plan
}

// extend tries p, and then each longer plan that starts with it. It gives p up if its last edit has not removed
// the failure that it was meant to fix.
func (s *search) extend(p plan, fixed *Failure) error {
	if s.trials++; s.trials > maxTrialsPerNode {
		return nil
	}
	var left []Failure
	if err := s.try(p, func(a *attempt) {
		failures := a.failures(s.scheduler.Node(p.node.Name))
		// Moving pods away also frees room, which may remove other failures, so those fixes are tried first.
		slices.SortStableFunc(failures, func(a, b Failure) int { return cmp.Compare(b.podsMoved(), a.podsMoved()) })
		left = append(a.blockers(), failures...)
	}); err != nil {
		return err
	}
	if len(left) == 0 {
		s.found, s.steps = append(s.found, p), min(s.steps, len(p.edits))
		return nil
	}
	if fixed != nil && slices.ContainsFunc(left, func(f Failure) bool { return f.Reason == fixed.Reason }) {
		return nil
	}
	for i := 0; i < len(left[0].fixes) && len(p.edits) < s.steps; i++ {
		if err := s.extend(p.and(&left[0], i), &left[0]); err != nil {
			return err
		}
	}
	return nil
}

// podsMoved returns the most pods that one of the failure's fixes takes off their nodes.
func (f *Failure) podsMoved() (most int) {
	for _, e := range f.fixes {
		most = max(most, len(e.without)-len(e.with))
	}
	return most
}

// changes returns the smallest changes that let the pod in: fewest steps first, then the least gap.
// It tries the nearest node of each of the nearest groups. A new node like one of those comes last.
func (j *judge) changes(result *Judgement) ([]Change, error) {
	if result.NodeCount == 0 {
		return []Change{{Steps: []Step{{Text: "add a node"}}}}, nil
	}
	var nearest []string
	for _, g := range result.Groups {
		nearest = append(nearest, g.Nodes[0].Node)
	}
	// If some node is feasible, only a scheduling gate holds the pod back.
	if len(result.Feasible) > 0 {
		nearest = []string{result.Target}
	}
	s, joining := &search{judge: j, steps: math.MaxInt}, &search{judge: j}
	for i, name := range nearest {
		if i >= maxGroupsTried && len(s.found) > 0 || i >= 4*maxGroupsTried {
			break
		}
		node := j.scheduler.Node(name)
		s.trials, joining.trials = 0, 0
		if err := s.extend(plan{node: node.Node()}, nil); err != nil {
			return nil, err
		}
		// joining allows no further edit, so a new node is offered only if it takes the pod as it is.
		if len(joining.found) == 0 && len(result.Blockers) == 0 {
			if err := joining.extend(addNodeLike(node), nil); err != nil {
				return nil, err
			}
		}
	}
	return j.describe(append(choose(s.found), joining.found...))
}

// addNodeLike plans a new node like model, with its DaemonSet and static pods. The copy has no cordon, no outage
// taints and no autoscaler signal.
func addNodeLike(model fwk.NodeInfo) plan {
	node := model.Node().DeepCopy()
	node.Name, node.UID, node.CreationTimestamp = newNode, newNode, metav1.Now()
	if _, ok := node.Labels[v1.LabelHostname]; ok {
		node.Labels[v1.LabelHostname] = node.Name
	}
	node.Spec.Unschedulable = false
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return offline.IsOutage(t) || t.Key == wellknown.FullTaint })
	add := edit{Step: Step{Text: "add a node like " + model.Node().Name}}
	for _, info := range model.GetPods() {
		if pod := *info.GetPod(); snapshot.ComesWithNode(&pod) && pod.DeletionTimestamp == nil {
			pod.Name, pod.UID, pod.Spec.NodeName = pod.Name+newNode, pod.UID+newNode, newNode
			add.with = append(add.with, &pod)
		}
	}
	return plan{node: node, joins: true, edits: []edit{add}}
}

// choose keeps the best of the shortest plans: first one for each kind of failure, and then other fixes for the
// same nodes.
func choose(plans []plan) []plan {
	order := func(a, b plan) int {
		return cmp.Or(cmp.Compare(len(a.edits), len(b.edits)), cmp.Compare(a.size, b.size))
	}
	slices.SortStableFunc(plans, order)
	var chosen []plan
	for _, otherFixes := range []bool{false, true} {
		for _, p := range plans {
			repeats := func(other plan) bool {
				return p.includes(other) || p.fixed == other.fixed && (!otherFixes || p.node != other.node)
			}
			if len(chosen) < maxChanges && len(p.edits) == len(plans[0].edits) && !slices.ContainsFunc(chosen, repeats) {
				chosen = append(chosen, p)
			}
		}
	}
	slices.SortStableFunc(chosen, order)
	return chosen
}

// includes reports whether p takes all the steps of other.
func (p plan) includes(other plan) bool {
	return !slices.ContainsFunc(other.edits, func(theirs edit) bool {
		return !slices.ContainsFunc(p.edits, func(ours edit) bool { return ours.Step == theirs.Step })
	})
}

func (j *judge) describe(plans []plan) ([]Change, error) {
	var changes []Change
	for _, p := range plans {
		c := Change{Node: p.node.Name, Verified: true}
		for _, e := range p.edits {
			c.Steps, c.Verified = append(c.Steps, e.Step), c.Verified && !e.unverifiable
		}
		if err := j.try(p, func(a *attempt) {
			for _, node := range j.scheduler.Nodes() {
				if a.Refusal(node).IsSuccess() {
					c.NodeCount++
				}
			}
		}); err != nil {
			return nil, err
		}
		changes = append(changes, c)
	}
	return changes, nil
}
