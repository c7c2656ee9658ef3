package density

import (
	"fmt"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/internal/placement/deadline"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// A taint outlasts its cause a little, so that it does not flap.
const (
	// settleTime applies when no pod waits for the node.
	settleTime = 2 * time.Second
	// refillTime applies when one does, and so is about to take the room that came free.
	refillTime = 10 * time.Second
	// handoverTime lets a new leader learn which pods wait before it judges the taints that it finds.
	handoverTime = 5 * time.Second
)

// anyPod is refused only by a node that has no slot left.
var anyPod = demand{priority: math.MinInt32}

// signaller decides which nodes carry the autoscaler signal. Only the monitor's goroutine uses it.
//
// A node gets the taint when it is full for a waiting pod whose request names it. If such a pod is
// bound, the taint stays for as long as the node is at its cap: without it, an autoscaler would
// take the node that it just added for needless, and move its pods to the full one.
type signaller struct {
	*taintWriter
	monitor *monitor
	open    sets.Set[*signalRequest]
	// reviewAt has the nodes to look at again even if nothing changes.
	reviewAt map[string]time.Time
	// marked are the nodes that carry any of the marks.
	marked sets.Set[string]
}

// signalRecord is the signaller's memory of one node.
type signalRecord struct {
	// reviewed is false until the first review as leader.
	reviewed bool
	// keptFor is the profile whose cap keeps the taint in place with no pod waiting.
	keptFor *plugin
	// unneededSince is zero unless the node has the taint and no cause for it.
	unneededSince time.Time
	// outdatedSince says since when each DaemonSet has had a pod here that awaits a rolling update.
	outdatedSince map[types.UID]time.Time
	// reported is the DaemonSet that an event last named as blocking the signal.
	reported types.UID
}

func newSignaller(m *monitor) *signaller {
	return &signaller{taintWriter: newTaintWriter(m), monitor: m, reviewAt: map[string]time.Time{}, marked: sets.New[string]()}
}

// follow takes in the current requests, and adds the nodes that need a review to dirty.
func (s *signaller) follow(w waits, dirty sets.Set[string], now time.Time) {
	for c := range w.open.SymmetricDifference(s.open) {
		for name := range c.nodes {
			dirty.Insert(name)
		}
	}
	s.open = w.open
	for c := range w.fulfilled {
		for name := range c.nodes {
			if record := s.monitor.records[name]; record != nil && s.marked.Has(name) {
				record.signal.keptFor = c.plugin
				dirty.Insert(name)
			}
		}
	}
	for name, at := range s.reviewAt {
		if !now.Before(at) {
			delete(s.reviewAt, name)
			dirty.Insert(name)
		}
	}
}

func (s *signaller) forget(name string) {
	delete(s.reviewAt, name)
	s.marked.Delete(name)
	s.cancel(name)
}

func (s *signaller) reviewLater(name string, at time.Time) {
	if other, ok := s.reviewAt[name]; !ok || at.Before(other) {
		s.reviewAt[name] = at
	}
}

func (s *signaller) review(view *nodeView, record *nodeRecord, profiles []*plugin, now time.Time) {
	name, r, has := view.node.Name, &record.signal, marksOn(view.node)
	if has == (marks{}) {
		s.marked.Delete(name)
	} else {
		s.marked.Insert(name)
	}
	first := !r.reviewed
	r.reviewed = true

	var signalling *plugin
	// allowed has the protections that some profile asks for.
	var allowed marks
	for _, pl := range profiles {
		if pl.args.SignalAutoscaler && pl.args.Mode != ModeWarn {
			allowed.noDisruption = allowed.noDisruption || !pl.args.AllowKarpenterDisruption
			allowed.noScaleDown = allowed.noScaleDown || !pl.args.AllowClusterAutoscalerScaleDown
			if signalling == nil || pl.rulesFor(view.node).Cap < signalling.rulesFor(view.node).Cap {
				signalling = pl
			}
		}
	}
	if signalling == nil {
		// Clear what an earlier configuration left, once. Marks that appear later are the work of
		// another scheduler, which must not be fought.
		if first && s.marked.Has(name) {
			s.request(name, taintChange{leftover: true, reporter: profiles[0]})
		}
		return
	}
	// Otherwise every change of leader would let an autoscaler drain the full nodes once.
	if first && has.protected() {
		r.keptFor = signalling
	}
	var want marks
	tainted, protected := s.wanted(view, record, now)
	if protected && worthProtecting(view, signalling) {
		want = allowed.applicableTo(view.node)
	}
	want.tainted = tainted
	if want != has {
		s.request(name, taintChange{marks: want, reporter: signalling})
	} else {
		s.cancel(name)
	}
}

// worthProtecting is false for a node that an autoscaler is right to remove: one that has failed,
// is cordoned or closed by its cap, or holds no pod that a cap could refuse elsewhere. Such a node
// may never drop below its cap, so its protection would last for ever.
func worthProtecting(view *nodeView, pl *plugin) bool {
	node := view.node
	failed := slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status != v1.ConditionTrue
	})
	return !failed && !node.Spec.Unschedulable && pl.rulesFor(node).Cap > len(view.daemons) &&
		slices.ContainsFunc(view.bound, func(pod *v1.Pod) bool { return !caps.Exempt(pod) })
}

