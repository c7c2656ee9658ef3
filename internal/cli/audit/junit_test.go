package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"evenkeel.dev/evenkeel/internal/cli/input"
)

func TestJUnitSaysWhoseRules(t *testing.T) {
	report := Report{Config: input.Origin{Source: input.FromFile, Summary: "the file <a>", Warnings: []string{"Left out."}}}
	assert.Contains(t, string(written(t, WriteJUnit, report)), "<system-out>Config: the file &lt;a&gt;.&#xA;  Left out.")
}
