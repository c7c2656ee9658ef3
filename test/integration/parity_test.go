package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// The cases in this file are ones that the stock scheduler gets right.

func uncordon(node *v1.Node) { node.Spec.Unschedulable = false }

// statefulSet creates the pool's app with a claim for each replica, of a class that makes a volume
// in the zone of its first consumer.
func (p pool) statefulSet(t *testing.T, replicas int32, options ...tc.PodOption) {
	_, err := p.Client.StorageV1().StorageClasses().Create(p.Ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: p.name}, Provisioner: adopt.Provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	d := tc.Deployment(p.name, replicas, p.in(options...)...)
	_, err = p.Client.AppsV1().StatefulSets(d.Namespace).Create(p.Ctx, &appsv1.StatefulSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: d.Spec.Selector, Template: d.Spec.Template,
		VolumeClaimTemplates: []v1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: v1.PersistentVolumeClaimSpec{
			StorageClassName: &p.name, AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			Resources: v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
		}}},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
}

// provision plays the provisioner for one replica, and returns the pod once it is bound. The volume
// goes to the given zone at once, or with none to that of the node which the scheduler selects.
func (p pool) provision(t *testing.T, ordinal int, zone string) *v1.Pod {
	claims, name := p.Client.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault), fmt.Sprintf("%s-%d", p.name, ordinal)
	var claim *v1.PersistentVolumeClaim
	p.Wait("a claim to provision for "+name, func() (err error) {
		if claim, err = claims.Get(p.Ctx, "data-"+name, metav1.GetOptions{}); err == nil && zone == "" && claim.Annotations[volumehelpers.AnnSelectedNode] == "" {
			return fmt.Errorf("no node is selected")
		}
		return err
	})
	node := tc.Node("anywhere", tc.Zone(zone))
	if zone == "" {
		node = p.GetNode(claim.Annotations[volumehelpers.AnnSelectedNode])
	}
	class, err := p.Client.StorageV1().StorageClasses().Get(p.Ctx, p.name, metav1.GetOptions{})
	require.NoError(t, err)
	volume, err := p.Client.CoreV1().PersistentVolumes().Create(p.Ctx, adopt.NewVolume(claim, class, node), metav1.CreateOptions{})
	require.NoError(t, err)
	require.NotNil(t, volume.Spec.NodeAffinity)
	adopt.MarkBound(claim, volume.Name)
	_, err = claims.Update(p.Ctx, claim, metav1.UpdateOptions{})
	require.NoError(t, err)
	return p.WaitPod(tc.Pod(name), "bound", func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" })
}

