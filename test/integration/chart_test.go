package integration

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"sigs.k8s.io/yaml"

	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/pkg/plugins"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/health"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// chartConfig loads the rendered configuration as the scheduler would.
func chartConfig(t *testing.T, objects chartObjects) *config.KubeSchedulerConfiguration {
	t.Helper()
	cfg, err := plugins.LoadConfig([]byte(chartObject[v1.ConfigMap](t, objects, "ConfigMap", "evenkeel").Data["config.yaml"]))
	require.NoError(t, err)
	return cfg
}

func chartArgs(t *testing.T, profile config.KubeSchedulerProfile, plugin string) runtime.Object {
	t.Helper()
	i := slices.IndexFunc(profile.PluginConfig, func(c config.PluginConfig) bool { return c.Name == plugin })
	require.NotEqual(t, -1, i, plugin)
	return profile.PluginConfig[i].Args
}

func TestChartLints(t *testing.T) {
	chartStart(t, chartHelm(t, "", "lint", "--strict", chartDir)).succeeds(t)
}

func TestChartDefaultsAreTheSchedulers(t *testing.T) {
	cfg := chartConfig(t, chartRender(t, ""))
	want, err := plugins.LoadConfig(nil)
	require.NoError(t, err)
	assert.Equal(t, want.LeaderElection, cfg.LeaderElection)
	assert.Equal(t, want.ClientConnection, cfg.ClientConnection)
	require.Len(t, cfg.Profiles, 1)
	profile := cfg.Profiles[0]
	assert.Equal(t, want.Profiles[0].SchedulerName, profile.SchedulerName)
	assert.Equal(t, want.Profiles[0].Plugins, profile.Plugins)

	// LoadConfig has validated the args.
	wantSpread, _ := spread.ParseArgs(nil, nil)
	wantSpread.DefaultConstraints = []v1.TopologySpreadConstraint{}
	gotSpread, _ := spread.ParseArgs(chartArgs(t, profile, spread.Name), nil)
	assert.Equal(t, wantSpread, gotSpread)
	wantPreemption, _ := preemption.ParseArgs(nil, nil)
	gotPreemption, _ := preemption.ParseArgs(chartArgs(t, profile, preemption.Name), nil)
	assert.Equal(t, wantPreemption, gotPreemption)
	wantHealth, _ := health.ParseArgs(nil, nil)
	gotHealth, _ := health.ParseArgs(chartArgs(t, profile, health.Name), nil)
	assert.Equal(t, wantHealth, gotHealth)
	gotDensity, _ := density.ParseArgs(chartArgs(t, profile, density.Name), nil)
	text, err := json.Marshal(gotDensity)
	require.NoError(t, err)
	assert.JSONEq(t, `{"mode": "Enforce", "podsPerCore": 0, "maxStarting": 0, "reserved": {"cpu": "0", "memory": "0"}}`, string(text))
}

