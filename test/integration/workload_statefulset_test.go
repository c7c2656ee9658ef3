package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

var (
	claimSize  = v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}
	claimModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}
)

// newSet creates a StatefulSet, for a cluster without that controller. It returns a builder of replicas.
func (p pool) newSet(t *testing.T, replicas int32, constraint tc.PodOption) func(ordinal int, options ...tc.PodOption) *v1.Pod {
	common := p.in(tc.Request(v1.ResourceCPU, "2"), constraint)
	d := tc.Deployment(p.name, replicas, common...)
	set, err := p.Client.AppsV1().StatefulSets(d.Namespace).Create(p.Ctx, &appsv1.StatefulSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: d.Spec.Selector, Template: d.Spec.Template, PodManagementPolicy: appsv1.ParallelPodManagement,
		VolumeClaimTemplates: []v1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: v1.PersistentVolumeClaimSpec{AccessModes: claimModes, Resources: v1.VolumeResourceRequirements{Requests: claimSize}},
		}},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	return func(ordinal int, options ...tc.PodOption) *v1.Pod {
		return tc.Pod(fmt.Sprint(p.name, "-", ordinal), slices.Concat(common, options, []tc.PodOption{tc.OwnedBy("StatefulSet", set)})...)
	}
}

// newVolume returns the option that mounts it.
func (p pool) newVolume(ordinal int, in string) tc.PodOption {
	name := fmt.Sprint("data-", p.name, "-", ordinal)
	p.CreateBoundClaim(metav1.NamespaceDefault, name, in)
	return func(pod *v1.Pod) {
		pod.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
	}
}

// growWithoutZoneA has a set with volumes at 2/2/2 get ordinals 6 and 7 while zone a's two replicas are absent, and
// returns those. It restarts the scheduler first, so that it has seen the set and the volumes.
func (p pool) growWithoutZoneA(t *testing.T, constraint tc.PodOption, restartScheduler func()) []*v1.Pod {
	p.addNodes("abc", 1)
	var mounts []tc.PodOption
	for ordinal, in := range "abcabc" {
		mounts = append(mounts, p.newVolume(ordinal, string(in)))
	}
	replica := p.newSet(t, 8, constraint)
	// Stock would keep these from their volumes while zone a is empty.
	for _, ordinal := range []int{1, 2, 4, 5} {
		p.CreatePods(replica(ordinal, mounts[ordinal], tc.OnNode(p.node(rune('a'+ordinal%3), 0))))
	}
	restartScheduler()
	p.CreatePods(replica(6), replica(7))
	return []*v1.Pod{replica(0, mounts[0]), replica(3, mounts[3])}
}

// No controller runs here, so that the test decides when each replica arrives.
func TestWorkloadStatefulSets(t *testing.T) {
	hard := tc.HardSpread(v1.LabelTopologyZone, 1)
	shared := &pools{Cluster: tc.New(t), t: t}
	// A scheduler that has just started has seen all that exists.
	startEvenkeel := func() { shared.StartEvenkeel("") }
	startEvenkeel()

	shared.run("W2 ordinals arrive out of order", func(t *testing.T, p pool) {
		p.addNodes("a", 1, cpus("64"))
		p.addNodes("b", 1, cpus("32"))
		p.addNodes("c", 1)
		replica, nodes := p.newSet(t, 6, hard), make([]string, 6)
		startEvenkeel()
		for _, ordinal := range []int{0, 3, 4, 1, 2, 5} {
			nodes[ordinal] = p.WaitPodBound(p.CreatePods(replica(ordinal))[0])
		}
		each := []string{p.node('a', 0), p.node('b', 0), p.node('c', 0)}
		assert.ElementsMatch(t, each, nodes[:3])
		assert.ElementsMatch(t, each, nodes[3:])
	})

	shared.run("W4 a zone's replicas are absent while the set grows", func(t *testing.T, p pool) {
		absent := p.growWithoutZoneA(t, hard, startEvenkeel)
		p.WaitSettled(p.app(), 5, 1)
		p.waitForMessage(1, "waiting for absent replicas to return to their volumes, until ")

		p.CreatePods(absent...)
		p.WaitBound(p.app(), 8)
		assert.Equal(t, []int{3, 3, 2}, p.byZone().Sorted())
	})
}
