package scenario

import (
	"encoding/json"

	autoscalingv1 "k8s.io/api/autoscaling/v1"

	"evenkeel.dev/evenkeel/internal/cli/manifest"
)

// Minimum is the minReplicas that a HorizontalPodAutoscaler's manifest gives a workload.
type Minimum struct {
	Workload Key
	Replicas int32
}

// minimumOf returns nil for any other object, and for an autoscaler that was read out of a cluster, where it has acted.
func minimumOf(raw manifest.Raw) *Minimum {
	// All versions have these fields.
	var hpa struct {
		Metadata struct{ Namespace, UID string }
		Spec     autoscalingv1.HorizontalPodAutoscalerSpec
	}
	if raw.Kind != "HorizontalPodAutoscaler" || (item{Raw: raw}).hasDirective() || json.Unmarshal(raw.JSON, &hpa) != nil ||
		hpa.Metadata.UID != "" || hpa.Spec.MinReplicas == nil {
		return nil
	}
	target := hpa.Spec.ScaleTargetRef
	return &Minimum{Key{Kind: target.Kind, Namespace: hpa.Metadata.Namespace, Name: target.Name}, *hpa.Spec.MinReplicas}
}