func TestChartPassesEveryArg(t *testing.T) {
	sections := []struct {
		key, plugin string
		args        reflect.Type
		value       string
	}{
		{"spread", spread.Name, reflect.TypeFor[spread.Args](), `{"softSpread": "Score", "perRevision": false, "deletionCost": false,
			"outageWait": "10m", "claimWait": "0s", "packing": false, "replicaSpread": "Even", "workloadAware": true,
			"defaultingType": "List", "defaultConstraints": [{"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]}`},
		{"density", density.Name, reflect.TypeFor[density.Args](), `{"mode": "Warn", "maxPods": 80, "podsPerCore": 10, "maxStarting": 5, "packing": false,
			"reserved": {"cpu": 0.5, "memory": 2147483648}, "signalAutoscaler": true, "allowKarpenterDisruption": true,
			"workloadAware": false, "allowClusterAutoscalerScaleDown": true, "rules": [{"nodeSelector": {}, "maxPods": 30, "reserved": {"memory": "2Gi"}}]}`},
		{"preemption", preemption.Name, reflect.TypeFor[preemption.Args](), `{"budgetOverridePriority": 1000000000, "displacePlaceholders": false}`},
		{"health", health.Name, reflect.TypeFor[health.Args](), `{"silentAfter": "1m", "rejections": 0, "cpuPercent": 80, "memoryPercent": 95}`},
	}
	values := `
schedulerNames: [batch, evenkeel]
clientConnection: {qps: 75, burst: 150}
extraConfig: {parallelism: 3}
profile:
  percentageOfNodesToScore: 20
  pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]
`
	for _, section := range sections {
		values += section.key + ": " + strings.Join(strings.Fields(section.value), " ") + "\n"
	}
	cfg := chartConfig(t, chartRender(t, values))
	assert.InDelta(t, 75, cfg.ClientConnection.QPS, 0)
	assert.Equal(t, int32(150), cfg.ClientConnection.Burst)
	assert.Equal(t, int32(3), cfg.Parallelism)
	require.Len(t, cfg.Profiles, 2)
	for i, profile := range cfg.Profiles {
		assert.Equal(t, []string{"batch", "evenkeel"}[i], profile.SchedulerName)
		assert.Equal(t, int32(20), *profile.PercentageOfNodesToScore)
		assert.Equal(t, config.MostAllocated, chartArgs(t, profile, "NodeResourcesFit").(*config.NodeResourcesFitArgs).ScoringStrategy.Type)
		for _, section := range sections {
			assert.JSONEq(t, section.value, string(chartArgs(t, profile, section.plugin).(*runtime.Unknown).Raw))
		}
	}
	// A new arg fails here until it is above, and there until the schema has it.
	for _, section := range sections {
		for _, field := range reflect.VisibleFields(section.args) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				assert.Contains(t, section.value, `"`+name+`":`)
			}
		}
	}
}

func TestChartDefaultsDoNotOverruleTheProfile(t *testing.T) {
	for plugins, want := range map[string][2]bool{
		"{multiPoint: {disabled: [{name: DefaultPreemption}]}}":                                         {true, false},
		"{multiPoint: {disabled: [{name: PodTopologySpread}, {name: ImageLocality}]}}":                  {false, true},
		"{multiPoint: {disabled: [{name: DefaultPreemption}], enabled: [{name: LeastHarmPreemption}]}}": {true, true},
		"{multiPoint: {disabled: [{name: DefaultPreemption}], enabled: [{name: DefaultPreemption}]}}":   {true, true},
		"{score: {disabled: [{name: PodTopologySpread}]}}":                                              {true, true},
	} {
		profile := chartConfig(t, chartRender(t, "preemption: {budgetOverridePriority: 7}\nprofile: {plugins: "+plugins+"}")).Profiles[0]
		enabled := profile.Plugins.Names()
		for _, plugin := range profile.Plugins.MultiPoint.Enabled {
			enabled = append(enabled, plugin.Name)
		}
		assert.Equal(t, want, [2]bool{slices.Contains(enabled, spread.Name), slices.Contains(enabled, preemption.Name)}, plugins)
		if want[1] {
			args, _ := preemption.ParseArgs(chartArgs(t, profile, preemption.Name), nil)
			assert.Equal(t, int32(7), args.BudgetOverridePriority, plugins)
		}
	}

	const list = "defaultingType: List, defaultConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: "
	const stock = "profile: {pluginConfig: [{name: PodTopologySpread, args: {" + list + "zone}]}}]}\n"
	for values, key := range map[string]string{
		"spread: {perRevision: false}":                     "zone",
		"spread: {perRevision: false, " + list + "rack}]}": "rack",
	} {
		args, _ := spread.ParseArgs(chartArgs(t, chartConfig(t, chartRender(t, stock+values)).Profiles[0], spread.Name), nil)
		require.Len(t, args.DefaultConstraints, 1, values)
		assert.Equal(t, key, args.DefaultConstraints[0].TopologyKey)
		assert.False(t, args.PerRevision)
	}
}

func TestChartCanTurnTheFastPathOff(t *testing.T) {
	for values, want := range map[string]bool{"": true, "profile: {plugins: {multiPoint: {disabled: [{name: EvenkeelFastPath}]}}}": false} {
		enabled := chartConfig(t, chartRender(t, values)).Profiles[0].Plugins.MultiPoint.Enabled
		assert.Equal(t, want, slices.ContainsFunc(enabled, func(p config.Plugin) bool { return p.Name == "EvenkeelFastPath" }), values)
	}
}

