// Package density provides PodDensity, a scheduler plugin that keeps a node from taking more pods
// than it can run. It caps the pods on a node, holds room for DaemonSet pods, keeps CPU and memory
// free, limits how many pods start at once, and can tell autoscalers that a node is full.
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
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"

	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// Name is the plugin's name in the registry and in configuration.
const Name = "PodDensity"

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
	nodes          rulesCache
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
	m, err := sharedMonitor(ctx, handle, clk)
	if err != nil {
		return nil, err
	}
	pl := &plugin{args: args, limitsStarting: args.limitsStarting(), handle: handle, monitor: m}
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
	now time.Time
	// holdsVersion is read before any hold is, so that a change during the cycle is not missed.
	holdsVersion int64

	// refused: Filter refused some node. held: it did so for a hold. throttled: a node had room,
	// and was refused only for maxStarting.
	refused, held, throttled atomic.Bool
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

func (pl *plugin) PreFilter(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	pl.StartLeading()
	// A pod with a node is here only to be resized, and would count against itself.
	if Exempt(pod) || pod.Spec.NodeName != "" {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	state.Write(stateKey, &cycleState{attempt: &attempt{
		demand:       demandOf(pod),
		now:          pl.monitor.clock.Now(),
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
	if !pl.limitsStarting {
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

// Filter also runs in dry runs and probes, so it reports nothing. It only notes when the pod
// should be tried again, which is worth knowing after a dry run too.
func (pl *plugin) Filter(_ context.Context, state fwk.CycleState, _ *v1.Pod, nodeInfo fwk.NodeInfo) *fwk.Status {
	s, err := readState(state)
	if err != nil {
		return fwk.AsStatus(err)
	}
	if s.bypass {
		return nil
	}
	// Nobody is evicted for maxStarting: neither on another node while one with room only has to
	// catch up, nor to bring this node's count down.
	if s.evicting && s.throttled.Load() {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasonRoomSoon)
	}
	rules := pl.rulesFor(nodeInfo.Node())
	v := rules.checkRoom(&s.demand, nodeInfo, s.now)
	if v.limit == noLimit && !s.evicting {
		v = rules.checkStarting(nodeInfo, s.now)
	}
	if v.limit == noLimit {
		return nil
	}
	s.note(v)
	if v.limit == limitStarting {
		return refusal.Busy(rules.reason(v.limit), v.until)
	}
	if v.unresolvable {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, rules.reason(v.limit))
	}
	return fwk.NewStatus(fwk.Unschedulable, rules.reason(v.limit))
}

func (a *attempt) note(v verdict) {
	a.refused.Store(true)
	switch v.limit {
	case limitHold:
		a.held.Store(true)
	case limitStarting:
		a.throttled.Store(true)
	default:
		return
	}
	for until := v.until.UnixNano(); ; {
		old := a.retryAt.Load()
		if old != 0 && old <= until || a.retryAt.CompareAndSwap(old, until) {
			return
		}
	}
}

// Score is the share of the node's cap that stays free with the pod on it. It depends on that node
// alone, as opportunistic batching assumes. Where the profile packs, all nodes get the same share.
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
	if s, err := readState(state); err == nil && rules.check(&s.demand, nodeInfo, s.now).limit != noLimit {
		return fwk.MaxScore / 4 * min(limit, pods) / pods, nil
	}
	return (fwk.MaxScore + free) / 2, nil
}

func (*plugin) ScoreExtensions() fwk.ScoreExtensions {
	return nil
}

// Reserve notes, in Warn mode, which limit Enforce would have refused the chosen node for.
func (pl *plugin) Reserve(_ context.Context, state fwk.CycleState, _ *v1.Pod, nodeName string) *fwk.Status {
	if pl.args.Mode != ModeWarn {
		return nil
	}
	s, stateErr := readState(state)
	nodeInfo, nodeErr := pl.handle.SnapshotSharedLister().NodeInfos().Get(nodeName)
	if stateErr == nil && nodeErr == nil {
		s.exceeded = pl.rulesFor(nodeInfo.Node()).check(&s.demand, nodeInfo, s.now)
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
	if err != nil || s.exceeded.limit == noLimit {
		return
	}
	limitsExceeded.WithLabelValues(pl.handle.ProfileName(), s.exceeded.limit.String()).Inc()
	pl.warn(pod, eventLimitExceeded, fmt.Sprintf("PodDensity is in mode Warn; mode Enforce would have refused node %s: %s",
		nodeName, s.exceeded.rules.reason(s.exceeded.limit)))
}

// SignPod covers all that Filter and Score read from a pod.
func (*plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{{Key: Name, Value: struct {
		Exempt   bool
		Priority int32
		Requests resources
	}{Exempt(pod), corev1helpers.PodPriority(pod), requestsOf(pod)}}}, nil
}
