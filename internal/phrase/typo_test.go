package phrase

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIsTypoOf(t *testing.T) {
	for word, slips := range map[string]int{"dEPLOY": 0, "Deplo": 1, "Deployy": 1, "Diploy": 1, "Delpoy": 1, "eDpoy": 2, "Xeplox": 2, "": 6} {
		assert.True(t, IsTypoOf(word, "Deploy", slips), word)
		assert.False(t, slips > 0 && IsTypoOf(word, "Deploy", slips-1), word)
	}
}
