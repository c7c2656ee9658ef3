package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/nodehealth"
	workloadrule "evenkeel.dev/evenkeel/internal/placement/workload"
)

// UsageAnnotation says what a pod uses, or a node beside its pods, as in "cpu=500m,memory=1Gi". Unlike a directive
// it stays on the object.
const UsageAnnotation = "evenkeel.dev/usage"

// ParseUsage reads the value of UsageAnnotation over usual.
func ParseUsage(text string, usual nodehealth.Amounts) (nodehealth.Amounts, error) {
	for part := range strings.SplitSeq(text, ",") {
		name, amount, _ := strings.Cut(strings.TrimSpace(part), "=")
		i := slices.IndexFunc(nodehealth.Resources[:], func(r nodehealth.Resource) bool { return string(r.Name()) == name })
		quantity, err := resource.ParseQuantity(amount)
		if i < 0 || err != nil || quantity.Sign() < 0 {
			return usual, fmt.Errorf(`%s is %q; it must give cpu, memory or both, as in "cpu=500m,memory=1Gi"`, UsageAnnotation, text)
		}
		usual[i] = nodehealth.AmountsOf(v1.ResourceList{v1.ResourceName(name): quantity})[i]
	}
	return usual, nil
}

// checkUsage checks the annotation of a manifest.
func checkUsage(u *unstructured.Unstructured) error {
	text, found := u.GetAnnotations()[UsageAnnotation]
	if path := PodSpecPath(u); len(path) > 1 {
		if found {
			return fmt.Errorf("%s belongs on the pod template, under spec.template.metadata.annotations", UsageAnnotation)
		}
		text, found, _ = unstructured.NestedString(u.Object, "spec", "template", "metadata", "annotations", UsageAnnotation)
	}
	if !found {
		return nil
	}
	_, err := ParseUsage(text, nodehealth.Amounts{})
	return err
}

func isMetrics(raw manifest.Raw) bool {
	return strings.HasPrefix(raw.APIVersion, metricsv1beta1.GroupName+"/") && (raw.Kind == "NodeMetrics" || raw.Kind == "PodMetrics")
}

// Usage is what a snapshot's metrics say, divided so that a pod's share can move with it.
type Usage struct {
	// Nodes has what each node uses beside its pods.
	Nodes map[string]nodehealth.Amounts
	Pods  map[cache.ObjectName]nodehealth.Amounts
	// Workloads has the mean of each workload's measured pods.
	Workloads map[workloadrule.Ref]nodehealth.Amounts
}

// Add takes in a later snapshot's usage.
func (u *Usage) Add(later Usage) {
	u.Nodes, u.Pods, u.Workloads = merged(u.Nodes, later.Nodes), merged(u.Pods, later.Pods), merged(u.Workloads, later.Workloads)
}

func merged[K comparable](earlier, later map[K]nodehealth.Amounts) map[K]nodehealth.Amounts {
	all := map[K]nodehealth.Amounts{}
	maps.Copy(all, earlier)
	maps.Copy(all, later)
	return all
}

// usageOf divides each node's usage among its pods. Those without metrics get their requests, as far as the node's
// usage goes. It also checks the snapshot's annotations.
func usageOf(c *snapshot.Cluster) (Usage, error) {
	for _, object := range adopt.Objects(c) {
		annotations := object.GetAnnotations()
		if template := adopt.Template(object); template != nil {
			annotations = template.Annotations
		}
		if text, found := annotations[UsageAnnotation]; found {
			if _, err := ParseUsage(text, nodehealth.Amounts{}); err != nil {
				return Usage{}, fmt.Errorf("%s %q: %w", adopt.KeyOf(object).Kind, object.GetName(), err)
			}
		}
	}
	measured := c.PodUsage()
	u := Usage{Nodes: c.NodeUsage(), Pods: map[cache.ObjectName]nodehealth.Amounts{}, Workloads: measured.Estimates()}
	take := func(pod *v1.Pod, usage nodehealth.Amounts) {
		u.Pods[cache.MetaObjectToName(pod)] = usage
		if rest, sampled := u.Nodes[pod.Spec.NodeName]; sampled {
			u.Nodes[pod.Spec.NodeName] = rest.Minus(usage)
		}
	}
	for pod, usage := range measured {
		take(pod, usage)
	}
	for _, pod := range c.Pods {
		_, known := measured[pod]
		if rest, sampled := u.Nodes[pod.Spec.NodeName]; sampled && !known && snapshot.IsActive(pod) {
			take(pod, rest.Min(nodehealth.RequestsOf(pod)))
		}
	}
	return u, nil
}
