package scenario

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/kubernetes/scheme"
	strictjson "sigs.k8s.io/json"
)

// hugeExponent matches a number such as 1e999999999, which Kubernetes would work out digit by digit.
var hugeExponent = regexp.MustCompile(`[\d.][eE][-+]?\d{3,}("|$)`)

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

// isSimulated is false for the kinds that nothing in the simulation would act on, and an error for
// a kind that no cluster could have.
func isSimulated(u *unstructured.Unstructured) (bool, error) {
	version, err := schema.ParseGroupVersion(u.GetAPIVersion())
	if err != nil {
		return false, fmt.Errorf("apiVersion %q must be a version or group/version", u.GetAPIVersion())
	}
	if scheme.Scheme.Recognizes(version.WithKind(u.GetKind())) {
		return u.GetKind() != "CronJob", nil
	}
	// The group of a custom resource has a dot.
	if strings.Contains(version.Group, ".") && !scheme.Scheme.IsGroupRegistered(version.Group) {
		return false, nil
	}
	return false, fmt.Errorf("there is no such kind in apiVersion %q", u.GetAPIVersion())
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
	if hugeExponent.Match(data) {
		if err := checkQuantities(u); err != nil {
			return err
		}
	}
	unknown, err := strictjson.UnmarshalStrict(data, typed, strictjson.DisallowUnknownFields)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: found %s, expected %s", mismatch.Field, mismatch.Value, mismatch.Type)
	}
	if err != nil {
		return cmp.Or(checkQuantities(u), err)
	}
	if len(unknown) > 0 {
		return utilerrors.NewAggregate(unknown)
	}
	return nil
}

// checkQuantities locates what the decoder reports with neither field nor value.
func checkQuantities(u *unstructured.Unstructured) error {
	if path, value := findBadQuantity(u.Object, ""); path != "" {
		return fmt.Errorf("%s: %q is not a quantity such as 500m or 16Gi", path[1:], value)
	}
	return nil
}

func isQuantity(text string) bool {
	if hugeExponent.MatchString(text) {
		return false
	}
	_, err := resource.ParseQuantity(text)
	return err == nil
}

func findBadQuantity(value any, path string) (badPath, badValue string) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if badPath, badValue = findBadQuantity(item, fmt.Sprintf("%s[%d]", path, i)); badPath != "" {
				return badPath, badValue
			}
		}
	case map[string]any:
		holdsQuantities := slices.Contains([]string{"requests", "limits", "capacity", "allocatable"}, path[strings.LastIndex(path, ".")+1:])
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if text, ok := value[key].(string); ok && holdsQuantities && !isQuantity(text) {
				return path + "." + key, text
			}
			if badPath, badValue = findBadQuantity(value[key], path+"."+key); badPath != "" {
				return badPath, badValue
			}
		}
	}
	return "", ""
}