// TestChartRendersWithTheReleasedValues does as `helm upgrade --reuse-values`, which puts the old chart's
// values in the place of values.yaml. So every value that was added since is missing.
func TestChartRendersWithTheReleasedValues(t *testing.T) {
	chart := t.TempDir()
	require.NoError(t, os.CopyFS(chart, os.DirFS(chartDir)))
	released, err := os.ReadFile("testdata/chart/released-values.yaml")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(chart, "values.yaml"), released, 0o600))
	rendered := chartStart(t, chartHelm(t, "", "template", "evenkeel", chart)).succeeds(t)
	reused, err := manifest.Read("the rendered chart", strings.NewReader(rendered))
	require.NoError(t, err)

	defaults := chartRender(t, "")
	for _, objects := range []chartObjects{reused, chartRender(t, string(released))} {
		assert.Len(t, objects, len(defaults))
		assert.Equal(t, chartConfig(t, defaults).Profiles[0].Plugins, chartConfig(t, objects).Profiles[0].Plugins)
		security := chartObject[appsv1.Deployment](t, objects, "Deployment", "evenkeel").Spec.Template.Spec.SecurityContext
		assert.Equal(t, new(int64(65532)), security.RunAsUser)
		assert.Equal(t, new(int64(65532)), security.RunAsGroup)
	}
}

func TestChartNamesSuitAnyRelease(t *testing.T) {
	for _, release := range []string{"1st", "2.evenkeel", strings.Repeat("a", 46) + "-prod-1"} {
		output, err := chartHelm(t, "", "template", release, chartDir).Output()
		require.NoError(t, err)
		objects, err := manifest.Read(release, bytes.NewReader(output))
		require.NoError(t, err)
		names := slices.Concat(chartObjects(objects).names("Service"), chartObjects(objects).names("Job"))
		require.Len(t, names, 2)
		for _, name := range names {
			assert.Empty(t, validation.IsDNS1035Label(name), name)
		}
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	for values, fault := range map[string]string{
		"replicaCount: 3":                                              "replicaCount",
		"spread: {replicaSpread: even}":                                "replicaSpread",
		"density: {maxPod: 50}":                                        "maxPod",
		"density: {maxPods: 0}":                                        "maxPods",
		"density: {mode: warn}":                                        "mode",
		"density: {signalAutoscaler: 'false'}":                         "signalAutoscaler",
		"density: {reserved: {memory: 2GB}}":                           "memory",
		"density: {rules: [{maxPods: 5}]}":                             "nodeSelector",
		"density: {rules: [{nodeSelector: {pool: a}}]}":                "pool",
		"preemption: {budgetOverridePriority: 3000000000}":             "budgetOverridePriority",
		"schedulerNames: []":                                           "schedulerNames",
		`schedulerNames: ["it's"]`:                                     "schedulerNames",
		"tolerations: [{Key: a, Operator: Exists}]":                    "Key",
		"profile: {pluginConfig: [{name: PodDensity}]}":                "pluginConfig",
		"profiles: {packing: {}}":                                      "profiles.packing is not one of schedulerNames (evenkeel)",
		"profiles: {evenkeel: {density: {maxPod: 5}}}":                 "maxPod",
		"profiles: {evenkeel: {replicas: 1}}":                          "replicas",
		"extraConfig: {profiles: []}":                                  "profiles",
		"metrics: {prometheusRule: {enabled: true, disabled: [Nope]}}": `"Nope" is none of EvenkeelNoLeader`,
		"spread: {defaultConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]}": "defaultingType=List",
	} {
		_, err := chartTemplate(t, values)
		require.ErrorContains(t, err, fault, values)
	}
}

func TestChartAsksAboutKarpenter(t *testing.T) {
	for _, api := range []string{"karpenter.sh/v1", "karpenter.sh/v1beta1/NodePool"} {
		_, err := chartTemplate(t, "density: {maxPods: 50, mode: Enforce}", "--api-versions", api)
		require.ErrorContains(t, err, "This cluster has Karpenter")
	}
	_, question := chartTemplate(t, "", "--api-versions=karpenter.sh/v1")
	for _, answer := range []string{"density.signalAutoscaler=true", "density.mode=Warn", "density.signalAutoscaler=false"} {
		require.ErrorContains(t, question, "--set "+answer)
		chartConfig(t, chartRender(t, "", "--api-versions=karpenter.sh/v1", "--set", answer))
	}
}

func TestChartGrantsNodeWritesOnlyToTheSignal(t *testing.T) {
	for values, signals := range map[string]bool{
		"":                                   false,
		"density: {signalAutoscaler: false}": false,
		"density: {signalAutoscaler: true, mode: Warn}":                                                   false,
		"density: {signalAutoscaler: true}":                                                               true,
		"{schedulerNames: [evenkeel, b], profiles: {b: {density: {signalAutoscaler: true}}}}":             true,
		"{density: {signalAutoscaler: true}, profiles: {evenkeel: {density: {signalAutoscaler: false}}}}": false,
		"{density: {signalAutoscaler: true}, profiles: {evenkeel: {density: {mode: Warn}}}}":              false,
	} {
		objects := chartRender(t, values)
		rules := chartObject[rbacv1.ClusterRole](t, objects, "ClusterRole", "evenkeel").Rules
		assert.Equal(t, signals, slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool {
			return slices.Contains(r.APIGroups, "") && slices.Contains(r.Resources, "nodes")
		}), values)
		hooks := chartObject[batchv1.Job](t, objects, "Job", "evenkeel-cleanup").Annotations["helm.sh/hook"]
		assert.Equal(t, map[bool]string{true: "post-delete", false: "post-upgrade,post-rollback,post-delete"}[signals], hooks, values)
	}
	assert.Empty(t, chartRender(t, "cleanup: {enabled: false}").names("Job"))
}

