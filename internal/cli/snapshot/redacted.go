package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/manifest"
)

// redacted is what a support bundle has in the place of an address or a secret. standIn is valid as an address, a
// name and a label's value, so an object that has it instead passes validation.
const redacted, standIn = "***HIDDEN***", "192.0.2.1"

// withoutRedactions returns the object's JSON with standIn for each redaction.
func withoutRedactions(raw manifest.Raw) ([]byte, error) {
	if !bytes.Contains(raw.JSON, []byte(redacted)) {
		return raw.JSON, nil
	}
	var named struct{ Metadata struct{ Name string } }
	if raw.Kind == "Node" && json.Unmarshal(raw.JSON, &named) == nil && strings.Contains(named.Metadata.Name, redacted) {
		return nil, errors.New("its name is redacted, so the nodes cannot be told apart; collect the bundle with --redact=false")
	}
	return bytes.ReplaceAll(raw.JSON, []byte(redacted), []byte(standIn)), nil
}
