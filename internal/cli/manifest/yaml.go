package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"sigs.k8s.io/yaml"
)

// The YAML parser takes some fifty times as much memory as the text that it is given. So it gets a
// List of more than largeListSize item by item, and never more than maxYAMLSize at once.
const largeListSize, maxYAMLSize = 1 << 20, 64 << 20

var (
	marker       = regexp.MustCompile(`^(---|\.\.\.)([\s#]|$)`)
	anchor       = regexp.MustCompile(`[\s\[{,:]&[\w-]`)
	topLevelKind = regexp.MustCompile(`\nkind:`)
	bracketed    = regexp.MustCompile(`^\s*[\[{]`)
	quotedKey    = regexp.MustCompile(`^[\s\[{]*"`)
)

// pastingSlips are causes of syntax errors that the parser's message does not reveal.
var pastingSlips = []struct{ pattern, hint string }{
	{"(?m)^```", "is a Markdown fence"},
	{`(?m)^ *\t`, "is indented with a tab"},
	{`\x{a0}`, "has a non-breaking space"},
	{`(?m)^ *\{\{|: \{\{`, "looks like a template that was not rendered"},
}

// section is a part of a file, with the number of its first line.
type section struct {
	text []byte
	line int
}

func (s section) from(offset int) section {
	return section{s.text[offset:], s.line + bytes.Count(s.text[:offset], newline)}
}

// split cuts text at YAML's document markers, and drops the comments and directives that follow one.
// Apimachinery's reader would lose the line numbers, and refuse content on a marker's line.
func split(text []byte) (sections []section) {
	start, end, number := -1, 0, 0
	for line := range bytes.Lines(text) {
		end, number = end+len(line), number+1
		if (line[0] == '-' || line[0] == '.') && marker.Match(line) {
			start, line = -1, line[len("---"):]
		}
		if start < 0 && !isBlank(line) && line[0] != '%' {
			start, sections = end-len(line), append(sections, section{line: number})
		}
		if start >= 0 {
			sections[len(sections)-1].text = text[start:end]
		}
	}
	return sections
}

// isBlank reports whether text holds only white space and comments.
func isBlank(text []byte) bool {
	for text = bytes.TrimSpace(text); len(text) > 0 && text[0] == '#'; text = bytes.TrimSpace(text) {
		_, text, _ = bytes.Cut(text, newline)
	}
	return len(text) == 0
}

// parse returns the documents between two markers: one in YAML, or any number in JSON. With an error
// it returns those before the bad one.
func (s section) parse() (documents []value, jsonErr error) {
	if bracketed.Match(s.text) {
		if documents, jsonErr = s.parseJSON(); len(documents) > 0 {
			return documents, jsonErr
		}
		// YAML's flow style starts with a bracket too.
	}
	document, err := s.parseList()
	switch {
	case err == nil:
		document.line = s.line
		return []value{document}, nil
	case jsonErr != nil && quotedKey.Match(s.text):
		return nil, jsonErr
	}
	return nil, err
}

// parseList parses a YAML document, and does so item by item if it is a large List.
func (s section) parseList() (value, error) {
	// An item may refer to an anchor in another.
	if len(s.text) <= largeListSize || len(s.text) <= maxYAMLSize && hasAnchor(s.text) {
		return s.parseYAML()
	}
	rest, items := s.cutItems()
	list, err := rest.parseYAML()
	if err != nil || !list.isList() || list.items == nil || string(list.items.json) != "null" {
		return s.parseYAML()
	}
	// Each item has kept its dash, and so is an array of one.
	arrays, err := inParallel(items, section.parseYAML)
	list.items = &value{json: []byte("[]")}
	for _, array := range arrays {
		list.items.elements = append(list.items.elements, array.elements...)
	}
	return list, err
}

// cutItems takes the block sequence under a top-level "items:" out of a document, going by indentation.
func (s section) cutItems() (rest section, items []section) {
	rest.line = s.line
	inItems, dashIndent, start, end, number := false, -1, 0, 0, s.line-1
	for line := range bytes.Lines(s.text) {
		end, number = end+len(line), number+1
		content := bytes.TrimLeft(line, " ")
		if indent := len(line) - len(content); inItems && (dashIndent < 0 || indent <= dashIndent) && !isBlank(content) {
			if inItems = bytes.HasPrefix(content, []byte("- ")) && indent >= dashIndent; inItems {
				dashIndent, start, items = indent, end-len(line), append(items, section{line: number})
			}
		}
		if inItems && len(items) > 0 {
			items[len(items)-1].text = s.text[start:end]
		} else {
			rest.text, inItems = append(rest.text, line...), inItems || len(items) == 0 && string(line) == "items:\n"
		}
	}
	return rest, items
}

func (s section) parseYAML() (value, error) {
	if len(s.text) > maxYAMLSize {
		return value{}, fmt.Errorf("more than %d MiB of YAML in one piece; only a List laid out as kubectl writes it may be larger", maxYAMLSize>>20)
	}
	// The parser would let the second object overwrite the first.
	if kinds := topLevelKind.FindAllIndex(slices.Concat(newline, s.text), 2); len(kinds) > 1 {
		return value{}, fmt.Errorf("line %d: a second kind; separate objects with a line of ---", s.from(kinds[1][0]).line)
	}
	data, err := yamlToJSON(s.text)
	if err != nil {
		return value{}, s.yamlError()
	}
	values, err := section{data, s.line}.parseJSON()
	if err != nil {
		return value{}, err
	}
	return values[0], nil
}

// yamlError parses the section again at its place in the file, so that the parser names the right line.
func (s section) yamlError() error {
	_, err := yamlToJSON(append(bytes.Repeat(newline, s.line-1), s.text...))
	message := strings.TrimPrefix(fmt.Sprint(err), "yaml: ")
	for _, slip := range pastingSlips {
		if match := regexp.MustCompile(slip.pattern).FindIndex(s.text); match != nil {
			return fmt.Errorf("%s (line %d %s)", message, s.from(match[0]).line, slip.hint)
		}
	}
	return errors.New(message)
}

func hasAnchor(text []byte) bool {
	return bytes.ContainsRune(text, '&') && bytes.ContainsRune(text, '*') && anchor.Match(text)
}

// yamlToJSON adds two checks to YAMLToJSON, which limits the number of aliases but not their size, and
// silently drops whatever follows a document in flow style.
func yamlToJSON(text []byte) ([]byte, error) {
	if flow := bracketed.Match(text); flow || hasAnchor(text) {
		var document any
		decoder := yamlv2.NewDecoder(bytes.NewReader(text))
		switch err := decoder.Decode(&document); {
		case err != nil:
			return nil, err
		case textSize(document) > min(maxYAMLSize, 1<<20+100*len(text)):
			return nil, errors.New("its aliases expand to more than 100 times its size")
		case flow && !errors.Is(decoder.Decode(&document), io.EOF):
			return nil, errors.New("more follows its closing bracket; separate objects with a line of ---")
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
