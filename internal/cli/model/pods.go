package model

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/harm"
)

// longAgo is when the pods that are made here were created, so that none waits for a domain or a sibling.
var longAgo = metav1.NewTime(time.Unix(1, 0))

// Load is what pods take of a node, or what a node offers.
type Load struct{ MilliCPU, Memory, Pods int64 }

// Plus returns l with n times the other added.
func (l Load) Plus(other Load, n int64) Load {
	return Load{l.MilliCPU + n*other.MilliCPU, l.Memory + n*other.Memory, l.Pods + n*other.Pods}
}

// Pod is a replica.
type Pod struct {
	Workload *Workload
	// Fresh is the pod as its controller would make it again, without a node.
	Fresh *v1.Pod
	// Home names the only node for a pod that comes with its node, or whose manifest has a nodeName.
	Home     string
	Requests Load

	// serial orders the pods by their making.
	serial  int
	profile *offline.Profile
	// broken is set if the pod was not ready for a reason of its own, which its replacement will share.
	broken  bool
	budgets []*budget
	state
}

// state is the part of a Pod that failures change. The zero value is a pod that does not exist.
type state struct {
	exists, ready bool
	node          *Node
	// bound is what the scheduler's cache has.
	bound *v1.Pod
	cause *Cause
}

// Node returns the node that the pod is bound to, or nil.
func (p *Pod) Node() *Node { return p.node }

// Exists is false for a pod that has gone for good.
func (p *Pod) Exists() bool { return p.exists }

// Runs reports whether the pod is bound to a node that is up.
func (p *Pod) Runs() bool { return p.node != nil && !p.node.Down }

// Cause says why the pod does not run.
func (p *Pod) Cause() *Cause {
	if p.node != nil && p.node.Down && p.cause == nil {
		return &Cause{Obstacle: NodeDown, Message: "its node " + p.node.Name + " is not ready"}
	}
	return p.cause
}

// ComesWithNode reports whether the pod is static or a DaemonSet's.
func (p *Pod) ComesWithNode() bool { return snapshot.ComesWithNode(p.Fresh) }

// IsPlaceholder reports whether the pod only holds room for others.
func (p *Pod) IsPlaceholder() bool { return harm.IsPlaceholder(p.Fresh) }

func (p *Pod) priority() int32 { return corev1helpers.PodPriority(p.Fresh) }

func compareSerials(a, b *Pod) int { return a.serial - b.serial }

// newPod returns a Pod like this one, which does not exist yet.
func (c *Cluster) newPod(w *Workload, like *v1.Pod, home string) *Pod {
	fresh := *like
	fresh.CreationTimestamp, fresh.Spec.NodeName, fresh.Status = longAgo, "", v1.PodStatus{Phase: v1.PodPending}
	// An ephemeral volume is made anew wherever the pod lands.
	if isEphemeral := func(v v1.Volume) bool { return v.Ephemeral != nil }; slices.ContainsFunc(fresh.Spec.Volumes, isEphemeral) {
		fresh.Spec.Volumes = slices.DeleteFunc(slices.Clone(fresh.Spec.Volumes), isEphemeral)
	}
	requests := resourcehelper.PodRequests(&fresh, resourcehelper.PodResourcesOptions{})
	c.made++
	return &Pod{
		Workload: w, Fresh: &fresh, Home: home, Requests: Load{requests.Cpu().MilliValue(), requests.Memory().Value(), 1},
		serial: c.made, profile: c.profileFor(&fresh), budgets: c.budgets.selecting(&fresh),
	}
}

// profileFor returns the profile that the pod names, else that of default-scheduler, else the first.
func (c *Cluster) profileFor(pod *v1.Pod) *offline.Profile {
	if profile := c.scheduler.ProfileFor(pod); profile.Name() == pod.Spec.SchedulerName {
		return profile
	}
	return c.scheduler.ProfileFor(&v1.Pod{Spec: v1.PodSpec{SchedulerName: v1.DefaultSchedulerName}})
}

var (
	readyStatus   = statusWith(v1.ConditionTrue)
	unreadyStatus = statusWith(v1.ConditionFalse)
)

func statusWith(ready v1.ConditionStatus) v1.PodStatus {
	return v1.PodStatus{Phase: v1.PodRunning, StartTime: &longAgo, Conditions: []v1.PodCondition{
		{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: longAgo}, {Type: v1.PodReady, Status: ready},
	}}
}

// Bind puts a pod on a node without asking the scheduler. The pod starts at once.
func (c *Cluster) Bind(p *Pod, node *Node) {
	c.bindClaims(p, node)
	bound, ready := *p.Fresh, !p.broken && !node.Down
	bound.Spec.NodeName, bound.Status = node.Name, unreadyStatus
	if ready {
		bound.Status = readyStatus
	}
	c.set(p, state{exists: true, ready: ready, node: node, bound: &bound})
}

// Unbind takes a pod off its node, and leaves it to the caller to place.
func (c *Cluster) Unbind(p *Pod) { c.set(p, state{exists: true}) }

// enqueue makes the pod anew, for the next call of schedule.
func (c *Cluster) enqueue(p *Pod) {
	c.Unbind(p)
	c.queue = append(c.queue, p)
}

// restore puts a pod of a snapshot where it was. One that is starting gets ready.
func (c *Cluster) restore(p *Pod, was *v1.Pod) {
	switch node := c.nodes[was.Spec.NodeName]; {
	case node == nil:
		c.enqueue(p)
	case node.Down, was.Status.Phase == v1.PodPending && !failsToStart(was):
		c.Bind(p, node)
	default:
		p.broken = !podutil.IsPodReady(was)
		c.set(p, state{exists: true, ready: !p.broken, node: node, bound: was})
	}
}

func failsToStart(pod *v1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s v1.ContainerStatus) bool {
		return s.RestartCount > 0 || s.State.Waiting != nil && s.State.Waiting.Reason != "ContainerCreating" && s.State.Waiting.Reason != "PodInitializing"
	})
}

// set is the only way in which a pod's state changes.
func (c *Cluster) set(p *Pod, next state) {
	old, effect := p.state, c.effects.touch(p)
	c.move(p, next)
	c.onUndo(func() { c.move(p, old) })
	if effect != nil {
		effect.LeastReady = min(effect.LeastReady, p.Workload.Ready)
	}
}

func (c *Cluster) move(p *Pod, next state) {
	if p.bound != next.bound {
		if p.bound != nil {
			c.check(c.scheduler.RemovePod(p.bound))
		}
		if next.bound != nil {
			c.check(c.scheduler.AddPod(next.bound))
		}
	}
	c.count(p, -1)
	p.state = next
	c.count(p, +1)
}

// count adds a pod to the totals of its workload, node and budgets, or with a delta of -1 takes it out.
func (c *Cluster) count(p *Pod, delta int) {
	if p.ready {
		p.Workload.Ready += delta
	}
	if node := p.node; node != nil {
		node.Used = node.Used.Plus(p.Requests, int64(delta))
		c.priorities[p.priority()] += delta
		if delta > 0 {
			node.pods[p.Fresh.UID] = p
		} else {
			delete(node.pods, p.Fresh.UID)
		}
	}
	c.budgets.count(p, delta)
}
