package scenario

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/kubernetes/scheme"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/internal/phrase"
)

type kind struct {
	apiVersion string
	namespaced bool
	// inSnapshot is set for the kinds that a snapshot.Cluster holds.
	inSnapshot bool
}

// simulated has the kinds that bear on scheduling.
var simulated = map[string]kind{
	"Node":                             {"v1", false, true},
	"Namespace":                        {"v1", false, true},
	"Pod":                              {"v1", true, true},
	"ReplicationController":            {"v1", true, true},
	"Service":                          {"v1", true, true},
	"LimitRange":                       {"v1", true, true},
	"PersistentVolume":                 {"v1", false, true},
	"PersistentVolumeClaim":            {"v1", true, true},
	"Deployment":                       {"apps/v1", true, true},
	"ReplicaSet":                       {"apps/v1", true, true},
	"StatefulSet":                      {"apps/v1", true, true},
	"DaemonSet":                        {"apps/v1", true, true},
	"Job":                              {"batch/v1", true, true},
	"PodDisruptionBudget":              {"policy/v1", true, true},
	"PriorityClass":                    {"scheduling.k8s.io/v1", false, true},
	"RuntimeClass":                     {"node.k8s.io/v1", false, true},
	"StorageClass":                     {"storage.k8s.io/v1", false, true},
	"CSINode":                          {"storage.k8s.io/v1", false, true},
	"CSIDriver":                        {"storage.k8s.io/v1", false, true},
	"CSIStorageCapacity":               {"storage.k8s.io/v1", true, true},
	"DeviceClass":                      {"resource.k8s.io/v1", false, true},
	"ResourceSlice":                    {"resource.k8s.io/v1", false, true},
	"ResourceClaim":                    {"resource.k8s.io/v1", true, true},
	"MutatingAdmissionPolicy":          {"admissionregistration.k8s.io/v1", false, false},
	"MutatingAdmissionPolicyBinding":   {"admissionregistration.k8s.io/v1", false, false},
	"ValidatingAdmissionPolicy":        {"admissionregistration.k8s.io/v1", false, false},
	"ValidatingAdmissionPolicyBinding": {"admissionregistration.k8s.io/v1", false, false},
}

// oldBudgets is what charts fall back to under `helm template`, which cannot ask a cluster.
const oldBudgets = "policy/v1beta1"

// Key identifies an object.
type Key = adopt.Key

// KeyOf returns the key of a Change's object, whose namespace has been set to suit its kind.
func KeyOf(u *unstructured.Unstructured) Key { return adopt.KeyOf(u) }

// IsNode reports whether u is a Node.
func IsNode(u *unstructured.Unstructured) bool { return u.GetKind() == "Node" }

// PodSpecPath returns the path of the pod spec in a pod or a workload, and nil for other kinds.
func PodSpecPath(u *unstructured.Unstructured) []string {
	switch u.GetKind() {
	case "Pod":
		return []string{"spec"}
	case "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job":
		return []string{"spec", "template", "spec"}
	}
	return nil
}

// isSimulated reports whether the object is of a kind that the simulation acts on. It returns an error for what
// looks like a typo in such a kind or its apiVersion.
func isSimulated(raw manifest.Raw) (bool, error) {
	version, err := schema.ParseGroupVersion(raw.APIVersion)
	if err != nil {
		return false, fmt.Errorf("apiVersion %q must be a version or group/version", raw.APIVersion)
	}
	want, known := simulated[raw.Kind]
	switch {
	case raw.APIVersion == want.apiVersion:
		// A policy that takes parameters would refuse pods for want of them.
		return want.inSnapshot || !(item{Raw: raw}).has("paramKind"), nil
	case raw.APIVersion == oldBudgets && raw.Kind == "PodDisruptionBudget":
		return true, nil
	case isCustomGroup(version.Group):
		return false, nil
	case known && strings.HasPrefix(want.apiVersion, version.Group+"/") && strings.Contains(version.Group, "."):
		// This is another version of a simulated kind, such as a resource.k8s.io beta, which the API server does
		// not serve.
		return false, nil
	case known:
		return false, fmt.Errorf("there is no such kind in apiVersion %q; use %s", raw.APIVersion, want.apiVersion)
	case scheme.Scheme.Recognizes(version.WithKind(raw.Kind)):
		return false, nil
	}
	for _, name := range slices.Sorted(maps.Keys(simulated)) {
		if phrase.IsTypoOf(raw.Kind, name, 1) {
			return false, fmt.Errorf("there is no such kind in apiVersion %q; did you mean %s?", raw.APIVersion, name)
		}
	}
	return false, nil
}

// checkFields refuses unknown fields and values of the wrong type, as kubectl does by default.
func checkFields(u *unstructured.Unstructured) error {
	typed, err := scheme.Scheme.New(u.GroupVersionKind())
	if err != nil {
		return err
	}
	data, err := json.Marshal(u.Object)
	if err != nil {
		return err
	}
	unknown, err := manifest.Unmarshal(data, typed)
	if err == nil && len(unknown) > 0 {
		err = utilerrors.NewAggregate(unknown)
	}
	return err
}
