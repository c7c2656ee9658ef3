package input

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

const header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

func configWith(schedulerName string, maxPods int) string {
	return header + "profiles: [{schedulerName: " + schedulerName + ", pluginConfig: [{name: PodDensity, args: {maxPods: " + strconv.Itoa(maxPods) + "}}]}]\n"
}

func configMap(namespace, name, key, text string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: " + namespace + ", name: " + name + "}, data: {" + key + ": " + strconv.Quote(text) + "}}"
}

func loadText(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "given.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return LoadConfig(path)
}

// capsOf reads like "evenkeel=7 batch=unset".
func capsOf(t *testing.T, c *Config) string {
	t.Helper()
	var caps []string
	for _, profile := range c.Scheduler.Profiles {
		args, faults := density.ParseArgs(pluginset.Args(&profile, density.Name), nil)
		require.Empty(t, faults)
		maxPods := "unset"
		if args.MaxPods != nil {
			maxPods = strconv.Itoa(int(*args.MaxPods))
		}
		caps = append(caps, profile.SchedulerName+"="+maxPods)
	}
	return strings.Join(caps, " ")
}

func TestFormsOfConfig(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}}"
	file, values := configWith("evenkeel", 7), "image: {tag: v1}\ndensity:\n  maxPods: 7\n"
	ours := configMap("a", "b", "config.yaml", file)
	for name, tc := range map[string]struct {
		text   string
		source ConfigSource
	}{
		"a config":                  {file, FromFile},
		"a config after another":    {secret + "\n---\n" + file, FromFile},
		"values":                    {"---\n# ours\n" + values, FromValues},
		"values in JSON":            {"{\n\t\"density\": {\n\t\t\"maxPods\": 7\n\t}\n}", FromValues},
		"helm get values":           {"USER-SUPPLIED VALUES:\n" + values, FromValues},
		"helm get values --all":     {"COMPUTED VALUES:\n" + values, FromValues},
		"the ConfigMap":             {ours, FromConfigMap},
		"a List of ConfigMaps":      {"{apiVersion: v1, kind: List, items: [" + configMap("a", "ca", "ca.crt", "x") + ", " + ours + "]}", FromConfigMap},
		"all that the chart writes": {secret + "\n---\n" + ours, FromConfigMap},
	} {
		t.Run(name, func(t *testing.T) {
			fromPowerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(tc.text, "\n", "\r\n"))
			require.NoError(t, err)
			for _, text := range []string{tc.text, "\ufeff" + tc.text, fromPowerShell} {
				cfg, err := loadText(t, text)
				require.NoError(t, err)
				assert.Equal(t, tc.source, cfg.Origin.Source)
				assert.Equal(t, "evenkeel=7", capsOf(t, cfg))
				assert.Contains(t, cfg.Origin.String(), "given.yaml")
			}
		})
	}
	for _, noValues := range []string{"USER-SUPPLIED VALUES:\nnull\n", "null\n", "{}"} {
		cfg, err := loadText(t, noValues)
		require.NoError(t, err)
		assert.Equal(t, "evenkeel=unset", capsOf(t, cfg))
	}
}

func TestFaultsOfAConfigFile(t *testing.T) {
	old := strings.Replace(header, "/v1", "/v1beta3", 1)
	for text, want := range map[string]string{
		"":                         "the file is empty",
		"# nothing\n":              "the file is empty",
		"USER-SUPPLIED VALUES:\n":  "the file is empty",
		"Error: release not found": `unknown field "Error"`,
		"just words":               "given.yaml: ",
		old:                        "change it to kubescheduler.config.k8s.io/v1",
		header + "profile: []":     `unknown field "profile"`,
		"density:\n\tmaxPods: 7":   "line 2 is indented with a tab",

		"profiles: [{schedulerName: a}]":          "a scheduler config needs apiVersion: kubescheduler.config.k8s.io/v1",
		"densty: {maxPods: 7}":                    `unknown field "densty"`,
		"density: {maxPod: 7}":                    "density.maxPod",
		"density: 7":                              "density cannot be of the type number",
		"density: {}\n---\nspread: {}":            "one YAML document",
		"schedulerNames: []":                      "schedulerNames is empty",
		"profiles: {batch: {}}":                   "profiles.batch is not one of schedulerNames (evenkeel)",
		"profiles: {evenkeel: {densty: {}}}":      `unknown field "profiles.evenkeel.densty"`,
		"profiles: {evenkeel: {density: {a: 1}}}": "for the scheduler name evenkeel: density.a",

		configMap("a", "b", "c", old):  "c of ConfigMap b: apiVersion is",
		configMap("a", "b", "c", "hi"): "no scheduler config is among its objects",
		configMap("a", "b", "c", header) + "\n---\n" + configMap("a", "d", "c", header): "2 scheduler configs (c of ConfigMap b, c of ConfigMap d)",
	} {
		_, err := loadText(t, text)
		if assert.ErrorContains(t, err, want, text) {
			assert.ErrorContains(t, err, "given.yaml")
		}
	}
}

