package integration

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/plugins"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const schedulerPackage = "evenkeel.dev/evenkeel/cmd/scheduler"

// binaryBuilds has a func() (string, error) for each program that a test has asked for.
var binaryBuilds sync.Map

// binaryRoot is the checkout, which tests that change their directory have to find too.
var binaryRoot, _ = filepath.Abs("../..")

// binaryTargets names the make target of each of Evenkeel's own programs. All tests run the ones that
// `make build` writes and TestDist packs, so that each is linked once.
var binaryTargets = map[string]string{"evenkeel": "cli", "evenkeel-scheduler": "scheduler"}

// buildOnce returns the path of a program, which it builds once for all tests. The programs stay
// under bin, so a later run links only what has changed.
func buildOnce(t testing.TB, name, pkg string) string {
	t.Helper()
	return buildOnceIn(t, ".", name, pkg)
}

// buildOnceIn is buildOnce for a program of another module in the checkout.
func buildOnceIn(t testing.TB, module, name, pkg string) string {
	t.Helper()
	build, _ := binaryBuilds.LoadOrStore(name, sync.OnceValues(func() (string, error) {
		path := filepath.Join(binaryRoot, "bin", "test", name)
		cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags", "-s -w", "-o", path, pkg)
		if target, ok := binaryTargets[name]; ok {
			path, cmd = filepath.Join(binaryRoot, "bin", name), exec.Command("make", target)
		}
		cmd.Dir = filepath.Join(binaryRoot, module)
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", pkg, err, output)
		}
		return path, nil
	}))
	path, err := build.(func() (string, error))()
	require.NoError(t, err)
	return path
}

// schedulerBinary is the path of a built evenkeel-scheduler.
type schedulerBinary string

func buildSchedulerBinary(t testing.TB) schedulerBinary {
	t.Helper()
	return schedulerBinary(buildOnce(t, "evenkeel-scheduler", schedulerPackage))
}

// start runs the scheduler, with no port of its own, until the test ends. It must then exit cleanly.
func (b schedulerBinary) start(t *testing.T, args ...string) *binaryRun {
	run := binaryStart(t, string(b), append(args, "--secure-port=0")...)
	t.Cleanup(func() { run.stop(t) })
	return run
}

// binaryRun is a running program and its log.
type binaryRun struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

// binaryStart runs a program, at the longest until the test ends. A test that fails shows its log.
func binaryStart(t testing.TB, path string, args ...string) *binaryRun {
	run := &binaryRun{cmd: exec.Command(path, args...), exited: make(chan struct{})}
	run.cmd.Stderr = run
	require.NoError(t, run.cmd.Start())
	go func() {
		defer close(run.exited)
		_ = run.cmd.Wait() // ProcessState has the outcome.
	}()
	t.Cleanup(func() {
		_ = run.cmd.Process.Kill() // It may have exited.
		<-run.exited
		if log := run.log(); t.Failed() {
			t.Logf("%s:\n%s", filepath.Base(path), log[max(0, len(log)-16<<10):])
		}
	})
	return run
}

func (r *binaryRun) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.output.Write(data)
}

func (r *binaryRun) log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.output.String()
}

func (r *binaryRun) waitLog(t testing.TB, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(r.log(), text) }, tc.Timeout, 25*time.Millisecond, "no %q in the log", text)
}

// waitExit returns the program's exit status.
func (r *binaryRun) waitExit(t testing.TB) int {
	t.Helper()
	select {
	case <-r.exited:
	case <-time.After(tc.Timeout):
		require.FailNow(t, "the program does not exit")
	}
	return r.cmd.ProcessState.ExitCode()
}

func (r *binaryRun) stop(t testing.TB) {
	t.Helper()
	require.NoError(t, r.cmd.Process.Signal(syscall.SIGTERM))
	assert.Zero(t, r.waitExit(t), "the exit status after SIGTERM")
}

func writeSchedulerConfig(t *testing.T, kubeconfig, rest string) string {
	path := filepath.Join(t.TempDir(), "scheduler.yaml")
	config := fmt.Sprintf("%sclientConnection: {kubeconfig: %q}\n%s", tc.ConfigHeader, kubeconfig, rest)
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	return path
}

