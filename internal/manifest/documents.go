package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

var (
	newline      = []byte("\n")
	topLevelKind = regexp.MustCompile(`(?m)^kind:`)
)

// pastingSlips are causes of syntax errors that the parser's message does not reveal.
var pastingSlips = []struct {
	pattern *regexp.Regexp
	hint    string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab"},
	{regexp.MustCompile(`\x{a0}`), "has a non-breaking space"},
	{regexp.MustCompile(`(?m)^ *\{\{|: \{\{`), "looks like a template that was not rendered"},
}

// chunk is the text between two YAML document markers, from its first line of content. It holds one
// YAML document or several JSON ones.
type chunk struct {
	text []byte
	line int
}

type document struct {
	value any
	line  int
}

// split cuts text at its document markers. Unlike apimachinery's reader, it keeps line numbers.
func split(text []byte) []chunk {
	var chunks []chunk
	start, startLine := -1, 0
	offset, number := 0, 0
	for line := range bytes.Lines(text) {
		number++
		content := line
		if isMarker(line) {
			if start >= 0 {
				chunks = append(chunks, chunk{text: text[start:offset], line: startLine})
			}
			start, content = -1, line[len("---"):]
		}
		offset += len(line)
		if start < 0 && !isBlank(content) && line[0] != '%' {
			start, startLine = offset-len(content), number
		}
	}
	if start >= 0 {
		chunks = append(chunks, chunk{text: text[start:], line: startLine})
	}
	return chunks
}

func isMarker(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return false
	}
	return len(line) == 3 || strings.IndexByte(" \t\n#", line[3]) >= 0
}

// isBlank reports whether text holds only white space and comments.
func isBlank(text []byte) bool {
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			return false
		}
	}
	return true
}

// parse returns the documents that precede the first error, and that error.
func (c chunk) parse() ([]document, error) {
	if first := bytes.TrimSpace(c.text)[0]; first != '{' && first != '[' {
		return c.parseYAML()
	}
	documents, err := c.parseJSON()
	if err != nil && len(documents) == 0 {
		// YAML's flow style starts the same way.
		if documents, yamlErr := c.parseYAML(); yamlErr == nil {
			return documents, nil
		}
	}
	return documents, err
}

func (c chunk) lineAt(offset int) int { return c.line + bytes.Count(c.text[:offset], newline) }

func (c chunk) parseJSON() ([]document, error) {
	var documents []document
	decoder := json.NewDecoder(bytes.NewReader(c.text))
	line, counted := c.line, 0
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			rest := bytes.TrimSpace(c.text[decoder.InputOffset():])
			if len(rest) == 0 || rest[0] == '#' && isBlank(rest) {
				return documents, nil
			}
			return documents, c.jsonError(int(decoder.InputOffset()))
		}
		start := int(decoder.InputOffset()) - len(raw)
		line, counted = line+bytes.Count(c.text[counted:start], newline), start
		var value any
		if err := utiljson.Unmarshal(raw, &value); err != nil {
			return documents, fmt.Errorf("line %d: %w", line, err)
		}
		documents = append(documents, document{value: value, line: line})
	}
}

// jsonError describes the fault in the JSON value that starts at offset.
func (c chunk) jsonError(offset int) error {
	err := json.Unmarshal(c.text[offset:], new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset += max(0, int(syntax.Offset)-1)
	}
	return fmt.Errorf("line %d: %w", c.lineAt(offset), err)
}

func (c chunk) parseYAML() ([]document, error) {
	// The parser would let the second object overwrite the first.
	if kinds := topLevelKind.FindAllIndex(c.text, 2); len(kinds) > 1 {
		return nil, fmt.Errorf("line %d: a second kind; separate objects with a line of ---", c.lineAt(kinds[1][0]))
	}
	data, err := yaml.YAMLToJSON(c.text)
	if err != nil {
		return nil, c.yamlError()
	}
	var value any
	if err := utiljson.Unmarshal(data, &value); err != nil || value == nil {
		return nil, err
	}
	return []document{{value: value, line: c.line}}, nil
}

// yamlError parses the chunk again at its place in the file, for the right line number.
func (c chunk) yamlError() error {
	_, err := yaml.YAMLToJSON(append(bytes.Repeat(newline, c.line-1), c.text...))
	message := strings.TrimPrefix(fmt.Sprint(err), "yaml: ")
	for _, slip := range pastingSlips {
		if match := slip.pattern.FindIndex(c.text); match != nil {
			return fmt.Errorf("%s (line %d %s)", message, c.lineAt(match[0]), slip.hint)
		}
	}
	return errors.New(message)
}
