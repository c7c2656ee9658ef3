package offline

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

// BenchmarkLargeCluster has 5,000 nodes of 16 CPUs, each with 30 pods and one CPU free.
func BenchmarkLargeCluster(b *testing.B) {
	small, web := start(b, "", node("model", 16, "", ""), pod("filler", "500m", "nodeName: model"), pod("web", "1", hardSpread(v1.LabelHostname)))
	cluster := &snapshot.Cluster{}
	for i := range 5000 {
		node := small.Node("model").Node().DeepCopy()
		node.Name = fmt.Sprint("node-", i)
		node.Labels[v1.LabelHostname] = node.Name
		cluster.Nodes = append(cluster.Nodes, node)
		for j := range 30 {
			pod := *small.Node("model").GetPods()[0].GetPod()
			pod.Name, pod.Spec.NodeName = fmt.Sprint("filler-", i, "-", j), node.Name
			pod.UID = types.UID(pod.Name)
			cluster.Pods = append(cluster.Pods, &pod)
		}
	}
	cfg, err := plugins.LoadConfig(nil)
	require.NoError(b, err)

	s, err := New(b.Context(), cluster, cfg)
	require.NoError(b, err)
	b.Run("New", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, err := New(b.Context(), cluster, cfg)
			require.NoError(b, err)
		}
	})
	for _, limit := range []int{1, 100, 10_000} {
		b.Run(fmt.Sprint("Room/", limit), func(b *testing.B) {
			for b.Loop() {
				room, err := s.ProfileFor(web).Room(b.Context(), web, limit)
				require.NoError(b, err)
				require.Equal(b, min(limit, 5000), room.Copies)
			}
		})
	}
}
