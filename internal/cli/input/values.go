package input

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/health"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// This file does what manifests/chart/templates/_config.tpl does, so that the CLI needs neither Helm nor the
// chart. TestValuesGiveTheChartsConfig, in test/integration, holds the two together.

// chartDefaults has the chart's default for each value that bears on the config, and null for each other one.
//
//go:embed values.yaml
var chartDefaults []byte

// helmHeading is the first line that `helm get values` prints, without -o.
var helmHeading = regexp.MustCompile(`(?m)^(USER-SUPPLIED|COMPUTED) VALUES:[ \t]*$`)

var errNotValues = errors.New("not the chart's values")

// fields is a YAML or JSON map, whose values are passed on as they are.
type fields map[string]json.RawMessage

// values are the chart's values that make up the scheduler's config.
type values struct {
	sections
	SchedulerNames   []string            `json:"schedulerNames"`
	Profiles         map[string]sections `json:"profiles"`
	ExtraConfig      fields              `json:"extraConfig"`
	ClientConnection fields              `json:"clientConnection"`
	LeaderElection   fields              `json:"leaderElection"`
}

// sections are the values that make up one profile.
type sections struct {
	Spread     fields        `json:"spread"`
	Density    fields        `json:"density"`
	Preemption fields        `json:"preemption"`
	Health     fields        `json:"health"`
	Profile    profileFields `json:"profile"`
}

type profileFields struct {
	Plugins                  *configv1.Plugins `json:"plugins,omitempty"`
	PercentageOfNodesToScore *int32            `json:"percentageOfNodesToScore,omitempty"`
	PluginConfig             []pluginArgs      `json:"pluginConfig"`
}

type pluginArgs struct {
	Name string `json:"name"`
	Args fields `json:"args,omitzero"`
}

// documents returns the YAML documents or JSON values of a text that are not empty, as JSON.
func documents(text []byte) (all []json.RawMessage, err error) {
	decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(text))
	for {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		if !isNull(document) {
			all = append(all, document)
		}
	}
}

func isYAML(text []byte) bool {
	_, err := documents(text)
	return err == nil
}

func isNull(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// valuesIn reads a values file or the output of `helm get values`. It returns errNotValues for Kubernetes
// objects, and for a text that is no YAML map.
func valuesIn(text []byte) (*values, error) {
	text = helmHeading.ReplaceAll(text, nil)
	all, err := documents(text)
	var given fields
	switch {
	// Helm prints null for a release that has only the defaults.
	case string(bytes.TrimSpace(text)) == "null":
		return &values{}, nil
	case err == nil && len(all) == 0:
		return nil, errors.New("the file is empty; " + configForms)
	case err != nil, json.Unmarshal(all[0], &given) != nil, given["apiVersion"] != nil, given["kind"] != nil:
		return nil, errNotValues
	case len(all) > 1:
		return nil, errors.New("values must be one YAML document; `helm get values RELEASE` prints them merged")
	}

	var known fields
	if err := yaml.Unmarshal(chartDefaults, &known); err != nil {
		return nil, err
	}
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if value, ok := known[key]; !ok {
			faults = append(faults, fmt.Errorf("unknown field %q", key))
		} else if isNull(value) {
			delete(given, key)
		}
	}
	v := &values{}
	if len(faults) == 0 {
		faults, err = strictjson.UnmarshalStrict(toJSON(given), v, strictjson.DisallowUnknownFields)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be of the type %s", strings.TrimPrefix(mismatch.Field, "sections."), mismatch.Value)
	}
	if err = errors.Join(append(faults, err)...); err != nil {
		return nil, fmt.Errorf("as the chart's values: %s; a scheduler config needs apiVersion: %s and kind: %s",
			strings.ReplaceAll(err.Error(), "\n", ", "), configv1.SchemeGroupVersion, snapshot.SchedulerConfigKind)
	}
	return v, nil
}

