package report

import (
	"fmt"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/output"
)

const lineWidth = 80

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
	return strings.Join(each(texts, func(text string) string { return wrap(output.Printable(text)) }), "")
}

// wrap breaks text into lines, and indents all but the first.
func wrap(text string) string {
	var wrapped strings.Builder
	column := 0
	for i, word := range strings.Fields(text) {
		switch {
		case i == 0:
		case column+1+len(word) > lineWidth:
			wrapped.WriteString("\n  ")
			column = 2
		default:
			wrapped.WriteByte(' ')
			column++
		}
		wrapped.WriteString(word)
		column += len(word)
	}
	return wrapped.String() + "\n"
}
