// Package eventnote fits a text into an event. The API server refuses one whose note is too long.
package eventnote

import (
	"strings"

	"k8s.io/kubernetes/pkg/apis/core/validation"
)

const ellipsis = "..."

// Fit returns note, cut between two characters if it is over the limit.
func Fit(note string) string {
	if len(note) <= validation.NoteLengthLimit {
		return note
	}
	return strings.ToValidUTF8(note[:validation.NoteLengthLimit-len(ellipsis)], "") + ellipsis
}
