package integration

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

const (
	simulateSnapshot = "testdata/simulate/snapshot.yaml"
	simulateWhatIfs  = "testdata/simulate/what-ifs"
)

// keep runs a simulation with --keep, and calls inspect while its cluster runs.
func (c cli) keep(t *testing.T, inspect func(kubernetes.Interface), args ...string) report.Run {
	t.Helper()
	run := c.command(t, "", append([]string{"simulate", "--keep", "-o", "json"}, args...)...)
	run.Stderr = nil
	stderr, err := run.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, run.Start())
	var kubeconfig string
	for lines := bufio.NewScanner(stderr); kubeconfig == "" && lines.Scan(); {
		run.stderr.WriteString(lines.Text())
		_, kubeconfig, _ = strings.Cut(lines.Text(), "export KUBECONFIG=")
	}
	require.NotEmpty(t, kubeconfig, run.stderr.String())
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	inspect(kubernetes.NewForConfigOrDie(config))

	require.NoError(t, run.Process.Signal(os.Interrupt))
	run.finish(t, 0)
	var result report.Report
	require.NoError(t, json.Unmarshal([]byte(run.stdout.String()), &result))
	return result.Runs[0]
}

// simulatePlaces returns the node of each pod, by UID.
func simulatePlaces(t *testing.T, client kubernetes.Interface) map[string]string {
	pods, err := client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	places := map[string]string{}
	for _, pod := range pods.Items {
		places[string(pod.UID)] = pod.Spec.NodeName
	}
	return places
}

// simulateSnapshotWithout writes the snapshot less some kinds, and returns where its live pods are.
func simulateSnapshotWithout(t *testing.T, kinds ...string) (path string, places map[string]string) {
	objects, err := manifest.ReadFile(simulateSnapshot)
	require.NoError(t, err)
	var text []byte
	places = map[string]string{}
	for _, object := range objects {
		if slices.Contains(kinds, object.GetKind()) {
			continue
		}
		data, err := object.MarshalJSON()
		require.NoError(t, err)
		text = append(text, data...)
		if object.GetKind() == "Pod" && !strings.HasPrefix(object.GetName(), "gone-") {
			var pod v1.Pod
			require.NoError(t, json.Unmarshal(data, &pod))
			places[string(pod.UID)] = pod.Spec.NodeName
		}
	}
	return simulateFile(t, "snapshot.json", string(text)), places
}

var simulateAllButPods = []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "PersistentVolume", "PersistentVolumeClaim"}

func (c cli) testSnapshotsStayPut(t *testing.T) {
	for name, without := range map[string][]string{
		"whole":               nil,
		"without ReplicaSets": {"ReplicaSet", "PersistentVolumeClaim"},
		"without Deployments": {"Deployment", "PersistentVolume"},
		"only nodes and pods": simulateAllButPods,
	} {
		t.Run(name, func(t *testing.T) {
			path, places := simulateSnapshotWithout(t, without...)
			// The first step has the controllers running before the snapshot comes.
			first := simulateFile(t, "first.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: first}}")
			run := c.keep(t, func(client kubernetes.Interface) { assert.Equal(t, places, simulatePlaces(t, client)) }, first, path)
			summary := stepSummaries(run)[1]
			for _, workload := range []string{"agent 2/0/0", "etcd-a 1/0/0", "api 2/0/0", "db 2/0/0", "kafka 1/0/0", "report-1 1/0/0", "web 2/0/0"} {
				assert.Contains(t, summary, workload)
			}
			assert.True(t, reportWorkload(t, run.Steps[1], "etcd-a").Static)
			for _, name := range []string{"agent", "web"} {
				workload := reportWorkload(t, run.Steps[1], name)
				assert.Equal(t, [2]int{1, 0}, [2]int{workload.Stranded, workload.Lost}, "%s has a pod on the node that was not ready", name)
			}
			notes := strings.Join(run.Steps[1].Notes, "\n")
			for _, note := range []string{"1 PriorityClass", "2 finished pod(s), 1 terminating pod(s)", "workload: shop/api", "take no more: c", "1 CronJob, 1 Secret"} {
				assert.Contains(t, notes, note)
			}
		})
	}
}

