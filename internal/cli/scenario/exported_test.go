package scenario

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

const (
	exportedNode = "{apiVersion: v1, kind: Node, metadata: {name: a, uid: n1, labels: {kubernetes.io/arch: arm64}}, status: {capacity: {cpu: '4'}}}"
	exportedPod  = `{apiVersion: v1, kind: Pod, metadata: {name: web-5d4f-x, uid: p1, labels: {app: web, pod-template-hash: 5d4f},
		ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d4f, uid: r1, controller: true}]},
		spec: {nodeName: a, fieldOfTheFuture: 1, containers: [{name: a, image: a}]}, status: {phase: Running}}`
	exportedDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, uid: d1, resourceVersion: "7"}, spec: {replicas: 1,
		selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}}}`
)

// loadFiles makes a step of each text.
func loadFiles(t *testing.T, texts ...string) []Step {
	t.Helper()
	dir := t.TempDir()
	for i, text := range texts {
		require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".yaml")), []byte(text), 0o600))
	}
	steps, err := Load([]string{dir}, nil)
	require.NoError(t, err)
	return steps
}

func documents(texts ...string) string { return strings.Join(texts, "\n---\n") }

func TestASnapshotKeepsTheSchedulersConfigMap(t *testing.T) {
	steps := loadFiles(t, exportedNode, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {b: 'kind: KubeSchedulerConfiguration', c: d}}")
	require.Len(t, steps[0].Snapshot.ConfigMaps, 1)
	require.Equal(t, map[string]string{"b": "kind: KubeSchedulerConfiguration"}, steps[0].Snapshot.ConfigMaps[0].Data)
}

func TestExportedObjectsAreASnapshotOnlyTheFirstTime(t *testing.T) {
	all := documents(exportedPod, exportedDeployment, exportedNode)
	steps := loadFiles(t, all, all, strings.ReplaceAll(exportedDeployment, "web", "copy"), node("a", "", "spec: {unschedulable: true}"))
	require.Len(t, steps[0].Snapshot.Pods, 1)
	require.Empty(t, steps[0].Changes)

	require.Nil(t, steps[1].Snapshot)
	require.Equal(t, "apply web, apply a", summary(steps[1].Changes))
	require.Equal(t, map[string]any{"name": "web", "namespace": "default"}, steps[1].Changes[0].Object.Object["metadata"])
	require.Equal(t, "apply copy", summary(steps[2].Changes), "a copy must not share its model's UID")
	require.Empty(t, steps[3].Changes[0].GetLabels(), "a real node keeps the labels of its own kubelet")
}

func TestASnapshotWithOneFileForEachKindIsLoadedAtOnce(t *testing.T) {
	steps := loadFiles(t, exportedNode, exportedDeployment, "{apiVersion: v1, kind: ConfigMap}", exportedPod)
	require.Len(t, steps[0].Snapshot.Nodes, 1)
	require.Len(t, steps[1].Snapshot.Pods, 1)
	require.Nil(t, steps[3].Snapshot)
	require.Equal(t, []string{"loaded with 1.yaml, as part of one snapshot"}, steps[3].Notes)
}

func TestExportedPodsFindTheManifestsAroundThem(t *testing.T) {
	pod := strings.Replace(exportedPod, "nodeName: a", "nodeName: w-1, priorityClassName: high", 1)
	step := loadStep(t, pod, node("w", "evenkeel.dev/replicas: 2", ""), node("w-0", "evenkeel.dev/action: drain", ""),
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 7}")
	require.Equal(t, "w-1", step.Snapshot.Pods[0].Spec.NodeName)
	require.Equal(t, int32(7), *step.Snapshot.Pods[0].Spec.Priority)
	require.Equal(t, "drain w-0", summary(step.Changes))
}

func TestBadSnapshots(t *testing.T) {
	for want, text := range map[string]string{
		"standard input: has running pods but no nodes":                     exportedPod,
		`document 1 (line 1): Pod "web-5d4f-x": spec.containers[0].image: `: strings.Replace(exportedPod, ", image: a", "", 1),
		`Deployment "web": spec.selector does not match`:                    strings.Replace(exportedDeployment, "app: web", "app: other", 1),
		`Deployment "web": takes the cluster to 999999999 pods`:             strings.Replace(exportedDeployment, "replicas: 1", "replicas: 999999999", 1),
	} {
		_, err := load(text)
		require.ErrorContains(t, err, want)
	}
	_, err := Options{Replace: true}.Load([]string{Stdin}, strings.NewReader(node("a", "", "")))
	require.ErrorContains(t, err, "--replace needs running pods")
}

func TestAClusterThatHidesAKind(t *testing.T) {
	hiding := func(kind snapshot.Kind) Options {
		return Options{ReadCluster: func(...snapshot.Kind) (*snapshot.Cluster, error) {
			refusal := apierrors.NewForbidden(kind.Resource().GroupResource(), "", errors.New("no"))
			return &snapshot.Cluster{Missing: map[snapshot.Kind]error{kind: refusal}}, nil
		}}
	}
	steps, err := hiding(snapshot.Budgets).Load(nil, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"not allowed to list, so left out: poddisruptionbudgets"}, steps[0].Notes)
	_, err = hiding(snapshot.Pods).Load(nil, nil)
	require.ErrorContains(t, err, "pods is forbidden")
}
