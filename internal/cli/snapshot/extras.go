package snapshot

import (
	"bytes"
	"cmp"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/cli/manifest"
)

// SchedulerConfigKind is the kind of a scheduler's config file.
const SchedulerConfigKind = "KubeSchedulerConfiguration"

// FailedCreate is the reason of a controller's event about a pod that the API server refused.
const FailedCreate = "FailedCreate"

// Extras are objects that no scheduler reads, but that help to tell what it does. Files may hold them. Read
// never lists them: a command that needs some of a live cluster asks for just those. They are in the order read.
type Extras struct {
	// ConfigMaps has only the entries that hold a scheduler's config.
	ConfigMaps []*v1.ConfigMap
	CronJobs   []*batchv1.CronJob
	// Events has only those with the reason FailedCreate.
	Events []*v1.Event
}

// DecodeExtra returns the object if Extras would hold it and it is well formed, and otherwise nil.
func DecodeExtra(raw manifest.Raw) Object {
	var object Object
	switch kind := raw.APIVersion + " " + raw.Kind; {
	case kind == "v1 ConfigMap" && bytes.Contains(raw.JSON, []byte(SchedulerConfigKind)):
		object = &v1.ConfigMap{}
	case kind == "v1 Event" && bytes.Contains(raw.JSON, []byte(FailedCreate)):
		object = &v1.Event{}
	case kind == "batch/v1 CronJob":
		object = &batchv1.CronJob{}
	default:
		return nil
	}
	if _, err := manifest.Unmarshal(raw.JSON, object); err != nil {
		return nil
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
	trim(object)
	return object
}

// AddExtra keeps what DecodeExtra returned. It reports false for an object of any other kind.
func (e *Extras) AddExtra(object Object) bool {
	switch object := object.(type) {
	case *v1.ConfigMap:
		for key, text := range object.Data {
			if !strings.Contains(text, SchedulerConfigKind) {
				delete(object.Data, key)
			}
		}
		e.ConfigMaps = append(e.ConfigMaps, object)
	case *batchv1.CronJob:
		e.CronJobs = append(e.CronJobs, object)
	case *v1.Event:
		if object.Reason == FailedCreate {
			e.Events = append(e.Events, object)
		}
	default:
		return false
	}
	return true
}

// decodeWithExtras is Decode, and DecodeExtra for the kinds that Decode passes over.
func decodeWithExtras(raw manifest.Raw) (Object, error) {
	if extra := DecodeExtra(raw); extra != nil {
		return extra, nil
	}
	return Decode(raw)
}
