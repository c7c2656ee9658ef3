package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// routeLabel, on a namespace, has the chart's admission policy give its pods to Evenkeel. On a pod, "false" opts out.
const routeLabel = "evenkeel.dev/schedule"

// reassignScheduler returns the fix that hands the pod to a scheduler that runs. unsafe keeps the result of each
// workload's rehearsal.
func (a *auditor) reassignScheduler(ctx context.Context, pod *v1.Pod, activities map[string]*schedulerActivity, unsafe map[*workload]error) fix {
	name := schedulerOf(pod)
	if name == v1.DefaultSchedulerName {
		return advice.of(comment("Find out why kube-scheduler is down:"),
			kubectl("get", "pods", "-n", "kube-system", "-l", "component=kube-scheduler", "-o", "wide"),
			kubectl("logs", "-n", "kube-system", "-l", "component=kube-scheduler", "--tail=50"))
	}
	other, w := a.otherScheduler(name, activities), a.workloads.byPod[pod]
	if a.hasLapsed(activities[other]) {
		return advice.of(comment("Start the scheduler "+name+". The lease of "+other+" has run out too, so that cannot take over."), kubectl("get", "leases", "-A"))
	}
	start, change := comment("Start the scheduler "+name+", or use "+other+" instead."), "give its pods the schedulerName "+other
	reassign := func(prefix string, _ map[string]string) []string {
		return []string{set(prefix+"/spec/schedulerName", other)}
	}
	if other == v1.DefaultSchedulerName && a.mayBeRouted(pod, w) {
		start = lines(start, comment("The label keeps the namespace from routing the new pods to Evenkeel."))
		change += " and the label " + routeLabel + "=false"
		reassign = func(prefix string, labels map[string]string) []string {
			optOut := set(prefix+"/metadata/labels/"+strings.ReplaceAll(routeLabel, "/", "~1"), "false")
			if len(labels) == 0 {
				optOut = set(prefix+"/metadata/labels", map[string]string{routeLabel: "false"})
			}
			return []string{set(prefix+"/spec/schedulerName", other), optOut}
		}
	}

	switch bare := w == nil || w.kind == kindPod; {
	case bare && len(pod.Finalizers) > 0:
		// kubectl replace would delete the pod, give up waiting for it to go, and create nothing.
		return advice.of(start, comment("A finalizer would hold up its deletion. Where the pod is defined, set the schedulerName "+other+", and create it again."),
			podRef(pod).kubectl("get", "-o", "yaml"))
	case bare:
		return recreate(pod, reassign("", pod.Labels)).after(start)
	case !w.hasTemplate():
		return advice.of(start, comment("In the pod template of "+w.arg()+", "+change+", and create it again."), podRef(pod).kubectl("describe"))
	}
	if _, rehearsed := unsafe[w]; !rehearsed {
		unsafe[w] = a.checkRollout(ctx, w, func(pod *v1.Pod) { pod.Spec.SchedulerName = other })
	}
	if err := unsafe[w]; err != nil {
		return w.withheld(change, err).after(start)
	}
	f := reassignTemplate.of(start, w.rolloutNote(), w.patch(reassign("/spec/template", pod.Labels)...))
	if w.kind == kindDeployment {
		return f
	}
	return f.then(podRef(pod).kubectl("delete", "--ignore-not-found"))
}

// otherScheduler returns the stock scheduler's name, unless that shows no sign of life and another does.
func (a *auditor) otherScheduler(absent string, activities map[string]*schedulerActivity) string {
	if stock := activities[v1.DefaultSchedulerName]; stock.answered == 0 && stock.lease == nil || a.hasLapsed(stock) {
		for _, name := range slices.Sorted(maps.Keys(activities)) {
			if t := activities[name]; name != absent && (t.lease == nil && t.answered > 0 || t.lease != nil && a.isHeld(t.lease)) {
				return name
			}
		}
	}
	return v1.DefaultSchedulerName
}

