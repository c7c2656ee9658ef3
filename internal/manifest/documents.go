package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"sigs.k8s.io/yaml"
)

// maxWholeSize is the most YAML that goes to the general parser at once, which takes some fifty
// times as much memory. It also bounds what aliases expand to.
const maxWholeSize = 64 << 20

var errTooLargeWhole = fmt.Errorf("more than %d MiB of YAML in one piece; only a List laid out as kubectl writes it may be larger", maxWholeSize>>20)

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
	// follows is set after a JSON value, where YAML cannot come.
	follows bool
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

func (c chunk) lineAt(offset int) int { return c.line + bytes.Count(c.text[:offset], newline) }

// looksLikeJSON is also true of YAML's flow style.
func (c chunk) looksLikeJSON() bool {
	text := bytes.TrimLeft(c.text, whiteSpace)
	return len(text) > 0 && (text[0] == '{' || text[0] == '[')
}

// documents cuts a stream of JSON values apart. Any other chunk is one document.
func (c chunk) documents() []chunk {
	var documents []chunk
	for c.looksLikeJSON() {
		end := jsonEnd(c.text)
		rest := chunk{text: bytes.TrimLeft(c.text[end:], whiteSpace), follows: true}
		if isBlank(rest.text) {
			// Cut short, a comment after YAML's flow style would take a closing brace with it.
			if len(rest.text) > 0 && json.Valid(c.text[:end]) {
				c.text = c.text[:end]
			}
			break
		}
		if !rest.looksLikeJSON() {
			break
		}
		rest.line = c.lineAt(len(c.text) - len(rest.text))
		documents, c = append(documents, chunk{text: c.text[:end], line: c.line, follows: c.follows}), rest
	}
	return append(documents, c)
}

// toJSON returns a document as valid JSON.
func (c chunk) toJSON() ([]byte, error) {
	if !c.looksLikeJSON() {
		if data, ok := transcribe(c.text); ok {
			return data, nil
		}
		return c.parseYAML()
	}
	if json.Valid(c.text) {
		return c.text, nil
	}
	if !c.follows {
		if data, err := c.parseYAML(); err == nil {
			return data, nil
		}
	}
	return nil, c.jsonError()
}

func (c chunk) jsonError() error {
	err, offset := json.Unmarshal(c.text, new(json.RawMessage)), 0
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = max(0, int(syntax.Offset)-1)
	}
	return fmt.Errorf("line %d: %w", c.lineAt(offset), err)
}

func (c chunk) parseYAML() ([]byte, error) {
	if len(c.text) > maxWholeSize {
		return nil, errTooLargeWhole
	}
	// The parser would let the second object overwrite the first.
	if kinds := topLevelKind.FindAllIndex(c.text, 2); len(kinds) > 1 {
		return nil, fmt.Errorf("line %d: a second kind; separate objects with a line of ---", c.lineAt(kinds[1][0]))
	}
	data, err := yamlToJSON(c.text)
	if err != nil {
		return nil, c.yamlError()
	}
	return data, nil
}

// yamlError parses the chunk again at its place in the file, for the right line number.
func (c chunk) yamlError() error {
	_, err := yamlToJSON(append(bytes.Repeat(newline, c.line-1), c.text...))
	message := strings.TrimPrefix(fmt.Sprint(err), "yaml: ")
	for _, slip := range pastingSlips {
		if match := slip.pattern.FindIndex(c.text); match != nil {
			return fmt.Errorf("%s (line %d %s)", message, c.lineAt(match[0]), slip.hint)
		}
	}
	return errors.New(message)
}

// yamlToJSON guards against many aliases of one long text. The parser limits only their number.
func yamlToJSON(text []byte) ([]byte, error) {
	if bytes.ContainsRune(text, '&') && bytes.ContainsRune(text, '*') {
		var value any
		if err := yamlv2.Unmarshal(text, &value); err != nil {
			return nil, err
		}
		if textSize(value) > min(maxWholeSize, 1<<20+100*len(text)) {
			return nil, errors.New("its aliases expand to more than 100 times its size")
		}
	}
	return yaml.YAMLToJSON(text)
}

func textSize(value any) (size int) {
	switch value := value.(type) {
	case string:
		return len(value)
	case []any:
		for _, item := range value {
			size += textSize(item)
		}
	case map[any]any:
		for key, item := range value {
			size += textSize(key) + textSize(item)
		}
	}
	return size
}