// wanted says which marks the node needs. A node that is no longer full keeps those that it has for
// a moment, and gets no new one.
func (s *signaller) wanted(view *nodeView, record *nodeRecord, now time.Time) (tainted, protected bool) {
	name, r := view.node.Name, &record.signal
	var requests []*signalRequest
	for c := range s.open {
		if c.nodes.Has(name) {
			requests = append(requests, c)
		}
	}
	if len(requests) == 0 && r.keptFor == nil && !s.marked.Has(name) {
		*r = signalRecord{reviewed: true}
		return false, false
	}

	full := s.isFull(view, r, requests, now)
	if full {
		r.unneededSince = time.Time{}
	} else if !s.marked.Has(name) || !s.lingers(name, r, len(requests) > 0, now) {
		r.keptFor = nil
		return false, false
	}
	blocker := s.blocker(view, record, now)
	if blocker != nil && full && len(requests) > 0 {
		s.reportBlocker(requests[0].plugin, view, record, blocker, now)
	}
	has := marksOn(view.node)
	return blocker == nil && (full || has.tainted), full || has.protected()
}

// isFull asks the same rules as Filter, about the pods that are bound.
func (s *signaller) isFull(view *nodeView, r *signalRecord, requests []*signalRequest, now time.Time) bool {
	if r.keptFor != nil {
		requests = append(slices.Clip(requests), &signalRequest{plugin: r.keptFor, demand: anyPod})
	}
	// This spares most reviews the NodeInfo.
	if slices.ContainsFunc(requests, func(c *signalRequest) bool { return len(view.bound) >= c.plugin.rulesFor(view.node).Cap }) {
		return true
	}
	nodeInfo := framework.NewNodeInfo(view.bound...)
	nodeInfo.SetNode(view.node)
	for _, c := range requests {
		if v := c.plugin.rulesFor(view.node).checkRoom(&c.demand, nodeInfo, now); v.limit != refusal.None {
			if !v.until.IsZero() {
				s.reviewLater(view.node.Name, v.until)
			}
			return true
		}
	}
	return false
}

func (s *signaller) lingers(name string, r *signalRecord, requested bool, now time.Time) bool {
	if r.unneededSince.IsZero() {
		r.unneededSince = now
	}
	delay := settleTime
	if requested {
		delay = refillTime
	}
	end := deadline.Later(r.unneededSince.Add(delay), s.monitor.leadingSince.Load().Add(handoverTime))
	if !now.Before(end) {
		return false
	}
	s.reviewLater(name, end)
	return true
}

// blocker returns a DaemonSet that needs the node untainted. That lasts for as long as its
// controller has made no pod for the node. A pod that is pending or awaits a rolling update gets
// holdTimeout, so that one which never arrives cannot stop the cluster from growing.
func (s *signaller) blocker(view *nodeView, record *nodeRecord, now time.Time) *daemon {
	var blocker *daemon
	outdatedSince := map[types.UID]time.Time{}
	for _, d := range view.daemons {
		var since time.Time
		switch pod := view.arrived[d.uid]; {
		case d.toleratesSignal:
			continue
		case pod == nil && view.pending[d.uid] == nil:
			blocker = d
			continue
		case pod == nil:
			since = deadline.Later(record.vacancies[d.uid], view.pending[d.uid].CreationTimestamp.Time)
		case d.outdated(pod):
			if since = record.signal.outdatedSince[d.uid]; since.IsZero() {
				since = now
			}
			outdatedSince[d.uid] = since
		default:
			continue
		}
		if end := since.Add(holdTimeout); now.Before(end) {
			s.reviewLater(view.node.Name, end)
			if blocker == nil {
				blocker = d
			}
		}
	}
	record.signal.outdatedSince = outdatedSince
	return blocker
}

// reportBlocker warns once a DaemonSet has kept the signal off for longer than a pod takes to arrive.
func (s *signaller) reportBlocker(pl *plugin, view *nodeView, record *nodeRecord, d *daemon, now time.Time) {
	since, vacant := record.vacancies[d.uid]
	if !vacant || record.signal.reported == d.uid {
		return
	}
	if due := since.Add(time.Minute); now.Before(due) {
		s.reviewLater(view.node.Name, due)
		return
	}
	record.signal.reported = d.uid
	pl.warn(view.node, eventSignalBlocked, fmt.Sprintf("Pods wait for this full node, but no autoscaler is signalled while DaemonSet %s lacks its pod here. "+
		"Fix the DaemonSet, or let it tolerate the taint %s", d.name, fullTaint.Key))
}
