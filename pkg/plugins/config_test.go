package plugins

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/nominees"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

const header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

func load(t testing.TB, body string) *config.KubeSchedulerConfiguration {
	t.Helper()
	cfg, err := LoadConfig([]byte(header + body))
	require.NoError(t, err)
	return cfg
}

// instantiate returns the framework that the scheduler builds from the fields of a profile.
func instantiate(t *testing.T, fields string) framework.Framework {
	t.Helper()
	cfg := load(t, "profiles: [{schedulerName: test, "+fields+"}]")
	client := fake.NewClientset()
	sched, err := scheduler.New(t.Context(), client, scheduler.NewInformerFactory(client, 0, nil), nil,
		func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithProfiles(cfg.Profiles...), scheduler.WithFrameworkOutOfTreeRegistry(Registry()))
	require.NoError(t, err)
	return sched.Profiles["test"]
}

// ofInterest lists our plugins and the stock ones that they replace or precede, in order.
func ofInterest(set config.PluginSet) []string {
	var found []string
	for _, plugin := range set.Enabled {
		if Registry()[plugin.Name] != nil && tierPlugins[plugin.Name] == nil && plugin.Name != nominees.Name ||
			slices.Contains([]string{names.PodTopologySpread, names.DefaultPreemption, names.TaintToleration, names.DefaultBinder}, plugin.Name) {
			found = append(found, plugin.Name)
		}
	}
	return found
}

func TestProfileWiring(t *testing.T) {
	const taints = density.TaintTolerationName
	filters, postFilters := []string{taints, spread.Name, density.Name}, []string{spread.Name, preemption.Name, density.Name}
	for _, tc := range []struct {
		name, fields       string
		filter, postFilter []string
	}{
		{name: "a bare profile gets all", filter: filters, postFilter: postFilters},
		{name: "a profile that spells the swap out gets the same", filter: filters, postFilter: postFilters,
			fields: `plugins: {multiPoint: {
				enabled: [{name: PodDensity}, {name: LeastHarmPreemption}, {name: TaintAwareSpread}],
				disabled: [{name: PodTopologySpread}, {name: DefaultPreemption}]}}`},
		{name: "enabling ours is enough", filter: filters, postFilter: postFilters,
			fields: `plugins: {multiPoint: {enabled: [{name: TaintAwareSpread}, {name: LeastHarmPreemption}]}}`},
		{name: "naming a stock plugin at one point keeps the order", filter: filters, postFilter: postFilters,
			fields: `plugins: {postFilter: {enabled: [{name: DefaultPreemption}]}, bind: {enabled: [{name: DefaultBinder}]}}`},
		{name: "disabling ours brings the stock ones back",
			fields: `plugins: {multiPoint: {disabled: [{name: TaintAwareSpread}, {name: LeastHarmPreemption}, {name: PodDensity}]}}`,
			filter: []string{taints, names.PodTopologySpread}, postFilter: []string{names.DefaultPreemption}},
		{name: "so does asking for the stock one at a point", filter: filters, postFilter: []string{spread.Name, names.DefaultPreemption, density.Name},
			fields: `plugins: {postFilter: {disabled: [{name: LeastHarmPreemption}], enabled: [{name: DefaultPreemption}]}}`},
		{name: "a stock config without preemption stays without", filter: filters, postFilter: []string{spread.Name, density.Name},
			fields: `plugins: {multiPoint: {disabled: [{name: DefaultPreemption}]}}`},
		{name: "so does one that disables it at postFilter", filter: filters, postFilter: []string{spread.Name, density.Name},
			fields: `plugins: {postFilter: {disabled: [{name: DefaultPreemption}]}}`},
		{name: "args for ours outweigh disabling the stock one", filter: filters, postFilter: postFilters,
			fields: `plugins: {multiPoint: {disabled: [{name: DefaultPreemption}]}}, pluginConfig: [{name: LeastHarmPreemption, args: {}}]`},
		{name: "a profile that lists all its plugins gets no more", filter: []string{spread.Name}, postFilter: []string{spread.Name},
			fields: `plugins: {multiPoint: {disabled: [{name: "*"}], enabled: [{name: PrioritySort}, {name: DefaultBinder}, {name: PodTopologySpread}]}}`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			plugins := instantiate(t, strings.ReplaceAll(tc.fields, "\t", " ")).ListPlugins()
			assert.Equal(t, tc.filter, ofInterest(plugins.Filter))
			assert.Equal(t, tc.postFilter, ofInterest(plugins.PostFilter))
			assert.Equal(t, slices.Contains(tc.postFilter, preemption.Name), slices.Contains(ofInterest(plugins.PreFilter), preemption.Name),
				"only a plugin that can evict may offer to displace")
			if slices.Contains(tc.filter, spread.Name) {
				assert.Equal(t, []string{spread.Name, names.DefaultBinder}, ofInterest(plugins.Bind))
			}
		})
	}
}

