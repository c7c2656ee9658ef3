package manifest

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
)

// The YAML library reads about 10 MB a second, and 150,000 pods are some 700 MB. So the plain block
// style that kubectl writes is turned into JSON here, line by line. Any value that is not plain goes
// to the library on its own, and any layout that is not plain sends the whole text there. The library
// thus decides every doubtful case and words every error; FuzzTranscribe holds the two together.

const maxDepth, maxUnsortedKeys = 100, 256

type transcriber struct {
	// line is the current line, from its first character that is not yet written, in column indent.
	// At the end of the text indent is -1.
	line   []byte
	indent int
	rest   []byte
	out    []byte
	// keys holds the keys of the open mappings.
	keys  [][]byte
	depth int
}

// transcribe returns false for a text that it leaves to the library.
func transcribe(text []byte) ([]byte, bool) {
	t := transcriber{rest: text, out: make([]byte, 0, len(text))}
	ok := t.advance() && t.indent >= 0 && t.collection() && t.indent < 0
	return t.out, ok
}

// advance moves to the next line that has content.
func (t *transcriber) advance() bool {
	for len(t.rest) > 0 {
		var line []byte
		line, t.rest, _ = bytes.Cut(t.rest, newline)
		t.line = bytes.TrimLeft(line, " ")
		t.indent = len(line) - len(t.line)
		switch {
		case len(t.line) == 0:
		case t.line[0] != '#':
			return true
		case !isPrintable(t.line):
			return false
		}
	}
	t.line, t.indent = nil, -1
	return true
}

func (t *transcriber) atDash() bool { return bytes.HasPrefix(t.line, []byte("- ")) }

func (t *transcriber) collection() bool {
	t.depth++
	defer func() { t.depth-- }()
	if t.depth > maxDepth {
		return false
	}
	indent := t.indent
	if t.atDash() {
		return t.sequence(indent) && t.indent <= indent
	}
	return t.mapping(indent) && t.indent < indent
}

func (t *transcriber) sequence(indent int) bool {
	for separator := byte('['); t.indent == indent && t.atDash(); separator = ',' {
		t.out = append(t.out, separator)
		item := bytes.TrimLeft(t.line[1:], " ")
		t.line, t.indent = item, indent+len(t.line)-len(item)
		if _, _, isEntry := cutKey(item); isEntry || t.atDash() {
			if !t.collection() {
				return false
			}
		} else if len(item) == 0 || !t.value(item, indent, "- ", "[") {
			return false
		}
	}
	t.out = append(t.out, ']')
	return true
}

func (t *transcriber) mapping(indent int) bool {
	first, sorted := len(t.keys), true
	for separator := byte('{'); t.indent == indent; separator = ',' {
		key, value, ok := cutKey(t.line)
		earlier := t.keys[first:]
		sorted = sorted && (len(earlier) == 0 || bytes.Compare(earlier[len(earlier)-1], key) < 0)
		isKey := func(other []byte) bool { return bytes.Equal(other, key) }
		if !ok || !sorted && (len(earlier) > maxUnsortedKeys || slices.ContainsFunc(earlier, isKey)) {
			return false
		}
		t.keys = append(t.keys, key)
		t.out = append(appendString(append(t.out, separator), key), ':')
		if !t.entry(value, indent) {
			return false
		}
	}
	t.keys, t.out = t.keys[:first], append(t.out, '}')
	return true
}

func (t *transcriber) entry(value []byte, indent int) bool {
	switch {
	case len(value) > 0:
		return t.value(value, indent, "k: ", `{"k":`)
	case !t.advance():
		return false
	case t.indent > indent, t.indent == indent && t.atDash():
		return t.collection()
	}
	t.out = append(t.out, "null"...)
	return true
}

