package input

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

const configForms = "it should hold a KubeSchedulerConfiguration, the chart's values, or the scheduler's ConfigMap"

// readConfigFile tells the forms of a --config file apart. Whatever the scheduler itself accepts comes first.
func readConfigFile(path string) (*Config, error) {
	text, err := manifest.ReadText(path)
	if err != nil {
		return nil, err
	}
	asFile := Origin{Source: FromFile, Names: []string{path}, Summary: "the file " + path}
	if len(text) > 0 {
		if cfg, err := newConfig(text, asFile); err == nil {
			return cfg, nil
		}
	}

	values, err := valuesIn(text)
	switch {
	case errors.Is(err, errNotValues):
		return configInManifests(path, text, asFile)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var cfg *Config
	file, err := values.render()
	if err == nil {
		cfg, err = newConfig(file, Origin{Source: FromValues, Names: []string{path}, Summary: "the chart's values in " + path})
	}
	if err != nil {
		return nil, fmt.Errorf("%s, read as the chart's values: %w", path, err)
	}
	return cfg, nil
}

// configInManifests finds the one scheduler config among a file's objects, and otherwise says what is wrong.
func configInManifests(path string, text []byte, asFile Origin) (*Config, error) {
	objects, unreadable := manifest.Decode(path, bytes.NewReader(text), manifest.MaxFileSize, func(raw manifest.Raw) (manifest.Raw, error) { return raw, nil })
	type candidate struct {
		name   string
		file   []byte
		origin Origin
	}
	var found []candidate
	var extras snapshot.Extras
	for _, raw := range objects {
		if raw.Kind == snapshot.SchedulerConfigKind && len(objects) > 1 {
			found = append(found, candidate{fmt.Sprint("document ", raw.Source.Document), raw.JSON, asFile})
		}
		extras.AddExtra(snapshot.DecodeExtra(raw))
	}
	for _, configMap := range extras.ConfigMaps {
		for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
			name := fmt.Sprintf("%s of ConfigMap %s", key, configMap.Name)
			found = append(found, candidate{name, []byte(configMap.Data[key]), Origin{Source: FromConfigMap, Names: asFile.Names, Summary: name + " in " + path}})
		}
	}

	switch {
	case len(found) == 1:
		cfg, err := newConfig(found[0].file, found[0].origin)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", path, found[0].name, err)
		}
		return cfg, nil
	case len(found) > 1:
		var names []string
		for _, c := range found {
			names = append(names, c.name)
		}
		return nil, fmt.Errorf("%s: holds %d scheduler configs (%s); keep one", path, len(found), strings.Join(names, ", "))
	case len(objects) > 1 || len(objects) == 1 && objects[0].Kind == "ConfigMap":
		return nil, fmt.Errorf("%s: no scheduler config is among its objects; %s", path, configForms)
	case unreadable != nil && !isYAML(text):
		// This error has the line, and the likely slip.
		return nil, unreadable
	}
	_, err := newConfig(text, asFile)
	return nil, fmt.Errorf("%s: %w", path, err)
}
