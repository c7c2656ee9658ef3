package manifest

import (
	"bytes"
	"strings"
)

// A cluster's pods come as one List of a gigabyte or more. Cut into items first, it can be parsed on
// every core and in little memory. The cutting checks no syntax: each piece is parsed afterwards.

const whiteSpace = " \t\n"

// cutList returns the items of a document's top-level "items", and the document without them. A YAML
// item keeps its dash, so it parses as a sequence of one.
func (c chunk) cutList() (shell chunk, items []chunk) {
	if c.looksLikeJSON() {
		return c.cutJSONList()
	}
	return c.cutYAMLList()
}

func (c chunk) cutYAMLList() (shell chunk, items []chunk) {
	const key = "items:\n"
	start := 0
	if !bytes.HasPrefix(c.text, []byte(key)) {
		if start = bytes.Index(c.text, []byte("\n"+key)) + 1; start == 0 {
			return c, nil
		}
	}
	start += len(key)
	end, number, dashIndent, itemStart := start, c.lineAt(start), -1, 0
	for line := range bytes.Lines(c.text[start:]) {
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		if (dashIndent < 0 || indent <= dashIndent) && !isBlank(content) {
			if !bytes.HasPrefix(content, []byte("- ")) || indent < dashIndent {
				break
			}
			dashIndent, itemStart = indent, end
			items = append(items, chunk{line: number})
		}
		end, number = end+len(line), number+1
		if len(items) > 0 {
			items[len(items)-1].text = c.text[itemStart:end]
		}
	}
	return c.without(start, end), items
}

func (c chunk) cutJSONList() (shell chunk, items []chunk) {
	start := jsonItemsStart(c.text)
	if start < 0 {
		return c, nil
	}
	at, counted, line := start, 0, c.line
	for {
		at = skipSpace(c.text, at)
		if at == len(c.text) || c.text[at] != '{' {
			return c, nil
		}
		end := at + jsonEnd(c.text[at:])
		line, counted = line+bytes.Count(c.text[counted:at], newline), at
		items = append(items, chunk{text: c.text[at:end], line: line})
		if at = skipSpace(c.text, end); at == len(c.text) || c.text[at] != ',' {
			return c.without(start, at), items
		}
		at++
	}
}

func (c chunk) without(start, end int) chunk {
	return chunk{text: append(c.text[:start:start], c.text[end:]...), line: c.line}
}

func skipSpace(text []byte, at int) int {
	for at < len(text) && strings.IndexByte(whiteSpace, text[at]) >= 0 {
		at++
	}
	return at
}

// jsonItemsStart returns the offset after the bracket of an object's "items", or -1.
func jsonItemsStart(text []byte) int {
	at := skipSpace(text, 0)
	if text[at] != '{' {
		return -1
	}
	for at++; at < len(text); {
		switch text[at] {
		case '{', '[':
			at += jsonEnd(text[at:])
		case '"':
			end := stringEnd(text, at)
			if colon := skipSpace(text, end); string(text[at:end]) == `"items"` && colon < len(text) && text[colon] == ':' {
				if bracket := skipSpace(text, colon+1); bracket < len(text) && text[bracket] == '[' {
					return bracket + 1
				}
			}
			at = end
		default:
			at++
		}
	}
	return -1
}

// valueEnd returns the offset after the value at start, which is a member of a valid object.
func valueEnd(text []byte, start int) int {
	switch text[start] {
	case '"':
		return stringEnd(text, start)
	case '{', '[':
		return start + jsonEnd(text[start:])
	}
	return start + bytes.IndexAny(text[start:], ",}"+whiteSpace)
}

// jsonEnd returns the offset after the first object or array, or the length if it never closes.
func jsonEnd(text []byte) int {
	depth := 0
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			at = stringEnd(text, at) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return at + 1
			}
		}
	}
	return len(text)
}

// stringEnd returns the offset after the string whose opening quote is at start.
func stringEnd(text []byte, start int) int {
	for at := start + 1; at < len(text); at++ {
		switch text[at] {
		case '\\':
			at++
		case '"':
			return at + 1
		}
	}
	return len(text)
}
