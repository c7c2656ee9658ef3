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

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// attempt is one scheduling cycle of the pod, with the details that describe its refusals, each worked out on
// first use. The filters alone decide what fails. A refusal that cannot be put into numbers is given in the
// filter's own words.
type attempt struct {
	*judge
	*offline.Cycle
	constraints  func() []constraint
	nodeTerms    func() [][]requirement
	affinityPods func() *affinityPods
}

func (j *judge) newAttempt(pod *v1.Pod) *attempt {
	a := &attempt{judge: j, Cycle: j.profile.Begin(j.ctx, pod)}
	a.constraints = sync.OnceValue(a.readConstraints)
	a.nodeTerms = sync.OnceValue(a.compileNodeTerms)
	a.affinityPods = sync.OnceValue(a.findAffinityPods)
	return a
}

// failures returns every reason for which a filter refuses the node.
func (a *attempt) failures(node fwk.NodeInfo) []Failure {
	all := []Failure{}
	for _, status := range a.Refusals(node) {
		var found []Failure
		if status.IsRejected() {
			found = a.itemize(status, node)
		}
		all = append(all, attribute(found, status)...)
	}
	return all
}

func (a *attempt) itemize(status *fwk.Status, node fwk.NodeInfo) []Failure {
	switch status.Plugin() {
	case names.NodeUnschedulable:
		return []Failure{{Reason: "cordoned", Message: "the node is cordoned", gap: 1, fixes: []edit{uncordon(node.Node())}}}
	case names.TaintToleration, density.TaintTolerationName:
		return a.taintFailures(node.Node())
	case names.NodeAffinity:
		return a.labelFailures(node.Node())
	case names.NodePorts:
		return a.portFailures(node)
	case names.NodeResourcesFit:
		return a.resourceFailures(status, node)
	case names.VolumeBinding, names.VolumeZone:
		return a.volumeFailures(status)
	case spread.Name, names.PodTopologySpread:
		return a.spreadFailures(node.Node())
	case names.InterPodAffinity:
		return a.podAffinityFailures(status, node.Node())
	case density.Name:
		return a.densityFailures(node)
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
func (a *attempt) blockers() []Failure {
	all := []Failure{}
	for _, status := range slices.Concat(a.Gates, a.PreFilter) {
		var found []Failure
		switch status.Plugin() {
		case names.SchedulingGates:
			found = []Failure{a.gateFailure()}
		case names.VolumeBinding, names.VolumeRestrictions, names.VolumeZone, names.NodeVolumeLimits:
			found = a.claimFailures()
		}
		// Several volume plugins refuse the same claim, which is listed once.
		for _, f := range attribute(found, status) {
			if !slices.ContainsFunc(all, func(other Failure) bool { return other.Message == f.Message }) {
				all = append(all, f)
			}
		}
	}
	return all
}

func (a *attempt) gateFailure() Failure {
	var gates []string
	for _, gate := range a.Pod.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	reason := phrase.Plural(len(gates), "scheduling gate") + " " + strings.Join(gates, ", ")
	return Failure{Reason: reason, Message: "the pod has the " + reason, fixes: []edit{{
		Step: Step{
			Text: "remove the " + reason + ", or have the controller that set it do so",
			Command: output.Kubectl("patch", "pod", a.Pod.Name, "-n", a.Pod.Namespace, "--type=json",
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

func (a *attempt) taintFailures(node *v1.Node) []Failure {
	var failures []Failure
	taints := a.Untolerated(node)
	slices.SortFunc(taints, func(a, b v1.Taint) int { return cmp.Compare(a.ToString(), b.ToString()) })
	for i, taint := range taints {
		f := Failure{Reason: "untolerated taint " + taint.ToString(), Message: "the pod does not tolerate the taint " + taint.ToString(), gap: 1}
		switch {
		case taint.Key == v1.TaintNodeUnschedulable && node.Spec.Unschedulable:
			if !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&taint) }) {
				continue
			}
			f.duplicate, f.fixes = true, []edit{uncordon(node)}
		case offline.IsOutage(taint):
			// A node in an outage gets the same taint key twice, as NoSchedule and as NoExecute.
			f.duplicate = i > 0 && taints[i-1].Key == taint.Key
			f.fixes = []edit{{
				Step:    Step{Text: fmt.Sprintf("repair node %s, so that it loses the taint %s", node.Name, taint.Key)},
				penalty: lastResortPenalty,
				node: func(node *v1.Node) {
					node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == taint.Key })
				},
			}}
		default:
			f.fixes = []edit{tolerate(taint)}
		}
		failures = append(failures, f)
	}
	return failures
}

func tolerate(taint v1.Taint) edit {
	toleration := offline.TolerationOf(taint)
	// Encoding a toleration cannot fail.
	text, _ := json.Marshal(toleration)
	return edit{
		Step: Step{Text: "give the pod the toleration " + string(text)},
		pod:  func(pod *v1.Pod) { pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration) },
	}
}

func (a *attempt) portFailures(node fwk.NodeInfo) []Failure {
	node, _ = a.WithNominees(node)
	var failures []Failure
	for _, port := range schedutil.GetHostPorts(a.Pod) {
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
				fixes: append(a.moveAway(info.GetPod()), dropPort(name, port)),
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

// movable reports whether a pod can be moved to another node. A nominated pod cannot, as it has no node to
// leave.
func movable(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && !snapshot.ComesWithNode(pod) }

// isSibling reports whether another pod has the same controller as this one.
func (a *attempt) isSibling(pod *v1.Pod) bool {
	ours, theirs := metav1.GetControllerOfNoCopy(a.Pod), metav1.GetControllerOfNoCopy(pod)
	return ours != nil && theirs != nil && pod.Namespace == a.Pod.Namespace && ours.Kind == theirs.Kind && ours.Name == theirs.Name
}

// moveAway returns the edit that takes pods off their nodes, or none if one of them cannot move. A sibling does
// not count as movable, because it would only be Pending in the pod's place.
func (a *attempt) moveAway(pods ...*v1.Pod) []edit {
	if len(pods) > maxPodsEdited || slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return !movable(pod) || a.isSibling(pod) }) {
		return nil
	}
	return []edit{{Step: Step{Text: fmt.Sprintf("move %s %s elsewhere", phrase.Plural(len(pods), "pod"), somePods(pods))}, without: pods}}
}
