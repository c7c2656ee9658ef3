package phrase

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyOneIsSingular(t *testing.T) {
	assert.Equal(t, []string{"0 pods", "1 pod", "2 pods"}, []string{Count(0, "pod"), Count(1, "pod"), Count(2, "pod")})
}

func TestListCountsWhatIsBeyondTheLimit(t *testing.T) {
	assert.Empty(t, List(nil, 2))
	assert.Equal(t, "a, b", List([]string{"a", "b"}, 2))
	assert.Equal(t, "a, b and 1 more", List([]string{"a", "b", "c"}, 2))
}
