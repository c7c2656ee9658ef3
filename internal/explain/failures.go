package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/offline"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/snapshot"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// hearing is a scheduling cycle, and what is worked out once to word its refusals. The filters alone
// decide what fails: a refusal that cannot be put into numbers is given in the filter's own words.
type hearing struct {
	*judge
	*offline.Cycle
	constraints func() []constraint
	nodeTerms   func() [][]requirement
	neighbours  func() *neighbours
}

func (j *judge) hear(pod *v1.Pod) *hearing {
	h := &hearing{judge: j, Cycle: j.profile.Begin(j.ctx, pod)}
	h.constraints = sync.OnceValue(h.readConstraints)
	h.nodeTerms = sync.OnceValue(h.compileNodeTerms)
	h.neighbours = sync.OnceValue(h.findNeighbours)
	return h
}

// failures returns every ground on which a filter refuses the node.
func (h *hearing) failures(node fwk.NodeInfo) []Failure {
	all := []Failure{}
	for _, status := range h.Refusals(node) {
		var found []Failure
		if status.IsRejected() {
			found = h.itemize(status, node)
		}
		all = append(all, attribute(found, status)...)
	}
	return all
}

func (h *hearing) itemize(status *fwk.Status, node fwk.NodeInfo) []Failure {
	switch status.Plugin() {
	case names.NodeUnschedulable:
		return []Failure{{Reason: "cordoned", Message: "the node is cordoned", gap: 1, cures: []edit{uncordon(node.Node())}}}
	case names.TaintToleration, density.TaintTolerationName:
		return h.taintFailures(node.Node())
	case names.NodeAffinity:
		return h.labelFailures(node.Node())
	case names.NodePorts:
		return h.portFailures(node)
	case names.NodeResourcesFit:
		return h.resourceFailures(status, node)
	case names.VolumeBinding, names.VolumeZone:
		return h.volumeFailures(status)
	case spread.Name, names.PodTopologySpread:
		return h.spreadFailures(node.Node())
	case names.InterPodAffinity:
		return h.neighbourFailures(status, node.Node())
	case density.Name:
		return h.densityFailures(node)
	}
	return nil
}

// attribute names the filter in failures, or makes them from the status if there are none.
func attribute(failures []Failure, status *fwk.Status) []Failure {
	if len(failures) == 0 {
		for _, reason := range status.Reasons() {
			reason = strings.TrimPrefix(reason, "node(s) ")
			failures = append(failures, Failure{Reason: reason, Message: reason, gap: 1})
		}
	}
	if len(failures) == 0 {
		failures = []Failure{{Reason: "refused by " + status.Plugin(), Message: "the filter gives no reason", gap: 1}}
	}
	for i := range failures {
		failures[i].Filter = status.Plugin()
	}
	return failures
}

// blockers returns what holds the pod back whatever the node, gates first.
func (h *hearing) blockers() []Failure {
	all := []Failure{}
	for _, status := range slices.Concat(h.Gates, h.PreFilter) {
		var found []Failure
		switch status.Plugin() {
		case names.SchedulingGates:
			found = []Failure{h.gateFailure()}
		case names.VolumeBinding, names.VolumeRestrictions, names.VolumeZone, names.NodeVolumeLimits:
			found = h.claimFailures()
		}
		// Several plugins stumble over the same claim.
		for _, f := range attribute(found, status) {
			if !slices.ContainsFunc(all, func(other Failure) bool { return other.Message == f.Message }) {
				all = append(all, f)
			}
		}
	}
	return all
}

func (h *hearing) gateFailure() Failure {
	var gates []string
	for _, gate := range h.Pod.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	reason := phrase.Plural(len(gates), "scheduling gate") + " " + strings.Join(gates, ", ")
	return Failure{Reason: reason, Message: "the pod has the " + reason, cures: []edit{{
		Step: Step{
			Text: "remove the " + reason + ", or have the controller that set it do so",
			Command: output.Kubectl("patch", "pod", h.Pod.Name, "-n", h.Pod.Namespace, "--type=json",
				"-p", `[{"op":"remove","path":"/spec/schedulingGates"}]`),
		},
		pod: func(pod *v1.Pod) { pod.Spec.SchedulingGates = nil },
	}}}
}

