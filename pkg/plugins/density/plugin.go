// Package density provides PodDensity, a scheduler plugin that keeps a node from taking more pods
// than it can run. It caps the pods on a node, holds room for DaemonSet pods and restarting
// replicas, keeps CPU and memory free, limits how many pods start at once, and can tell autoscalers that
// a node is full.
//
// Package caps has the rule for a node's cap. Beyond Kubernetes' words:
//
//   - A limit is one of the four grounds for refusing a node: the cap, reserved resources, a hold and maxStarting.
//   - A vacancy is a DaemonSet's lack of its pod on a node, and a hold is the room that is kept for it.
//     A StatefulSet's replica has a hold too, while it is away from the only node that its volumes leave it.
//   - The signal is the taint that tells autoscalers that a node is full. A pod that waits for full
//     nodes makes a request for it.
package density

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
	"evenkeel.dev/evenkeel/internal/scheduler/shared"
)

// Name is the plugin's name in the registry and in configuration.
const Name = pluginset.Density

const stateKey fwk.StateKey = Name

var (
	_ fwk.PreFilterPlugin   = &plugin{}
	_ fwk.FilterPlugin      = &plugin{}
	_ fwk.PostFilterPlugin  = &plugin{}
	_ fwk.ScorePlugin       = &plugin{}
	_ fwk.ReservePlugin     = &plugin{}
	_ fwk.PostBindPlugin    = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
	_ fwk.SignPlugin        = &plugin{}
)

// plugin is PodDensity for one profile. It counts pods only in the NodeInfo that it is handed, so
// assumed pods, nominations, failed binds and restarts need no bookkeeping of its own.
type plugin struct {
	args           Args
	limitsStarting bool
	handle         fwk.Handle
	monitor        *monitor
	replicas       *replicaTracker // nil unless the profile is workloadAware
	nodes          rulesCache
	nodeHint       lastAnswer[v1.Node]
	podHint        lastAnswer[v1.Pod]
}

// New builds the plugin for one profile. Its Filter should come after all others, so that a node
// that it refuses is one that would otherwise take the pod.
//
// From the first PreFilter on, the plugin takes itself for the leader's: it records events and may
// patch nodes. A tool that only inspects a cluster must give it a client that cannot write there.
func New(ctx context.Context, obj runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	return newPlugin(ctx, obj, handle, clock.RealClock{})
}

func newPlugin(ctx context.Context, obj runtime.Object, handle fwk.Handle, clk clock.WithTicker) (*plugin, error) {
	args, errs := ParseArgs(obj, field.NewPath("args"))
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	m, err := shared.Get(ctx, handle, func() (*monitor, error) { return newMonitor(ctx, handle, clk) })
	if err != nil {
		return nil, err
	}
	pl := &plugin{args: args, limitsStarting: args.limitsStarting(), handle: handle, monitor: m}
	if ptr.Deref(args.WorkloadAware, true) {
		pl.replicas, err = shared.Get(ctx, handle, func() (*replicaTracker, error) { return newReplicaTracker(m, handle.SharedInformerFactory()) })
		if err != nil {
			return nil, fmt.Errorf("watching the replicas of StatefulSets: %w", err)
		}
	}
	registerMetrics(handle.ProfileName())
	m.addProfile(pl)
	return pl, nil
}

func (*plugin) Name() string {
	return Name
}

// StartLeading tells the plugin that this process now schedules, and so may write taints and
// events. The first scheduling cycle has the same effect.
func (pl *plugin) StartLeading() {
	pl.monitor.startLeading()
}

// cycleState is the plugin's state for one scheduling attempt.
type cycleState struct {
	*attempt
	// evicting is set in a dry run that has taken pods off a node.
	evicting bool
	// bypass makes Filter pass, to learn what the other filters say.
	bypass bool
}

// attempt is shared by a cycle's state and all its clones.
type attempt struct {
	demand
	pod    *v1.Pod
	logger klog.Logger
	now    time.Time
	// holdsVersion is read before any hold is, so that a change during the cycle is not missed.
	holdsVersion int64

	// refused is nil until Filter refuses some node, and then the first such refusal.
	refused atomic.Pointer[refusal.Refusal]
	// held is true if a node was refused for a hold, and throttled if one was only for maxStarting.
	// behindReplica is true if one would take the pod now, but for a replica's hold.
	held, throttled, behindReplica atomic.Bool
	// retryAt is the first moment, in Unix nanoseconds, at which a refusal may lapse, or 0.
	retryAt atomic.Int64

	// exceeded is what Reserve found in Warn mode, for PostBind to report.
	exceeded verdict
}

