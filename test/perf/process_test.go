package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

const (
	// podsPerChurn is the number of pods for each node that NodeChurn replaces.
	podsPerChurn = 2
	// podsPerRun is about the fewest pods that earn their shape a table on 5,000 nodes.
	podsPerRun = 12
)

// BenchmarkProcess runs one real binary on the cluster of Interleaved, and reads its CPU time for a pod.
func BenchmarkProcess(b *testing.B) {
	w, err := workloadNamed(*workloadFlag)
	require.NoError(b, err, "run this through `make bench`")
	var nodes, count int
	_, err = fmt.Sscanf(*sizeFlag, "%dNodes_%dPods", &nodes, &count)
	require.NoError(b, err)

	c := tc.New(b)
	sets := fillInterleaved(c, nodes)
	pods := make([]*v1.Pod, count)
	for i := range pods {
		pods[i] = measuredPod(w, i, sets[i%len(sets)])
	}
	under := variant(*schedulerFlag)
	scheduler := startBinary(b, under, w, c.Kubeconfig())
	c.WaitPodBound(c.CreatePods(tc.Pod("first", tc.SchedulerName(v1.DefaultSchedulerName)))[0])

	start := scheduler.cpuTimeAtRest()
	switch w.name {
	case neverFit:
		for _, pod := range c.CreatePods(pods...) {
			c.WaitUnschedulable(pod, "Insufficient cpu")
		}
	case nodeChurn:
		// The churn goes by the pods and not by the clock, so that both schedulers meet as much of it.
		for i, some := range slices.Collect(slices.Chunk(pods, podsPerChurn)) {
			require.NoError(b, c.Client.CoreV1().Nodes().Delete(b.Context(), interleavedNode(i).Name, metav1.DeleteOptions{}))
			c.CreateNodes(interleavedNode(nodes + i))
			place(c, some)
		}
	default:
		place(c, pods)
	}
	used := scheduler.cpuTimeAtRest() - start
	writeResults(b, result{Workload: w.name, Variant: under, CPUMS: used.Seconds() * 1000 / float64(count), PeakRSSMiB: scheduler.peakRSS()})
	scheduler.stop()
}

func place(c *tc.Cluster, pods []*v1.Pod) {
	for _, pod := range c.CreatePods(pods...) {
		c.WaitPodBound(pod)
	}
}

func interleavedNode(i int) *v1.Node {
	return tc.Node(fmt.Sprint("node-", i), tc.Zone(fmt.Sprint("zone-", i%3)), tc.NodeLabel("family", fmt.Sprint("family-", i%4)), tc.Capacity(v1.ResourcePods, "234"))
}

// fillInterleaved returns the ReplicaSets. No controller runs.
func fillInterleaved(c *tc.Cluster, nodes int) (sets []*appsv1.ReplicaSet) {
	for i := range daemonSets {
		c.CreateDaemonSet(tc.DaemonSet(fmt.Sprint("agent-", i), tc.Request(v1.ResourceCPU, "50m"), tc.Request(v1.ResourceMemory, "64Mi")))
	}
	for i := range deployments {
		sets = append(sets, c.CreateReplicaSet(tc.ReplicaSet(fmt.Sprint("app-", i), 0, tc.Label(appsv1.DefaultDeploymentUniqueLabelKey, "first"))))
	}
	cluster := make([]*v1.Node, nodes)
	for i := range cluster {
		cluster[i] = interleavedNode(i)
	}
	c.CreateNodes(cluster...)
	return sets
}

func measuredPod(w workload, i int, set *appsv1.ReplicaSet) *v1.Pod {
	name := fmt.Sprint("pod-", i)
	options := []tc.PodOption{
		tc.SchedulerName(v1.DefaultSchedulerName), tc.InApp(set.Name), tc.Label(appsv1.DefaultDeploymentUniqueLabelKey, "first"), tc.OwnedBy("ReplicaSet", set),
		tc.Request(v1.ResourceCPU, "100m"), tc.Request(v1.ResourceMemory, "500Mi"),
	}
	ownMemory := tc.Request(v1.ResourceMemory, fmt.Sprint(500<<20+i))
	switch w.name {
	case newShapes:
		// Every node matches.
		ownAffinity := func(pod *v1.Pod) {
			pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
				NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{{Key: "family", Operator: v1.NodeSelectorOpNotIn, Values: []string{name}}}}},
			}}}
		}
		options = append(options, ownMemory, ownAffinity, tc.InApp(name))
	case shortRuns:
		options = append(options, tc.Request(v1.ResourceMemory, fmt.Sprint(500<<20+i/podsPerRun)))
	case nodeChurn:
		// A change in the number of nodes voids the scores of every image.
		options = append(options, func(pod *v1.Pod) { pod.Spec.Containers[0].Image = set.Name })
	case neverFit:
		options = append(options, ownMemory, tc.Request(v1.ResourceCPU, "17"))
	}
	return tc.Pod(name, append(options, tc.SoftSpread(v1.LabelTopologyZone, 1), tc.SoftSpread(v1.LabelHostname, 1))...)
}
