package density

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/internal/placement/deadline"
	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const (
	// holdTimeout is how long room is held for a DaemonSet pod that does not come.
	holdTimeout = 5 * time.Minute
	// startTimeout is how long a pod that does not get ready counts against maxStarting.
	startTimeout = 3 * time.Minute
)

// limitLabels has the limits, each with its label in metrics and logs.
var limitLabels = map[refusal.Kind]string{
	refusal.Cap: "cap", refusal.Reserved: "reserved", refusal.Held: "daemonsets", refusal.HeldForReplica: "statefulsets", refusal.Starting: "starting",
}

// demand is all that the limits need to know of a pod.
type demand struct {
	requests resources
	priority int32
}

func demandOf(pod *v1.Pod) demand {
	return demand{requests: requestsOf(pod), priority: corev1helpers.PodPriority(pod)}
}

// verdict says which limit keeps a pod off a node, if any does.
type verdict struct {
	limit refusal.Kind
	rules *nodeRules
	// unresolvable is set where evicting pods cannot help.
	unresolvable bool
	// until is when a hold or maxStarting next loosens with no change in the cluster.
	until time.Time
}

func (v verdict) status() *fwk.Status {
	code, r := fwk.Unschedulable, v.rules.refusalFor(v.limit)
	if v.unresolvable {
		code = fwk.UnschedulableAndUnresolvable
	}
	if v.limit == refusal.Starting {
		r = &refusal.Refusal{Kind: r.Kind, Subject: r.Subject, Until: v.until}
	}
	return r.Status(code)
}

// nodeRules is what follows from one version of a node and one version of the DaemonSets.
type nodeRules struct {
	Limits
	monitor *monitor
	node    *v1.Node
	catalog *catalog

	// usable is the node's allocatable resources less the reserved ones.
	allocatable, usable resources
	// daemons are those that belong on the node and could fit it, and daemonTotal their requests.
	daemons     []*daemon
	daemonTotal resources

	// refusals caches refusalFor, and podScan scanPods.
	refusals [refusal.Starting + 1]atomic.Pointer[refusal.Refusal]
	podScan  atomic.Pointer[podScan]
}

// rulesFor is safe for concurrent use.
func (pl *plugin) rulesFor(node *v1.Node) *nodeRules {
	daemons := pl.monitor.catalog()
	if r := pl.nodes.get(node, daemons); r != nil {
		return r
	}
	r := &nodeRules{Limits: pl.args.Limits(node), monitor: pl.monitor, node: node, catalog: daemons}
	r.allocatable.Add(node.Status.Allocatable)
	r.usable = r.allocatable
	r.usable.MilliCPU -= r.ReservedMilliCPU
	r.usable.Memory -= r.ReservedMemory
	for _, d := range daemons.on(node) {
		if offersAll(&r.allocatable, &d.requests) && fits(&d.requests, &r.allocatable, &nothing, &nothing) {
			r.daemons = append(r.daemons, d)
			add(&r.daemonTotal, &d.requests)
		}
	}
	pl.nodes.put(r)
	return r
}

// refusalFor returns the node's refusal by a limit, which is worded once for each version of the node.
func (r *nodeRules) refusalFor(limit refusal.Kind) *refusal.Refusal {
	if cached := r.refusals[limit].Load(); cached != nil {
		return cached
	}
	worded := &refusal.Refusal{Kind: limit}
	switch limit {
	case refusal.Cap:
		worded.Subject = fmt.Sprintf("%d set by %s", r.Cap, r.CapSource)
	case refusal.Reserved:
		worded.Subject = fmt.Sprintf("%s CPU and %s memory",
			resource.NewMilliQuantity(r.ReservedMilliCPU, resource.DecimalSI), resource.NewQuantity(r.ReservedMemory, resource.BinarySI))
	case refusal.Starting:
		worded.Subject = strconv.Itoa(r.MaxStarting)
	}
	r.refusals[limit].Store(worded)
	return worded
}

// checkRoom applies the cap, the reservation and the holds for DaemonSet pods.
func (r *nodeRules) checkRoom(d *demand, nodeInfo fwk.NodeInfo, now time.Time) verdict {
	pods := len(nodeInfo.GetPods())
	if pods >= r.Cap {
		return verdict{limit: refusal.Cap, rules: r, unresolvable: r.Cap == 0}
	}
	reserves := r.ReservedMilliCPU > 0 || r.ReservedMemory > 0
	if !reserves && len(r.daemons) == 0 {
		return verdict{}
	}
	requested := requestedOn(nodeInfo)
	if reserves && r.eatsReserved(d, &requested) {
		return verdict{limit: refusal.Reserved, rules: r, unresolvable: r.eatsReserved(d, &nothing)}
	}
	if r.roomBesideAllDaemons(d, pods, &requested) {
		return verdict{}
	}

	slots, held, until := r.daemonHolds(d, nodeInfo, now)
	if slots == 0 || pods+slots < r.Cap && fits(&d.requests, &r.usable, &requested, &held) {
		return verdict{}
	}
	return verdict{limit: refusal.Held, rules: r, until: until}
}