func (s *cycleState) Clone() fwk.StateData {
	clone := *s
	return &clone
}

func readState(state fwk.CycleState) (*cycleState, error) {
	data, err := state.Read(stateKey)
	if err != nil {
		return nil, fmt.Errorf("reading the state of %s, whose PreFilter must be enabled: %w", Name, err)
	}
	s, ok := data.(*cycleState)
	if !ok {
		return nil, fmt.Errorf("the state of %s is a %T", Name, data)
	}
	return s, nil
}

func (pl *plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	pl.StartLeading()
	// A pod with a node is here only to be resized, and would count against itself.
	if caps.Exempt(pod) || pod.Spec.NodeName != "" {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	now := pl.monitor.clock.Now()
	if pl.replicas != nil {
		pl.replicas.adopt(now)
	}
	state.Write(stateKey, &cycleState{attempt: &attempt{
		demand:       demandOf(pod),
		pod:          pod,
		logger:       klog.FromContext(ctx),
		now:          now,
		holdsVersion: pl.monitor.holdsVersion.Load(),
	}})
	if pl.args.Mode == ModeWarn {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	if name := uncountable(pod); name != "" {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, fmt.Sprintf("Insufficient %s: the request is too large to count", name))
	}
	return nil, nil
}

func (pl *plugin) PreFilterExtensions() fwk.PreFilterExtensions {
	if !pl.limitsStarting && pl.replicas == nil {
		return nil
	}
	return pl
}

func (*plugin) AddPod(context.Context, fwk.CycleState, *v1.Pod, fwk.PodInfo, fwk.NodeInfo) *fwk.Status {
	return nil
}

func (*plugin) RemovePod(_ context.Context, state fwk.CycleState, _ *v1.Pod, _ fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	s, err := readState(state)
	if err != nil {
		return fwk.AsStatus(err)
	}
	s.evicting = true
	return nil
}

// Filter also runs in dry runs, so it records no event or metric. It only notes when the
// pod should be tried again, which is worth knowing after a dry run too.
func (pl *plugin) Filter(_ context.Context, state fwk.CycleState, pod *v1.Pod, nodeInfo fwk.NodeInfo) *fwk.Status {
	s, err := readState(state)
	if err != nil {
		return fwk.AsStatus(err)
	}
	if s.bypass {
		return nil
	}
	// Nobody is evicted for maxStarting: neither on another node while one with room only has to
	// catch up, nor to bring this node's count down.
	waits := s.evicting && !preference.EvictsForTier(state)
	if waits && s.throttled.Load() {
		return roomSoon.Status(fwk.UnschedulableAndUnresolvable)
	}
	// Nor is anybody evicted for a replica's hold. A pod that was nominated before it keeps its node.
	if waits && s.behindReplica.Load() && pod.Status.NominatedNodeName != nodeInfo.Node().Name {
		return roomHeld.Status(fwk.UnschedulableAndUnresolvable)
	}
	rules := pl.rulesFor(nodeInfo.Node())
	v := pl.check(s, rules, nodeInfo)
	if v.limit == refusal.None {
		return nil
	}
	s.note(v)
	if s.logger.V(5).Enabled() {
		s.logger.V(5).Info("A limit refused a node", "pod", klog.KObj(pod), "node", nodeInfo.Node().Name, "limit", limitLabels[v.limit], "reason", rules.refusalFor(v.limit).Error())
	}
	return v.status()
}

var roomSoon, roomHeld = &refusal.Refusal{Kind: refusal.RoomSoon}, &refusal.Refusal{Kind: refusal.RoomHeld}

// check returns the first limit that keeps the cycle's pod off a node.
func (pl *plugin) check(s *cycleState, rules *nodeRules, nodeInfo fwk.NodeInfo) verdict {
	v := rules.checkRoom(&s.demand, nodeInfo, s.now)
	if v.limit == refusal.None {
		v, _ = pl.checkReplicas(s.attempt, rules, nodeInfo)
	}
	if v.limit == refusal.None && !s.evicting {
		v = rules.checkStarting(nodeInfo, s.now)
	}
	return v
}

// logRefusal says at verbosity 3 why the cycle's pod was refused some node. chosen is empty if it got none.
func (a *attempt) logRefusal(pod *v1.Pod, chosen string) {
	if r := a.refused.Load(); r != nil && a.logger.V(3).Enabled() {
		a.logger.V(3).Info("A limit refused the pod on some nodes", "pod", klog.KObj(pod), "limit", limitLabels[r.Kind], "reason", r.Error(), "placedOn", chosen)
	}
}

func (s *cycleState) note(v verdict) {
	s.refused.CompareAndSwap(nil, v.rules.refusalFor(v.limit))
	switch v.limit {
	case refusal.Held:
		s.held.Store(true)
	case refusal.HeldForReplica:
		s.held.Store(true)
		if !s.evicting {
			s.behindReplica.Store(true)
		}
	case refusal.Starting:
		s.throttled.Store(true)
	default:
		return
	}
	for until := v.until.UnixNano(); ; {
		old := s.retryAt.Load()
		if old != 0 && old <= until || s.retryAt.CompareAndSwap(old, until) {
			return
		}
	}
}

// Score is the share of the node's cap that stays free with the pod on it. It depends on that node
// alone, as the fast path and batching assume. Where the profile packs, all nodes get the same share.
//
// In Warn mode the score is all that protects a node, so one within its limits gets 50 to 100 and
// any other at most 25, less the further it is over its cap.
func (pl *plugin) Score(_ context.Context, state fwk.CycleState, _ *v1.Pod, nodeInfo fwk.NodeInfo) (int64, *fwk.Status) {
	rules := pl.rulesFor(nodeInfo.Node())
	limit, pods := int64(rules.Cap), int64(len(nodeInfo.GetPods()))+1
	var free int64
	if pods < limit && !pl.args.Packing {
		free = fwk.MaxScore * (limit - pods) / limit
	}
	if pl.args.Mode != ModeWarn {
		return free, nil
	}
	// An exempt pod has no state.
	if s, err := readState(state); err == nil && pl.check(s, rules, nodeInfo).limit != refusal.None {
		return fwk.MaxScore / 4 * min(limit, pods) / pods, nil
	}
	return (fwk.MaxScore + free) / 2, nil
}

func (*plugin) ScoreExtensions() fwk.ScoreExtensions {
	return nil
}

// Reserve notes, in Warn mode, which limit Enforce would have refused the chosen node for.
func (pl *plugin) Reserve(_ context.Context, state fwk.CycleState, pod *v1.Pod, nodeName string) *fwk.Status {
	s, err := readState(state)
	if err != nil {
		return nil // An exempt pod has no state.
	}
	s.logRefusal(pod, nodeName)
	if pl.args.Mode != ModeWarn {
		return nil
	}
	if nodeInfo, err := pl.handle.SnapshotSharedLister().NodeInfos().Get(nodeName); err == nil {
		s.exceeded = pl.check(s, pl.rulesFor(nodeInfo.Node()), nodeInfo)
	}
	return nil
}

func (*plugin) Unreserve(context.Context, fwk.CycleState, *v1.Pod, string) {}

// PostBind reports what Reserve noted, now that the pod really is on the node.
func (pl *plugin) PostBind(_ context.Context, state fwk.CycleState, pod *v1.Pod, nodeName string) {
	if pl.args.Mode != ModeWarn {
		return
	}
	s, err := readState(state)
	if err != nil || s.exceeded.limit == refusal.None {
		return
	}
	limitsExceeded.WithLabelValues(pl.handle.ProfileName(), limitLabels[s.exceeded.limit]).Inc()
	pl.warn(pod, eventLimitExceeded, fmt.Sprintf("PodDensity is in mode Warn; mode Enforce would have refused node %s: %s",
		nodeName, s.exceeded.rules.refusalFor(s.exceeded.limit)))
}

// SignPod covers all that Filter and Score read from a pod, but whether a replica's hold is its own.
// A batch's hint has to pass Filter.
func (*plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{{Key: Name, Value: struct {
		Exempt   bool
		Priority int32
		Requests resources
	}{caps.Exempt(pod), corev1helpers.PodPriority(pod), requestsOf(pod)}}}, nil
}
