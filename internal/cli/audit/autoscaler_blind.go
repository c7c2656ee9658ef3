package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/caps"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

var signalTaint = v1.Taint{Key: wellknown.FullTaint, Effect: v1.TaintEffectNoSchedule}

func toleratesSignal(pod *v1.Pod) bool {
	return corev1helpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &signalTaint, false)
}

// blindSpot is the nodes where an autoscaler sees room for a workload's pods, and PodDensity does not.
type blindSpot struct {
	pods  []*v1.Pod
	nodes []*v1.Node
	// limits has the numbers behind PodDensity's refusal of the first node.
	limits caps.Inspection
}

func (a *auditor) autoscalerBlind(ctx context.Context, r *recorder) {
	spots := map[*workload]*blindSpot{}
	refusedByUs := map[*v1.Pod]bool{}
	a.eachRefused(ctx, r, func(refused refusedPods) {
		spot, err := refused.blindSpot()
		for _, pod := range refused.pods {
			refusedByUs[pod] = true
			switch w := a.workloads.byPod[pod]; {
			case err != nil:
				r.skipObject(podRef(pod), err.Error())
			case spot == nil || w == nil || !a.waitsForEvenkeel(pod):
			case spots[w] == nil:
				spots[w] = &blindSpot{pods: []*v1.Pod{pod}, nodes: spot.nodes, limits: spot.limits}
			default:
				spots[w].pods = append(spots[w].pods, pod)
			}
		}
	})
	for w, spot := range spots {
		a.reportBlindSpot(r, w, spot)
	}
	for _, pod := range a.waiting {
		if !refusedByUs[pod] && blamesDensity(pod) && a.missingClaimData(pod) == "" && pod.Status.NominatedNodeName == "" {
			r.skip(fmt.Sprintf("the scheduler says that %s waits for a limit that it would not meet here: give its configuration with --config", podRef(pod)))
			return
		}
	}
}

// blamesDensity reports whether the running scheduler named a cap or a reservation in its refusal.
func blamesDensity(pod *v1.Pod) bool {
	condition := scheduledCondition(pod)
	return condition != nil && refusal.ConditionNamesLimit(condition.Message)
}

// waitsForEvenkeel reports whether Evenkeel may be the pod's scheduler. If the pod is too new to tell, or
// another scheduler has refused it, Evenkeel's caps are not what it waits for.
func (a *auditor) waitsForEvenkeel(pod *v1.Pod) bool {
	if a.profiles.serve(pod) || blamesDensity(pod) {
		return true
	}
	condition := scheduledCondition(pod)
	return !a.justCreated(pod) && (condition == nil || !strings.Contains(condition.Message, "nodes are available: "))
}

// blindSpot returns the nodes that only PodDensity keeps the pods off. It returns nil if an autoscaler sees no
// room there either, or if the pods only wait a moment under maxStarting.
func (p refusedPods) blindSpot() (*blindSpot, error) {
	heedsSignal := !toleratesSignal(p.pods[0])
	var spot *blindSpot
	for _, info := range p.nodes {
		if status := p.cycle.Refusal(info); status.IsSuccess() || status.Plugin() != density.Name {
			continue
		}
		limits, err := p.cycle.Density(info)
		switch node := info.Node(); {
		case err != nil:
			return nil, err
		case !limits.AtCap && !limits.EatsReserved && limits.HeldUntil.IsZero():
			return nil, nil
		case !limits.AtCap && !limits.EatsReserved:
		case heedsSignal && slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&signalTaint) }):
		case spot == nil:
			spot = &blindSpot{nodes: []*v1.Node{node}, limits: limits}
		default:
			spot.nodes = append(spot.nodes, node)
		}
	}
	return spot, nil
}

func (a *auditor) reportBlindSpot(r *recorder, w *workload, spot *blindSpot) {
	pod, node := spot.pods[0], spot.nodes[0]
	tolerated, object := toleratesSignal(pod), w.ref
	if w.kind == kindPod {
		// The workload is named after its first pod, which may be running, so the finding names a Pending one.
		object = podRef(pod)
	}
	if a.profiles.of(pod).density.SignalAutoscaler && !tolerated {
		// A full node gets the signal within moments, unless that would keep out a DaemonSet pod. Only events
		// tell which case this is.
		r.skipObject(object, fmt.Sprintf("signalAutoscaler is on, but node %s is full and not signalled; if that lasts, see the events of the pod and the node", node.Name))
		return
	}

	limit := fmt.Sprintf("%s is at its cap of %d (set by %s) while its kubelet advertises %d",
		node.Name, spot.limits.Cap, spot.limits.CapSource, node.Status.Allocatable.Pods().Value())
	fix := a.maxPodsFix(node, spot.limits.Cap)
	if !spot.limits.AtCap {
		reserved := fmt.Sprintf(`{"cpu": "%dm", "memory": "%dMi"}`, spot.limits.ReservedMilliCPU, spot.limits.ReservedMemory>>20)
		limit = fmt.Sprintf("%s must keep %dm CPU and %dMi of memory free (PodDensity reserved)", node.Name, spot.limits.ReservedMilliCPU, spot.limits.ReservedMemory>>20)
		fix = kubeletFix(node, "systemReserved", reserved).then(comment("Then take reserved out of the PodDensity args."))
	} else if spot.limits.Cap == 0 {
		fix = cordonNode.of(comment("An autoscaler can see a cordon:"), ref{kind: kindNode, name: node.Name}.kubectl("cordon"))
	}
	message := fmt.Sprintf("It has %s that only PodDensity keeps off %s: %s. An autoscaler sees room there, and adds no node.",
		phrase.Count(len(spot.pods), "Pending pod"), phrase.Count(len(spot.nodes), "node"), limit)
	if tolerated {
		message += " signalAutoscaler cannot help, as the pods tolerate its taint."
	} else {
		fix = fix.then(comment("Or have Evenkeel taint the full nodes, with this in the PodDensity args: signalAutoscaler: true"))
	}
	a.explain(spot.pods...)
	r.find(Critical, object, message, fix)
}
