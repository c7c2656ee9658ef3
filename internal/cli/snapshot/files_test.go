package snapshot

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func load(t *testing.T, documents ...string) *Cluster {
	t.Helper()
	c, err := Load([]string{"-"}, strings.NewReader(strings.Join(documents, "\n---\n")))
	require.NoError(t, err)
	return c
}

func TestAHandWrittenFileGetsWhatAnAPIServerWouldAdd(t *testing.T) {
	c := load(t,
		`{apiVersion: v1, kind: Pod, metadata: {name: p, ownerReferences: [{kind: ReplicaSet, name: r, controller: true}]},
		  spec: {priorityClassName: high, fromTheFuture: 1, containers: [{name: c, env: [{name: PASSWORD}], resources: {limits: {cpu: 2}}}]}}`,
		`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: r}}`,
		`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 7}`,
		`{apiVersion: v1, kind: Node, metadata: {name: a, namespace: stray}, status: {capacity: {pods: 9}}}`,
		`{apiVersion: example.com/v1, kind: Node, metadata: {name: custom}}`)

	pod := c.Pods[0]
	require.Equal(t, "default", pod.Namespace)
	require.Equal(t, "default-scheduler", pod.Spec.SchedulerName)
	require.EqualValues(t, 7, *pod.Spec.Priority)
	require.EqualValues(t, 2, pod.Spec.Containers[0].Resources.Requests.Cpu().Value())
	require.Empty(t, pod.Spec.Containers[0].Env)
	require.NotEmpty(t, pod.UID)
	require.True(t, metav1.IsControlledBy(pod, c.ReplicaSets[0]))
	require.Len(t, c.Nodes, 1)
	require.Empty(t, c.Nodes[0].Namespace)
	require.EqualValues(t, 9, c.Nodes[0].Status.Allocatable.Pods().Value())
	require.ErrorIs(t, c.Missing[Budgets], ErrAbsent)
	require.NotContains(t, c.Missing, Pods)
}

func TestANodeHasTheUsualAmountOfWhatItDoesNotMention(t *testing.T) {
	for status, want := range map[string]string{
		"capacity: {cpu: 4}":    "4 110 100Gi",
		"allocatable: {cpu: 3}": "3 110 100Gi",
		"capacity: {cpu: 4, ephemeral-storage: 9Gi}, allocatable: {cpu: 3}": "3 110 9Gi",
		"allocatable: {cpu: 3, pods: 0, ephemeral-storage: 0}":              "3 0 0",
	} {
		has := load(t, "{apiVersion: v1, kind: Node, metadata: {name: a}, status: {"+status+"}}").Nodes[0].Status.Allocatable
		require.Equal(t, want, fmt.Sprint(has.Cpu(), has.Pods(), has.StorageEphemeral()), status)
	}
}

func TestABlankFileBesideOthersIsPointedOut(t *testing.T) {
	nodes := filepath.Join(t.TempDir(), "nodes.yaml")
	require.NoError(t, os.WriteFile(nodes, []byte("{apiVersion: v1, kind: Node, metadata: {name: a}}"), 0o600))
	for text, want := range map[string][]string{
		"{apiVersion: v1, kind: List, items: []}": nil,
		"\n": {"standard input: holds no objects"},
	} {
		c, err := Load([]string{nodes, "-"}, strings.NewReader(text))
		require.NoError(t, err)
		require.Equal(t, want, c.Gaps)
	}
}

func TestAnOlderAutoscalerIsConverted(t *testing.T) {
	c := load(t, `{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {maxReplicas: 3, targetCPUUtilizationPercentage: 60}}`)
	require.EqualValues(t, 60, *c.Autoscalers[0].Spec.Metrics[0].Resource.Target.AverageUtilization)
}

func TestAFolderIsReadInOrderAndTheLaterObjectStands(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"1.yaml":      "{apiVersion: v1, kind: NodeList, items: [{metadata: {name: b, uid: same}}, {metadata: {name: a, labels: {from: one}}}]}",
		"sub/2.json":  `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "uid": "same", "labels": {"from": "two"}}}`,
		"sub/log.txt": "not a manifest",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	c, err := Load([]string{dir}, nil)
	require.NoError(t, err)
	require.Len(t, c.Nodes, 2)
	require.Equal(t, "two", c.Nodes[0].Labels["from"])
	require.NotEqual(t, c.Nodes[0].UID, c.Nodes[1].UID)
}

func TestErrorsNameTheObjectAndField(t *testing.T) {
	for name, test := range map[string]struct{ text, want string }{
		"bad quantity":    {`{apiVersion: v1, kind: Node, metadata: {name: a}, status: {capacity: {memory: 64GB}}}`, `standard input: document 1 (line 1): Node "a": status.capacity.memory: "64GB" is not a quantity`},
		"huge quantity":   {`{"apiVersion": "v1", "kind": "Node", "status": {"capacity": {"cpu": 1e999999999}}}`, `status.capacity.cpu: "1e999999999" is not a quantity`},
		"wrong type":      {`{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {priority: high}}`, "spec.priority: found string, expected int32"},
		"no name":         {`{apiVersion: v1, kind: Pod}`, "metadata.name is not set"},
		"unknown version": {`{apiVersion: apps/v9, kind: Deployment}`, `apiVersion "apps/v9" cannot be read; use apps/v1`},
		"nothing of use":  {`{apiVersion: v1, kind: ConfigMap}`, "no node, pod, workload"},
		"an empty List":   {`{apiVersion: v1, kind: List, items: []}`, "standard input: found no node, pod, workload"},
		"only a Service":  {`{apiVersion: v1, kind: Service, metadata: {name: a}}`, "no node, pod, workload"},
		"no document":     {"", "standard input: found no node, pod, workload"},
		"a redacted name": {`{apiVersion: v1, kind: Node, metadata: {name: "***HIDDEN***"}}`, "collect the bundle with --redact=false"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Load([]string{"-"}, strings.NewReader(test.text))
			require.ErrorContains(t, err, test.want)
		})
	}
}
