package main

import (
	"cmp"
	"fmt"
	"slices"
)

// variant is a scheduler under test.
type variant string

const (
	stock    variant = "stock"
	list     variant = "stock-list"
	evenkeel variant = "evenkeel"
	// limit has no filter or score plugin, so it shows how fast the API server takes bindings.
	limit variant = "limit"
)

// workload names a scheduler_perf test case, and says what Evenkeel has to reach on it.
type workload struct {
	name string
	// testCase is the name of the test case, if that is not name.
	testCase string
	// process is set for a workload that runs the real binaries as processes, and is no test case.
	process bool
	// dir is the test case's directory in upstream's scheduler_perf. It is empty for our own.
	dir string
	// size and quickSize name workloads of the test case.
	size, quickSize string
	variants        []variant
	// densityArgs are Evenkeel's PodDensity args, if not the defaults.
	densityArgs string
	targets     []target
}

const (
	interleaved = "Interleaved"
	// memory is no scheduler_perf workload: that harness shares a process with the API server.
	memory = "Memory"
	// interleavedSmall is what Interleaved on the most nodes is compared with.
	interleavedSmall = "Interleaved1500"

	// These measure the CPU time of the scheduler's process, all on Interleaved's cluster.
	interleavedCPU = "InterleavedCPU"
	newShapes      = "NewShapes"
	shortRuns      = "ShortRuns"
	nodeChurn      = "NodeChurn"
	neverFit       = "NeverFit"
)

// The caps leave room for two or three pods beside the 20 DaemonSets on half of the nodes.
const interleavedDensity = `{podsPerCore: 8, reserved: {cpu: "1", memory: 2Gi}, rules: [` +
	`{nodeSelector: {matchLabels: {family: family-0}}, maxPods: 22}, ` +
	`{nodeSelector: {matchLabels: {family: family-1}}, maxPods: 23, reserved: {cpu: "2"}}]}`

// defaultingType: List changes nothing for pods with their own constraints, and switches off what
// DefaultTopologySpreading measures. With no filter nothing is preempted.
var (
	forSpread     = []variant{stock, evenkeel, limit}
	forPlain      = []variant{stock, list, evenkeel, limit}
	forPreemption = []variant{stock, list, evenkeel}
	forProcess    = []variant{stock, evenkeel}

	spreadTargets = []target{atLeast(throughput, 2.5), atLeast(throughput, 0.9).ofLimit()}
	noMoreCPU     = []target{atMost(cpuTime, 1)}
)