func TestPluginsOfAnotherBuildAreLeftOutAndNamed(t *testing.T) {
	for _, plugins := range []string{
		`{multiPoint: {enabled: [{name: Gang}]}}`,
		`{filter: {enabled: [{name: Gang}]}, score: {enabled: [{name: Gang, weight: 3}]}}`,
		`{queueSort: {enabled: [{name: Gang}], disabled: [{name: "*"}]}}`,
		`{multiPoint: {enabled: [{name: Gang}], disabled: [{name: PrioritySort}, {name: DefaultBinder}]}}`,
		`{bind: {enabled: [{name: Gang}], disabled: [{name: DefaultBinder}, {name: TaintAwareSpread}]}}`,
	} {
		cfg, err := loadText(t, header+"profiles: [{schedulerName: a, pluginConfig: [{name: Gang, args: {b: 1}}], plugins: "+plugins+"}]")
		require.NoError(t, err)
		require.Len(t, cfg.Origin.Warnings, 1, plugins)
		assert.Contains(t, cfg.Origin.String(), "profile a, as this program has no such plugin: Gang.")
		assert.Equal(t, []string{"Gang"}, cfg.Origin.LeftOut)
		_, err = offline.New(t.Context(), snapshot.New(nil), cfg.Scheduler)
		assert.NoError(t, err, plugins)
	}
}

func TestAMistakenPluginName(t *testing.T) {
	enabling := func(name string) string { return "plugins: {score: {enabled: [{name: " + name + "}]}}" }
	for name, cure := range map[string]string{
		"PodDensty":        "did you mean PodDensity?",
		"nodeaffinity":     "did you mean NodeAffinity?",
		"NodeResourceFit":  "did you mean NodeResourcesFit?",
		"TaintAwairSpread": "did you mean TaintAwareSpread?",
		"LeastHarm":        "did you mean LeastHarmPreemption?",
		"SelectorSpread":   "kube-scheduler has replaced it with PodTopologySpread.",
	} {
		file := header + "profiles: [{schedulerName: evenkeel, " + enabling(name) + "}]"
		for _, text := range []string{file, "profile: {" + enabling(name) + "}", configMap("a", "b", "c", file)} {
			_, err := loadText(t, text)
			require.ErrorContains(t, err, "the profile evenkeel enables "+name+", and there is no such plugin; "+cure)
		}

		cfg, err := loadWith(t, clusterOf(t, deployed("ops", "ek"), configMap("ops", "ek", "config.yaml", file)))
		require.NoError(t, err)
		assert.Equal(t, FromInstall, cfg.Origin.Source)
		assert.Equal(t, []string{name}, cfg.Origin.LeftOut)

		cfg, err = loadText(t, "profile: {pluginConfig: [{name: "+name+", args: {}}]}")
		require.NoError(t, err)
		assert.Equal(t, []string{"The args for " + name + " in the profile evenkeel have no effect, as there is no such plugin; " + cure}, cfg.Origin.Warnings)
	}

	for _, name := range []string{
		"CapacityScheduling", "Coscheduling", "LoadAwareScheduling", "NodeNUMAResource", "NodeResourceTopologyMatch", "NodeResourcesAllocatable",
		"NodeResourcesFitPlus", "PodState", "PreemptionToleration", "QOSSort", "Reservation", "TargetLoadPacking", "TopologicalSort",
	} {
		_, err := loadText(t, "profile: {"+enabling(name)+"}")
		assert.NoError(t, err, "other builds have this plugin")
	}
}