// roomBesideAllDaemons is true of most nodes: they have room even if none of their DaemonSet pods has arrived.
func (r *nodeRules) roomBesideAllDaemons(d *demand, pods int, requested *resources) bool {
	return pods+len(r.daemons) < r.Cap && fits(&d.requests, &r.usable, requested, &r.daemonTotal)
}

// daemonHolds sums up the holds for DaemonSet pods that stand against a pod. The first ends at until.
func (r *nodeRules) daemonHolds(d *demand, nodeInfo fwk.NodeInfo, now time.Time) (slots int, held resources, until time.Time) {
	for _, missing := range r.scanPods(nodeInfo).missing {
		if end, stands := r.holdAgainst(d, missing, now); stands {
			slots++
			add(&held, &missing.requests)
			until = deadline.Earlier(until, end)
		}
	}
	return slots, held, until
}

// holdAgainst reports whether the hold for a missing DaemonSet pod stands against a pod, and until when.
func (r *nodeRules) holdAgainst(d *demand, missing *daemon, now time.Time) (end time.Time, stands bool) {
	if d.priority > missing.priority {
		return time.Time{}, false
	}
	end = r.monitor.vacantSince(r.node, missing.uid, now).Add(holdTimeout)
	return end, end.After(now)
}

func (r *nodeRules) eatsReserved(d *demand, requested *resources) bool {
	return r.ReservedMilliCPU > 0 && exceeds(d.requests.MilliCPU, r.usable.MilliCPU-requested.MilliCPU) ||
		r.ReservedMemory > 0 && exceeds(d.requests.Memory, r.usable.Memory-requested.Memory)
}

// couldEverTake reports whether the pod would be within the limits if the node ran nothing but its
// DaemonSet pods, as a new node of the same kind would.
func (r *nodeRules) couldEverTake(d *demand) bool {
	return len(r.daemons) < r.Cap && fits(&d.requests, &r.usable, &r.daemonTotal, &nothing)
}

// closedAfterUse reports whether the node's label was lowered to close it: it holds a pod that
// a node born with that label would have refused. A new node will not have the label.
func (r *nodeRules) closedAfterUse(nodeInfo fwk.NodeInfo) bool {
	_, labelled := r.node.Labels[wellknown.MaxPodsLabel]
	return labelled && r.LabelError == nil && r.Cap <= len(r.daemons) &&
		slices.ContainsFunc(nodeInfo.GetPods(), func(p fwk.PodInfo) bool { return !caps.Exempt(p.GetPod()) })
}

func (r *nodeRules) checkStarting(nodeInfo fwk.NodeInfo, now time.Time) verdict {
	if r.MaxStarting == 0 || len(nodeInfo.GetPods()) < r.MaxStarting {
		return verdict{}
	}
	c := r.scanPods(nodeInfo)
	starting, until := c.binding, now.Add(startTimeout)
	for _, boundAt := range c.unready {
		if end := boundAt.Add(startTimeout); end.After(now) {
			starting++
			until = deadline.Earlier(until, end)
		}
	}
	if starting < r.MaxStarting {
		return verdict{}
	}
	return verdict{limit: refusal.Starting, rules: r, unresolvable: true, until: until}
}

// podScan is what a walk over a node's pods found.
type podScan struct {
	generation int64
	// missing are the DaemonSets whose pod is absent and would fit beside the others' pods.
	missing []*daemon
	// unready has the time of binding of each pod that is not Ready, and binding counts the pods
	// that the scheduler has placed but not yet seen bound.
	unready []time.Time
	binding int
}

// scanPods walks the pods only if they changed. Every change to a NodeInfo, also to a clone in a
// dry run, draws a generation that was never used before, so equal generations mean equal pods.
func (r *nodeRules) scanPods(nodeInfo fwk.NodeInfo) *podScan {
	if c := r.podScan.Load(); c != nil && c.generation == nodeInfo.GetGeneration() {
		return c
	}
	c := &podScan{generation: nodeInfo.GetGeneration()}
	present := make([]types.UID, 0, 32)
	for _, podInfo := range nodeInfo.GetPods() {
		pod := podInfo.GetPod()
		if owner := workload.DaemonSetOf(pod); owner != nil {
			present = append(present, owner.UID)
		}
		if r.MaxStarting == 0 || !isStarting(pod) {
			continue
		}
		if boundAt, bound := r.monitor.boundAt(pod); bound {
			c.unready = append(c.unready, boundAt)
		} else {
			c.binding++
		}
	}
	c.missing = r.missing(present)
	r.podScan.Store(c)
	return c
}

func (r *nodeRules) missing(present []types.UID) []*daemon {
	var absent []*daemon
	var taken resources
	for _, d := range r.daemons {
		if slices.Contains(present, d.uid) {
			add(&taken, &d.requests)
		} else {
			absent = append(absent, d)
		}
	}
	missing := absent[:0]
	for _, d := range absent {
		if fits(&d.requests, &r.allocatable, &taken, &nothing) {
			add(&taken, &d.requests)
			missing = append(missing, d)
		}
	}
	return missing
}
