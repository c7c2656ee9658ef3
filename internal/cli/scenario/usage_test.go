package scenario

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/cache"

	"evenkeel.dev/evenkeel/internal/placement/nodehealth"
)

func TestASnapshotsUsageIsDividedAmongItsPods(t *testing.T) {
	steps, err := Load([]string{Stdin}, strings.NewReader(`---
{apiVersion: v1, kind: Node, metadata: {name: a, uid: a}, status: {capacity: {cpu: "8", pods: "10"}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: measured, uid: b}, spec: {nodeName: a, containers: [{name: c, image: app}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: other, uid: c}, spec: {nodeName: a, containers: [{name: c, image: app, resources: {requests: {cpu: "1"}}}]}}
---
{apiVersion: metrics.k8s.io/v1beta1, kind: NodeMetrics, metadata: {name: a}, usage: {cpu: "7"}}
---
{apiVersion: metrics.k8s.io/v1, kind: PodMetrics, metadata: {name: measured}, containers: [{name: c, usage: {cpu: "4"}}]}`))
	require.NoError(t, err)
	assert.Equal(t, map[string]nodehealth.Amounts{"a": {2000}}, steps[0].Usage.Nodes)
	assert.Equal(t, map[cache.ObjectName]nodehealth.Amounts{{Namespace: "default", Name: "measured"}: {4000}, {Namespace: "default", Name: "other"}: {1000}}, steps[0].Usage.Pods)
	assert.Empty(t, steps[0].Snapshot.NodeMetrics, "etcd cannot store them")
}

func TestABadUsageAnnotationIsRefused(t *testing.T) {
	for object, says := range map[string]string{
		`{apiVersion: v1, kind: Node, metadata: {name: a, annotations: {evenkeel.dev/usage: "gpu=1"}}}`:                                          `evenkeel.dev/usage is "gpu=1"`,
		`{apiVersion: v1, kind: Node, metadata: {name: a, uid: a, annotations: {evenkeel.dev/usage: "cpu=-1"}}}`:                                 `Node "a": evenkeel.dev/usage is "cpu=-1"`,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, annotations: {evenkeel.dev/usage: "cpu=1"}}}`:                               "belongs on the pod template",
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: {metadata: {annotations: {evenkeel.dev/usage: "cpu"}}}}}`: "must give cpu, memory or both",
	} {
		_, err := Load([]string{Stdin}, strings.NewReader("---\n"+object))
		assert.ErrorContains(t, err, says)
	}
}
