package twins

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJournalResumesAfterACutLine(t *testing.T) {
	dir := t.TempDir()
	open := func(resume bool) *Journal {
		journal, err := OpenJournal(dir, resume)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, journal.Close()) })
		return journal
	}
	first, second := Result{Life: Generate(1)}, Result{Life: Generate(2)}
	stopped := open(false)
	require.NoError(t, stopped.Add(first))
	_, err := stopped.file.WriteString(`{"life": {"seed": 2, "no`)
	require.NoError(t, err)

	resumed := open(true)
	assert.True(t, resumed.Has(first.Life))
	assert.False(t, resumed.Has(second.Life))
	require.NoError(t, resumed.Add(second))
	assert.Equal(t, []Result{first, second}, open(true).Results)

	open(false)
	assert.Empty(t, open(true).Results, "a new run discards the last")
}
