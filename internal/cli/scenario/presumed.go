package scenario

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// PresumedManifest returns what a three-way merge should take as the last applied manifest of an object that
// came in a snapshot. It has the fields that only an author sets and that bear on placement, so that the next
// manifest can remove them.
func PresumedManifest(stored, next *unstructured.Unstructured) ([]byte, error) {
	path, keys := []string{"spec"}, []string{"minAvailable", "maxUnavailable"}
	isWorkload := len(PodSpecPath(stored)) > 1
	if isWorkload {
		path, keys = PodSpecPath(stored), []string{"affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "priorityClassName"}
	}
	was, given := fieldsAt(stored, path), fieldsAt(next, path)
	presumed := map[string]any{}
	for _, key := range keys {
		if was[key] != nil {
			presumed[key] = was[key]
		}
	}
	if isWorkload && given["containers"] != nil {
		// A container that was renamed or removed would otherwise stay, with its requests.
		for _, key := range []string{"containers", "initContainers"} {
			if containers, _ := was[key].([]any); len(containers) > 0 {
				presumed[key] = namesOnly(containers)
			}
		}
	}
	if given == nil {
		return []byte("{}"), nil
	}
	for _, key := range slices.Backward(path) {
		presumed = map[string]any{key: presumed}
	}
	return json.Marshal(presumed)
}

// fieldsAt returns nil if there is no map at path.
func fieldsAt(u *unstructured.Unstructured, path []string) map[string]any {
	found, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...)
	fields, _ := found.(map[string]any)
	return fields
}

func namesOnly(containers []any) []any {
	names := make([]any, len(containers))
	for i, container := range containers {
		fields, _ := container.(map[string]any)
		names[i] = map[string]any{"name": fields["name"]}
	}
	return names
}
