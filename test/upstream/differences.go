package main

import (
	_ "embed"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"
)

//go:embed differences.yaml
var differencesYAML []byte

// difference is a reason for which cases fail under Evenkeel.
type difference struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Cases are full names. A * at the end stands for the rest of one.
	Cases []string `json:"cases"`
}

type differences []difference

func parseDifferences(data []byte) (differences, error) {
	var list differences
	if err := yaml.UnmarshalStrict(data, &list); err != nil {
		return nil, fmt.Errorf("differences.yaml: %w", err)
	}
	for i, d := range list {
		if d.Name == "" || d.Reason == "" || len(d.Cases) == 0 {
			return nil, fmt.Errorf("differences.yaml: entry %d needs a name, a reason and cases", i+1)
		}
	}
	return list, nil
}

// explain returns the name of the difference for which a case may fail, or "". Nothing excuses stock.
func (list differences) explain(scheduler, name string) string {
	if scheduler != evenkeel {
		return ""
	}
	for _, d := range list {
		for _, pattern := range d.Cases {
			if prefix, open := strings.CutSuffix(pattern, "*"); name == pattern || open && strings.HasPrefix(name, prefix) {
				return d.Name
			}
		}
	}
	return ""
}
