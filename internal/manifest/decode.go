package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"

	"k8s.io/client-go/util/workqueue"
)

// Raw is one object as valid JSON. The item of a typed list has its type here, and not in the JSON.
type Raw struct {
	APIVersion, Kind string
	JSON             []byte
	Source           Source
}

// Wrap returns err with the object's place, kind and name before it.
func (r Raw) Wrap(err error) error {
	var named struct{ Metadata struct{ Name string } }
	_ = json.Unmarshal(r.JSON, &named) // A name that cannot be read is left out.
	return r.Source.wrap(r.Kind, named.Metadata.Name, err)
}

// Decode returns what convert makes of each object in a stream, in order and with lists flattened.
// It calls convert from several goroutines. Errors call the stream name.
func Decode[T any](name string, r io.Reader, limit int64, convert func(Raw) (T, error)) ([]T, error) {
	text, err := readText(r, limit)
	if err != nil {
		return nil, FileError(name, err)
	}
	objects, err := decodeAll(pieces(name, text, true), convert)
	// An item may refer to an anchor in another, or may have been cut in the wrong place.
	if _, cut := errors.AsType[itemSyntaxError](err); cut && len(text) <= maxWholeSize {
		return decodeAll(pieces(name, text, false), convert)
	}
	return objects, err
}

type itemSyntaxError struct{ error }

// piece is a document, or an item that was cut out of one.
type piece struct {
	chunk
	source Source
	// list is the type of the list that an item came from.
	list *header
}

// header is the top level of an object. Its fields take any value, for the sake of clear errors.
type header struct {
	APIVersion, Kind, Items json.RawMessage
}

// readHeader takes valid JSON, and is false unless that is an object. A decoder would go through
// all of it twice more.
func readHeader(data []byte) (h header, ok bool) {
	at := skipSpace(data, 0)
	if at == len(data) || data[at] != '{' {
		return h, false
	}
	for at = skipSpace(data, at+1); data[at] == '"'; {
		keyEnd := stringEnd(data, at)
		start := skipSpace(data, skipSpace(data, keyEnd)+len(":"))
		end := valueEnd(data, start)
		switch stringOf(data[at:keyEnd]) {
		case "apiVersion":
			h.APIVersion = data[start:end]
		case "kind":
			h.Kind = data[start:end]
		case "items":
			h.Items = data[start:end]
		}
		if at = skipSpace(data, end); data[at] == ',' {
			at = skipSpace(data, at+1)
		}
	}
	return h, true
}

func stringOf(value json.RawMessage) (text string) {
	_ = json.Unmarshal(value, &text) // Any other value counts as unset.
	return text
}

func (h header) isList() bool {
	kind := stringOf(h.Kind)
	return kind == "List" || strings.HasSuffix(kind, "List") && h.Items != nil
}

func pieces(name string, text []byte, cutLists bool) []piece {
	var all []piece
	source := Source{File: name}
	for _, c := range split(text) {
		for _, document := range c.documents() {
			source.Document, source.Line = source.Document+1, document.line
			whole := piece{chunk: document, source: source}
			if cutLists {
				all = whole.appendCut(all)
			} else {
				all = append(all, whole)
			}
		}
	}
	return all
}

// appendCut appends the items of a list, and any other document whole.
func (p piece) appendCut(all []piece) []piece {
	shell, items := p.cutList()
	if len(items) == 0 {
		return append(all, p)
	}
	data, err := shell.toJSON()
	list, ok := readHeader(data)
	if err != nil || !ok || !list.isList() {
		return append(all, p)
	}
	// With more items than were cut out, the layout is not what it seemed.
	var rest []json.RawMessage
	if json.Unmarshal(list.Items, &rest) != nil || len(rest) > 0 {
		return append(all, p)
	}
	for i, item := range items {
		p.source.Item = i + 1
		all = append(all, piece{chunk: item, source: p.source, list: &list})
	}
	return all
}

// decodeAll returns the error of the first piece that has one.
func decodeAll[T any](all []piece, convert func(Raw) (T, error)) ([]T, error) {
	results := make([][]T, len(all))
	var mu sync.Mutex
	var failure error
	failedAt := len(all)
	workqueue.ParallelizeUntil(context.Background(), runtime.GOMAXPROCS(0), len(all), func(i int) {
		mu.Lock()
		moot := i > failedAt
		mu.Unlock()
		if moot {
			return
		}
		err := all[i].each(func(raw Raw) error {
			object, err := convert(raw)
			results[i] = append(results[i], object)
			return err
		})
		mu.Lock()
		defer mu.Unlock()
		if err != nil && i < failedAt {
			failure, failedAt = err, i
		}
	}, workqueue.WithChunkSize(16))
	if failure != nil {
		return nil, failure
	}
	objects := make([]T, 0, len(all))
	for _, some := range results {
		objects = append(objects, some...)
	}
	return objects, nil
}

func (p piece) each(visit func(Raw) error) error {
	data, err := p.toJSON()
	if err != nil {
		err = fmt.Errorf("%s: document %d: %w", p.source.File, p.source.Document, err)
		if p.list != nil {
			return itemSyntaxError{err}
		}
		return err
	}
	switch {
	case p.list != nil && !p.looksLikeJSON():
		data = data[1 : len(data)-1]
	case string(data) == "null":
		return nil
	}
	return eachObject(data, p.list, p.source, visit)
}

func eachObject(data []byte, list *header, source Source, visit func(Raw) error) error {
	data = data[skipSpace(data, 0):]
	if len(data) > 0 && data[0] == '[' {
		return eachItem(header{Items: data}, source, visit)
	}
	h, ok := readHeader(data)
	if !ok {
		return fmt.Errorf("%s: not a Kubernetes object: expected the fields apiVersion, kind and metadata", source)
	}
	if h.isList() {
		return eachItem(h, source, visit)
	}
	raw := Raw{APIVersion: stringOf(h.APIVersion), Kind: stringOf(h.Kind), JSON: data, Source: source}
	// The API server leaves the type out of the items of a typed list, such as a NodeList.
	if list != nil && raw.Kind == "" {
		raw.APIVersion, raw.Kind = stringOf(list.APIVersion), strings.TrimSuffix(stringOf(list.Kind), "List")
	}
	switch {
	case raw.Kind == "":
		return fmt.Errorf("%s: kind is not set", source)
	case raw.APIVersion == "":
		return fmt.Errorf("%s: apiVersion is not set", source)
	}
	return visit(raw)
}

func eachItem(list header, source Source, visit func(Raw) error) error {
	var items []json.RawMessage
	if list.Items != nil && json.Unmarshal(list.Items, &items) != nil {
		return fmt.Errorf("%s: items must be a list", source)
	}
	for i, item := range items {
		source.Item = i + 1
		if err := eachObject(item, &list, source, visit); err != nil {
			return err
		}
	}
	return nil
}
