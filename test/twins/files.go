package twins

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

// Save writes into dir the life, as life.yaml, and for `evenkeel simulate` config.yaml and the folder steps.
func (l Life) Save(dir string) error {
	script, scriptErr := l.Script(0)
	configFile, configErr := l.Config.File()
	life, lifeErr := yaml.Marshal(l)
	if err := errors.Join(scriptErr, configErr, lifeErr); err != nil {
		return err
	}
	if err := WriteSteps(filepath.Join(dir, "steps"), script.Steps); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(dir, "life.yaml"), life, 0o644), os.WriteFile(filepath.Join(dir, "config.yaml"), configFile, 0o644))
}

// Load reads a life.yaml.
func Load(path string) (Life, error) {
	var life Life
	data, err := os.ReadFile(path)
	if err != nil {
		return life, err
	}
	if err = yaml.UnmarshalStrict(data, &life); err == nil {
		_, err = life.Script(0)
	}
	if err != nil {
		return life, fmt.Errorf("%s: %w", path, err)
	}
	return life, nil
}

// WriteSteps makes dir a folder with a file for each step, and no other.
func WriteSteps(dir string, steps []Step) error {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	for i, step := range steps {
		name := fmt.Sprintf("%03d-%s.yaml", i+1, strings.ReplaceAll(step.Title, " ", "-"))
		if err := os.WriteFile(filepath.Join(dir, name), []byte(step.Manifests), 0o644); err != nil {
			return err
		}
	}
	return nil
}
