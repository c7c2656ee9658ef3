package explain

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/offline"
	"evenkeel.dev/evenkeel/internal/snapshot"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// The search is bounded by these. A trial costs one PreFilter and the filters on one node.
const (
	maxGroupsTried   = 8
	maxTrialsPerNode = 24
	maxChanges       = 3
	// maxPodsEdited is how many of the pods that an affinity is about a step may move or change.
	maxPodsEdited = 100
)

// drastic is the penalty of an edit that is a last resort.
const drastic = 0.5

// newNode is the name of a node that has yet to join.
const newNode = "(new)"

// edit is a step that can be tried out.
type edit struct {
	Step
	// penalty adds to the size of a change, which is otherwise the gaps that it closes.
	penalty float64
	// standIn marks an edit that does not do what its step says, but only removes the obstacle.
	standIn bool

	// pod and node change a copy of the pod, and of the node that is to take it.
	pod  func(*v1.Pod)
	node func(*v1.Node)
	// without are bound pods that leave, and with those that then arrive.
	without, with []*v1.Pod
}

// plan is edits that aim at one node.
type plan struct {
	// node is as it was before any edit. It may be one that has yet to join.
	node  *v1.Node
	joins bool
	edits []edit
	size  float64
	// cured names the failures that the edits answer, and so tells plans of a different kind apart.
	cured string
}

func (p plan) and(f *Failure, cure int) plan {
	p.edits = append(slices.Clip(p.edits), f.cures[cure])
	p.size += f.gap + f.cures[cure].penalty
	p.cured += f.Filter + "\x00"
	return p
}

// try calls look with a cycle that began with the plan carried out.
func (j *judge) try(p plan, look func(*hearing)) error {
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
			// One that an earlier edit brought need only not come.
			if at := slices.Index(change.With, leaving); at >= 0 {
				change.With = slices.Delete(change.With, at, at+1)
			} else {
				change.Without = append(change.Without, leaving)
			}
		}
		change.With = append(change.With, e.with...)
	}
	return j.scheduler.Suppose(change, func() error {
		look(j.hear(pod))
		return j.ctx.Err()
	})
}

// search finds the plans that open one node. It cures the first failure in each known way, asks the
// filters again, and goes on with what they then say: an edit can cure several failures, or cause one.
type search struct {
	*judge
	trials int
	// steps is the fewest that any plan has needed. Longer ones are not tried.
	steps int
	found []plan
}

// extend drops a plan whose last edit has not removed the failure that it was made for.
func (s *search) extend(p plan, cured *Failure) error {
	if s.trials++; s.trials > maxTrialsPerNode {
		return nil
	}
	var left []Failure
	if err := s.try(p, func(h *hearing) {
		failures := h.failures(s.scheduler.Node(p.node.Name))
		// Pods that leave for one failure free room for the others, so those cures are tried first.
		slices.SortStableFunc(failures, func(a, b Failure) int { return cmp.Compare(b.podsMoved(), a.podsMoved()) })
		left = append(h.blockers(), failures...)
	}); err != nil {
		return err
	}
	if len(left) == 0 {
		s.found, s.steps = append(s.found, p), min(s.steps, len(p.edits))
		return nil
	}
	if cured != nil && slices.ContainsFunc(left, func(f Failure) bool { return f.Reason == cured.Reason }) {
		return nil
	}
	for i := 0; i < len(left[0].cures) && len(p.edits) < s.steps; i++ {
		if err := s.extend(p.and(&left[0], i), &left[0]); err != nil {
			return err
		}
	}
	return nil
}

// podsMoved returns the most pods that one of the cures takes away.
func (f *Failure) podsMoved() (most int) {
	for _, e := range f.cures {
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
	// Only a gate is in the way.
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
		// That search may take no step, so the new node has to do as it is.
		if len(joining.found) == 0 && len(result.Blockers) == 0 {
			if err := joining.extend(addNodeLike(node), nil); err != nil {
				return nil, err
			}
		}
	}
	return j.describe(append(choose(s.found), joining.found...))
}

// addNodeLike plans a node of the same kind, with the pods that come with it, and without what befell
// the model after it joined.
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

// choose keeps the best of the plans with the fewest steps: first one for each kind of failure, and
// then other cures for the same nodes.
func choose(plans []plan) []plan {
	order := func(a, b plan) int {
		return cmp.Or(cmp.Compare(len(a.edits), len(b.edits)), cmp.Compare(a.size, b.size))
	}
	slices.SortStableFunc(plans, order)
	var chosen []plan
	for _, otherCures := range []bool{false, true} {
		for _, p := range plans {
			repeats := func(other plan) bool {
				return p.includes(other) || p.cured == other.cured && (!otherCures || p.node != other.node)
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
			c.Steps, c.Verified = append(c.Steps, e.Step), c.Verified && !e.standIn
		}
		if err := j.try(p, func(h *hearing) {
			for _, node := range j.scheduler.Nodes() {
				if h.Refusal(node).IsSuccess() {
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
