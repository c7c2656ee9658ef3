package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"evenkeel.dev/evenkeel/internal/cli/audit"
	"evenkeel.dev/evenkeel/internal/cli/explain"
	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

func TestValuesGiveTheChartsConfig(t *testing.T) {
	t.Parallel()
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}
	// The API's type drops the differences that mean nothing, such as an empty list.
	normal := func(t *testing.T, file []byte) string {
		var cfg configv1.KubeSchedulerConfiguration
		require.NoError(t, yaml.UnmarshalStrict(file, &cfg))
		text, err := json.Marshal(&cfg)
		require.NoError(t, err)
		return string(text)
	}
	const packs = "{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}"
	const stockSpread = "{name: PodTopologySpread, args: {defaultingType: List, defaultConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}]}}"
	for name, values := range map[string]string{
		"none":          "global: {}",
		"every default": read(chartDir + "/values.yaml"),
		"the release's": read("testdata/chart/released-values.yaml"),
		"args": `
schedulerNames: [batch, other]
spread: {softSpread: Score, claimWait: null, defaultingType: List, defaultConstraints: [{maxSkew: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]}
density: {maxPods: 80, reserved: {memory: 2147483648}, rules: [{nodeSelector: {}, reserved: {cpu: 0.5}}]}
preemption: {budgetOverridePriority: 1000000000}
health: {cpuPercent: 80}
profile: {percentageOfNodesToScore: 20, pluginConfig: [` + stockSpread + `]}
clientConnection: {qps: 75}
extraConfig: {parallelism: 3, enableProfiling: true, extenders: [{urlPrefix: "http://127.0.0.1", managedResources: [{name: example.com/a, ignoredByScheduler: true}]}]}`,
		"profiles": `
schedulerNames: [packing, default-scheduler, bare, again]
density: {maxPods: 80, reserved: {cpu: "1", memory: 1Gi}}
profile: {pluginConfig: [` + stockSpread + `, {name: NodeResourcesFit, args: {ignoredResources: [example.com/a]}}]}
profiles:
  packing: {density: {maxPods: 200, reserved: {cpu: 0}}, profile: {pluginConfig: [` + packs + `]}}
  bare: {density: {maxPods: null}, profile: {plugins: {multiPoint: {disabled: [{name: PodTopologySpread}, {name: DefaultPreemption}]}}}}
  again: {profile: {plugins: {multiPoint: {disabled: [{name: DefaultPreemption}]}, postFilter: {enabled: [{name: LeastHarmPreemption}]}}}}`,
		"a lease": "{schedulerNames: [a, evenkeel], leaderElection: {resourceName: mine, leaseDuration: 30s}}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := chartObject[v1.ConfigMap](t, chartRender(t, values), "ConfigMap", "evenkeel").Data["config.yaml"]
			got, err := input.LoadConfig(simulateFile(t, "values.yaml", values))
			require.NoError(t, err)
			assert.Equal(t, input.FromValues, got.Origin.Source)
			assert.JSONEq(t, normal(t, []byte(want)), normal(t, got.File))
		})
	}
}

// configShell runs a code block of the docs with evenkeel, kubectl and helm on its path.
func configShell(t *testing.T, c *tc.Cluster, page, heading string, edits ...string) string {
	t.Helper()
	bin := t.TempDir()
	self, err := os.Executable()
	require.NoError(t, errors.Join(err, os.Symlink(self, filepath.Join(bin, "kubectl")), os.Symlink(filepath.Join(binaryRoot, "bin", "helm"), filepath.Join(bin, "helm")),
		os.Symlink(buildOnce(t, "evenkeel", "evenkeel.dev/evenkeel/cmd/evenkeel"), filepath.Join(bin, "evenkeel"))))
	shell := exec.Command("sh", "-ec", strings.NewReplacer(edits...).Replace(chartDocBlock(t, page, heading)))
	shell.Dir, shell.Env = t.TempDir(), append(chartEnv(t, c.Kubeconfig()), "PATH="+bin)
	return chartStart(t, shell).succeeds(t)
}

