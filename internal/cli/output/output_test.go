package output

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShellQuotesOnlyWhatAShellWouldActOn(t *testing.T) {
	assert.Equal(t, `--selector=a=b,c '' 'a b' '$HOME' 'it'\''s' '=ls'`, Shell("--selector=a=b,c", "", "a b", "$HOME", "it's", "=ls"))
}

func TestTableKeepsItsColumnsAcrossAShortRow(t *testing.T) {
	assert.Equal(t, "A       B\nc\nlong\\t  d\n", Table([][]string{{"A", "B"}, {"c"}, {"long\t", "d"}}))
}