func TestSchedulerBinary(t *testing.T) {
	binary := buildSchedulerBinary(t)

	t.Run("links no server", func(t *testing.T) {
		output, err := exec.Command("go", "list", "-deps", schedulerPackage).Output()
		require.NoError(t, err)
		require.Contains(t, string(output), "k8s.io/kubernetes/pkg/scheduler\n")
		assert.NotContains(t, string(output), "k8s.io/kubernetes/cmd/kube-apiserver")
		assert.NotContains(t, string(output), "go.etcd.io/etcd/server")
	})

	for _, test := range []struct {
		name, config, serves, lease string
	}{
		{name: "with no config", serves: wellknown.SchedulerName, lease: "evenkeel"},
		{name: "with a minimal config", config: "profiles: [{schedulerName: evenkeel}]", serves: wellknown.SchedulerName, lease: "evenkeel"},
		{name: "with a stock config", serves: v1.DefaultSchedulerName, lease: "kube-scheduler", config: `
profiles:
- schedulerName: default-scheduler
  plugins:
    score:
      enabled: [{name: PodTopologySpread, weight: 5}]
  pluginConfig:
  - name: DefaultPreemption
    args: {minCandidateNodesAbsolute: 50}
  - name: PodTopologySpread
    args:
      defaultingType: List
      defaultConstraints: [{topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
`},
	} {
		t.Run(test.name, func(t *testing.T) { exercisePlugins(t, binary, test.config, test.serves, test.lease) })
	}

	t.Run("writes a config that it reads back unchanged", func(t *testing.T) {
		kubeconfig, _ := countingAPIServer(t)
		write := func(args ...string) string {
			path := filepath.Join(t.TempDir(), "written.yaml")
			output, err := exec.Command(string(binary), append(args, "--secure-port=0", "--write-config-to", path)...).CombinedOutput()
			require.NoError(t, err, "%s", output)
			return path
		}
		firstPath := write("--kubeconfig", kubeconfig)
		first, err := os.ReadFile(firstPath)
		require.NoError(t, err)
		second, err := os.ReadFile(write("--config", firstPath))
		require.NoError(t, err)
		assert.Equal(t, string(first), string(second))

		cfg, err := plugins.LoadConfig(first)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, cfg.ClientConnection.QPS, float32(300))
	})

	t.Run("names every bad arg before it contacts the API server", func(t *testing.T) {
		kubeconfig, requests := countingAPIServer(t)
		config := writeSchedulerConfig(t, kubeconfig, `
profiles:
- schedulerName: evenkeel
  pluginConfig:
  - {name: TaintAwareSpread, args: {softSpread: Always, perRevison: true}}
  - {name: PodDensity, args: {maxPods: many, rules: [{nodeSelector: {matchLabels: {a: b}}, podsPerCore: -1}]}}
  - {name: LeastHarmPreemption, args: {displacePlaceholders: 3}}
`)
		output, err := exec.Command(string(binary), "--config", config, "--bind-address=127.0.0.1", "--authentication-kubeconfig", kubeconfig).CombinedOutput()
		require.Error(t, err)
		for _, fault := range []string{
			config, "[0].args.softSpread", "[0].args.perRevison", "[1].args.maxPods", "[1].args.rules[0].podsPerCore", "[2].args.displacePlaceholders",
		} {
			assert.Contains(t, string(output), fault)
		}
		assert.NotContains(t, string(output), "goroutine")
		assert.Zero(t, requests.Load())
	})

	t.Run("reads a config from a pipe", func(t *testing.T) {
		kubeconfig, _ := countingAPIServer(t)
		written := filepath.Join(t.TempDir(), "written.yaml")
		cmd := exec.Command(string(binary), "--config=/dev/stdin", "--secure-port=0", "--write-config-to", written)
		cmd.Stdin = bytes.NewBufferString(fmt.Sprintf("%sclientConnection: {kubeconfig: %q}", tc.ConfigHeader, kubeconfig))
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.FileExists(t, written)
	})

	t.Run("names a config that it cannot read", func(t *testing.T) {
		missing := filepath.Join(t.TempDir(), "missing.yaml")
		output, err := exec.Command(string(binary), "--config", missing).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(output), missing+": no such file")
	})
}

// binaryTasks gives each plugin a task at which the stock scheduler fails. It calls start once the
// nodes exist.
func binaryTasks(t *testing.T, c *tc.Cluster, serves string, start func()) {
	c.CreateNodes(tc.Nodes("worker", 2, tc.NodeLabel(wellknown.MaxPodsLabel, "3"))...)
	c.CreateNodes(tc.Node("master", tc.Master()))
	foreign := c.CreatePods(tc.Pod("foreign", tc.SchedulerName("another")))[0]
	start()

	c.CreatePods(tc.Pods("web", 7, tc.SchedulerName(serves), tc.HardSpread(v1.LabelHostname, 1))...)
	c.WaitSettled(tc.App("web"), 6, 1)

	c.StartKubelet()
	urgent := c.CreatePods(tc.Pod("urgent", tc.SchedulerName(serves), c.Priority(1000)))[0]
	c.WaitPodBound(urgent)
	assert.Equal(t, []int{3, 3}, c.CountByNode("").Sorted())
	assert.Empty(t, c.GetPod(foreign).Spec.NodeName)
}

func exercisePlugins(t *testing.T, binary schedulerBinary, config, serves, lease string) {
	c := tc.New(t)
	binaryTasks(t, c, serves, func() {
		if config == "" {
			binary.start(t, "--kubeconfig", c.Kubeconfig())
		} else {
			binary.start(t, "--config", writeSchedulerConfig(t, c.Kubeconfig(), config))
		}
	})

	leases, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).List(c.Ctx, metav1.ListOptions{LabelSelector: "!apiserver.kubernetes.io/identity"})
	require.NoError(t, err)
	require.Len(t, leases.Items, 1)
	assert.Equal(t, lease, leases.Items[0].Name)
}

// countingAPIServer returns the kubeconfig of a server that refuses every request, and their number.
func countingAPIServer(t *testing.T) (string, *atomic.Int32) {
	var requests atomic.Int32
	return binaryMockServer(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusUnauthorized)
	}), &requests
}

// binaryMockServer returns the kubeconfig of a server that runs handler.
func binaryMockServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test"}},
		CurrentContext: "test",
	}, path))
	return path
}
