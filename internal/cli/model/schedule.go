package model

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// cyclesPerProgress is how often the starting state's progress is reported.
const cyclesPerProgress = 100

// schedule places the queue's pods, highest priority first. Those that find no node are tried again for as long as
// others are placed, since that can lift a constraint.
func (c *Cluster) schedule() {
	for len(c.queue) > 0 {
		round := c.queue
		slices.SortFunc(round, compareInQueue)
		round, c.queue = slices.Compact(round), nil
		var waiting []*Pod
		// retry is how many of waiting failed before the last pod was placed.
		retry := 0
		var last *Pod
		for i, p := range round {
			if !p.exists || p.node != nil {
				continue
			}
			if !c.started && i%cyclesPerProgress == 0 {
				c.progress(fmt.Sprintf("placing pod %d of %d", i+1, len(round)))
			}
			var cause *Cause
			if last != nil && last.node == nil && last.IsLike(p) {
				cause = last.cause
			} else {
				cause = c.place(p)
			}
			if last = p; cause == nil {
				retry = len(waiting)
				continue
			}
			c.set(p, state{exists: true, cause: cause})
			waiting = append(waiting, p)
		}
		if retry > 0 || len(c.queue) > 0 {
			c.queue = append(c.queue, waiting...)
		}
	}
}

// compareInQueue puts a pod with only one node ahead of others of its priority, as PodDensity's holds do.
func compareInQueue(a, b *Pod) int {
	return cmp.Or(cmp.Compare(b.priority(), a.priority()), min(len(b.Home), 1)-min(len(a.Home), 1), compareSerials(a, b))
}

// IsLike reports whether a node that refuses the one pod refuses the other too.
func (p *Pod) IsLike(other *Pod) bool {
	return p.Workload == other.Workload && p.Workload.Object != nil && p.Workload.Kind != "StatefulSet" && p.Home == other.Home &&
		p.Requests == other.Requests && workload.ControllerUID(p.Fresh) == workload.ControllerUID(other.Fresh)
}

// place binds a pod, after preemption if need be, or returns why it stays Pending.
func (c *Cluster) place(p *Pod) *Cause {
	if first := p.predecessor(); first != nil {
		return &Cause{Obstacle: Order, Message: "the StatefulSet waits for " + first.Fresh.Name + " to be ready"}
	}
	if p.Home != "" && !p.ComesWithNode() {
		return c.placeAtHome(p)
	}
	cause := c.placeAs(p, p.Fresh)
	if at, _ := skew.HardTimeout(p.Fresh); cause != nil && !at.IsZero() && p.profile.Runs(spread.Name) {
		return c.placeAs(p, softened(p.Fresh))
	}
	return cause
}

// placeAtHome stands in for the kubelet of a pod that has a nodeName. It heeds only resources.
func (c *Cluster) placeAtHome(p *Pod) *Cause {
	node := c.nodes[p.Home]
	if node == nil {
		return &Cause{Obstacle: Selector, Message: "its nodeName is " + p.Home + ", and there is no such node"}
	}
	if !node.fits(p) {
		return &Cause{Obstacle: Resources, Message: "its nodeName is " + p.Home + ", which has no room for it"}
	}
	c.Bind(p, node)
	c.blameToleration(p)
	return nil
}

// softened returns the pod as it is placed after its hard-spread-timeout.
func softened(pod *v1.Pod) *v1.Pod {
	soft := pod.DeepCopy()
	for i := range soft.Spec.TopologySpreadConstraints {
		constraint := &soft.Spec.TopologySpreadConstraints[i]
		constraint.WhenUnsatisfiable, constraint.MinDomains = v1.ScheduleAnyway, nil
	}
	return soft
}

func (c *Cluster) begin(p *Pod, pod *v1.Pod) *offline.Cycle {
	c.Cycles++
	c.bindClaims(p, nil)
	c.check(c.scheduler.Refresh())
	return p.profile.Begin(c.ctx, pod)
}

func (c *Cluster) placeAs(p *Pod, pod *v1.Pod) *Cause {
	cycle := c.begin(p, pod)
	if len(cycle.Gates) > 0 {
		return &Cause{Obstacle: Other, Message: cycle.Gates[0].Message()}
	}
	name, refused, err := cycle.Choose(c.started)
	c.check(err)
	if name == "" {
		name = c.preempt(p, cycle)
	}
	if name == "" {
		// The other nodes were refused only in favour of a placeholder's room.
		if _, displacing := preference.Displacing(cycle.State); displacing {
			return c.Offer(p, slices.Values(c.Nodes()))
		}
		return c.causeOf(p, cycle, refused)
	}
	c.Bind(p, c.nodes[name])
	c.blameToleration(p)
	return nil
}

// preempt evicts the victims that the profile chooses, and returns their node or "".
func (c *Cluster) preempt(p *Pod, cycle *offline.Cycle) string {
	outranks := false
	for priority, pods := range c.priorities {
		outranks = outranks || pods > 0 && priority < p.priority()
	}
	if !outranks {
		return ""
	}
	c.publishBudgets()
	decision, err := cycle.Preempt()
	if c.check(err); err != nil || len(decision.Victims) == 0 {
		return ""
	}
	for _, pod := range decision.Victims {
		// The whole of a Job goes with the pod that fails it.
		if victim := c.nodes[decision.Node].pods[pod.UID]; victim != nil {
			if effect := c.effects.touch(victim); effect != nil {
				effect.PreemptedBy = p.Workload
			}
			c.evict(victim)
		}
	}
	return decision.Node
}

// Offer binds a pod to the first of the nodes that its hard constraints allow, or returns why none does. No score or
// preference counts, and nothing is preempted.
func (c *Cluster) Offer(p *Pod, nodes iter.Seq[*Node]) *Cause {
	cycle := c.begin(p, p.Fresh)
	var refused []offline.Refused
	for node := range nodes {
		status := cycle.Refusal(c.scheduler.Node(node.Name))
		if offline.Admits(status) {
			c.Bind(p, node)
			return nil
		}
		refused = append(refused, offline.Refused{Node: node.Node, Status: status})
	}
	return c.causeOf(p, cycle, refused)
}

// Room returns how many more replicas of a workload fit as the cluster stands, up to the limit of a scenario.
func (c *Cluster) Room(w *Workload) (offline.Room, error) {
	pod, err := c.sampleOf(w)
	if err != nil {
		return offline.Room{}, err
	}
	if err := c.scheduler.Refresh(); err != nil {
		return offline.Room{}, err
	}
	c.scheduler.FindPlaceholders()
	return c.profileFor(pod).Room(c.ctx, pod, scenario.MaxPods)
}

// sampleOf prefers a pod to the template, which lacks what webhooks add.
func (c *Cluster) sampleOf(w *Workload) (*v1.Pod, error) {
	if len(w.Pods) > 0 {
		return w.Pods[len(w.Pods)-1].Fresh, nil
	}
	return c.patternOf(w)
}
