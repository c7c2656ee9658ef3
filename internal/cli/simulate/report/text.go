package report

import (
	"fmt"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/output"
)

// topology returns the short name of a well-known topology key, and any other key as it is.
func topology(key string) string {
	switch key {
	case "kubernetes.io/hostname":
		return "host"
	case "topology.kubernetes.io/zone":
		return "zone"
	case "topology.kubernetes.io/region":
		return "region"
	}
	return key
}

type amount struct {
	n    int
	what string
}

// amounts lists those that are not zero: "3 bound, 1 pending".
func amounts(all ...amount) string {
	var parts []string
	for _, a := range all {
		if a.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", a.n, a.what))
		}
	}
	return strings.Join(parts, ", ")
}

func paragraphs(texts []string) string {
	return strings.Join(each(texts, output.Paragraph), "")
}