func TestParity(t *testing.T) {
	const zone = v1.LabelTopologyZone
	shared := newPools(t)
	shared.StartEvenkeel("")

	shared.run("N1 Deployments that share a selector", func(t *testing.T, p pool) {
		p.addNodes("a", 1)
		p.deploy(3, tc.SoftSpread(zone, 1))
		p.addNodes("bc", 1)
		second := tc.Deployment(p.name+"-second", 6, p.in(tc.SoftSpread(zone, 1), tc.Label("track", "second"))...)
		second.Spec.Selector.MatchLabels["track"] = "second"
		p.CreateDeployment(second)
		p.WaitReady(p.app(), 9)
		assert.Equal(t, tc.Counts{"a": 3, "b": 3, "c": 3}, p.byZone())
	})

	shared.run("N3 a zone that is joining", func(t *testing.T, p pool) {
		p.addNodes("ab", 1)
		p.addNodes("c", 1, tc.Taint(v1.TaintNodeNotReady, v1.TaintEffectNoSchedule))
		p.CreatePods(tc.Pods(p.name, 6, p.in(tc.HardSpread(zone, 1, tc.MinDomains(3)))...)...)
		p.WaitSettled(p.app(), 2, 4)
		explainIn(t, p.Cluster, "").agreesOnPending(p.name, "the pod waits for c: its nodes are joining")

		p.UpdateNode(p.node('c', 0), func(node *v1.Node) { node.Spec.Taints = nil })
		p.WaitBound(p.app(), 6)
		assert.Equal(t, tc.Counts{"a": 2, "b": 2, "c": 2}, p.byZone())
	})

	shared.run("N4 new volumes wait for a cordoned zone", func(t *testing.T, p pool) {
		p.addNodes("ab", 1)
		p.addNodes("c", 1, tc.Cordoned())
		p.statefulSet(t, 3, tc.HardSpread(zone, 1))
		p.provision(t, 0, "")
		p.provision(t, 1, "")
		p.WaitSettled(p.app(), 2, 1)
		p.WaitUnschedulable(tc.Pod(p.name+"-2"), "waiting for "+zone+"=c")

		p.UpdateNode(p.node('c', 0), uncordon)
		p.provision(t, 2, "")
		assert.Equal(t, tc.Counts{"a": 1, "b": 1, "c": 1}, p.byZone())
	})

	shared.run("W3 a pod returns to its data", func(t *testing.T, p pool) {
		p.addNodes("ab", 1)
		p.addNodes("c", 1, tc.Capacity(v1.ResourceCPU, "1m"))
		p.statefulSet(t, 3, tc.HardSpread(zone, 1, tc.MinDomains(3)))
		p.provision(t, 0, "")
		p.provision(t, 1, "")
		p.WaitSettled(p.app(), 2, 1)
		last := p.provision(t, 2, "b")

		p.DeletePod(last, 0)
		p.WaitReady(p.app(), 3)
		assert.NotEqual(t, last.UID, p.GetPod(last).UID)
		assert.Equal(t, tc.Counts{"a": 1, "b": 2}, p.byZone())
	})

	shared.StartEvenkeel(tc.PluginConfig(spread.Name, "{outageWait: 10m}"))
	shared.run("N6 nodes are drained in turn", func(t *testing.T, p pool) {
		p.addNodes("abc", 1)
		p.deploy(3, tc.HardSpread(zone, 1))
		for _, zone := range "abc" {
			p.UpdateNode(p.node(zone, 0), tc.Cordoned())
			p.WaitSchedulerSeesNodes(p.sched)
			for _, pod := range p.BoundPods(p.app()) {
				if pod.Spec.NodeName == p.node(zone, 0) {
					p.DeletePod(pod, 0)
				}
			}
			p.WaitSettled(p.app(), 2, 1)
			p.UpdateNode(p.node(zone, 0), uncordon)
			p.WaitReady(p.app(), 3)
		}
		assert.Equal(t, tc.Counts{"a": 1, "b": 1, "c": 1}, p.byZone())
	})

	shared.StartEvenkeel(tc.PluginConfig(spread.Name, "{outageWait: 3s}"))
	shared.run("a wait ends with no event", func(t *testing.T, p pool) {
		p.addNodes("ab", 1)
		p.addNodes("c", 1, tc.Cordoned())
		p.deploy(4, tc.HardSpread(zone, 1))
		assert.Equal(t, tc.Counts{"a": 2, "b": 2}, p.byZone())
	})

	for name, strategy := range map[string]string{
		"N5 MostAllocated": "{type: MostAllocated}",
		"a rising ratio":   "{type: RequestedToCapacityRatio, requestedToCapacityRatio: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}}",
	} {
		shared.StartEvenkeel(tc.PluginConfig("NodeResourcesFit", "{scoringStrategy: "+strategy+"}"))
		shared.run(name+" packs", func(t *testing.T, p pool) {
			p.addNodes("abc", 3)
			p.CreatePods(tc.Pods(p.name, 30, p.in(tc.Request(v1.ResourceCPU, "100m"), tc.Request(v1.ResourceMemory, "256Mi"))...)...)
			p.WaitBound(p.app(), 30)
			assert.Equal(t, []int{30}, p.CountByNode(p.app()).Sorted())
		})
	}
}
