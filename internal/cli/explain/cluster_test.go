package explain

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

// The objects of these tests are YAML. Arguments called labels, spec and status are entries of a flow map.

func node(name string, cpus int, labels, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %q, labels: {kubernetes.io/hostname: %[1]q, %s}}, spec: {%s},
  status: {capacity: {cpu: "%d", memory: 64Gi, pods: "110"}}}`, name, labels, spec, cpus)
}

// podWith belongs to the app that its name starts with.
func podWith(name, cpu, spec, status string) string {
	app, _, _ := strings.Cut(name, "-")
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %s}}, status: {%s},
  spec: {schedulerName: evenkeel, containers: [{name: c, image: app, resources: {requests: {cpu: "%s"}}}], %s}}`, name, app, status, cpu, spec)
}

func web(cpu, spec string) string { return podWith("web", cpu, spec, "") }

func running(name, cpu, node, spec string) string {
	return podWith(name, cpu, "nodeName: "+node+", "+spec, `phase: Running, conditions: [{type: Ready, status: "True"}]`)
}

func refused(message string) string {
	return fmt.Sprintf(`conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: %q}]`, message)
}

func edited(object, old, replacement string) string {
	return strings.Replace(object, old, replacement, 1)
}

func scheduledBy(name, pod string) string {
	return edited(pod, "schedulerName: evenkeel", "schedulerName: "+name)
}

func ownedBy(kind, pod string) string {
	return edited(pod, "labels:", "ownerReferences: [{apiVersion: apps/v1, kind: "+kind+", name: owner, uid: owner, controller: true}], labels:")
}

func taint(key string) string { return "taints: [{effect: NoSchedule, key: " + key + "}]" }

func spreadBy(key, when, more string) string {
	return "topologySpreadConstraints: [{topologyKey: " + key + ", maxSkew: 1, whenUnsatisfiable: " + when + ", labelSelector: {matchLabels: {app: web}}, " + more + "}]"
}

func podAffinity(kind, app string) string {
	return "affinity: {" + kind + ": {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: " + app + "}}}]}}"
}

func nodeAffinity(term string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{" + term + "}]}}}"
}

func dbBudget(healthy, allowed int) string {
	return fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guard}, spec: {selector: {matchLabels: {app: db}}},
  status: {currentHealthy: %d, desiredHealthy: %d, disruptionsAllowed: %d}}`, healthy, healthy-allowed, allowed)
}

func densityArgs(args string) string {
	return "profiles: [{schedulerName: evenkeel, pluginConfig: [{name: PodDensity, args: " + args + "}]}]"
}

const (
	usesData = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"
	diskType = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: example.com/disk}`
	newClaim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: disk}}`
)

func load(t *testing.T, objects ...string) *snapshot.Cluster {
	t.Helper()
	cluster, err := snapshot.Load([]string{"-"}, strings.NewReader("---\n"+strings.Join(objects, "\n---\n")))
	require.NoError(t, err)
	return cluster
}

// explainWeb explains the pod default/web.
func explainWeb(t *testing.T, config string, cluster *snapshot.Cluster) (*Report, error) {
	t.Helper()
	var file []byte
	if config != "" {
		file = []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n" + config)
	}
	cfg, err := plugins.LoadConfig(file)
	require.NoError(t, err)
	return Explain(t.Context(), cluster, cfg, types.NamespacedName{Namespace: "default", Name: "web"})
}

func textOf(t *testing.T, r *Report, all bool) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, WriteText(&text, r, all))
	return text.String()
}