func TestChartChoosesAdmissionPolicies(t *testing.T) {
	const (
		discovered = "--api-versions=admissionregistration.k8s.io/v1/MutatingWebhookConfiguration"
		served     = "--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy"
	)
	both := []string{"evenkeel-honor-taints", "evenkeel-route-namespaces"}
	for _, test := range []struct {
		name, values string
		args, want   []string
	}{
		{name: "both with no capabilities", want: both},
		{name: "both for a new version", args: []string{"--kube-version=v1.36.1-eks-4f2a"}, want: both},
		{name: "none for an old version", args: []string{"--kube-version=1.35.4"}},
		{name: "none where discovery lacks the kind", args: []string{"--kube-version=1.37.0", discovered}},
		{name: "both where discovery has the kind", args: []string{"--kube-version=1.34.0", discovered, served}, want: both},
		{name: "one that is asked for", values: "admission: {honorTaints: true}", args: []string{"--kube-version=1.34.0"}, want: both[:1]},
		{name: "not one that is turned off", values: "admission: {honorTaints: false}", want: both[1:]},
		{name: "no routing with no name to route to", values: "schedulerNames: [default-scheduler]", want: both[:1]},
	} {
		t.Run(test.name, func(t *testing.T) {
			objects := chartRender(t, test.values, test.args...)
			assert.Equal(t, test.want, objects.names("MutatingAdmissionPolicy"))
			assert.Equal(t, test.want, objects.names("MutatingAdmissionPolicyBinding"))
		})
	}
}

func TestChartLeaseFollowsThePodsServed(t *testing.T) {
	for values, want := range map[string]string{
		"schedulerNames: [batch, evenkeel]":             "evenkeel",
		"schedulerNames: [batch]":                       "batch",
		"schedulerNames: [evenkeel, default-scheduler]": "kube-scheduler",
		"leaderElection: {resourceName: mine}":          "mine",
	} {
		objects := chartRender(t, values)
		assert.Equal(t, want, chartConfig(t, objects).LeaderElection.ResourceName, values)
		assert.Equal(t, []string{want}, chartObject[rbacv1.Role](t, objects, "Role", "evenkeel-lease").Rules[0].ResourceNames, values)
		hook := chartObject[batchv1.Job](t, objects, "Job", "evenkeel-cleanup").Spec.Template.Spec
		assert.Contains(t, hook.Containers[0].Args, "--lease=kube-system/"+want, values)
	}
}

