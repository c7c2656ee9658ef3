// Package sonobuoy checks manifests/sonobuoy and the audit's results with Sonobuoy's own code. It is
// a module of its own because Sonobuoy needs another version of client-go.
package sonobuoy

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/vmware-tanzu/sonobuoy/pkg/client"
	"github.com/vmware-tanzu/sonobuoy/pkg/client/results"
	"github.com/vmware-tanzu/sonobuoy/pkg/config"
	"github.com/vmware-tanzu/sonobuoy/pkg/plugin/driver/job"
	"github.com/vmware-tanzu/sonobuoy/pkg/plugin/loader"
	"github.com/vmware-tanzu/sonobuoy/pkg/plugin/manifest"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const manifests = "../../manifests/sonobuoy/"

const (
	healthyNode = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": {
		"capacity": {"cpu": "16", "memory": "64Gi", "pods": "110"}, "allocatable": {"cpu": "15", "memory": "60Gi", "pods": "110"}}}`
	onlyAService = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}}`
	onlyABudget  = `{"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "a", "namespace": "a"}}`
)

var denseNode = strings.ReplaceAll(healthyNode, "110", "234")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loadPlugin(t *testing.T) *manifest.Manifest {
	t.Helper()
	plugin, err := loader.LoadDefinitionFromFile(manifests + "plugin.yaml")
	must(t, err)
	return plugin
}

func TestAggregatorToleratesWhatThePluginDoes(t *testing.T) {
	plugin, cfg := loadPlugin(t), config.New()
	text, err := os.Open(manifests + "config.json")
	must(t, err)
	defer func() { must(t, text.Close()) }()
	decoder := json.NewDecoder(text)
	decoder.DisallowUnknownFields()
	must(t, decoder.Decode(cfg))

	generated, err := (&client.SonobuoyClient{}).GenerateManifest(&client.GenConfig{
		Config: cfg, EnableRBAC: true, KubeVersion: "v1.37.2", StaticPlugins: []*manifest.Manifest{plugin},
	})
	must(t, err)
	var aggregator v1.Pod
	for document := range strings.SplitSeq(string(generated), "\n---\n") {
		if strings.Contains(document, "\nkind: Pod\n") {
			must(t, yaml.Unmarshal([]byte(document), &aggregator))
		}
	}
	if len(plugin.PodSpec.Tolerations) == 0 {
		t.Fatal("the plugin tolerates nothing")
	}
	for _, want := range plugin.PodSpec.Tolerations {
		found := false
		for _, got := range aggregator.Spec.Tolerations {
			found = found || reflect.DeepEqual(got, want)
		}
		if !found {
			t.Errorf("the aggregator lacks %+v; it has %+v", want, aggregator.Spec.Tolerations)
		}
	}
	if got, want := plugin.PodSpec.ServiceAccountName, aggregator.Spec.ServiceAccountName; got != want {
		t.Errorf("the plugin runs as %q, but Sonobuoy creates %q", got, want)
	}
}

// audit runs the plugin's command on a snapshot.
func audit(t *testing.T, plugin *manifest.Manifest, snapshot string, env []string, args ...string) (stdout []byte, status int) {
	t.Helper()
	binary := os.Getenv("EVENKEEL_BIN")
	if binary == "" {
		t.Fatal("EVENKEEL_BIN is not set; run make test-sonobuoy")
	}
	cmd := exec.Command(binary, append(append(plugin.Spec.Args, "-f", "-"), args...)...)
	cmd.Env, cmd.Stdin, cmd.Stderr = append([]string{"HOME=" + t.TempDir()}, env...), strings.NewReader(snapshot), t.Output()
	stdout, err := cmd.Output()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return stdout, cmd.ProcessState.ExitCode()
}

// read has Sonobuoy process a result file, and returns its verdict and the status of each test.
func read(t *testing.T, plugin *manifest.Manifest, name string, content []byte) (verdict string, tests map[string]string) {
	t.Helper()
	root := t.TempDir()
	dir := filepath.Join(root, "plugins", plugin.SonobuoyConfig.PluginName, "results", "global")
	must(t, os.MkdirAll(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	item, errs := results.PostProcessPlugin(job.NewPlugin(*plugin, "sonobuoy", "", "", "", nil), root)
	for _, err := range errs {
		t.Error(err)
	}
	tests = map[string]string{}
	must(t, item.Walk(func(i *results.Item) error {
		if i.IsLeaf() {
			tests[i.Name] = i.Status
		}
		return nil
	}))
	return item.Status, tests
}

func TestSonobuoyReadsTheResults(t *testing.T) {
	for _, test := range []struct {
		name, snapshot string
		status         int
		verdict        string
		tests          map[string]string
	}{
		{"a finding fails the run", denseNode, 0, "failed",
			map[string]string{"node-max-pods node/a": "failed", "node-no-reservation": "passed", "hpa-stuck": "skipped"}},
		{"no finding passes it", healthyNode, 0, "passed", map[string]string{"node-max-pods": "passed", "hpa-stuck": "skipped"}},
		{"skips alone give no verdict", onlyABudget, 0, "unknown", map[string]string{"node-max-pods": "skipped"}},
		{"nothing to audit fails it", onlyAService, 2, "failed", map[string]string{"the audit ran": "failed"}},
		{"an error fails it", "{", 2, "failed", map[string]string{"the audit ran": "failed"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			plugin, dir := loadPlugin(t), t.TempDir()
			if _, status := audit(t, plugin, test.snapshot, []string{"SONOBUOY_RESULTS_DIR=" + dir}); status != test.status {
				t.Errorf("the exit status is %d, not %d", status, test.status)
			}
			path, err := os.ReadFile(filepath.Join(dir, "done"))
			must(t, err)
			content, err := os.ReadFile(string(path))
			must(t, err)
			verdict, tests := read(t, plugin, filepath.Base(string(path)), content)
			if verdict != test.verdict {
				t.Errorf("the verdict is %q, not %q", verdict, test.verdict)
			}
			for name, want := range test.tests {
				if tests[name] != want {
					t.Errorf("%q is %q, not %q", name, tests[name], want)
				}
			}
		})
	}
}

func TestSonobuoyReadsTheJUnit(t *testing.T) {
	plugin := loadPlugin(t)
	content, _ := audit(t, plugin, denseNode, nil, "--output=junit")
	plugin.SonobuoyConfig.ResultFormat, plugin.SonobuoyConfig.ResultFiles = results.ResultFormatJUnit, nil
	verdict, tests := read(t, plugin, "audit.xml", content)
	got := []string{verdict, tests["node-max-pods node/a"], tests["node-no-reservation"], tests["hpa-stuck"]}
	if want := []string{"failed", "failed", "passed", "skipped"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, not %q", got, want)
	}
}
