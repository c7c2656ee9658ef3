package manifest

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Decode returns what convert makes of each object in a stream, in order and with lists flattened.
// It calls convert from several goroutines. Errors call the stream name.
func Decode[T any](name string, r io.Reader, limit int64, convert func(Raw) (T, error)) ([]T, error) {
	contents, err := decode(name, r, limit, value{}, convert)
	return contents.Objects, err
}

// decode takes the objects that state no type for items of the list implied.
func decode[T any](name string, r io.Reader, limit int64, implied value, convert func(Raw) (T, error)) (Contents[T], error) {
	text, err := readText(r, limit)
	if err != nil {
		return Contents[T]{}, FileError(name, err)
	}
	parsed, err := inParallel(split(text), section.parse)
	documents := slices.Concat(parsed...)
	if err != nil {
		return Contents[T]{}, fmt.Errorf("%s: document %d: %w", name, len(documents)+1, err)
	}
	has := func(kind string) bool {
		return slices.ContainsFunc(documents, func(v value) bool { return v.kind == kind })
	}
	contents := Contents[T]{Blank: true}
	if has("NodeList") && has("ReplicationControllerList") {
		contents.Gaps = []string{clusterInfoGap}
	}
	var objects []Raw
	for i, document := range documents {
		if string(document.json) == "null" {
			continue
		}
		contents.Blank = false
		if document.kind == "" && document.items != nil {
			document.apiVersion, document.kind = implied.apiVersion, implied.kind
		}
		if objects, err = document.appendObjects(objects, implied, Source{File: name, Document: i + 1, Line: document.line}); err != nil {
			return Contents[T]{}, err
		}
	}
	contents.Objects, err = inParallel(objects, convert)
	return contents, err
}

// appendObjects appends v, or the objects in it if it is a list or an array. v is an item of list.
func (v value) appendObjects(objects []Raw, list value, source Source) (_ []Raw, err error) {
	items := v.elements
	switch {
	case v.json[0] == '[':
		v.apiVersion, v.kind = list.apiVersion, list.kind
	case v.json[0] != '{':
		return nil, fmt.Errorf("%s: not a Kubernetes object: expected the fields apiVersion, kind and metadata", source)
	case !v.isList():
		raw := Raw{APIVersion: v.apiVersion, Kind: v.kind, JSON: v.json, Source: source}
		// The API server leaves the type out of the items of a typed list, such as a NodeList.
		if raw.Kind == "" {
			raw.APIVersion, raw.Kind = list.apiVersion, strings.TrimSuffix(list.kind, "List")
		}
		if raw.Kind == "" {
			return nil, fmt.Errorf("%s: kind is not set", source)
		}
		if raw.APIVersion == "" {
			return nil, fmt.Errorf("%s: apiVersion is not set", source)
		}
		return append(objects, raw), nil
	case v.items == nil || string(v.items.json) == "null":
	case v.items.json[0] != '[':
		return nil, fmt.Errorf("%s: items must be a list", source)
	default:
		items = v.items.elements
	}
	for i := 0; i < len(items) && err == nil; i++ {
		source.Item = i + 1
		objects, err = items[i].appendObjects(objects, v, source)
	}
	return objects, err
}

// inParallel maps inputs on all cores. If some fail, it returns the first of the errors in the inputs'
// order, with the results up to that input.
func inParallel[In, Out any](inputs []In, f func(In) (Out, error)) ([]Out, error) {
	results, errs := make([]Out, len(inputs)), make([]error, len(inputs))
	var taken atomic.Int64
	var failed atomic.Bool
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(inputs)) {
		workers.Go(func() {
			for !failed.Load() {
				i := taken.Add(1) - 1
				if i >= int64(len(inputs)) {
					return
				}
				if results[i], errs[i] = f(inputs[i]); errs[i] != nil {
					failed.Store(true)
				}
			}
		})
	}
	workers.Wait()
	if first := slices.IndexFunc(errs, func(err error) bool { return err != nil }); first >= 0 {
		return results[:first+1], errs[first]
	}
	return results, nil
}
