package scenario

import (
	"fmt"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// defaultMaxPods is the kubelet's default.
const defaultMaxPods = "110"

func takeReplicas(u *unstructured.Unstructured) (replicas int, found bool, err error) {
	text, found := takeAnnotation(u, ReplicasAnnotation)
	if !found {
		return 0, false, nil
	}
	if !IsNode(u) {
		return 0, false, fmt.Errorf("%s is for Nodes only", ReplicasAnnotation)
	}
	replicas, err = strconv.Atoi(text)
	switch {
	case replicas > MaxNodes: // Atoi returns the largest int on overflow.
		return 0, false, fmt.Errorf("%s is %s, above the limit of %d nodes", ReplicasAnnotation, text, MaxNodes)
	case err != nil || replicas < 0:
		return 0, false, fmt.Errorf("%s is %q; it must be a whole number from 0 to %d", ReplicasAnnotation, text, MaxNodes)
	}
	return replicas, true, nil
}

// replicate returns the nodes NAME-0 to NAME-(n-1).
func replicate(node *unstructured.Unstructured, n int) []*unstructured.Unstructured {
	// Replicas with one hostname would be one spread domain.
	unstructured.RemoveNestedField(node.Object, "metadata", "labels", v1.LabelHostname)
	nodes := make([]*unstructured.Unstructured, n)
	for i := range nodes {
		nodes[i] = node.DeepCopy()
		nodes[i].SetName(fmt.Sprintf("%s-%d", node.GetName(), i))
	}
	return nodes
}

// completeNode adds what a kubelet would report.
func completeNode(node *unstructured.Unstructured, isNew bool) {
	labels := child(child(node.Object, "metadata"), "labels")
	fill(labels, map[string]any{v1.LabelHostname: node.GetName(), v1.LabelOSStable: "linux", v1.LabelArchStable: "amd64"})

	status := child(node.Object, "status")
	capacity, allocatable := child(status, "capacity"), child(status, "allocatable")
	fill(capacity, allocatable)
	if isNew {
		fill(capacity, map[string]any{string(v1.ResourcePods): defaultMaxPods})
	}
	fill(allocatable, capacity)
}

func hasCPU(node *unstructured.Unstructured) bool {
	return child(child(node.Object, "status"), "allocatable")[string(v1.ResourceCPU)] != nil
}

// child returns the map under key, adding it if it is missing or null.
func child(parent map[string]any, key string) map[string]any {
	fields, ok := parent[key].(map[string]any)
	if !ok {
		fields = map[string]any{}
		parent[key] = fields
	}
	return fields
}

func fill(fields, defaults map[string]any) {
	for key, value := range defaults {
		if fields[key] == nil {
			fields[key] = value
		}
	}
}