// value writes what starts with first and runs on over the lines deeper than indent. The library
// gets it behind yamlPrefix, and gives it back behind jsonPrefix.
func (t *transcriber) value(first []byte, indent int, yamlPrefix, jsonPrefix string) bool {
	length := 0
	for line := range bytes.Lines(t.rest) {
		content := bytes.TrimLeft(line, " ")
		if len(line)-len(content) <= indent && len(content) > 0 && content[0] != '\n' {
			break
		}
		length += len(line)
	}
	more := t.rest[:length]
	if length == 0 && t.plainValue(first) {
		return t.advance()
	}
	// An anchor or a tag bears on other values, and a block's last line end on its own.
	if bytes.IndexByte([]byte("&*!#"), first[0]) >= 0 || len(t.rest) == 0 && bytes.IndexByte([]byte("|>"), first[0]) >= 0 ||
		length > maxWholeSize || !breaksOnlyAtNewlines(first) || !breaksOnlyAtNewlines(more) {
		return false
	}
	data, err := yamlToJSON(slices.Concat(bytes.Repeat([]byte(" "), indent), []byte(yamlPrefix), first, newline, more))
	if err != nil {
		return false
	}
	t.out, t.rest = append(t.out, data[len(jsonPrefix):len(data)-1]...), t.rest[length:]
	return t.advance()
}

func (t *transcriber) plainValue(text []byte) bool {
	switch string(text) {
	case "{}", "[]", "true", "false", "null", "0":
		t.out = append(t.out, text...)
		return true
	}
	if len(text) < 18 && text[0] != '0' && len(bytes.TrimLeft(text, "0123456789")) == 0 {
		t.out = append(t.out, text...)
		return true
	}
	content, ok := plainString(text)
	if ok {
		t.out = appendString(t.out, content)
	}
	return ok
}

// cutKey splits "key: value" and "key:", if the key is a plain string.
func cutKey(line []byte) (key, value []byte, ok bool) {
	if key, value, ok = bytes.Cut(line, []byte(": ")); !ok {
		key, ok = bytes.CutSuffix(line, []byte(":"))
	}
	// YAML limits a key to 1,024 characters.
	if !ok || len(key) == 0 || len(key) > 1000 {
		return nil, nil, false
	}
	key, ok = plainString(key)
	return key, bytes.TrimLeft(value, " "), ok
}

// plainString returns the content of a scalar that is certainly a string, and needs no unescaping.
func plainString(text []byte) ([]byte, bool) {
	first, last := text[0], text[len(text)-1]
	switch {
	case !isPrintable(text):
		return nil, false
	case first == '"' && last == '"' && len(text) > 1:
		content := text[1 : len(text)-1]
		return content, !bytes.ContainsAny(content, `"\`)
	case last == ' ', last == ':', bytes.Contains(text, []byte(": ")), bytes.Contains(text, []byte(" #")):
		return nil, false
	case isDigit(first):
		_, err := strconv.ParseFloat(string(text), 64)
		hasBase := first == '0' && len(text) > 1 && bytes.IndexByte([]byte("bBoOxX"), text[1]) >= 0
		return text, errors.Is(err, strconv.ErrSyntax) && !hasBase && !bytes.ContainsRune(text, '_')
	case isLetter(first):
		return text, len(text) > len("false") || !slices.Contains(keywords, string(bytes.ToLower(text)))
	}
	// Managed fields have the key ".".
	return text, first == '/' || string(text) == "."
}

var keywords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}

func isPrintable(text []byte) bool {
	for _, b := range text {
		if b < ' ' || b > '~' {
			return false
		}
	}
	return true
}

// breaksOnlyAtNewlines is false if YAML would see more lines than the transcriber does.
func breaksOnlyAtNewlines(text []byte) bool {
	return isPrintable(text) || !bytes.ContainsAny(text, "\r\u0085\u2028\u2029")
}

// appendString quotes printable ASCII.
func appendString(out, text []byte) []byte {
	out = append(out, '"')
	for _, b := range text {
		if b == '"' || b == '\\' {
			out = append(out, '\\')
		}
		out = append(out, b)
	}
	return append(out, '"')
}
