package adopt

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/kubernetes/pkg/util/taints"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// KubeletLabels returns the labels that a kubelet gives a node of that name.
func KubeletLabels(name string) map[string]string {
	return map[string]string{v1.LabelHostname: name, v1.LabelOSStable: "linux", v1.LabelArchStable: "amd64"}
}

// IsOutage reports whether taint is the one that evicts the pods of a node that is down.
func IsOutage(taint v1.Taint) bool {
	return taint.Effect == v1.TaintEffectNoExecute && (taint.Key == v1.TaintNodeNotReady || taint.Key == v1.TaintNodeUnreachable)
}

// OutageKey returns the key of the taints for a node that is down, going by its taints and its Ready
// condition. It is empty for any other node.
func OutageKey(node *v1.Node) string {
	if i := slices.IndexFunc(node.Spec.Taints, IsOutage); i >= 0 {
		return node.Spec.Taints[i].Key
	}
	for _, condition := range node.Status.Conditions {
		switch {
		case condition.Type != v1.NodeReady:
		case condition.Status == v1.ConditionFalse:
			return v1.TaintNodeNotReady
		case condition.Status == v1.ConditionUnknown:
			return v1.TaintNodeUnreachable
		}
	}
	return ""
}

func (a *adoption) prepareNodes() {
	a.nodes = map[string]*v1.Node{}
	maps.Copy(a.nodes, a.earlier.Nodes)
	var down []string
	for _, node := range a.Nodes {
		a.nodes[node.Name] = node
		for key, value := range KubeletLabels(node.Name) {
			node.Labels = with(node.Labels, key, cmp.Or(node.Labels[key], value))
		}
		// The addresses are of no use here, and a support bundle's redacted ones would be refused as duplicates.
		node.Spec.PodCIDR, node.Spec.PodCIDRs, node.Status.Addresses = "", nil, nil
		if len(node.Status.Allocatable) == 0 {
			snapshot.CompleteResources(&node.Status)
		}

		outage := OutageKey(node)
		// An outage's NoExecute taint would evict pods minutes into the run, and the autoscaler signal is for
		// the simulated scheduler to set.
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return IsOutage(t) || t.Key == wellknown.FullTaint })
		if outage != "" {
			down = append(down, node.Name)
			if closed := (v1.Taint{Key: outage, Effect: v1.TaintEffectNoSchedule}); !taints.TaintExists(node.Spec.Taints, &closed) {
				node.Spec.Taints = append(node.Spec.Taints, closed)
			}
		}
	}
	if len(down) > 0 {
		a.note("nodes that are not ready keep their pods and take no more: %s", phrase.List(down, NamesInNote))
	}
}

// prepareNamespaces adds the missing namespaces, so it must run after all other objects are added. It also cuts
// Services down to the selector, which is all that the scheduler reads.
func (a *adoption) prepareNamespaces() {
	a.Services = slices.DeleteFunc(a.Services, func(s *v1.Service) bool { return len(s.Spec.Selector) == 0 })
	for _, service := range a.Services {
		service.Status = v1.ServiceStatus{}
		service.Spec = v1.ServiceSpec{Selector: service.Spec.Selector, ClusterIP: v1.ClusterIPNone, ClusterIPs: []string{v1.ClusterIPNone}}
	}
	for _, object := range Objects(a.Cluster) {
		if name := object.GetNamespace(); name != "" && !a.has(Key{Kind: "Namespace", Name: name}) {
			add(a, &a.Namespaces, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
	}
	for _, namespace := range a.Namespaces {
		// Pod security is not enforced, because the exemptions and webhooks that got the namespace's pods
		// admitted are missing here.
		delete(namespace.Labels, "pod-security.kubernetes.io/enforce")
		namespace.Spec.Finalizers = []v1.FinalizerName{v1.FinalizerKubernetes}
		namespace.Status = v1.NamespaceStatus{Phase: v1.NamespaceActive}
	}
}

// inferClasses makes the missing PriorityClasses and RuntimeClasses, without which admission would refuse a
// pod's replacement. It looks at pods before templates, since admission wrote the class's values into the pods.
func (a *adoption) inferClasses() {
	isSystem := func(name string) bool { return strings.HasPrefix(name, scheduling.SystemPriorityClassPrefix) }
	a.PriorityClasses = slices.DeleteFunc(a.PriorityClasses, func(c *schedulingv1.PriorityClass) bool { return isSystem(c.Name) })
	var specs []*v1.PodSpec
	for _, pod := range a.Pods {
		if value, ok := a.earlier.Priorities[pod.Spec.PriorityClassName]; ok && pod.Spec.Priority == nil {
			pod.Spec.Priority = &value
		}
		specs = append(specs, &pod.Spec)
	}
	for _, object := range Objects(a.Cluster) {
		if template := Template(object); template != nil {
			specs = append(specs, &template.Spec)
		}
	}
	for _, spec := range specs {
		if name := spec.PriorityClassName; name != "" && !isSystem(name) && !a.has(Key{Kind: "PriorityClass", Name: name}) {
			if spec.Priority == nil {
				a.note("PriorityClass %q is not in the snapshot and no pod shows its value, so it counts as 0", name)
			}
			infer(a, &a.PriorityClasses, &schedulingv1.PriorityClass{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Value: ptr.Deref(spec.Priority, 0), PreemptionPolicy: spec.PreemptionPolicy,
			})
		}
		if name := ptr.Deref(spec.RuntimeClassName, ""); name != "" && !a.has(Key{Kind: "RuntimeClass", Name: name}) {
			class := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Handler: "simulated"}
			if len(spec.Overhead) > 0 {
				class.Overhead = &nodev1.Overhead{PodFixed: spec.Overhead}
			}
			infer(a, &a.RuntimeClasses, class)
		}
	}
}