// TestPendingGuide runs docs/pending.md on a cluster in which only the installed config explains a Pending pod.
func TestPendingGuide(t *testing.T) {
	t.Parallel()
	c := tc.New(t)
	c.CreateNamespaces("shop")
	c.CreateNodes(tc.Node("worker"))
	chartInstall(t, c, "density: {maxPods: 2}")
	installed, err := c.Client.CoreV1().ConfigMaps(chartNamespace).Get(c.Ctx, "evenkeel", metav1.GetOptions{})
	require.NoError(t, err)
	c.StartControllers(controlplane.Deployments, controlplane.ReplicaSets, controlplane.StatefulSets)
	c.StartEvenkeel(installed.Data["config.yaml"])
	web := tc.Deployment("web", 3, tc.InNamespace("shop"))
	c.CreateDeployment(web)
	c.WaitSettled(tc.App("web"), 2, 1)
	const capped, found = "its cap is 2", "Config: ConfigMap evenkeel-system/evenkeel, of the installed Deployment evenkeel-system/evenkeel."
	live := "--kubeconfig=" + c.Kubeconfig()

	t.Run("the guide", func(t *testing.T) {
		assert.Regexp(t, `shop +web-\S+ +0/1 +Pending`, configShell(t, c, "pending.md", "1. List what is Pending"))
		for heading, config := range map[string]string{
			"2. Ask about the workload":     found,
			"Ask about a snapshot":          found,
			"Try other settings beforehand": "Config: the chart's values in values.yaml.",
		} {
			text := configShell(t, c, "pending.md", heading)
			for _, part := range []string{"Deployment shop/web has 3 pods, and wants 3: 2 on a node", capped, config} {
				assert.Contains(t, text, part, heading)
			}
		}
	})

	t.Run("the audit's role, and then the ConfigMap's", func(t *testing.T) {
		c, e := c.For(t), explainCLI{t: t}
		explainGrant(t, c, "reader", auditRole(t).Rules)
		text := e.text("deploy/shop/web", live, "--as=reader")
		assert.NotContains(t, text, capped)
		assert.Contains(t, text, "its ConfigMap evenkeel-system/evenkeel needs the permission get")

		configShell(t, c, "audit.md", "Let it read the installed config", "NAME", "reader")
		config := rest.CopyConfig(c.Config)
		config.Impersonate.UserName = "reader"
		configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(chartNamespace)
		c.Wait("the role to hold", func() error {
			_, err := configMaps.Get(c.Ctx, "evenkeel", metav1.GetOptions{})
			return err
		})
		_, err := configMaps.List(c.Ctx, metav1.ListOptions{})
		require.ErrorContains(t, err, "forbidden")
		assert.Contains(t, e.text("deploy/shop/web", live, "--as=reader"), capped)

		out, err := exec.Command(buildOnce(t, "evenkeel", "evenkeel.dev/evenkeel/cmd/evenkeel"), "audit", live, "--as=reader", "--fail-on=never", "-o", "json").Output()
		require.NoError(t, err)
		var report audit.Report
		require.NoError(t, json.Unmarshal(out, &report))
		assert.Equal(t, input.FromInstall, report.Config.Source)
		assert.Equal(t, []string{"configmap/evenkeel-system/evenkeel"}, report.Config.Names)
		assert.Contains(t, fmt.Sprint(report.Findings), "node-max-pods", "the kubelet allows more pods than the installed cap")
	})

	t.Run("a quota", func(t *testing.T) {
		c, e := c.For(t), explainCLI{t: t}
		none, quotas := v1.ResourceList{v1.ResourcePods: resource.MustParse("0")}, c.Client.CoreV1().ResourceQuotas(metav1.NamespaceDefault)
		quota, err := quotas.Create(c.Ctx, &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "none"}, Spec: v1.ResourceQuotaSpec{Hard: none}}, metav1.CreateOptions{})
		require.NoError(t, err)
		quota.Status = v1.ResourceQuotaStatus{Hard: none, Used: none}
		_, err = quotas.UpdateStatus(c.Ctx, quota, metav1.UpdateOptions{})
		require.NoError(t, err)
		c.Wait("the quota to hold", func() error {
			if _, err := c.DryRun(tc.Pod("probe")); err == nil || !strings.Contains(err.Error(), "exceeded quota") {
				return errors.Join(errors.New("no pod exceeds it"), err)
			}
			return nil
		})
		api := c.CreateDeployment(tc.Deployment("api", 1))
		db := tc.Deployment("db", 1)
		_, err = c.Client.AppsV1().StatefulSets(db.Namespace).Create(c.Ctx,
			&appsv1.StatefulSet{ObjectMeta: db.ObjectMeta, Spec: appsv1.StatefulSetSpec{Selector: db.Spec.Selector, Template: db.Spec.Template}}, metav1.CreateOptions{})
		require.NoError(t, err)
		for _, ref := range []string{"deploy/" + api.Name, "sts/db"} {
			c.Wait(ref+" to be explained by its quota", func() error {
				var answer explain.Answer
				require.NoError(t, json.Unmarshal([]byte(e.text(ref, live, "--as=reader", "-o", "json")), &answer))
				if causes := fmt.Sprint(answer.Workload.Causes); !strings.Contains(causes, "exceeded quota: none") {
					return errors.New(causes)
				}
				return nil
			})
		}
	})
}

