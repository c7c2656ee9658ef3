package model

import (
	"slices"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// notes are sentences, each with the names that it is about.
type notes struct {
	texts []string
	names map[string][]string
}

func (n *notes) add(text string, names ...string) {
	if n.names == nil {
		n.names = map[string][]string{}
	}
	if _, known := n.names[text]; !known {
		n.texts = append(n.texts, text)
	}
	n.names[text] = append(n.names[text], names...)
}

// Notes says what was left out of the input, or assumed.
func (c *Cluster) Notes() []string {
	notes := slices.Clone(c.notes.texts)
	for i, text := range notes {
		if names := slices.Compact(slices.Sorted(slices.Values(c.notes.names[text]))); len(names) > 0 {
			notes[i] += ": " + phrase.List(names, adopt.NamesInNote)
		}
	}
	return notes
}
