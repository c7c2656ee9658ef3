package density

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// spreadPlugins are the plugins that enforce topology spread constraints.
var spreadPlugins = []string{pluginset.Spread, names.PodTopologySpread}

// diagnosis is this plugin's share in a failed attempt.
type diagnosis struct {
	// nearest is the limit on the node that came closest to taking the pod.
	nearest refusal.Kind
	// full are the nodes that would take the pod but for their cap, reservation or holds, and
	// where a new node of the same kind would take it.
	full []string
	// example is the refusal of some node that only its cap or reservation keeps from the pod.
	// unsignalled is the refusal of such a node that is not among the full.
	example, unsignalled string
	// skewed is set if a spread constraint ruled out some node.
	skewed bool
}

// PostFilter makes no pod schedulable. It runs once preemption has found nothing to do, and notes
// what the pod waits for: to wake it in time, to signal autoscalers, and to warn if none will help.
func (pl *plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	s, err := readState(state)
	if err != nil || s.refused.Load() == nil {
		pl.monitor.waiting.remove(pod.UID)
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
	s.logRefusal(pod, "")
	d, err := pl.diagnose(ctx, state, pod, statuses)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}

	w := &waiter{plugin: pl, namespace: pod.Namespace, name: pod.Name, limit: d.nearest, held: s.held.Load(), holdsVersion: s.holdsVersion}
	if retryAt := s.retryAt.Load(); retryAt != 0 {
		w.retryAt = time.Unix(0, retryAt)
	}
	var full []string
	var note string
	// A pod that only waits for others to start needs no new node.
	if d.nearest != refusal.Starting {
		if pl.args.SignalAutoscaler {
			full = d.full
		}
		if pod.Status.NominatedNodeName == "" {
			w.warned, note = pl.warningFor(klog.FromContext(ctx), pod, d)
		}
	}
	if previous := pl.monitor.waiting.put(pod.UID, w, s.demand, full); w.warned != "" && (previous == nil || previous.warned != w.warned) {
		pl.warn(pod, w.warned, note)
	}
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

func (pl *plugin) diagnose(ctx context.Context, state fwk.CycleState, pod *v1.Pod, statuses fwk.NodeToStatusReader) (diagnosis, error) {
	var d diagnosis
	nodes, err := pl.handle.SnapshotSharedLister().NodeInfos().List()
	if err != nil {
		return d, err
	}
	others := state.Clone()
	s, err := readState(others)
	if err != nil {
		return d, err
	}
	s.bypass = true

	for _, nodeInfo := range nodes {
		status := statuses.Get(nodeInfo.Node().Name)
		if status == nil {
			continue
		}
		if status.Plugin() != Name {
			d.skewed = d.skewed || status.Code() == fwk.Unschedulable && slices.Contains(spreadPlugins, status.Plugin())
			continue
		}
		rules := pl.rulesFor(nodeInfo.Node())
		l := refusal.Of(status).Kind
		// The other filters are run only where the answer could change the diagnosis.
		matters := l > d.nearest || d.example == "" && l <= refusal.Reserved || pl.args.SignalAutoscaler
		// A profile may run other filters after this one.
		if l == refusal.None || !matters || !pl.handle.RunFilterPlugins(ctx, others, pod, nodeInfo).IsSuccess() {
			continue
		}
		d.add(rules, l, rules.couldEverTake(&s.demand) || l == refusal.Cap && rules.closedAfterUse(nodeInfo))
	}
	return d, nil
}

// add notes a node that only this plugin refuses.
func (d *diagnosis) add(rules *nodeRules, l refusal.Kind, replaceable bool) {
	d.nearest = max(d.nearest, l)
	if replaceable {
		d.full = append(d.full, rules.node.Name)
	}
	if l > refusal.Reserved {
		return
	}
	d.example = cmp.Or(d.example, rules.refusalFor(l).Error())
	if !replaceable {
		d.unsignalled = rules.refusalFor(l).Error()
	}
}

// warningFor returns the reason and text of an event if no autoscaler will help the pod.
func (pl *plugin) warningFor(logger klog.Logger, pod *v1.Pod, d diagnosis) (reason, note string) {
	switch {
	case d.example == "":
		return "", ""
	case !pl.args.SignalAutoscaler:
		return eventAutoscalerBlind, fmt.Sprintf("An autoscaler will not add a node for this pod, because it cannot see the limit that blocks it: %s. "+
			"Turn on PodDensity signalAutoscaler, or set the same limit in the kubelet", d.example)
	case d.unsignalled != "":
		return eventSignalIneffective, fmt.Sprintf("An autoscaler will not add a node for this pod, because it sees room on a node that is not signalled, "+
			"as a new node of the same kind would refuse it too: %s", d.unsignalled)
	case corev1helpers.TolerationsTolerateTaint(logger, pod.Spec.Tolerations, &fullTaint, false):
		return eventSignalIneffective, fmt.Sprintf("An autoscaler will not add a node for this pod, because it tolerates the taint %s that marks full nodes. "+
			"Narrow its tolerations, or set the same limit in the kubelet", fullTaint.Key)
	}
	if key := hardHonouringKey(pod); key != "" && d.skewed {
		return eventSignalIneffective, fmt.Sprintf("An autoscaler may not add a node for this pod: its DoNotSchedule spread over %s needs a domain whose nodes are at their cap, "+
			"and with nodeTaintsPolicy Honor an autoscaler drops that domain once they are tainted. Add a node there, or set the same limit in the kubelet", key)
	}
	return "", ""
}

// hardHonouringKey returns the topology key of the first hard constraint that an autoscaler reads
// as honouring taints.
func hardHonouringKey(pod *v1.Pod) string {
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if skew.HonorsTaintsHard(c) {
			return c.TopologyKey
		}
	}
	return ""
}