func TestChartPodTemplate(t *testing.T) {
	template := func(values string) v1.PodTemplateSpec {
		return chartObject[appsv1.Deployment](t, chartRender(t, values), "Deployment", "evenkeel").Spec.Template
	}
	defaults := template("")
	checksum := defaults.Annotations["checksum/config"]
	assert.NotEqual(t, checksum, template("density: {maxPods: 50}").Annotations["checksum/config"])

	custom := template(`
image: {repository: team/evenkeel, tag: 20260101}
tolerations: [{key: dedicated, operator: Exists}]
podLabels: {team: platform, app.kubernetes.io/name: other}
extraArgs: ["--logging-format=json"]
affinity: {podAntiAffinity: {}}
`)
	assert.Equal(t, checksum, custom.Annotations["checksum/config"])
	assert.Equal(t, "team/evenkeel:20260101", custom.Spec.Containers[0].Image)
	assert.Equal(t, []v1.Toleration{
		{Key: "dedicated", Operator: v1.TolerationOpExists}, {Key: wellknown.FullTaint, Operator: v1.TolerationOpExists},
	}, custom.Spec.Tolerations)
	wantLabels := maps.Clone(defaults.Labels)
	wantLabels["team"] = "platform"
	assert.Equal(t, wantLabels, custom.Labels)
	assert.Contains(t, custom.Spec.Containers[0].Args, "--logging-format=json")
	assert.Empty(t, custom.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)

	digest := "sha256:" + strings.Repeat("0", 64)
	assert.Equal(t, "evenkeel@"+digest, template("image: {digest: '" + digest + "'}").Spec.Containers[0].Image)
}

func TestChartMonitoringOptions(t *testing.T) {
	defaults := chartRender(t, "")
	for _, kind := range []string{"ServiceMonitor", "PrometheusRule", "Secret"} {
		assert.Empty(t, defaults.names(kind))
	}

	objects := chartRender(t, `
replicas: 1
metrics:
  readers: [{kind: ServiceAccount, name: scraper, namespace: monitoring}]
  prometheusRule: {enabled: true, disabled: [EvenkeelStalled]}
`)
	assert.Equal(t, []rbacv1.Subject{{Kind: "ServiceAccount", Name: "scraper", Namespace: "monitoring"}},
		chartObject[rbacv1.ClusterRoleBinding](t, objects, "ClusterRoleBinding", "evenkeel-metrics").Subjects)
	rules, err := chartObject[unstructured.Unstructured](t, objects, "PrometheusRule", "evenkeel").MarshalJSON()
	require.NoError(t, err)
	assert.Contains(t, string(rules), "EvenkeelNoLeader")
	assert.NotContains(t, string(rules), "EvenkeelNoStandby")
	assert.NotContains(t, string(rules), "EvenkeelStalled")

	objects = chartRender(t, "metrics: {serviceMonitor: {enabled: true, tlsConfig: {serverName: scheduler}}}")
	monitor, err := chartObject[unstructured.Unstructured](t, objects, "ServiceMonitor", "evenkeel").MarshalJSON()
	require.NoError(t, err)
	assert.Contains(t, string(monitor), `"tlsConfig":{"serverName":"scheduler"}`, "a certificate of the user's own is verified")
}

func TestChartPlainYAMLHasNotDrifted(t *testing.T) {
	fresh := t.TempDir()
	render := exec.Command("sh", "../../hack/helm/render.sh", chartHelmPath, fresh)
	render.Env = chartEnv(t, "")
	chartStart(t, render).succeeds(t)

	files, err := fs.Glob(os.DirFS(fresh), "*/*.yaml")
	require.NoError(t, err)
	require.Len(t, files, 3)
	for _, file := range files {
		want, err := os.ReadFile(filepath.Join(fresh, file))
		require.NoError(t, err)
		got, err := os.ReadFile(filepath.Join(chartManifests, file))
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got), "manifests/%s is behind the chart: run make manifests", file)
	}
}

func TestChartValuesAreDocumented(t *testing.T) {
	docs, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	data, err := os.ReadFile(chartDir + "/values.yaml")
	require.NoError(t, err)

	// A value may be described whole, or key by key.
	var check func(path string, value json.RawMessage)
	check = func(path string, value json.RawMessage) {
		if strings.Contains(string(docs), "`"+path+"`") {
			return
		}
		var keys map[string]json.RawMessage
		if json.Unmarshal(value, &keys) != nil || len(keys) == 0 {
			t.Errorf("docs/configuration.md lacks the value %s", path)
		}
		for key, value := range keys {
			check(path+"."+key, value)
		}
	}
	var values map[string]json.RawMessage
	require.NoError(t, yaml.Unmarshal(data, &values))
	for key, value := range values {
		check(key, value)
	}
}