func TestCommandsAgreeOnAConfig(t *testing.T) {
	t.Parallel()
	cluster := simulateFile(t, "cluster.yaml", `{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {capacity: {cpu: "4", memory: 8Gi, pods: "110"}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {schedulerName: evenkeel, containers: [{name: c, image: app}]}}`)
	foreign := simulateFile(t, "foreign.yaml", tc.ConfigHeader+`profiles: [{schedulerName: evenkeel, plugins: {queueSort: {enabled: [{name: Coscheduling}], disabled: [{name: "*"}]}}}]`)
	old := simulateFile(t, "old.yaml", "apiVersion: kubescheduler.config.k8s.io/v1beta3\nkind: KubeSchedulerConfiguration\n")
	const cure = `old.yaml: apiVersion is "kubescheduler.config.k8s.io/v1beta3", which this Kubernetes version does not read; change it to kubescheduler.config.k8s.io/v1`
	run := func(binary, config string, args ...string) (string, int) {
		cmd := exec.CommandContext(t.Context(), binary, append(args, "--config", config)...)
		cmd.Env = []string{"HOME=" + t.TempDir()}
		out, _ := cmd.CombinedOutput() // The status tells.
		// Tables may wrap their notes.
		return strings.Join(strings.Fields(string(out)), " "), cmd.ProcessState.ExitCode()
	}
	cli := buildOnce(t, "evenkeel", "evenkeel.dev/evenkeel/cmd/evenkeel")
	for _, args := range [][]string{{"audit", "--fail-on=never", "-f", cluster}, {"explain", "web", "-f", cluster}, {"simulate", cluster}} {
		out, status := run(cli, foreign, args...)
		assert.Zero(t, status, out)
		assert.Contains(t, out, "no such plugin: Coscheduling", args[0])
		out, status = run(cli, old, args...)
		assert.Equal(t, 2, status)
		assert.Contains(t, out, cure, args[0])
	}
	for config, want := range map[string]string{old: cure, foreign: "foreign.yaml: profiles[0].plugins enables Coscheduling, and this build has no such plugin"} {
		out, status := run(string(buildSchedulerBinary(t)), config, "--secure-port=0")
		assert.Equal(t, 1, status)
		assert.Contains(t, strings.ReplaceAll(out, `\"`, `"`), want)
	}
}