func (c cli) testWhatIfs(t *testing.T) {
	for name, without := range map[string][]string{"whole": nil, "only nodes and pods": simulateAllButPods} {
		t.Run(name, func(t *testing.T) {
			path, before := simulateSnapshotWithout(t, without...)
			run := c.keep(t, func(client kubernetes.Interface) {
				for uid := range simulatePlaces(t, client) {
					if before[uid] != "" {
						assert.Contains(t, []string{"kafka-0", "shell"}, uid, "every other pod was lost with its zone or rolled out")
					}
				}
				web, err := client.CoreV1().Pods("shop").List(t.Context(), metav1.ListOptions{LabelSelector: "app=web"})
				require.NoError(t, err)
				for _, pod := range web.Items {
					assert.Empty(t, pod.Spec.TopologySpreadConstraints, "the new manifest has none")
					assert.NotContains(t, []string{"a", "c"}, pod.Spec.NodeName, "one is cordoned, the other tainted")
				}
				simulateCheckUncordon(t, client, "a")
			}, path, simulateWhatIfs)
			steps := stepSummaries(run)
			for i, want := range [][]string{
				1: {"db 1/1/0", "web 2/0/0", "report-1 1/0/0"}, // The third of web is stranded on c.
				2: {"db 2/0/0", "agent 5/0/0"},
				3: {"db 3/0/0", "web 5/0/0"},
				4: {"db 3/0/0", "web 5/0/0", "api 2/0/0"},
			} {
				for _, workload := range want {
					assert.Contains(t, steps[i], workload, run.Steps[i].Name)
				}
			}
		})
	}
}

// simulateCheckUncordon checks that a cordoned node has the taint, and loses it with the cordon.
func simulateCheckUncordon(t *testing.T, client kubernetes.Interface, name string) {
	taint := v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}
	nodes := client.CoreV1().Nodes()
	node, err := nodes.Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":{"unschedulable":false}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	assert.Contains(t, node.Spec.Taints, taint)
	assert.Eventually(t, func() bool {
		node, err := nodes.Get(t.Context(), name, metav1.GetOptions{})
		return err == nil && !slices.Contains(node.Spec.Taints, taint)
	}, time.Minute, 20*time.Millisecond)
}

func (c cli) testReplace(t *testing.T) {
	_, before := simulateSnapshotWithout(t)
	run := c.keep(t, func(client kubernetes.Interface) {
		after := simulatePlaces(t, client)
		assert.Len(t, after, len(before))
		assert.Contains(t, []string{"a", "b"}, after["web-3"], "its node is down")
		assert.ElementsMatch(t, []string{"a", "b"}, slices.Compact(slices.Sorted(slices.Values([]string{after["web-1"], after["web-2"], after["web-3"]}))))
		for _, uid := range []string{"agent-c", "etcd-a", "shell", "db-0", "db-1"} {
			assert.Equal(t, before[uid], after[uid], uid)
		}
	}, "--replace", simulateSnapshot)
	assert.Contains(t, strings.Join(run.Steps[0].Notes, "\n"), "10 of 15 pods are placed afresh")
}

func (c cli) testFromCluster(t *testing.T) {
	source := tc.New(t)
	source.StartControllers()
	source.StartKubelet()
	source.StartStock()
	source.CreateNodes(tc.Nodes("node", 3)...)
	source.CreateDeployment(simulateDeployment("web", 6))
	source.CreateDaemonSet(tc.DaemonSet("agent", tc.SchedulerName(v1.DefaultSchedulerName)))
	db := simulateDeployment("db", 2)
	_, err := source.Client.AppsV1().StatefulSets(db.Namespace).Create(t.Context(), &appsv1.StatefulSet{
		ObjectMeta: db.ObjectMeta,
		Spec:       appsv1.StatefulSetSpec{Replicas: db.Spec.Replicas, Selector: db.Spec.Selector, Template: db.Spec.Template},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	source.WaitReady("", 6+3+2)
	before := simulatePlaces(t, source.Client)

	var mu sync.Mutex
	var requests []string
	target, err := url.Parse(source.Config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(source.Config))
	require.NoError(t, err)
	recorder := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		requests = append(requests, r.Method+" "+r.URL.Path)
		mu.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	defer recorder.Close()

	step := simulateFile(t, "scale.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 9}}")
	run := c.keep(t, func(client kubernetes.Interface) {
		assert.Subset(t, simulatePlaces(t, client), before)
		// The kept cluster is live, and schedules what kubectl would create.
		_, err := client.AppsV1().Deployments("default").Create(t.Context(), simulateDeployment("late", 1), metav1.CreateOptions{})
		require.NoError(t, err)
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			late, err := client.AppsV1().Deployments("default").Get(t.Context(), "late", metav1.GetOptions{})
			require.NoError(collect, err)
			assert.Equal(collect, int32(1), late.Status.ReadyReplicas)
		}, tc.Timeout, tc.Timeout/1000)
	}, "--from-cluster", "--kubeconfig", source.Kubeconfig(), "--server", recorder.URL, "--insecure-skip-tls-verify", step)

	assert.Equal(t, []string{"agent 3/0/0, db 2/0/0, web 6/0/0", "agent 3/0/0, db 2/0/0, web 9/0/0"}, stepSummaries(run))
	assert.Equal(t, before, simulatePlaces(t, source.Client))
	mu.Lock()
	defer mu.Unlock()
	require.Contains(t, requests, "GET /api/v1/pods")
	for _, request := range requests {
		assert.Regexp(t, "^GET ", request)
		assert.NotRegexp(t, "secrets|configmaps", request)
	}
}
