package density

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const (
	// holdTimeout is how long room is held for a DaemonSet pod that does not come.
	holdTimeout = 5 * time.Minute
	// startTimeout is how long a pod that does not get ready counts against maxStarting.
	startTimeout = 3 * time.Minute
)

// limit is a ground for refusing a node. A later one is nearer to taking the pod.
type limit int

const (
	noLimit limit = iota
	limitCap
	limitReserved
	limitHold
	limitStarting
	limitCount
)

// String returns the limit's label in metrics.
func (l limit) String() string {
	return [limitCount]string{"none", "cap", "reserved", "daemonsets", "starting"}[l]
}

const reasonRoomSoon = "node(s) need not evict, as another has room once its pods have started (PodDensity maxStarting)"

// WaitsForStarts reports whether a status is this plugin's refusal of a node that has room, and will
// take the pod once others there have started.
func WaitsForStarts(status *fwk.Status) bool {
	_, busy := refusal.BusyUntil(status)
	return busy && status.Plugin() == Name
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
	limit limit
	rules *nodeRules
	// unresolvable is set where evicting pods cannot help.
	unresolvable bool
	// until is when a hold or maxStarting next loosens with no change in the cluster.
	until time.Time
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

	reasons [limitCount]atomic.Pointer[string]
	census  atomic.Pointer[census]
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

// reason words a refusal. It does not name the node, because the scheduler sums up equal reasons.
func (r *nodeRules) reason(l limit) string {
	if cached := r.reasons[l].Load(); cached != nil {
		return *cached
	}
	var reason string
	switch l {
	case limitCap:
		reason = fmt.Sprintf("node(s) reached the pod cap of %d set by %s", r.Cap, r.CapSource)
	case limitReserved:
		reason = fmt.Sprintf("node(s) must keep %s CPU and %s memory free (PodDensity reserved)",
			resource.NewMilliQuantity(r.ReservedMilliCPU, resource.DecimalSI), resource.NewQuantity(r.ReservedMemory, resource.BinarySI))
	case limitHold:
		reason = "node(s) hold their remaining room for DaemonSet pods that have not arrived (PodDensity)"
	case limitStarting:
		reason = fmt.Sprintf("node(s) reached the limit of %d starting pod(s) (PodDensity maxStarting)", r.MaxStarting)
	}
	r.reasons[l].Store(&reason)
	return reason
}

// limitOf is the inverse of reason.
func (r *nodeRules) limitOf(status *fwk.Status) limit {
	for l := limitCap; l < limitCount; l++ {
		if slices.Contains(status.Reasons(), r.reason(l)) {
			return l
		}
	}
	return noLimit
}

func (r *nodeRules) check(d *demand, nodeInfo fwk.NodeInfo, now time.Time) verdict {
	if v := r.checkRoom(d, nodeInfo, now); v.limit != noLimit {
		return v
	}
	return r.checkStarting(nodeInfo, now)
}

// checkRoom applies the cap, the reservation and the holds.
func (r *nodeRules) checkRoom(d *demand, nodeInfo fwk.NodeInfo, now time.Time) verdict {
	pods := len(nodeInfo.GetPods())
	if pods >= r.Cap {
		return verdict{limit: limitCap, rules: r, unresolvable: r.Cap == 0}
	}
	reserves := r.ReservedMilliCPU > 0 || r.ReservedMemory > 0
	if !reserves && len(r.daemons) == 0 {
		return verdict{}
	}
	requested := requestedOn(nodeInfo)
	if reserves && r.eatsReserved(d, &requested) {
		return verdict{limit: limitReserved, rules: r, unresolvable: r.eatsReserved(d, &nothing)}
	}
	// Most nodes have room even if none of their DaemonSet pods has arrived.
	if pods+len(r.daemons) < r.Cap && fits(&d.requests, &r.usable, &requested, &r.daemonTotal) {
		return verdict{}
	}

	var held resources
	var until time.Time
	for _, missing := range r.censusOf(nodeInfo).missing {
		end, stands := r.holdAgainst(d, missing, now)
		if !stands {
			continue
		}
		pods++
		add(&held, &missing.requests)
		if until.IsZero() || end.Before(until) {
			until = end
		}
	}
	if until.IsZero() || pods < r.Cap && fits(&d.requests, &r.usable, &requested, &held) {
		return verdict{}
	}
	return verdict{limit: limitHold, rules: r, until: until}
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
		slices.ContainsFunc(nodeInfo.GetPods(), func(p fwk.PodInfo) bool { return !Exempt(p.GetPod()) })
}

func (r *nodeRules) checkStarting(nodeInfo fwk.NodeInfo, now time.Time) verdict {
	if r.MaxStarting == 0 || len(nodeInfo.GetPods()) < r.MaxStarting {
		return verdict{}
	}
	c := r.censusOf(nodeInfo)
	starting, until := c.binding, now.Add(startTimeout)
	for _, boundAt := range c.unready {
		if end := boundAt.Add(startTimeout); end.After(now) {
			starting++
			if end.Before(until) {
				until = end
			}
		}
	}
	if starting < r.MaxStarting {
		return verdict{}
	}
	return verdict{limit: limitStarting, rules: r, unresolvable: true, until: until}
}

// census is what a walk over a node's pods found.
type census struct {
	generation int64
	// missing are the DaemonSets whose pod is absent and would fit beside the others' pods.
	missing []*daemon
	// unready has the time of binding of each pod that is not Ready, and binding counts the pods
	// that the scheduler has placed but not yet seen bound.
	unready []time.Time
	binding int
}

// censusOf walks the pods only if they changed. Every change to a NodeInfo, also to a clone in a
// dry run, draws a generation that was never used before, so equal generations mean equal pods.
func (r *nodeRules) censusOf(nodeInfo fwk.NodeInfo) *census {
	if c := r.census.Load(); c != nil && c.generation == nodeInfo.GetGeneration() {
		return c
	}
	c := &census{generation: nodeInfo.GetGeneration()}
	present := make([]types.UID, 0, 32)
	for _, podInfo := range nodeInfo.GetPods() {
		pod := podInfo.GetPod()
		if owner := daemonSetOf(pod); owner != nil {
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
	r.census.Store(c)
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

// isStarting is false for a nominated pod, which has no node name.
func isStarting(pod *v1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && !podutil.IsPodReady(pod)
}

// boundAt returns when pod got its node, or false if its binding is still under way.
func (m *monitor) boundAt(pod *v1.Pod) (time.Time, bool) {
	if at, ok := scheduledAt(pod); ok {
		return at, true
	}
	// The pod is either assumed, or was created with its node name. Only the informer knows which.
	stored, err := m.pods.Pods(pod.Namespace).Get(pod.Name)
	if err != nil || stored.UID != pod.UID || stored.Spec.NodeName == "" {
		return time.Time{}, false
	}
	if at, ok := scheduledAt(stored); ok {
		return at, true
	}
	return stored.CreationTimestamp.Time, true
}

func scheduledAt(pod *v1.Pod) (time.Time, bool) {
	_, c := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	if c == nil || c.Status != v1.ConditionTrue || c.LastTransitionTime.IsZero() {
		return time.Time{}, false
	}
	return c.LastTransitionTime.Time, true
}
