package main

import (
	"embed"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler"
	perf "k8s.io/kubernetes/test/integration/scheduler_perf"
	"k8s.io/kubernetes/test/utils/client-go/ktesting"
	"sigs.k8s.io/yaml"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/plugins"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

// The command in this package sets these.
var (
	workloadFlag  = flag.String("workload", "", "the test case")
	sizeFlag      = flag.String("size", "", "the workload of the test case")
	schedulerFlag = flag.String("scheduler", "", "the scheduler under test")
	roundsFlag    = flag.Int("rounds", 1, "runs of each scheduler, for the memory benchmark")
	upstreamFlag  = flag.String("upstream", "", "directory of the k8s.io/kubernetes module")
)

//go:embed testdata
var testdata embed.FS

// The cluster of Interleaved has these. Its test case has the second number too.
const deployments, daemonSets = 500, 20

const (
	algorithmMetric      = "scheduler_scheduling_algorithm_duration_seconds"
	extensionPointMetric = "scheduler_framework_extension_point_duration_seconds"
)

func TestMain(m *testing.M) {
	if err := perf.InitTests(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// BenchmarkPerfScheduling runs one workload on one scheduler, in an empty working directory.
func BenchmarkPerfScheduling(b *testing.B) {
	w, err := workloadNamed(*workloadFlag)
	require.NoError(b, err, "run this through `make bench`")
	under := variant(*schedulerFlag)
	if under == evenkeel {
		plugins.InstallDefaults()
	}
	require.NoError(b, os.WriteFile("scheduler.yaml", []byte(schedulerConfig(under, w)), 0o600))
	writeTestCase(b, w, *sizeFlag)

	var placed observer
	stopSampling := samplePeakHeap()
	perf.RunBenchmarkPerfScheduling(b, "testcase.yaml", string(under), plugins.Registry(),
		perf.WithNodeUpdateFn(func(tCtx ktesting.TContext, sched *scheduler.Scheduler, _ *perf.Workload, _ *v1.NodeList) error {
			if w.testCaseName() == interleaved {
				if err := writeInterleavedTemplate(tCtx); err != nil {
					return err
				}
			}
			// This is the harness's only hook on the scheduler, and may run more than once. No pod exists yet.
			if under == evenkeel && placed.informers == nil {
				plugins.Attach(sched)
			}
			return placed.watch(sched.Profiles[v1.DefaultSchedulerName].SharedInformerFactory())
		}))
	r := result{Workload: w.name, Variant: under, PeakHeapMiB: stopSampling()}
	if b.Failed() {
		return
	}
	placed.judge(b, w, readDataItems(b, &r), &r)
	writeResults(b, r)
}

func writeResults(b *testing.B, results ...result) {
	data, err := json.Marshal(results)
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(resultFile, data, 0o600))
}

// schedulerConfig names the profile default-scheduler, as upstream's pod templates need.
func schedulerConfig(v variant, w workload) string {
	profile := ""
	switch {
	case v == list:
		profile = `pluginConfig: [{name: PodTopologySpread, args: {defaultingType: List}}]`
	case v == limit:
		profile = `plugins: {multiPoint: {disabled: [{name: "*"}], enabled: [{name: PrioritySort}, {name: DefaultBinder}]}}`
	case v == evenkeel && w.densityArgs != "":
		profile = fmt.Sprintf(`pluginConfig: [{name: %s, args: %s}]`, density.Name, w.densityArgs)
	}
	return tc.ConfigHeader + "profiles: [{schedulerName: default-scheduler, " + profile + "}]\n"
}

// writeTestCase cuts one workload out of its definition, and leaves its steps and templates as they
// are. The threshold goes, since it is for upstream's machines.
func writeTestCase(b *testing.B, w workload, size string) {
	var definitions []byte
	if w.dir == "" {
		own, err := fs.Sub(testdata, "testdata")
		require.NoError(b, err)
		require.NoError(b, os.CopyFS(".", own))
		definitions, err = os.ReadFile("interleaved.yaml")
		require.NoError(b, err)
	} else {
		dir := filepath.Join(*upstreamFlag, "test/integration/scheduler_perf", w.dir)
		data, err := os.ReadFile(filepath.Join(dir, "performance-config.yaml"))
		require.NoError(b, err)
		definitions = []byte(strings.NewReplacer(" ../templates/", " "+dir+"/../templates/", " templates/", " "+dir+"/templates/").Replace(string(data)))
	}

	type object = map[string]json.RawMessage
	named := func(list []byte, name string) object {
		var objects []object
		require.NoError(b, yaml.Unmarshal(list, &objects))
		i := slices.IndexFunc(objects, func(o object) bool { return string(o["name"]) == `"`+name+`"` })
		require.GreaterOrEqual(b, i, 0, "there is no definition of %s", name)
		return objects[i]
	}
	testCase := named(definitions, w.testCaseName())
	chosen := named(testCase["workloads"], size)
	delete(chosen, "threshold")
	chosen["labels"] = []byte(`["performance"]`)

	var err error
	testCase["workloads"], err = json.Marshal([]object{chosen})
	require.NoError(b, err)
	testCase["schedulerConfigPath"] = []byte(`"scheduler.yaml"`)
	testCase["metricsCollectorConfig"] = fmt.Appendf(nil,
		`{"metrics": {%q: null, %q: [{"label": "extension_point", "values": ["PostFilter"]}]}}`, algorithmMetric, extensionPointMetric)
	data, err := json.Marshal([]object{testCase})
	require.NoError(b, err)
	require.NoError(b, os.WriteFile("testcase.yaml", data, 0o600))
}

// writeInterleavedTemplate creates the ReplicaSets, without which the garbage collector would delete
// their pods, and writes a pod template that takes them in turn. No ReplicaSet controller runs.
func writeInterleavedTemplate(tCtx ktesting.TContext) error {
	const uidLength = 36
	var uids strings.Builder
	for i := range deployments {
		set := tc.ReplicaSet(fmt.Sprint("app-", i), 0, tc.Label(appsv1.DefaultDeploymentUniqueLabelKey, "first"))
		set.Namespace = "apps"
		set, err := tCtx.Client().AppsV1().ReplicaSets(set.Namespace).Create(tCtx, set, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		uids.WriteString(string(set.UID))
	}
	pod, err := testdata.ReadFile("testdata/pod.yaml")
	if err != nil {
		return err
	}
	variables := fmt.Appendf(nil, `{{ $app := Mod .Index %d }}{{ $at := MultiplyInt $app %d }}{{ $uid := slice %q $at (AddInt $at %[2]d) }}`,
		deployments, uidLength, uids.String())
	return os.WriteFile("generated-pod.yaml", append(variables, pod...), 0o600)
}

// readDataItems takes the harness's own figures, and returns the namespace of the pods that it measured.
func readDataItems(b *testing.B, r *result) (namespace string) {
	files, err := filepath.Glob("BenchmarkPerfScheduling*.json")
	require.NoError(b, err)
	require.Len(b, files, 1)
	data, err := os.ReadFile(files[0])
	require.NoError(b, err)
	var items perf.DataItems
	require.NoError(b, json.Unmarshal(data, &items))
	for _, item := range items.DataItems {
		namespace = filepath.Base(item.Labels["Name"])
		switch average := item.Data["Average"]; item.Labels["Metric"] {
		case "SchedulingThroughput":
			r.PodsPerSecond = average
		case algorithmMetric:
			r.AlgorithmMS = average
		case extensionPointMetric:
			r.PostFilterMS = average
		}
	}
	return namespace
}

// samplePeakHeap follows the heap that each garbage collection finds live, until stop is called.
func samplePeakHeap() (stop func() (mebibytes float64)) {
	done, peak := make(chan struct{}), make(chan uint64)
	go func() {
		sample, largest := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-tick:
				metrics.Read(sample)
				largest = max(largest, sample[0].Value.Uint64())
			case <-done:
				peak <- largest
				return
			}
		}
	}()
	return func() float64 {
		close(done)
		return float64(<-peak) / (1 << 20)
	}
}
