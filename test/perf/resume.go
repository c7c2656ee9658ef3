package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

const (
	// resultFile is where the test binary leaves its results, in its working directory.
	resultFile = "result.json"
	// recordFile is written beside it once the job has succeeded.
	recordFile = "finished.json"
)

// record is a finished job.
type record struct {
	// Settings has the build and all else that the results depend on.
	Settings string
	Results  []result
}

// finished returns nil unless the directory has the results of a job with these settings.
func finished(dir, settings string) []result {
	var r record
	// A record that a crash has cut short does not parse, and its job runs again.
	if data, err := os.ReadFile(filepath.Join(dir, recordFile)); err != nil || json.Unmarshal(data, &r) != nil || r.Settings != settings {
		return nil
	}
	return r.Results
}

// finish records a job's results, and returns them.
func finish(dir, settings string, round int) ([]result, error) {
	r := record{Settings: settings}
	data, err := os.ReadFile(filepath.Join(dir, resultFile))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &r.Results); err != nil {
		return nil, err
	}
	for i := range r.Results {
		r.Results[i].Round = cmp.Or(r.Results[i].Round, round)
	}
	if data, err = json.Marshal(r); err != nil {
		return nil, err
	}
	return r.Results, os.WriteFile(filepath.Join(dir, recordFile), data, 0o600)
}

func digest(path string) (string, error) {
	data, err := os.ReadFile(path)
	return fmt.Sprintf("%x", sha256.Sum256(data)), err
}
