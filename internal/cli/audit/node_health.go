package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/nodehealth"
)

func (a *auditor) nodeFailing(_ context.Context, r *recorder) {
	args := a.profiles.all[0].health
	if missing := a.Missing[snapshot.Leases]; missing != nil && args.SilentAfter.Duration > 0 {
		r.skipMissing(snapshot.Leases, missing)
	}
	for name, mark := range offline.Failing(a.Cluster, args, a.now) {
		// A cordoned node gets no more pods.
		if node := a.nodeByName[name]; isVirtual(node) || node.Spec.Unschedulable {
			continue
		}
		node, look := ref{kind: kindNode, name: name}, "Then look at its kubelet, container runtime, network plugin and device plugins."
		if mark.State == nodehealth.Silent {
			look = "Then look at its kubelet. If that is well, the clock of the node is slow, and the scheduler is not misled."
		}
		r.find(Warning, node, fmt.Sprintf("The node is %s: %s. The stock scheduler goes on sending pods there.", mark.State, mark.Evidence),
			cordonNode.of(node.kubectl("cordon"), comment(look), node.kubectl("describe")))
	}
}

func (a *auditor) nodeOverloaded(_ context.Context, r *recorder) {
	args := a.profiles.all[0].health
	limits := nodehealth.Limits{int64(args.CPUPercent), int64(args.MemoryPercent)}
	if limits == (nodehealth.Limits{}) {
		r.skip("NodeHealth's cpuPercent and memoryPercent are 0, as in a profile that packs")
		return
	}
	for name, usage := range a.NodeUsage() {
		node := a.nodeByName[name]
		if node == nil || isVirtual(node) {
			continue
		}
		load := nodehealth.LoadOf(node, usage)
		for _, pod := range a.podsOnNode[name] {
			if !podutil.IsPodTerminal(pod) {
				load.Requested = load.Requested.Plus(nodehealth.RequestsOf(pod))
			}
		}
		if overload := load.Overload(limits, nodehealth.Overload{}); overload.Any() {
			r.find(Warning, ref{kind: kindNode, name: name},
				fmt.Sprintf("Its %s.%s The stock scheduler goes by requests, and sees room there.", load.Describe(overload), a.worstPods(name, overload)),
				advice.of(comment("Raise the requests of the pods that use more than they ask for, or reserve more for the system."),
					kubectl("get", "pods", "-A", "--field-selector", "spec.nodeName="+name)))
		}
	}
}

// worstPods is a sentence on the node's pods that are furthest above their requests, or empty.
func (a *auditor) worstPods(node string, overload nodehealth.Overload) string {
	resource := nodehealth.Memory
	if overload[nodehealth.CPU] {
		resource = nodehealth.CPU
	}
	over := func(pod *v1.Pod) int64 { return a.podUsage()[pod].Minus(nodehealth.RequestsOf(pod))[resource] }
	pods := slices.DeleteFunc(slices.Clone(a.podsOnNode[node]), func(pod *v1.Pod) bool { return over(pod) == 0 })
	if len(pods) == 0 {
		return ""
	}
	slices.SortStableFunc(pods, func(x, y *v1.Pod) int { return cmp.Compare(over(y), over(x)) })
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = fmt.Sprintf("%s/%s (by %s)", pod.Namespace, pod.Name, resource.Format(over(pod)))
	}
	return " Above their requests: " + few(names) + "."
}