// toJSON is for values that were decoded from JSON, and so always encode.
func toJSON[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

// over lays f over base key by key, and `reserved` by resource. A null takes a key out.
func (f fields) over(base fields) fields {
	merged := fields{}
	maps.Copy(merged, base)
	maps.Copy(merged, f)
	var own, inherited fields
	if json.Unmarshal(f["reserved"], &own) == nil && own != nil && json.Unmarshal(base["reserved"], &inherited) == nil {
		merged["reserved"] = toJSON(own.over(inherited))
	}
	maps.DeleteFunc(merged, func(_ string, value json.RawMessage) bool { return isNull(value) })
	return merged
}

func (s sections) over(base sections) sections {
	profile := profileFields{
		Plugins:                  cmp.Or(s.Profile.Plugins, base.Profile.Plugins),
		PercentageOfNodesToScore: cmp.Or(s.Profile.PercentageOfNodesToScore, base.Profile.PercentageOfNodesToScore),
		PluginConfig:             slices.Clone(s.Profile.PluginConfig),
	}
	for _, inherited := range base.Profile.PluginConfig {
		if !s.Profile.configures(inherited.Name) {
			profile.PluginConfig = append(profile.PluginConfig, inherited)
		}
	}
	return sections{s.Spread.over(base.Spread), s.Density.over(base.Density), s.Preemption.over(base.Preemption), s.Health.over(base.Health), profile}
}

func (p profileFields) configures(plugin string) bool {
	return slices.ContainsFunc(p.PluginConfig, func(c pluginArgs) bool { return c.Name == plugin })
}

// drops reports whether the profile wants neither a stock plugin nor ours in its place.
func (p profileFields) drops(stock, ours string) bool {
	if p.Plugins == nil || !slices.ContainsFunc(p.Plugins.MultiPoint.Disabled, func(p configv1.Plugin) bool { return p.Name == stock }) {
		return false
	}
	return !slices.ContainsFunc(append(upstream.ExtensionPoints(p.Plugins), &p.Plugins.MultiPoint), func(set *configv1.PluginSet) bool {
		return slices.ContainsFunc(set.Enabled, func(p configv1.Plugin) bool { return p.Name == stock || p.Name == ours })
	})
}

// check names the faults of the plugins' args by their place in the values.
func (s sections) check() error {
	raw := func(args fields) runtime.Object { return &runtime.Unknown{Raw: toJSON(args)} }
	_, spreadFaults := spread.ParseArgs(raw(s.Spread), field.NewPath("spread"))
	_, densityFaults := density.ParseArgs(raw(s.Density), field.NewPath("density"))
	_, preemptionFaults := preemption.ParseArgs(raw(s.Preemption), field.NewPath("preemption"))
	_, healthFaults := health.ParseArgs(raw(s.Health), field.NewPath("health"))
	return slices.Concat(spreadFaults, densityFaults, preemptionFaults, healthFaults).ToAggregate()
}

type namedProfile struct {
	SchedulerName string `json:"schedulerName"`
	profileFields
}

// profile uses up s, which comes from over.
func (s sections) profile(name string) namedProfile {
	// Our args would win over those of the stock plugin, which mere defaults must not.
	if s.Profile.configures(names.PodTopologySpread) && string(s.Spread["defaultingType"]) != `"List"` {
		delete(s.Spread, "defaultingType")
		delete(s.Spread, "defaultConstraints")
	}
	var ours []pluginArgs
	if !s.Profile.drops(names.DefaultPreemption, preemption.Name) {
		ours = append(ours, pluginArgs{preemption.Name, s.Preemption})
	}
	ours = append(ours, pluginArgs{health.Name, s.Health}, pluginArgs{density.Name, s.Density})
	if !s.Profile.drops(names.PodTopologySpread, spread.Name) {
		ours = append(ours, pluginArgs{spread.Name, s.Spread})
	}
	s.Profile.PluginConfig = append(ours, s.Profile.PluginConfig...)
	return namedProfile{name, s.Profile}
}

// render returns the config file that the chart renders from these values.
func (v *values) render() ([]byte, error) {
	var defaults values
	if err := yaml.Unmarshal(chartDefaults, &defaults); err != nil {
		return nil, err
	}
	served := v.SchedulerNames
	if served == nil {
		served = defaults.SchedulerNames
	} else if len(served) == 0 {
		return nil, errors.New("schedulerNames is empty")
	}
	for _, name := range slices.Sorted(maps.Keys(v.Profiles)) {
		if !slices.Contains(served, name) {
			return nil, fmt.Errorf("profiles.%s is not one of schedulerNames (%s)", name, strings.Join(served, ", "))
		}
	}
	release := v.over(defaults.sections)
	var profiles []namedProfile
	for _, name := range served {
		own, hasOwn := v.Profiles[name]
		merged := own.over(release)
		if err := merged.check(); err != nil && hasOwn {
			return nil, fmt.Errorf("for the scheduler name %s: %w", name, err)
		} else if err != nil {
			return nil, err
		}
		profiles = append(profiles, merged.profile(name))
	}

	election := v.LeaderElection.over(defaults.LeaderElection)
	election["leaderElect"] = toJSON(true)
	if name := election["resourceName"]; isNull(name) || string(name) == `""` {
		election["resourceName"] = toJSON(leaseFor(served))
	}
	return json.Marshal(v.ExtraConfig.over(fields{
		"apiVersion": toJSON(configv1.SchemeGroupVersion.String()), "kind": toJSON(snapshot.SchedulerConfigKind), "enableProfiling": toJSON(false),
		"clientConnection": toJSON(v.ClientConnection.over(defaults.ClientConnection)), "leaderElection": toJSON(election), "profiles": toJSON(profiles),
	}))
}

func leaseFor(schedulerNames []string) string {
	switch {
	case slices.Contains(schedulerNames, v1.DefaultSchedulerName):
		return "kube-scheduler"
	case slices.Contains(schedulerNames, wellknown.SchedulerName):
		return wellknown.SchedulerName
	}
	return schedulerNames[0]
}