func TestNomineesAntiAffinityFollowsInterPodAffinity(t *testing.T) {
	for fields, want := range map[string]bool{
		``: true,
		`plugins: {multiPoint: {disabled: [{name: InterPodAffinity}]}}`:            false,
		`plugins: {filter: {disabled: [{name: InterPodAffinity}]}}`:                false,
		`plugins: {multiPoint: {disabled: [{name: EvenkeelNomineeAntiAffinity}]}}`: false,
	} {
		assert.Equal(t, want, slices.Contains(instantiate(t, fields).ListPlugins().Filter.Enabled, config.Plugin{Name: nominees.Name}), fields)
	}
}

func TestAListOfPreFiltersGetsDensitys(t *testing.T) {
	plugins := instantiate(t, `plugins: {preFilter: {disabled: [{name: "*"}], enabled: [{name: PodTopologySpread}]}}`).ListPlugins()
	assert.Equal(t, []string{spread.Name, density.Name}, ofInterest(plugins.PreFilter))
}

func TestOverridesApplyBeforeValidation(t *testing.T) {
	file := []byte(header + "leaderElection: {leaseDuration: 8s}")
	_, err := LoadConfig(file)
	require.ErrorContains(t, err, "leaseDuration")
	_, err = LoadConfig(file, func(cfg *config.KubeSchedulerConfiguration) { cfg.LeaderElection.LeaderElect = false })
	assert.NoError(t, err)
}

func TestSpreadWeight(t *testing.T) {
	for fields, want := range map[string]int32{
		``: 2,
		`plugins: {multiPoint: {enabled: [{name: PodTopologySpread, weight: 7}]}}`: 7,
		`plugins: {score: {enabled: [{name: PodTopologySpread, weight: 5}]}}`:      5,
		`plugins: {multiPoint: {enabled: [{name: TaintAwareSpread, weight: 9}]}}`:  9,
		`plugins: {multiPoint: {enabled: [{name: TaintAwareSpread}]}}`:             2,
	} {
		assert.Contains(t, instantiate(t, fields).ListPlugins().Score.Enabled, config.Plugin{Name: spread.Name, Weight: want}, fields)
	}
}

func TestAProfileMayStillNameEvenkeelBatching(t *testing.T) {
	for _, list := range []string{"enabled", "disabled"} {
		instantiate(t, "plugins: {multiPoint: {"+list+": [{name: EvenkeelBatching}]}, preFilter: {"+list+": [{name: EvenkeelBatching}]}}")
	}
}

func TestSpreadArgsAreInherited(t *testing.T) {
	const stock = `{name: PodTopologySpread, args: {defaultingType: List, defaultConstraints: [{topologyKey: rack, maxSkew: 4, whenUnsatisfiable: DoNotSchedule}]}}`
	parse := func(pluginConfig string) spread.Args {
		for _, plugin := range load(t, "profiles: [{pluginConfig: ["+pluginConfig+"]}]").Profiles[0].PluginConfig {
			if plugin.Name == spread.Name {
				args, errs := spread.ParseArgs(plugin.Args, field.NewPath("args"))
				require.Empty(t, errs)
				return args
			}
		}
		require.Fail(t, "the profile has no spread args")
		return spread.Args{}
	}

	merged := parse(stock + ", {name: TaintAwareSpread, args: {softSpread: Score}}")
	assert.Equal(t, spread.Score, merged.SoftSpread)
	require.Len(t, merged.DefaultConstraints, 1)
	assert.Equal(t, "rack", merged.DefaultConstraints[0].TopologyKey)
	assert.Equal(t, merged.DefaultConstraints, parse(stock).DefaultConstraints)
	assert.Equal(t, config.ListDefaulting, parse("{name: PodTopologySpread, args: {defaultingType: List}}").DefaultingType)
	assert.Empty(t, parse(stock+", {name: TaintAwareSpread, args: {defaultingType: System}}").DefaultConstraints)
}

