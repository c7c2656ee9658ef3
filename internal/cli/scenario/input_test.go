package scenario

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const emptyList = "apiVersion: v1\nitems: []\nkind: List\n"

// inFolder makes the test run in a new folder with these files.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	t.Chdir(t.TempDir())
	require.NoError(t, os.CopyFS(".", tree))
}

func TestEmptyInput(t *testing.T) {
	inFolder(t, map[string]string{
		"nodes": node("a", "", ""), "list": emptyList, "blank": "# helm failed\n", "namespace": "{apiVersion: v1, kind: Namespace, metadata: {name: a}}",
		"operator": "{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: k8s}}", "chart/templates/web.yaml": emptyList,
		"steps/1.yaml": node("a", "", ""), "steps/2.yaml": "",
	})
	steps, err := Load([]string{"list", "nodes", "list"}, nil)
	require.NoError(t, err)
	assert.Equal(t, Step{Name: "list"}, steps[2], "an empty List among other steps is no change")
	steps, err = Load([]string{"steps"}, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"holds no objects"}, steps[1].Notes)

	for args, want := range map[string]string{
		"list":           "list: found no node, pod, workload",
		"list namespace": "list, namespace: found no node, pod, workload",
		"operator":       "they make no pods here: Prometheus k8s",
		"nodes blank":    "blank: holds no objects",
		"nodes chart":    "subfolders are read only if given as steps: chart/templates",
	} {
		_, err := Load(strings.Fields(args), nil)
		require.ErrorContains(t, err, want)
	}
	_, err = Options{AllowEmpty: true}.Load([]string{"namespace"}, nil)
	require.NoError(t, err)
}

func TestADumpIsOneStep(t *testing.T) {
	redactedNode := strings.Replace(exportedNode, "status: {", "status: {addresses: [&a {type: InternalIP, address: '***HIDDEN***'}, *a], ", 1)
	redactedPod := strings.Replace(exportedPod, "nodeName: a", "nodeName: a, hostAliases: [{ip: '***HIDDEN***', hostnames: [db]}]", 1)
	inFolder(t, map[string]string{
		"dump/nodes.yaml": exportedNode, "dump/default/pods.yaml": exportedPod, "dump/default/deployments.yaml": exportedDeployment,
		"dump/default/web-5d4f-x/logs.txt":    "a log",
		"bundle/cluster-resources/nodes.json": redactedNode, "bundle/cluster-resources/pods/default.json": redactedPod,
		"bundle/cluster-resources/deployments/default.json": exportedDeployment,
	})
	for _, name := range []string{"dump", "bundle"} {
		steps, err := Load([]string{name + "/"}, nil)
		require.NoError(t, err)
		require.Len(t, steps, 1)
		assert.Equal(t, name, steps[0].Name)
		assert.Equal(t, "a", steps[0].Snapshot.Pods[0].Spec.NodeName)
		assert.Len(t, steps[0].Snapshot.Deployments, 1)
		assert.Equal(t, name == "dump", strings.Contains(steps[0].Notes[0], "saves no disruption budgets"))
	}
}

func TestResourcesThatWouldMakePodsAreNamed(t *testing.T) {
	custom := func(apiVersion, kind, spec string) string {
		return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: a, namespace: shop}, spec: {" + spec + "}}"
	}
	step := loadStep(t, workload("Deployment", "", ""),
		custom("monitoring.coreos.com/v1", "Prometheus", ""),
		custom("kafka.strimzi.io/v1", "Kafka", "kafka: {replicas: 3}"),
		custom("postgresql.cnpg.io/v1", "Cluster", "instances: 3"),
		custom("serving.knative.dev/v1", "Service", "template: {spec: {containers: []}}"),
		custom("kafka.strimzi.io/v1", "KafkaTopic", "replicas: 3"),
		custom("monitoring.coreos.com/v1", "ServiceMonitor", "endpoints: []"))
	require.Equal(t, "not simulated, so they make no pods here: Prometheus shop/a, Kafka shop/a, Cluster shop/a, Service shop/a", step.Notes[0])
}
