package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

// transientTaints are parts of the taint keys with which autoscalers and node agents mark a node that is joining
// or leaving. A fix never suggests tolerating them.
var transientTaints = []string{
	"node.cloudprovider.kubernetes.io/", "cluster-autoscaler.kubernetes.io/", "ToBeDeletedByClusterAutoscaler",
	"karpenter.sh/unregistered", "karpenter.sh/disrupted", "/agent-not-ready",
}

func isTransient(t v1.Toleration) bool {
	return slices.ContainsFunc(transientTaints, func(part string) bool { return strings.Contains(t.Key, part) })
}

func isLasting(t v1.Taint) bool { return !offline.IsOutage(t) && !isTransient(offline.TolerationOf(t)) }

func (a *auditor) podUntolerated(ctx context.Context, r *recorder) {
	a.eachRefused(ctx, r, func(refused refusedPods) {
		if slices.ContainsFunc(refused.nodes, refused.waitsForRoom) {
			return
		}
		needed := refused.profile.Tolerations(ctx, refused.pods[0])
		if needed == nil || needed.Outage || slices.ContainsFunc(needed.Tolerations, isTransient) {
			return
		}
		tainted := 0
		var away []string
		for _, node := range refused.nodes {
			if taints := refused.cycle.Untolerated(node.Node()); len(taints) > 0 {
				tainted++
				if !slices.ContainsFunc(taints, isLasting) {
					away = append(away, node.Node().Name)
				}
			}
		}
		var taints []string
		for _, t := range needed.Tolerations {
			taints = append(taints, (&v1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}).ToString())
		}
		message := fmt.Sprintf("It is Pending only for taints, which keep it off %d of %s. Tolerating %s is the smallest change, and opens %s: %s.",
			tainted, phrase.Count(len(refused.nodes), "node"), strings.Join(taints, " and "), phrase.Count(len(needed.Nodes), "node"), few(needed.Nodes))
		var caution string
		if len(away) > 0 {
			slices.Sort(away)
			message += fmt.Sprintf(" It may only be waiting for %s with a passing taint: %s.", phrase.Count(len(away), "node"), few(away))
			caution = comment("First bring back the nodes that are down or cordoned. Add this only if the pod belongs on the other nodes:")
		}
		a.explain(refused.pods...)
		// Equivalent pods have one owner.
		var unsafe error
		if w := a.workloads.byPod[refused.pods[0]]; w != nil && w.hasTemplate() {
			unsafe = a.checkRollout(ctx, w, func(pod *v1.Pod) { pod.Spec.Tolerations = append(pod.Spec.Tolerations, needed.Tolerations...) })
		}
		for _, pod := range refused.pods {
			r.find(Critical, podRef(pod), message, a.tolerate(pod, needed, unsafe).after(caution))
		}
	})
}

// waitsForRoom reports whether the pod may use the node, and only other pods are in its way. Such a pod needs
// room, not a toleration that would send it to a control plane or to another team's pool.
func (p refusedPods) waitsForRoom(node fwk.NodeInfo) bool {
	lasting := func(status *fwk.Status) bool {
		return status.Code() != fwk.Unschedulable && status.Plugin() != density.Name
	}
	return len(p.cycle.Untolerated(node.Node())) == 0 && !lasting(p.cycle.Refusal(node)) && !slices.ContainsFunc(p.cycle.Refusals(node), lasting)
}

// tolerate returns the fix that adds the tolerations. They can be added to a pod that exists, which is all that
// it does if a change to the template is unsafe.
func (a *auditor) tolerate(pod *v1.Pod, needed *offline.TolerationSet, unsafe error) fix {
	f := toleratePod.of(podRef(pod).patch(appendTolerations("/spec", pod.Spec.Tolerations, needed.Tolerations)...))
	switch w := a.workloads.byPod[pod]; {
	case w == nil || w.kind == kindPod:
	case unsafe != nil:
		f = f.then(comment("Its later pods need the same. The template of " + w.arg() + " is left alone, because " + unsafe.Error() + "."))
	case w.hasTemplate():
		// Admission gives every pod two tolerations that its template lacks.
		written := slices.DeleteFunc(slices.Clone(pod.Spec.Tolerations), func(t v1.Toleration) bool { return offline.IsOutage(v1.Taint{Key: t.Key}) })
		if w.template != nil {
			written = w.template.Spec.Tolerations
		}
		template := tolerateTemplate.of(w.rolloutNote(), w.patch(appendTolerations("/spec/template/spec", written, needed.Tolerations)...))
		if w.kind == kindDeployment {
			return template
		}
		f = template.after(f.text)
	default:
		f = f.then(comment("For its later pods, add the same to the pod template of " + w.arg() + "."))
	}
	if pod.Labels["component"] == "sonobuoy" {
		f = f.then(comment("For later runs, add the same to AggregatorTolerations in the Sonobuoy config, with lower-case keys, or to the podSpec of the plugin."))
	}
	return f
}

func appendTolerations(spec string, existing, added []v1.Toleration) []string {
	if len(existing) == 0 {
		return []string{set(spec+"/tolerations", added)}
	}
	var operations []string
	for _, t := range added {
		operations = append(operations, set(spec+"/tolerations/-", t))
	}
	return operations
}