func TestPackingIsInherited(t *testing.T) {
	fit := func(strategy string) string {
		return "{name: NodeResourcesFit, args: {scoringStrategy: " + strategy + "}}"
	}
	ratio := func(shape string) string {
		return fit("{type: RequestedToCapacityRatio, requestedToCapacityRatio: {shape: [" + shape + "]}}")
	}
	for _, tc := range []struct {
		name, pluginConfig string
		spread, density    bool
	}{
		{name: "not by default"},
		{name: "from MostAllocated", pluginConfig: fit("{type: MostAllocated}"), spread: true, density: true},
		{name: "from a rising ratio", pluginConfig: ratio("{utilization: 0, score: 0}, {utilization: 100, score: 10}"), spread: true, density: true},
		{name: "from a ratio that rises to a peak", spread: true, density: true,
			pluginConfig: ratio("{utilization: 0, score: 1}, {utilization: 80, score: 10}, {utilization: 100, score: 0}")},
		{name: "not from a falling ratio", pluginConfig: ratio("{utilization: 0, score: 10}, {utilization: 100, score: 0}")},
		{name: "beside other args", pluginConfig: fit("{type: MostAllocated}") + ", {name: PodDensity, args: {maxPods: 9, packing: null}}", spread: true, density: true},
		{name: "not over the plugin's own", pluginConfig: fit("{type: MostAllocated}") + ", {name: PodDensity, args: {packing: false}}", spread: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var spreadArgs spread.Args
			var densityArgs density.Args
			for _, plugin := range load(t, "profiles: [{pluginConfig: ["+tc.pluginConfig+"]}]").Profiles[0].PluginConfig {
				switch plugin.Name {
				case spread.Name:
					spreadArgs, _ = spread.ParseArgs(plugin.Args, nil)
				case density.Name:
					densityArgs, _ = density.ParseArgs(plugin.Args, nil)
				}
			}
			assert.Equal(t, tc.spread, spreadArgs.Packing)
			assert.Equal(t, tc.density, densityArgs.Packing)
		})
	}
}

// argsOf returns the args of the first profile of a config file.
func argsOf(t *testing.T, body string) (spread.Args, density.Args) {
	profile := &load(t, body).Profiles[0]
	spreadArgs, _ := spread.ParseArgs(pluginset.Args(profile, spread.Name), nil)
	densityArgs, _ := density.ParseArgs(pluginset.Args(profile, density.Name), nil)
	return spreadArgs, densityArgs
}

func TestWorkloadAwareReachesDensity(t *testing.T) {
	for args, want := range map[string]bool{
		"{}": true, "{workloadAware: false}": false, "{softSpread: Score}": false, "{softSpread: Score, workloadAware: true}": true,
	} {
		spreadArgs, densityArgs := argsOf(t, "profiles: [{pluginConfig: [{name: TaintAwareSpread, args: "+args+"}]}]")
		assert.Equal(t, want, spreadArgs.IsWorkloadAware(), args)
		assert.Equal(t, want, ptr.Deref(densityArgs.WorkloadAware, true), args)
	}
}

func TestReplicaSpreadYieldsToAProfilesScoring(t *testing.T) {
	const fit = "{name: NodeResourcesFit, args: {scoringStrategy: {type: LeastAllocated, resources: [{name: nvidia.com/gpu, weight: 5}]}}}"
	const affinity = "{name: NodeAffinity, args: {addedAffinity: {preferredDuringSchedulingIgnoredDuringExecution: " +
		"[{weight: 1, preference: {matchExpressions: [{key: spot, operator: Exists}]}}]}}}"
	for fields, want := range map[string]spread.ReplicaSpread{
		"": "",
		"plugins: {multiPoint: {enabled: [{name: TaintAwareSpread}], disabled: [{name: PodTopologySpread}]}}": "",
		"plugins: {multiPoint: {disabled: [{name: PodDensity}, {name: DefaultPreemption}]}}":                  "",
		"plugins: {score: {enabled: [{name: NodeAffinity, weight: 2}]}}":                                      "",
		"pluginConfig: [{name: NodeResourcesFit, args: {ignoredResources: [example.com/seat]}}]":              "",
		"plugins: {score: {enabled: [{name: ImageLocality, weight: 9}]}}":                                     "Score",
		"plugins: {multiPoint: {enabled: [{name: PodTopologySpread, weight: 1}]}}":                            "Score",
		"plugins: {score: {disabled: [{name: PodTopologySpread}]}}":                                           "Score",
		"plugins: {multiPoint: {disabled: [{name: NodeResourcesBalancedAllocation}]}}":                        "Score",
		"plugins: {multiPoint: {enabled: [{name: ScoreByLabel}]}}":                                            "Score",
		"pluginConfig: [" + affinity + "]":                                                                    "Score",
		"pluginConfig: [" + fit + "]":                                                                         "Score",
		"pluginConfig: [" + fit + ", {name: TaintAwareSpread, args: {replicaSpread: Even}}]":                  "Even",
	} {
		args, _ := argsOf(t, "profiles: [{"+fields+"}]")
		assert.Equal(t, want, args.ReplicaSpread, fields)
	}
	args, _ := argsOf(t, "extenders: [{urlPrefix: 'http://127.0.0.1', prioritizeVerb: score, weight: 1}]")
	assert.Equal(t, spread.ReplicasScore, args.ReplicaSpread)

	_, err := LoadConfig([]byte(header + "profiles: [{pluginConfig: [{name: TaintAwareSpread, args: {replicaSpread: apart, workloadAware: 1}}]}]"))
	require.ErrorContains(t, err, `args.replicaSpread: Unsupported value: "apart"`)
	assert.ErrorContains(t, err, "args.workloadAware")
}

