// Package manifest reads Kubernetes objects from YAML and JSON, as editors and shells save them.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// MaxFileSize is the most bytes that one input may have.
const MaxFileSize = 512 << 20

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB", MaxFileSize>>20)

// Source says where an object was read.
type Source struct {
	File string
	// Document counts a file's documents from 1, empty ones aside. It starts at Line.
	Document, Line int
	// Item counts a list's items from 1. It is 0 outside a list.
	Item int
}

func (s Source) String() string {
	text := fmt.Sprintf("%s: document %d (line %d)", s.File, s.Document, s.Line)
	if s.Item > 0 {
		text += fmt.Sprintf(", item %d", s.Item)
	}
	return text
}

// Object is a manifest that has an apiVersion and a kind.
type Object struct {
	*unstructured.Unstructured
	Source Source
}

// Wrap returns err with the object's place, kind and name before it.
func (o Object) Wrap(err error) error {
	if o.GetName() == "" {
		return fmt.Errorf("%s: %s: %w", o.Source, o.GetKind(), err)
	}
	return fmt.Errorf("%s: %s %q: %w", o.Source, o.GetKind(), o.GetName(), err)
}

// ReadFile returns the objects in a file, with lists flattened.
func ReadFile(path string) ([]Object, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, FileError(path, err)
	}
	defer func() { _ = file.Close() }() // It was only read.
	return Read(path, file)
}

// Read is ReadFile for a stream, which errors call name.
func Read(name string, r io.Reader) ([]Object, error) {
	text, err := readText(r)
	if err != nil {
		return nil, FileError(name, err)
	}
	var objects []Object
	source := Source{File: name}
	for _, chunk := range split(text) {
		documents, err := chunk.parse()
		for _, document := range documents {
			source.Document, source.Line = source.Document+1, document.line
			var err error
			if objects, err = appendObjects(objects, document.value, source); err != nil {
				return nil, err
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: document %d: %w", name, source.Document+1, err)
		}
	}
	return objects, nil
}

// FileError returns err as "path: cause", without the name of the system call that failed.
func FileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}

func appendObjects(objects []Object, value any, source Source) ([]Object, error) {
	if items, ok := value.([]any); ok {
		return appendItems(objects, items, &unstructured.Unstructured{}, source)
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("%s: not a Kubernetes object: expected the fields apiVersion, kind and metadata", source)
	}
	object := &unstructured.Unstructured{Object: fields}
	if items, has := fields["items"]; strings.HasSuffix(object.GetKind(), "List") && (has || object.GetKind() == "List") {
		list, ok := items.([]any)
		if !ok && items != nil {
			return nil, fmt.Errorf("%s: items must be a list", source)
		}
		return appendItems(objects, list, object, source)
	}
	for _, field := range []string{"kind", "apiVersion"} {
		if text, _ := fields[field].(string); text == "" {
			return nil, fmt.Errorf("%s: %s is not set", source, field)
		}
	}
	return append(objects, Object{Unstructured: object, Source: source}), nil
}

func appendItems(objects []Object, items []any, list *unstructured.Unstructured, source Source) ([]Object, error) {
	for i, item := range items {
		// The API server leaves the type out of the items of a typed list, such as a NodeList.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil {
			fields["kind"], fields["apiVersion"] = strings.TrimSuffix(list.GetKind(), "List"), list.GetAPIVersion()
		}
		source.Item = i + 1
		var err error
		if objects, err = appendObjects(objects, item, source); err != nil {
			return nil, err
		}
	}
	return objects, nil
}