// mayBeRouted reports whether admission may turn the pod's default-scheduler into another name. Without the
// namespace, the signs are a template that names none, or a name that Evenkeel serves.
func (a *auditor) mayBeRouted(pod *v1.Pod, w *workload) bool {
	if i, found := slices.BinarySearchFunc(a.Namespaces, pod.Namespace, func(n *v1.Namespace, name string) int { return strings.Compare(n.Name, name) }); found {
		return metav1.HasLabel(a.Namespaces[i].ObjectMeta, routeLabel) && !snapshot.ComesWithNode(pod)
	}
	return a.profiles.serve(pod) || w != nil && w.template != nil && schedulerOf(w.fromTemplate()) == v1.DefaultSchedulerName
}

// recreate returns the fix that makes a Pending pod again from a patched copy, for fields that cannot change on a
// pod. Nothing else holds its spec, so it is deleted only once the API server has accepted the copy in a dry run.
func recreate(pod *v1.Pod, operations []string) fix {
	operations = slices.Concat([]string{output.JSON(patchOp[v1.PodPhase]{Op: "test", Path: "/status/phase", Value: v1.PodPending})}, operations, unmergeLabelKeys(pod))
	copyWith := func(more ...string) string {
		return podRef(pod).kubectl("get", "-o", "json") + " | " +
			kubectl("patch", "--local", "-f", "-", "--type=json", "-p", "["+strings.Join(slices.Concat(operations, more), ",")+"]", "-o", "json")
	}
	return reassignPod.of(comment("This deletes the pod and creates it again, if a dry run succeeds:"),
		copyWith(set("/metadata/name", ""), set("/metadata/generateName", "dry-run-"))+" | "+kubectl("create", "--dry-run=server", "-f", "-")+" &&",
		copyWith()+" | "+kubectl("replace", "--force", "-f", "-"))
}

// unmergeLabelKeys returns the operations that take out of a pod's selectors what the API server has merged in from
// matchLabelKeys. It would merge that again, and then refuse the pod.
func unmergeLabelKeys(pod *v1.Pod) (operations []string) {
	unmerge := func(path string, selector *metav1.LabelSelector, keys []string) {
		if selector == nil {
			return
		}
		written := slices.DeleteFunc(slices.Clone(selector.MatchExpressions), func(r metav1.LabelSelectorRequirement) bool {
			_, labelled := pod.Labels[r.Key]
			return labelled && slices.Contains(keys, r.Key)
		})
		if len(written) < len(selector.MatchExpressions) {
			operations = append(operations, set(path+"/labelSelector/matchExpressions", written))
		}
	}
	terms := func(path string, required []v1.PodAffinityTerm, preferred []v1.WeightedPodAffinityTerm) {
		for i, term := range required {
			unmerge(fmt.Sprint(path, "/requiredDuringSchedulingIgnoredDuringExecution/", i), term.LabelSelector, term.MatchLabelKeys)
		}
		for i, weighted := range preferred {
			term := weighted.PodAffinityTerm
			unmerge(fmt.Sprint(path, "/preferredDuringSchedulingIgnoredDuringExecution/", i, "/podAffinityTerm"), term.LabelSelector, term.MatchLabelKeys)
		}
	}
	for i, c := range pod.Spec.TopologySpreadConstraints {
		unmerge(fmt.Sprint("/spec/topologySpreadConstraints/", i), c.LabelSelector, c.MatchLabelKeys)
	}
	if affinity := pod.Spec.Affinity; affinity != nil {
		if near := affinity.PodAffinity; near != nil {
			terms("/spec/affinity/podAffinity", near.RequiredDuringSchedulingIgnoredDuringExecution, near.PreferredDuringSchedulingIgnoredDuringExecution)
		}
		if apart := affinity.PodAntiAffinity; apart != nil {
			terms("/spec/affinity/podAntiAffinity", apart.RequiredDuringSchedulingIgnoredDuringExecution, apart.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
	return operations
}
