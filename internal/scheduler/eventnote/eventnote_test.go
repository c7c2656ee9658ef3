package eventnote

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFit(t *testing.T) {
	longest := strings.Repeat("é", 512)
	assert.Equal(t, longest, Fit(longest))
	assert.Equal(t, strings.Repeat("é", 510)+"...", Fit(longest+"!"))
}
