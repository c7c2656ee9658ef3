package testcluster

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// GetPod returns the pod's present state.
func (c *Cluster) GetPod(pod *v1.Pod) *v1.Pod {
	c.t.Helper()
	current, err := c.Client.CoreV1().Pods(pod.Namespace).Get(c.Ctx, pod.Name, metav1.GetOptions{})
	require.NoError(c.t, err)
	return current
}

// GetNode returns the node's present state.
func (c *Cluster) GetNode(name string) *v1.Node {
	c.t.Helper()
	node, err := c.Client.CoreV1().Nodes().Get(c.Ctx, name, metav1.GetOptions{})
	require.NoError(c.t, err)
	return node
}

// ListPods returns the selected pods, terminating ones included, by namespace and name.
func (c *Cluster) ListPods(selector string) []*v1.Pod {
	c.t.Helper()
	list, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(c.Ctx, metav1.ListOptions{LabelSelector: selector})
	require.NoError(c.t, err)
	pods := make([]*v1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods
}

// BoundPods returns the selected pods that have a node and are not terminating.
func (c *Cluster) BoundPods(selector string) []*v1.Pod {
	c.t.Helper()
	return slices.DeleteFunc(c.ListPods(selector), func(pod *v1.Pod) bool { return !isBound(pod) })
}

func isBound(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil }

// Counts holds a number of pods for each node or domain.
type Counts map[string]int

// Sorted returns the numbers, largest first, for asserting a distribution such as 2/2/1.
func (c Counts) Sorted() []int {
	return slices.SortedFunc(maps.Values(c), func(a, b int) int { return b - a })
}

// Skew returns the difference between the fullest and the emptiest of that many domains, of which
// those that c lacks are empty.
func (c Counts) Skew(domains int) int {
	sorted := c.Sorted()
	switch {
	case len(sorted) == 0:
		return 0
	case len(sorted) < domains:
		return sorted[0]
	}
	return sorted[0] - sorted[len(sorted)-1]
}

// CountByNode counts BoundPods by node name. Nodes with none are left out.
func (c *Cluster) CountByNode(selector string) Counts {
	c.t.Helper()
	counts := Counts{}
	for _, pod := range c.BoundPods(selector) {
		counts[pod.Spec.NodeName]++
	}
	return counts
}

// CountByLabel counts BoundPods by the value of a label of their nodes. Values with none are left out.
func (c *Cluster) CountByLabel(selector, nodeLabel string) Counts {
	c.t.Helper()
	nodes, err := c.Client.CoreV1().Nodes().List(c.Ctx, metav1.ListOptions{})
	require.NoError(c.t, err)
	byNode, counts := c.CountByNode(selector), Counts{}
	for i := range nodes.Items {
		if node := &nodes.Items[i]; byNode[node.Name] > 0 {
			counts[node.Labels[nodeLabel]] += byNode[node.Name]
		}
	}
	return counts
}

// Events returns the events with that reason about objects of that name. An empty name or reason
// matches all.
func (c *Cluster) Events(objectName, reason string) []v1.Event {
	c.t.Helper()
	match := fields.Set{"involvedObject.name": objectName, "reason": reason}
	maps.DeleteFunc(match, func(_, value string) bool { return value == "" })
	list, err := c.Client.CoreV1().Events(metav1.NamespaceAll).List(c.Ctx, metav1.ListOptions{FieldSelector: match.String()})
	require.NoError(c.t, err)
	return list.Items
}
