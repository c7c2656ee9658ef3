package integration

import (
	"encoding/csv"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

var traceDir = flag.String("cluster-trace", "", "for BenchmarkTrace: the `folder` that holds "+traceNodesFile+" and "+tracePodsFile)

const (
	traceNodesFile = "openb_node_list_all_node.csv"
	tracePodsFile  = "openb_pod_list_default.csv"

	traceGPU v1.ResourceName = "nvidia.com/gpu"
)

// readTrace returns these columns of every nth row of a CSV file.
func readTrace(b *testing.B, name string, every int, columns ...string) (rows [][]string) {
	path := filepath.Join(*traceDir, name)
	file, err := os.Open(path)
	require.NoError(b, err)
	records, err := csv.NewReader(file).ReadAll()
	require.NoError(b, file.Close())
	require.NoError(b, err, path)
	require.Greater(b, len(records), 1, "%s has no rows", path)
	for i := 1; i < len(records); i += every {
		var row []string
		for _, column := range columns {
			at := slices.Index(records[0], column)
			require.GreaterOrEqual(b, at, 0, "%s has no column %s", path, column)
			row = append(row, records[i][at])
		}
		for _, number := range row[1:4] {
			_, err := strconv.ParseUint(number, 10, 40)
			require.NoError(b, err, "%s, line %d", path, i+1)
		}
		rows = append(rows, row)
	}
	return rows
}

type traceResult struct{ evicted, bound int }

// replayTrace fills a cluster with the best-effort pods, and then sends the rest at priority 1000.
// Pods are created in the trace's order, this many at a time.
func replayTrace(b *testing.B, batch int, start func(*tc.Cluster)) traceResult {
	nodeRows := readTrace(b, traceNodesFile, 6, "sn", "cpu_milli", "memory_mib", "gpu")
	podRows := readTrace(b, tracePodsFile, 4, "name", "cpu_milli", "memory_mib", "num_gpu", "qos")
	c := tc.New(b)
	var nodes []*v1.Node
	for _, row := range nodeRows {
		nodes = append(nodes, tc.Node(row[0],
			tc.Capacity(v1.ResourceCPU, row[1]+"m"), tc.Capacity(v1.ResourceMemory, row[2]+"Mi"), tc.Capacity(traceGPU, row[3])))
	}
	c.CreateNodes(nodes...)
	c.StartKubelet()
	start(c)

	submit := func(app string, bestEffort bool, priority tc.PodOption) (submitted, bound int) {
		var pods []*v1.Pod
		for _, row := range podRows {
			if (row[4] == "BE") != bestEffort {
				continue
			}
			pod := tc.Pod(row[0], tc.InApp(app), priority,
				tc.Request(v1.ResourceCPU, row[1]+"m"), tc.Request(v1.ResourceMemory, row[2]+"Mi"), tc.Request(traceGPU, row[3]))
			resources := &pod.Spec.Containers[0].Resources
			resources.Limits = v1.ResourceList{traceGPU: resources.Requests[traceGPU]}
			pods = append(pods, pod)
		}
		for some := range slices.Chunk(pods, batch) {
			c.CreatePods(some...)
		}
		waitTraceSettled(b, c)
		return len(pods), len(c.BoundPods(tc.App(app)))
	}
	low, lowBound := submit("low", true, c.Priority(0))
	high, highBound := submit("high", false, c.Priority(1000))
	result := traceResult{evicted: low - len(c.ListPods(tc.App("low"))), bound: highBound}
	b.Logf("%d nodes; %d of %d best-effort pods bound, and %d evicted; %d of %d others bound",
		len(nodes), lowBound, low, result.evicted, highBound, high)
	b.ReportMetric(float64(result.evicted), "evicted")
	b.ReportMetric(float64(result.bound), "bound")
	b.ReportMetric(float64(result.evicted)/float64(result.bound), "evicted/bound")
	return result
}

// waitTraceSettled waits until each pod runs or has been refused, and none has moved for longer than
// a refused pod can be backing off. It looks seldom, to leave the processor to the scheduler.
func waitTraceSettled(b *testing.B, c *tc.Cluster) {
	const longestBackOff = 10 * time.Second
	var last []string
	for moved := time.Now(); ; time.Sleep(2 * time.Second) {
		var state []string
		busy := 0
		for _, pod := range c.ListPods("") {
			refused := pod.Spec.NodeName == "" && pod.Status.NominatedNodeName == "" && len(pod.Status.Conditions) > 0
			state = append(state, fmt.Sprint(pod.Name, pod.Spec.NodeName, refused))
			if pod.DeletionTimestamp != nil || pod.Status.Phase != v1.PodRunning && !refused {
				busy++
			}
		}
		if !slices.Equal(state, last) {
			last, moved = state, time.Now()
		}
		if busy == 0 && time.Since(moved) > longestBackOff {
			return
		}
		require.Less(b, time.Since(moved), tc.Timeout, "%d pods are stuck", busy)
	}
}

// BenchmarkTrace replays a production GPU cluster's trace under both schedulers. Run it with
// -benchtime=1x and -cluster-trace.
func BenchmarkTrace(b *testing.B) {
	require.NotEmpty(b, *traceDir, "give the trace's folder with -cluster-trace")
	for _, arrival := range []struct {
		name  string
		batch int
	}{{"burst", math.MaxInt}, {"serial", 1}} {
		var stock, evenkeel traceResult
		b.Run(arrival.name+"/stock", func(b *testing.B) {
			stock = replayTrace(b, arrival.batch, func(c *tc.Cluster) { c.StartStock(wellknown.SchedulerName) })
		})
		b.Run(arrival.name+"/evenkeel", func(b *testing.B) {
			evenkeel = replayTrace(b, arrival.batch, func(c *tc.Cluster) { c.StartEvenkeel("") })
		})
		if stock.bound > 0 && evenkeel.bound > 0 { // -bench may have chosen only one
			assert.GreaterOrEqual(b, evenkeel.bound, stock.bound, "%s: pods bound", arrival.name)
			assert.LessOrEqual(b, evenkeel.evicted*stock.bound, stock.evicted*evenkeel.bound, "%s: evictions for each pod bound", arrival.name)
		}
	}
}
