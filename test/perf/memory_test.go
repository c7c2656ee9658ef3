package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

// BenchmarkMemory runs the real binaries in turn on one cluster, and reads each process's peak RSS.
// Each places a burst of spread pods and one preemptor, so that all of Evenkeel's caches are filled.
func BenchmarkMemory(b *testing.B) {
	var nodes, pods int
	_, err := fmt.Sscanf(*sizeFlag, "%dNodes_%dPods", &nodes, &pods)
	require.NoError(b, err, "run this through `make bench`")

	c := tc.New(b)
	cluster := tc.Nodes("node", nodes)
	for i, node := range cluster {
		tc.Zone(fmt.Sprint("zone-", i%3))(node)
	}
	c.CreateNodes(cluster...)
	spread := []tc.PodOption{
		tc.SchedulerName(v1.DefaultSchedulerName), tc.SoftSpread(v1.LabelTopologyZone, 1), tc.SoftSpread(v1.LabelHostname, 1),
	}
	const replicas, burst = 100, 300
	var running []*v1.Pod
	for app := range pods / replicas {
		for i, pod := range tc.Pods(fmt.Sprint("app-", app), replicas, spread...) {
			pod.Spec.NodeName = fmt.Sprint("node-", (app*replicas+i)%nodes)
			// A fifth of the workloads label each pod differently, as StatefulSets and Jobs do.
			if app%5 == 0 {
				pod.Labels["pod-name"] = pod.Name
			}
			running = append(running, pod)
		}
	}
	c.CreatePods(running...)
	urgent := c.Priority(1000)

	var results []result
	for round := range *roundsFlag {
		for _, v := range []variant{stock, evenkeel} {
			name := fmt.Sprintf("%s-%d", v, round)
			scheduler := startBinary(b, v, workload{}, c.Kubeconfig())
			var arriving []*v1.Pod
			for i := range burst {
				app := tc.InApp(fmt.Sprint("app-", i%(pods/replicas)))
				arriving = append(arriving, tc.Pod(fmt.Sprint(name, "-", i), append([]tc.PodOption{app}, spread...)...))
			}
			arriving = c.CreatePods(arriving...)
			for _, pod := range arriving {
				c.WaitPodBound(pod)
			}
			preemptor := c.CreatePods(tc.Pod(name, urgent, tc.SchedulerName(v1.DefaultSchedulerName), tc.Request(v1.ResourceCPU, "16")))[0]
			c.WaitPod(preemptor, "is nominated", func(pod *v1.Pod) bool { return pod.Status.NominatedNodeName != "" })

			results = append(results, result{Workload: memory, Variant: v, Round: round + 1, PeakRSSMiB: scheduler.peakRSS()})
			scheduler.stop()
			for _, pod := range append(arriving, preemptor) {
				c.DeletePod(pod, 0)
			}
		}
	}
	writeResults(b, results...)
}