func TestNamesLeaseAndRate(t *testing.T) {
	for _, tc := range []struct {
		name, file, serves, lease string
		qps                       float32
	}{
		{name: "no file", serves: "evenkeel", lease: "evenkeel", qps: defaultQPS},
		{name: "a second scheduler", file: header + "profiles: [{schedulerName: batch}]", serves: "batch", lease: "evenkeel", qps: defaultQPS},
		{name: "an unnamed profile", file: header + "profiles: [{}]", serves: "default-scheduler", lease: "kube-scheduler", qps: defaultQPS},
		{name: "a file without profiles", file: header, serves: "default-scheduler evenkeel", lease: "kube-scheduler", qps: defaultQPS},
		{name: "a file that sets all", serves: "evenkeel", lease: "mine", qps: 20,
			file: header + "profiles: [{schedulerName: evenkeel}]\nleaderElection: {resourceName: mine}\nclientConnection: {qps: 20}"},
		{name: "a file from Windows", serves: "evenkeel", lease: "evenkeel", qps: defaultQPS,
			file: "\ufeff" + strings.ReplaceAll(header+"profiles:\n- schedulerName: evenkeel\n", "\n", "\r\n")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var data []byte
			if tc.file != "" {
				data = []byte(tc.file)
			}
			cfg, err := LoadConfig(data)
			require.NoError(t, err)
			var serves []string
			for _, profile := range cfg.Profiles {
				serves = append(serves, profile.SchedulerName)
			}
			assert.Equal(t, strings.Fields(tc.serves), serves)
			assert.Equal(t, tc.lease, cfg.LeaderElection.ResourceName)
			assert.InDelta(t, tc.qps, cfg.ClientConnection.QPS, 0)
		})
	}
}

func TestFaultsAreNamed(t *testing.T) {
	spreadArgs := func(args string) string {
		return header + "profiles: [{pluginConfig: [{name: TaintAwareSpread, args: " + args + "}]}]"
	}
	const path = "profiles[0].pluginConfig[0].args"
	for _, tc := range []struct {
		name, file string
		want       []string
	}{
		{"an empty file", "", []string{"kind KubeSchedulerConfiguration"}},
		{"an unknown field", header + "profile: []", []string{`unknown field "profile"`}},
		{"a stock plugin's unknown arg", header + "profiles: [{pluginConfig: [{name: NodeAffinity, args: {x: 1}}]}]", []string{"NodeAffinity", `unknown field "x"`}},
		{"args that are no object", spreadArgs("[1]"), []string{path + ": Invalid value", "must be an object"}},
		{"a key in the wrong case", spreadArgs("{SoftSpread: Score}"), []string{path + ".SoftSpread", "unknown field"}},
		{"several faults at once", spreadArgs(`{perRevision: "yes", deletionCost: 1, softSpread: Hard}`) + "\nparallelism: -1",
			[]string{path + ".perRevision", path + ".deletionCost", path + ".softSpread", "parallelism"}},
		{"waits that are no durations", spreadArgs(`{outageWait: -1s, claimWait: soon}`), []string{path + ".outageWait", "negative", path + ".claimWait", "invalid duration"}},
		{"faults in a list", spreadArgs(`{defaultingType: List, defaultConstraints: [{maxSkew: 0, topology: zone}, {maxSkew: x, nodeTaintsPolicy: honor}]}`),
			[]string{"[0].maxSkew", "[0].topology:", "[0].topologyKey", "[1].maxSkew", "[1].nodeTaintsPolicy"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, err := LoadConfig([]byte(tc.file))
			for _, want := range tc.want {
				assert.ErrorContains(t, err, want)
			}
		})
	}
}
