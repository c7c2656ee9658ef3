package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// maxNesting bounds how deep lists may lie within lists, and so the recursion that reads them.
const maxNesting = 1000

// value is a JSON value, with the fields that tell an object from a list of objects.
type value struct {
	json             []byte
	apiVersion, kind string
	// items is the "items" field of an object, and elements is the content of an array.
	items    *value
	elements []value
	// line is where a document starts. It is not set for the values within one.
	line int
}

func (v value) isList() bool {
	return v.kind == "List" || strings.HasSuffix(v.kind, "List") && v.items != nil
}

// parseJSON returns the JSON values that follow each other in the section, up to the first bad one.
func (s section) parseJSON() (documents []value, err error) {
	// isBlank would otherwise pass over the blank lines at the end once for each value.
	s.text = bytes.TrimRight(s.text, " \t\n")
	decoder := json.NewDecoder(bytes.NewReader(s.text))
	decoder.UseNumber()
	for rest := s; !isBlank(rest.text); {
		rest = rest.from(len(rest.text) - len(bytes.TrimLeft(rest.text, " \t\n")))
		document, err := readValue(decoder, s.text, 0)
		if err != nil {
			// A decoder that has read tokens loses count of the offset, so Unmarshal locates the error.
			if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(rest.text, &struct{}{})); ok {
				err, rest = syntax, rest.from(max(0, int(syntax.Offset)-1))
			}
			return documents, fmt.Errorf("line %d: %w", rest.line, err)
		}
		document.line = rest.line
		documents, rest = append(documents, document), rest.from(len(document.json))
	}
	return documents, nil
}

// readValue reads the next value from a decoder of text. It goes field by field and item by item,
// because the decoder would otherwise copy a List of a gigabyte.
func readValue(decoder *json.Decoder, text []byte, depth int) (v value, err error) {
	if depth > maxNesting {
		return v, fmt.Errorf("lists are nested more than %d deep", maxNesting)
	}
	start := decoder.InputOffset()
	token, err := decoder.Token()
	if opening, ok := token.(json.Delim); ok {
		for err == nil && decoder.More() {
			if opening == '{' {
				err = v.readField(decoder, text, depth)
				continue
			}
			var element value
			element, err = readValue(decoder, text, depth+1)
			v.elements = append(v.elements, element)
		}
		if err == nil {
			_, err = decoder.Token() // the closing bracket
		}
	}
	v.json = bytes.TrimLeft(text[start:decoder.InputOffset()], ",: \t\n")
	return v, err
}

func (v *value) readField(decoder *json.Decoder, text []byte, depth int) error {
	key, err := decoder.Token()
	if err != nil {
		return err
	}
	switch key {
	case "items":
		items, err := readValue(decoder, text, depth+1)
		v.items = &items
		return err
	case "apiVersion":
		err = decoder.Decode(&v.apiVersion)
	case "kind":
		err = decoder.Decode(&v.kind)
	default:
		err = decoder.Decode(&struct{}{})
	}
	// A value of another type has been passed over, and leaves the field unset.
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil
	}
	return err
}
