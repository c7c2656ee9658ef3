package audit

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/yaml"
)

const (
	// sonobuoyFile is the name under result-files in manifests/sonobuoy/plugin.yaml.
	sonobuoyFile = "evenkeel-audit.yaml"
	// unknown is Sonobuoy's status for a run without a verdict.
	unknown Status = "unknown"
)

// sonobuoyItem is a node of Sonobuoy's manual result format.
type sonobuoyItem struct {
	Name    string            `json:"name"`
	Status  Status            `json:"status"`
	Details map[string]string `json:"details,omitempty"`
	Items   []sonobuoyItem    `json:"items,omitempty"`
}

// WriteSonobuoy writes Sonobuoy's manual result format. The tree is flat, because Sonobuoy marks a
// branch as passed when all of its leaves are skipped.
func WriteSonobuoy(w io.Writer, r Report) error {
	root := sonobuoyItem{Name: suiteName, Status: Passed}
	if config := r.Config.String(); config != "" {
		root.Details = map[string]string{"config": config}
	}
	for _, c := range r.testCases() {
		item := sonobuoyItem{Name: c.name, Status: c.status}
		if f := c.finding; f != nil {
			item.Details = map[string]string{"severity": string(f.Severity), "object": f.Object, "message": f.Message, "fix": f.Fix}
		} else if c.reason != "" {
			item.Details = map[string]string{"reason": c.reason}
		}
		if c.status == Failed {
			root.Status = Failed
			// "sonobuoy results --mode readable" and other readers show the detail named "failure".
			item.Details["failure"] = c.finding.Message
		}
		root.Items = append(root.Items, item)
	}
	if !slices.ContainsFunc(root.Items, func(item sonobuoyItem) bool { return item.Status != Skipped }) {
		root.Status = unknown
		root.Items = append(root.Items, sonobuoyItem{Name: "any check could run", Status: unknown})
	}
	return root.write(w)
}

// WriteSonobuoyError writes the result of an audit that could not be made.
func WriteSonobuoyError(w io.Writer, cause error) error {
	item := sonobuoyItem{Name: "the audit ran", Status: Failed, Details: map[string]string{"failure": cause.Error()}}
	return sonobuoyItem{Name: suiteName, Status: Failed, Items: []sonobuoyItem{item}}.write(w)
}

func (item sonobuoyItem) write(w io.Writer) error {
	text, err := yaml.Marshal(item)
	if err != nil {
		return err
	}
	_, err = w.Write(text)
	return err
}

// SubmitToSonobuoy hands results to the worker that watches dir. The worker may read the file "done"
// as soon as it exists, so that file appears last, and whole.
func SubmitToSonobuoy(dir string, results []byte) error {
	path, err := filepath.Abs(filepath.Join(dir, sonobuoyFile))
	// Sonobuoy's worker may run as another user, and has to read the files.
	const readable = 0o644
	if err == nil {
		err = os.WriteFile(path, results, readable)
	}
	draft := filepath.Join(dir, ".done")
	if err == nil {
		err = os.WriteFile(draft, []byte(path), readable)
	}
	if err == nil {
		err = os.Rename(draft, filepath.Join(dir, "done"))
	}
	if err != nil {
		return fmt.Errorf("writing Sonobuoy's results: %w", err)
	}
	return nil
}