func uncordon(node *v1.Node) edit {
	return edit{
		Step: Step{Text: "uncordon node " + node.Name, Command: output.Kubectl("uncordon", node.Name)},
		node: func(node *v1.Node) {
			node.Spec.Unschedulable = false
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeUnschedulable })
		},
	}
}

func (h *hearing) taintFailures(node *v1.Node) []Failure {
	var failures []Failure
	taints := h.Untolerated(node)
	slices.SortFunc(taints, func(a, b v1.Taint) int { return cmp.Compare(a.ToString(), b.ToString()) })
	for i, taint := range taints {
		f := Failure{Reason: "untolerated taint " + taint.ToString(), Message: "the pod does not tolerate the taint " + taint.ToString(), gap: 1}
		switch {
		case taint.Key == v1.TaintNodeUnschedulable && node.Spec.Unschedulable:
			if !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&taint) }) {
				continue
			}
			f.echo, f.cures = true, []edit{uncordon(node)}
		case offline.IsOutage(taint):
			// One fault sets a taint of each effect.
			f.echo = i > 0 && taints[i-1].Key == taint.Key
			f.cures = []edit{{
				Step:    Step{Text: fmt.Sprintf("repair node %s, so that it loses the taint %s", node.Name, taint.Key)},
				penalty: drastic,
				node: func(node *v1.Node) {
					node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == taint.Key })
				},
			}}
		default:
			f.cures = []edit{tolerate(taint)}
		}
		failures = append(failures, f)
	}
	return failures
}

func tolerate(taint v1.Taint) edit {
	toleration := offline.TolerationOf(taint)
	// A toleration is all strings.
	text, _ := json.Marshal(toleration)
	return edit{
		Step: Step{Text: "give the pod the toleration " + string(text)},
		pod:  func(pod *v1.Pod) { pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration) },
	}
}

func (h *hearing) portFailures(node fwk.NodeInfo) []Failure {
	node, _ = h.WithNominees(node)
	var failures []Failure
	for _, port := range schedutil.GetHostPorts(h.Pod) {
		for _, info := range node.GetPods() {
			used := fwk.HostPortInfo{}
			for _, theirs := range schedutil.GetHostPorts(info.GetPod()) {
				used.Add(theirs.HostIP, string(theirs.Protocol), theirs.HostPort)
			}
			if !used.CheckConflict(port.HostIP, string(port.Protocol), port.HostPort) {
				continue
			}
			name := fmt.Sprintf("host port %d/%s", port.HostPort, cmp.Or(port.Protocol, v1.ProtocolTCP))
			failures = append(failures, Failure{
				Reason: name + " is taken", Message: name + " is taken by pod " + nameOf(info.GetPod()), gap: 1,
				cures: append(h.moveAway(info.GetPod()), dropPort(name, port)),
			})
			break
		}
	}
	return failures
}

func dropPort(name string, port v1.ContainerPort) edit {
	return edit{Step: Step{Text: "have the pod do without " + name}, pod: func(pod *v1.Pod) {
		for _, containers := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
			for i := range containers {
				containers[i].Ports = slices.DeleteFunc(containers[i].Ports, func(p v1.ContainerPort) bool { return p == port })
			}
		}
	}}
}

// movable is false for a nominated pod, which has no node to leave.
func movable(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && !snapshot.ComesWithNode(pod) }

// isSibling reports whether another pod has the same controller as this one.
func (h *hearing) isSibling(pod *v1.Pod) bool {
	ours, theirs := metav1.GetControllerOfNoCopy(h.Pod), metav1.GetControllerOfNoCopy(pod)
	return ours != nil && theirs != nil && pod.Namespace == h.Pod.Namespace && ours.Kind == theirs.Kind && ours.Name == theirs.Name
}

// moveAway returns the edit that takes pods off their nodes, or none if one cannot go. A sibling
// cannot: it would be Pending in the pod's place.
func (h *hearing) moveAway(pods ...*v1.Pod) []edit {
	if len(pods) > maxPodsEdited || slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return !movable(pod) || h.isSibling(pod) }) {
		return nil
	}
	return []edit{{Step: Step{Text: fmt.Sprintf("move %s %s elsewhere", phrase.Plural(len(pods), "pod"), somePods(pods))}, without: pods}}
}
