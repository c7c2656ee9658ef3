package simulate

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/scheduler"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/nodehealth"
	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/health"
)

// usageViewer is what the NodeHealth plugin offers to a tool that stands in for metrics.k8s.io.
type usageViewer interface {
	ShowUsage(map[string]nodehealth.Amounts, map[workload.Ref]nodehealth.Amounts)
}

// usage returns what each node and each running pod uses now. Both are nil if the scenario says nothing of usage.
func (c *cluster) usage() (nodes map[string]nodehealth.Amounts, pods snapshot.PodUsage) {
	allNodes, allPods := c.view.nodes.list(), c.view.pods.list()
	if len(c.measured.Nodes)+len(c.measured.Pods) == 0 && !slices.ContainsFunc(allNodes, statesUsage) && !slices.ContainsFunc(allPods, statesUsage) {
		return nil, nil
	}
	annotated := func(annotations map[string]string, usual nodehealth.Amounts) nodehealth.Amounts {
		if text, found := annotations[scenario.UsageAnnotation]; found {
			usual, _ = scenario.ParseUsage(text, usual) // The steps were checked when they were read.
		}
		return usual
	}
	nodes, pods = map[string]nodehealth.Amounts{}, snapshot.PodUsage{}
	for _, node := range allNodes {
		nodes[node.Name] = annotated(node.Annotations, c.measured.Nodes[node.Name])
	}
	for _, pod := range allPods {
		if sum, exists := nodes[pod.Spec.NodeName]; exists && pod.Status.Phase == v1.PodRunning {
			pods[pod] = annotated(pod.Annotations, c.usualUsage(pod))
			nodes[pod.Spec.NodeName] = sum.Plus(pods[pod])
		}
	}
	return nodes, pods
}

func statesUsage[T metav1.Object](object T) bool {
	_, found := object.GetAnnotations()[scenario.UsageAnnotation]
	return found
}

// usualUsage is the pod's usage in a snapshot, else its workload's there, else its requests.
func (c *cluster) usualUsage(pod *v1.Pod) nodehealth.Amounts {
	if usage, ok := c.measured.Pods[cache.MetaObjectToName(pod)]; ok {
		return usage
	}
	if usage, ok := c.measured.Workloads[workload.Known{}.Of(pod)]; ok {
		return usage
	}
	return nodehealth.RequestsOf(pod)
}

// showUsage gives the scheduler a sample. As in a real cluster, it learns nothing of a workload before a pod has run.
func (c *cluster) showUsage(sched *scheduler.Scheduler) {
	nodes, pods := c.usage()
	known := scenario.Usage{Workloads: c.measured.Workloads}
	known.Add(scenario.Usage{Workloads: pods.Estimates()})
	for _, profile := range sched.Profiles {
		if viewer, ok := upstream.PluginsOf(profile)[health.Name].(usageViewer); ok {
			viewer.ShowUsage(nodes, known.Workloads)
			return // All profiles share their samples.
		}
	}
}

// withUsage extends a SchedulerSpec's Attach, so that a snapshot's pending pods are placed with its usage known.
func (c *cluster) withUsage(attach func(*scheduler.Scheduler)) func(*scheduler.Scheduler) {
	return func(sched *scheduler.Scheduler) {
		if attach != nil {
			attach(sched)
		}
		c.showUsage(sched)
	}
}

// describeUsage gives nodes their usage, and returns a note on the busy ones.
func (c *cluster) describeUsage(nodes []report.Node) []string {
	usage, _ := c.usage()
	var busy []string
	for i := range nodes {
		node, exists := c.view.nodes.get("", nodes[i].Name)
		if usage == nil || !exists {
			continue
		}
		percent := func(r nodehealth.Resource) int {
			if allocatable := nodehealth.AmountsOf(node.Status.Allocatable)[r]; allocatable > 0 {
				return int(100 * usage[node.Name][r] / allocatable)
			}
			return 0
		}
		u := report.Usage{CPUPercent: percent(nodehealth.CPU), MemoryPercent: percent(nodehealth.Memory)}
		if nodes[i].Usage = &u; max(u.CPUPercent, u.MemoryPercent) > report.BusyPercent {
			busy = append(busy, fmt.Sprintf("%s (%d%% CPU, %d%% memory)", node.Name, u.CPUPercent, u.MemoryPercent))
		}
	}
	if len(busy) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("usage is above %d%% on %s: %s", report.BusyPercent, phrase.Count(len(busy), "node"), phrase.List(busy, adopt.NamesInNote))}
}
