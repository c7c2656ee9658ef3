package twins

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Journal is a file with a line of JSON for each result, so that a run that was stopped can go on.
type Journal struct {
	file    *os.File
	Results []Result
}

// OpenJournal keeps the results of the last run if resume is set, and otherwise discards them.
func OpenJournal(dir string, resume bool) (*Journal, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "results.jsonl"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	j := &Journal{file: file}
	if resume {
		err = j.read()
	} else {
		err = file.Truncate(0)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", file.Name(), err), file.Close())
	}
	return j, nil
}

// read drops a last line that was cut short.
func (j *Journal) read() error {
	for decoder := json.NewDecoder(j.file); ; {
		var result Result
		complete := decoder.InputOffset()
		switch err := decoder.Decode(&result); {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return j.file.Truncate(complete)
		case err != nil:
			return err
		}
		j.Results = append(j.Results, result)
	}
}

// Add writes a result down.
func (j *Journal) Add(r Result) error {
	j.Results = append(j.Results, r)
	return json.NewEncoder(j.file).Encode(r)
}

// Has reports whether there is a result for the life's seed.
func (j *Journal) Has(life Life) bool {
	return slices.ContainsFunc(j.Results, func(r Result) bool { return r.Life.Seed == life.Seed })
}

// Close closes the file.
func (j *Journal) Close() error { return j.file.Close() }
