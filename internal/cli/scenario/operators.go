package scenario

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"

	"evenkeel.dev/evenkeel/internal/cli/manifest"
)

var (
	// podFields are the fields by which the spec of a custom resource shows that its operator makes pods.
	podFields = []string{"replicas", "instances", "containers", "podTemplate", "nodeSets"}
	// podMakers make pods even if their spec has none of podFields.
	podMakers = []string{
		"Alertmanager", "ArgoCD", "CephCluster", "Elasticsearch", "Grafana", "HelmRelease", "Jaeger", "Kafka", "KafkaConnect", "Keycloak",
		"Kibana", "OpenTelemetryCollector", "PostgresCluster", "Prometheus", "PrometheusAgent", "RabbitmqCluster", "RayCluster", "Redis",
		"Rollout", "ScaledJob", "SparkApplication", "ThanosRuler", "VMAgent", "VMCluster", "VMSingle", "VirtualMachine", "postgresql",
	}
	// otherReplicas have replicas that are not pods of their own.
	otherReplicas = []string{"KafkaTopic", "KubeadmControlPlane", "MachineDeployment", "MachinePool", "MachineSet", "NodePool", "ScaledObject"}
)

// podFieldDepth reaches spec.template.spec.containers.
const podFieldDepth = 3

// nameIfMakesPods returns "Kind namespace/name" for a custom resource whose operator would make pods, and "" for any
// other object. No API says which do, so it goes by the kind and by the fields of the spec.
func nameIfMakesPods(raw manifest.Raw) string {
	var object struct {
		Metadata cache.ObjectName
		Spec     json.RawMessage
	}
	group := schema.FromAPIVersionAndKind(raw.APIVersion, raw.Kind).Group
	if !isCustomGroup(group) || slices.Contains(otherReplicas, raw.Kind) || json.Unmarshal(raw.JSON, &object) != nil {
		return ""
	}
	if !slices.Contains(podMakers, raw.Kind) && !hasPodField(object.Spec, podFieldDepth) {
		return ""
	}
	return strings.TrimSpace(raw.Kind + " " + object.Metadata.String())
}

// isCustomGroup relies on the rule that the group of a custom resource has a dot.
func isCustomGroup(group string) bool {
	return strings.Contains(group, ".") && !scheme.Scheme.IsGroupRegistered(group)
}

func hasPodField(object json.RawMessage, depth int) bool {
	var fields map[string]json.RawMessage
	if depth == 0 || json.Unmarshal(object, &fields) != nil {
		return false
	}
	for key, value := range fields {
		if slices.Contains(podFields, key) || hasPodField(value, depth-1) {
			return true
		}
	}
	return false
}
