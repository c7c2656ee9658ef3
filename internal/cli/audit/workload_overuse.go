package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/cache"

	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/nodehealth"
)

// A container is far above its request if it uses overuseFactor times that, and leastOveruse more.
const overuseFactor = 2

var leastOveruse = nodehealth.Amounts{nodehealth.CPU: 250, nodehealth.Memory: 256 << 20}

func (a *auditor) workloadOveruse(ctx context.Context, r *recorder) {
	usage := map[*workload]map[string][]nodehealth.Amounts{}
	pods := make(map[cache.ObjectName]*v1.Pod, len(a.Pods))
	for _, pod := range a.Pods {
		pods[cache.MetaObjectToName(pod)] = pod
	}
	for _, metrics := range a.PodMetrics {
		w := a.workloads.byPod[pods[cache.MetaObjectToName(metrics)]]
		if w == nil {
			continue
		}
		if usage[w] == nil {
			usage[w] = map[string][]nodehealth.Amounts{}
		}
		for _, container := range metrics.Containers {
			usage[w][container.Name] = append(usage[w][container.Name], nodehealth.AmountsOf(container.Usage))
		}
	}
	for w, byContainer := range usage {
		// Requests for the whole pod are not any one container's.
		pod := w.newest()
		if pod.Spec.Resources != nil || !a.inScope(w.namespace) {
			continue
		}
		var messages []string
		raised := map[string]v1.ResourceList{}
		for i := range pod.Spec.Containers {
			container := &pod.Spec.Containers[i]
			measured := byContainer[container.Name]
			if says, requests := overuse(nodehealth.Mean(measured), container.Resources); says != "" {
				messages = append(messages, fmt.Sprintf("The container %s uses %s, as the mean of %s.", container.Name, says, phrase.Count(len(measured), "pod")))
				raised[container.Name] = requests
			}
		}
		if len(messages) > 0 {
			r.find(Info, w.ref, strings.Join(messages, " ")+" Schedulers and autoscalers count its requests, and so overfill its nodes.",
				a.raiseRequests(ctx, w, raised).after(comment("The figures are from one sample. Check them against the usage of a day.")))
		}
	}
}

// overuse words the resources that are far above their requests, and gives the requests that would cover them.
func overuse(used nodehealth.Amounts, resources v1.ResourceRequirements) (says string, requests v1.ResourceList) {
	var parts []string
	requested, requests := nodehealth.AmountsOf(resources.Requests), v1.ResourceList{}
	for _, r := range nodehealth.Resources {
		if used[r] < overuseFactor*requested[r] || used[r]-requested[r] < leastOveruse[r] {
			continue
		}
		parts = append(parts, fmt.Sprintf("%s of %s and requests %s", r.Format(used[r]), r.Name(), r.Format(requested[r])))
		name := r.Name()
		// Format writes a quantity.
		requests[name], _ = resource.ParseQuantity(r.Format(used[r]))
		// A sample can be a little above the limit, and a request cannot.
		if limit, limited := resources.Limits[name]; limited && limit.Cmp(requests[name]) < 0 {
			requests[name] = limit
		}
	}
	return strings.Join(parts, ", and "), requests
}

// raiseRequests returns the fix that gives the containers of those names those requests.
func (a *auditor) raiseRequests(ctx context.Context, w *workload, raised map[string]v1.ResourceList) fix {
	var changes, commands []string
	for _, container := range slices.Sorted(maps.Keys(raised)) {
		var requests []string
		for _, name := range slices.Sorted(maps.Keys(raised[container])) {
			requests = append(requests, string(name)+"="+new(raised[container][name]).String())
		}
		changes = append(changes, fmt.Sprintf("give the container %s the requests %s", container, strings.Join(requests, ",")))
		// A container that admission has added, such as a mesh's proxy, is not in the template.
		if w.hasTemplate() && (w.template == nil || slices.ContainsFunc(w.template.Spec.Containers, func(c v1.Container) bool { return c.Name == container })) {
			commands = append(commands, w.kubectl("set resources", "-c", container, "--requests", strings.Join(requests, ",")))
		}
	}
	change := strings.Join(changes, ", and ")
	if len(commands) < len(changes) {
		return advice.of(comment("Where the containers are defined, " + change + "."))
	}
	if err := a.checkRollout(ctx, w, func(pod *v1.Pod) {
		for i := range pod.Spec.Containers {
			c, requests := &pod.Spec.Containers[i], v1.ResourceList{}
			maps.Copy(requests, c.Resources.Requests)
			maps.Copy(requests, raised[c.Name])
			c.Resources.Requests = requests
		}
	}); err != nil {
		return w.withheld(change, err)
	}
	return setRequests.of(w.rolloutNote(), lines(commands...))
}