var workloads = []workload{
	{name: "TopologySpreading", dir: "topology_spreading", size: "5000Nodes_5000Pods", quickSize: "500Nodes",
		variants: forSpread, targets: spreadTargets},
	{name: "PreferredTopologySpreading", dir: "topology_spreading", size: "5000Nodes_5000Pods", quickSize: "500Nodes",
		variants: forSpread, targets: spreadTargets},
	{name: "DefaultTopologySpreading", dir: "topology_spreading", size: "5000Nodes_10000Pods", quickSize: "500Nodes",
		variants: forSpread, targets: spreadTargets},
	{name: "SchedulingWithNodeInclusionPolicy", dir: "topology_spreading", size: "5000Nodes", quickSize: "500Nodes",
		variants: forSpread, targets: spreadTargets},
	{name: "SchedulingBasic", dir: "misc", size: "5000Nodes_10000Pods", quickSize: "500Nodes",
		variants: forPlain, targets: []target{atLeast(throughput, 1.35)}},
	{name: "PreemptionAsync", dir: "default_preemption", size: "5000Nodes_AsyncPreemptionEnabled", quickSize: "500Nodes",
		variants: forPreemption, targets: []target{atMost(postFilterTime, 0.2), atLeast(throughput, 1)}},
	{name: "PreemptionBasic", dir: "default_preemption", size: "1000Nodes", quickSize: "1000Nodes",
		variants: []variant{stock, evenkeel}, targets: []target{atMost(totalTime, 1)}},
	{name: interleaved, size: "5000Nodes", quickSize: "500Nodes", densityArgs: interleavedDensity,
		variants: forSpread, targets: []target{atMost(algorithmTime, 0.1), atLeast(throughput, 1.5), atLeast(throughput, 0.85).ofLimit()}},
	{name: interleavedSmall, testCase: interleaved, size: "1500Nodes", quickSize: "150Nodes", densityArgs: interleavedDensity,
		variants: []variant{evenkeel}},
	{name: "Interleaved15000", testCase: interleaved, size: "15000Nodes", quickSize: "1500Nodes_Quick", densityArgs: interleavedDensity,
		variants: []variant{evenkeel}, targets: []target{atMost(algorithmTime, 2).ofWorkload(interleavedSmall)}},
	{name: interleavedCPU, process: true, size: "5000Nodes_5000Pods", quickSize: "500Nodes_500Pods", densityArgs: interleavedDensity,
		variants: forProcess},
	{name: newShapes, process: true, size: "5000Nodes_1000Pods", quickSize: "500Nodes_200Pods", densityArgs: interleavedDensity,
		variants: forProcess, targets: noMoreCPU},
	{name: shortRuns, process: true, size: "5000Nodes_1000Pods", quickSize: "500Nodes_200Pods", densityArgs: interleavedDensity,
		variants: forProcess, targets: noMoreCPU},
	{name: nodeChurn, process: true, size: "5000Nodes_1000Pods", quickSize: "500Nodes_200Pods", densityArgs: interleavedDensity,
		variants: forProcess, targets: noMoreCPU},
	{name: neverFit, process: true, size: "5000Nodes_500Pods", quickSize: "500Nodes_200Pods", densityArgs: interleavedDensity,
		variants: forProcess, targets: noMoreCPU},
	{name: memory, size: "5000Nodes_50000Pods", quickSize: "500Nodes_5000Pods",
		variants: []variant{stock, evenkeel}, targets: []target{atMost(peakRSS, 1.15)}},
}

func (w workload) testCaseName() string { return cmp.Or(w.testCase, w.name) }

func workloadNamed(name string) (workload, error) {
	if i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name }); i >= 0 {
		return workloads[i], nil
	}
	names := make([]string, len(workloads))
	for i, w := range workloads {
		names[i] = w.name
	}
	return workload{}, fmt.Errorf("no workload is named %q; there are %v", name, names)
}

// result is one run of one variant. A figure that the workload does not give is zero.
type result struct {
	Workload string
	Variant  variant
	Round    int
	// PodsPerSecond is scheduler_perf's average SchedulingThroughput.
	PodsPerSecond float64
	// Seconds is the time from the first measured pod's creation to the last one's binding.
	Seconds      float64
	AlgorithmMS  float64
	PostFilterMS float64
	// CPUMS is the CPU time of the scheduler's process for one pod.
	CPUMS float64
	// PeakHeapMiB is the largest live heap of the harness's process, API server included.
	PeakHeapMiB float64
	PeakRSSMiB  float64
	// Skew is the largest of any constraint, and Fullest the most measured pods on one node.
	Skew, Fullest float64
}

// measure is one figure of a result.
type measure struct {
	name string
	of   func(result) float64
}

var (
	throughput     = measure{"throughput", func(r result) float64 { return r.PodsPerSecond }}
	totalTime      = measure{"total time", func(r result) float64 { return r.Seconds }}
	algorithmTime  = measure{"algorithm time", func(r result) float64 { return r.AlgorithmMS }}
	cpuTime        = measure{"CPU time", func(r result) float64 { return r.CPUMS }}
	postFilterTime = measure{"PostFilter time", func(r result) float64 { return r.PostFilterMS }}
	peakRSS        = measure{"peak RSS", func(r result) float64 { return r.PeakRSSMiB }}
)

// target bounds the ratio of Evenkeel's figure to that of a base.
type target struct {
	measure
	ratio   float64
	ceiling bool
	// baseWorkload is empty for the target's own workload.
	base         variant
	baseWorkload string
}

func atLeast(m measure, ratio float64) target { return target{measure: m, ratio: ratio, base: stock} }

func atMost(m measure, ratio float64) target {
	return target{measure: m, ratio: ratio, ceiling: true, base: stock}
}

func (t target) ofLimit() target {
	t.base = limit
	return t
}

func (t target) ofWorkload(name string) target {
	t.base, t.baseWorkload = evenkeel, name
	return t
}
