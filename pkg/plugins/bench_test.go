//go:build unix

package plugins

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

// The cluster and the pods are those of the workload Interleaved in test/perf.
const (
	benchDeployments = 500
	benchDensity     = `{podsPerCore: 8, reserved: {cpu: "1", memory: 2Gi}, rules: [` +
		`{nodeSelector: {matchLabels: {family: family-0}}, maxPods: 22}, {nodeSelector: {matchLabels: {family: family-1}}, maxPods: 23, reserved: {cpu: "2"}}]}`
)

func benchMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()}
}

func benchNode(i int) *v1.Node {
	node := sk.Node(fmt.Sprint("node-", i), fmt.Sprint("zone-", i%3))
	node.CreationTimestamp, node.Labels["family"] = metav1.Now(), fmt.Sprint("family-", i%4)
	node.Status.Allocatable = amounts("16", "64Gi")
	node.Status.Allocatable[v1.ResourcePods] = resource.MustParse("234")
	return node
}

func benchCluster(nodes int) (objects []runtime.Object) {
	for i := range nodes {
		objects = append(objects, benchNode(i))
	}
	for i := range 20 {
		set := &appsv1.DaemonSet{ObjectMeta: benchMeta(fmt.Sprint("agent-", i))}
		set.Spec.Template.Spec.Containers = []v1.Container{{Resources: v1.ResourceRequirements{Requests: amounts("50m", "64Mi")}}}
		objects = append(objects, set)
	}
	for i := range benchDeployments {
		app := fmt.Sprint("app-", i)
		objects = append(objects, &appsv1.ReplicaSet{ObjectMeta: benchMeta(app), Spec: appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}}})
	}
	return append(objects, st.MakePersistentVolume().Name("shared").Obj(), boundClaim("shared"))
}

func benchPod(i, deployment int) *v1.Pod {
	app := fmt.Sprint("app-", deployment)
	pod := &v1.Pod{ObjectMeta: benchMeta(fmt.Sprint("pod-", i)), Spec: v1.PodSpec{
		SchedulerName: v1.DefaultSchedulerName,
		Containers:    []v1.Container{{Image: "app", Resources: v1.ResourceRequirements{Requests: amounts("100m", "500Mi")}}},
	}}
	pod.Labels, pod.OwnerReferences = map[string]string{"app": app, appsv1.DefaultDeploymentUniqueLabelKey: "first"}, ownedBy("ReplicaSet", app)
	for _, key := range []string{sk.ZoneKey, sk.HostKey} {
		c := sk.Over(key, 1, sk.Soft)
		c.LabelSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, c)
	}
	return pod
}

// newShape gives the pod requests and a node selector that no other has. Every node matches.
func newShape(pod *v1.Pod, i int) *v1.Pod {
	pod.Spec.Containers[0].Resources.Requests = amounts("100m", fmt.Sprint(500<<20+i))
	pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
		NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{{Key: "family", Operator: v1.NodeSelectorOpNotIn, Values: []string{pod.Name}}}}},
	}}}
	return pod
}

// benchCases make the i-th pod, and may first change the cluster.
var benchCases = []struct {
	name string
	next func(r *rig, nodes, i int) *v1.Pod
}{
	{"Interleaved", func(_ *rig, _, i int) *v1.Pod { return benchPod(i, i%benchDeployments) }},
	{"OwnImages", func(_ *rig, _, i int) *v1.Pod {
		pod := benchPod(i, i%benchDeployments)
		pod.Spec.TopologySpreadConstraints, pod.Spec.Containers[0].Image = nil, pod.Labels["app"]
		return pod
	}},
	{"NewShapes", func(_ *rig, _, i int) *v1.Pod { return newShape(benchPod(i, i), i) }},
	{"ShortRuns", func(_ *rig, _, i int) *v1.Pod {
		pod := benchPod(i, i/12%benchDeployments)
		pod.Spec.Containers[0].Resources.Requests = amounts("100m", fmt.Sprint(500<<20+i/12))
		return pod
	}},
	{"SharedClaim", func(_ *rig, _, i int) *v1.Pod {
		pod := benchPod(i, 0)
		pod.Spec.TopologySpreadConstraints, pod.OwnerReferences, pod.Spec.Volumes = nil, nil, st.MakePod().PVC("shared").Spec.Volumes
		return pod
	}},
	{"NodeChurn", func(r *rig, nodes, i int) *v1.Pod {
		require.NoError(r.t, r.Cache.RemoveNode(logr.Discard(), benchNode(i)))
		r.Cache.AddNode(logr.Discard(), benchNode(nodes+i))
		pod := benchPod(i, i%benchDeployments)
		pod.Spec.Containers[0].Image = pod.Labels["app"]
		return pod
	}},
	{"NeverFit", func(_ *rig, _, i int) *v1.Pod {
		pod := benchPod(i, i%benchDeployments)
		pod.Spec.Containers[0].Resources.Requests = amounts("17", fmt.Sprint(i%benchDeployments, "Mi"))
		return pod
	}},
}

// BenchmarkCycle times a pod from the update of the snapshot to Reserve or PostFilter, with no API server. The
// cluster fills as it runs, so compare runs with the same count, such as -benchtime 1000x.
func BenchmarkCycle(b *testing.B) {
	for _, tc := range benchCases {
		for _, nodes := range []int{1_500, 5_000, 15_000} {
			b.Run(fmt.Sprintf("%s/nodes=%d/stock", tc.name, nodes), func(b *testing.B) {
				cfg, err := latest.Default()
				require.NoError(b, err)
				measureCycles(b, newRig(b, cfg, nil, benchCluster(nodes)...), nodes, tc.next)
			})
			for _, variant := range [][2]string{{"evenkeel", ""}, {"off", "{name: EvenkeelFastPath}"}} {
				b.Run(fmt.Sprintf("%s/nodes=%d/%s", tc.name, nodes, variant[0]), func(b *testing.B) {
					cfg := load(b, "profiles: [{plugins: {multiPoint: {disabled: ["+variant[1]+"]}}, pluginConfig: [{name: PodDensity, args: "+benchDensity+"}]}]")
					measureCycles(b, newRig(b, cfg, Registry(), benchCluster(nodes)...), nodes, tc.next)
				})
			}
		}
	}
}

func measureCycles(b *testing.B, r *rig, nodes int, next func(r *rig, nodes, i int) *v1.Pod) {
	// The first snapshot, and what the plugins do in the background when they first see the nodes, are no pod's cost.
	_, _, err := r.search(benchPod(-1, 0))
	require.NoError(b, err)
	for last := time.Duration(0); cpuTime(b)-last > 20*time.Millisecond; time.Sleep(300 * time.Millisecond) {
		last = cpuTime(b)
	}
	goruntime.GC()
	searches, start, i := countSearches(b), cpuTime(b), 0
	b.ReportAllocs()
	for ; b.Loop(); i++ {
		pod := next(r, nodes, i)
		state, result, err := r.search(pod)
		if noFit, ok := errors.AsType[*framework.FitError](err); ok {
			r.Profiles[pod.Spec.SchedulerName].RunPostFilterPlugins(r.ctx, state, pod, noFit.Diagnosis.NodeToStatus)
			continue
		}
		require.NoError(b, r.Cache.AddPod(logr.Discard(), r.assume(state, pod, result.SuggestedHost)))
	}
	b.ReportMetric(float64((cpuTime(b)-start).Microseconds())/float64(i), "cpu-µs/op")
	b.ReportMetric(float64(searches()["fast"])/float64(i), "fast/op")
}

// cpuTime is that of the whole process, which other work on the machine disturbs less than wall time.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
