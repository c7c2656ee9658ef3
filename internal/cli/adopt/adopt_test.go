package adopt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/daemon"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// prepared returns the documents, with the nodes n0 to n3, after Prepare.
func prepared(t *testing.T, documents ...string) (*snapshot.Cluster, string) {
	t.Helper()
	for i := range 4 {
		documents = append(documents, fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: n%d}}", i))
	}
	c, err := snapshot.Load([]string{"-"}, strings.NewReader(strings.Join(documents, "\n---\n")))
	require.NoError(t, err)
	notes, err := Prepare(c, Earlier{}, false)
	require.NoError(t, err)
	for _, object := range Objects(c) {
		require.NoError(t, Validate(object), object.GetName())
	}
	return c, strings.Join(notes, "\n")
}

func ownedPod(name, node, ownerKind, owner, labels string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s},
		ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, uid: o, controller: true}]},
		spec: {nodeName: %s, containers: [{name: a, image: a, securityContext: {privileged: true}}]}}`, name, labels, ownerKind, owner, node)
}

func TestAnInferredDaemonSetWantsNoPodThatIsNotThere(t *testing.T) {
	for name, test := range map[string]struct{ on, want []string }{
		"on every node": {[]string{"n0", "n1", "n2", "n3"}, []string{"n0", "n1", "n2", "n3", "new"}},
		"on most":       {[]string{"n0", "n1", "n3"}, []string{"n0", "n1", "n3", "new"}},
		"on a few":      {[]string{"n2"}, []string{"n2"}},
	} {
		t.Run(name, func(t *testing.T) {
			var pods []string
			for _, node := range test.on {
				pods = append(pods, ownedPod("agent-"+node, node, "DaemonSet", "agent", ""))
			}
			c, _ := prepared(t, pods...)
			var wanted []string
			for _, node := range append(c.Nodes, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new"}}) {
				if belongs, _ := daemon.NodeShouldRunDaemonPod(klog.Background(), node, c.DaemonSets[0]); belongs {
					wanted = append(wanted, node.Name)
				}
			}
			require.Equal(t, test.want, wanted)
		})
	}
}

func TestARolloutIsHeldUntilItsWorkloadChanges(t *testing.T) {
	c, notes := prepared(t,
		ownedPod("db-3", "n0", "StatefulSet", "db", "app: db, controller-revision-hash: old"),
		ownedPod("db-4", "n1", "StatefulSet", "db", "app: db, controller-revision-hash: new"))
	require.Contains(t, notes, "held until a step changes their workload: default/db")
	set := c.StatefulSets[0]
	require.Equal(t, [2]int32{3, 2}, [2]int32{set.Spec.Ordinals.Start, *set.Spec.Replicas})

	strategy := func() appsv1.StatefulSetUpdateStrategyType {
		seen, err := HoldRollouts(set.DeepCopy())
		require.NoError(t, err)
		return seen.(*appsv1.StatefulSet).Spec.UpdateStrategy.Type
	}
	require.Equal(t, appsv1.OnDeleteStatefulSetStrategyType, strategy())
	set.Generation++
	require.Equal(t, appsv1.RollingUpdateStatefulSetStrategyType, strategy())
}

func TestPodsOfAMissingNode(t *testing.T) {
	c, notes := prepared(t, ownedPod("agent-x", "gone", "DaemonSet", "agent", ""), ownedPod("web-x", "gone", "ReplicaSet", "web", "app: web"))
	require.Len(t, c.Pods, 1)
	require.Equal(t, "web-x", c.Pods[0].Name)
	require.Empty(t, c.Pods[0].Spec.NodeName)
	require.Contains(t, notes, "1 pod(s) of missing nodes")
}

func TestAStatefulSetsPodGetsTheClaimsThatTheSnapshotLeftOut(t *testing.T) {
	c, _ := prepared(t, ownedPod("db-0", "n0", "StatefulSet", "db", "app: db"), `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db},
		spec: {selector: {matchLabels: {app: db}}, volumeClaimTemplates: [{metadata: {name: data}}],
		template: {metadata: {labels: {app: db}}, spec: {containers: [{name: a, image: a}]}}}}`)
	require.Len(t, c.Pods[0].Spec.Volumes, 1)
	require.Equal(t, "data-db-0", c.Pods[0].Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
}
