package audit

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// strandedPods are a workload's Pending pods for which an autoscaler sees room, and so adds no node. cause
// explains the first of them.
type strandedPods struct {
	pods  []*v1.Pod
	cause *skew.Disagreement
}

func (a *auditor) autoscalerDisagrees(ctx context.Context, r *recorder) {
	if !slices.ContainsFunc(a.waiting, a.mayDisagree) {
		return
	}
	stranded := map[*workload]*strandedPods{}
	a.eachRefused(ctx, r, func(refused refusedPods) {
		if !a.mayDisagree(refused.pods[0]) {
			return
		}
		cause, err := refused.cycle.Disagreement()
		for _, pod := range refused.pods {
			switch w := a.workloads.byPod[pod]; {
			case err != nil:
				r.skipObject(podRef(pod), err.Error())
			case cause == nil || w == nil:
			case stranded[w] == nil:
				stranded[w] = &strandedPods{pods: []*v1.Pod{pod}, cause: cause}
			default:
				stranded[w].pods = append(stranded[w].pods, pod)
			}
		}
	})
	for w, s := range stranded {
		object := w.ref
		if w.kind == kindPod {
			object = podRef(s.pods[0])
		}
		message := fmt.Sprintf("It has %s for which an autoscaler may add no node. %s", phrase.Count(len(s.pods), "Pending pod"), s.cause.Cause())
		a.explain(s.pods...)
		r.find(Critical, object, message, a.reconcileCounts(ctx, w, s))
	}
}

// mayDisagree reports whether the pod's scheduler can count a hard spread differently from an autoscaler. Only
// Evenkeel can. The admission policy's annotation marks its pods under any scheduler name.
func (a *auditor) mayDisagree(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, skew.HonorsTaintsHard) &&
		(a.profiles.serve(pod) || metav1.HasAnnotation(pod.ObjectMeta, wellknown.DefaultedTaintsPolicyAnnotation))
}

// reconcileCounts returns the fix that makes both count alike. It offers nodeTaintsPolicy: Ignore only where
// that would block no pod today.
func (a *auditor) reconcileCounts(ctx context.Context, w *workload, s *strandedPods) fix {
	d := s.cause
	text := comment(d.Remedy())
	if d.BySignal {
		text = lines(text, comment("The signal is needless once the kubelets have the pod cap as their maxPods: see node-max-pods."))
	} else {
		text = lines(text, comment("The counts also agree once these nodes are drained or untainted: "+few(d.TaintedNodes)))
	}
	if !a.everyDomainUsable(s.pods[0], d.Index) {
		return advice.of(text, comment("Do not set nodeTaintsPolicy: Ignore. It would count a domain that has only tainted nodes, and block pods."))
	}
	text = lines(text, comment("With nodeTaintsPolicy: Ignore both count alike, but a domain that goes down then blocks new pods, as under the stock scheduler."))
	var m amendment
	m.setTaintsPolicy(w, s.pods[0], d.Index, v1.NodeInclusionPolicyIgnore)
	change := "set nodeTaintsPolicy: Ignore in the constraint over " + d.TopologyKey
	if w.template == nil || len(m.operations) == 0 {
		return advice.of(text, comment("The field cannot change on a pod. Where the pods are defined, "+change+"."))
	}
	if err := a.checkRollout(ctx, w, m.applyTo); err != nil {
		return w.withheld(change, err).after(text)
	}
	f := setIgnore.of(text, w.rolloutNote(), w.patch(m.operations...))
	if w.kind == kindDeployment {
		return f
	}
	return f.then(comment("Then delete the Pending pods, since the field cannot change on a pod."))
}

// everyDomainUsable reports whether Ignore would add no domain to those that the pod can use.
func (a *auditor) everyDomainUsable(pod *v1.Pod, index int) bool {
	ignoring := pod.DeepCopy()
	ignoring.Spec.TopologySpreadConstraints[index].NodeTaintsPolicy = new(v1.NodeInclusionPolicyIgnore)
	skews, err := a.measure(a.meter(), ignoring)
	return err == nil && slices.ContainsFunc(skews, func(s skew.Skew) bool { return s.Index == index && s.AsWritten.Domains == s.Usable.Domains })
}
