// Package manifest reads Kubernetes objects from YAML and JSON, as editors and shells save them:
// in UTF-8, or in UTF-16 or UTF-32 with a byte-order mark. Errors name the file, document and line.
//
// A dump is a cluster as `kubectl cluster-info dump` or a troubleshoot.sh support bundle saves it.
package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// MaxFileSize is the most bytes that Read takes from one input.
const MaxFileSize = 512 << 20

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

// Object is a manifest that has an apiVersion and a kind.
type Object struct {
	*unstructured.Unstructured
	Source Source
}

// Wrap returns err with the object's place, kind and name before it.
func (o Object) Wrap(err error) error { return o.Source.wrap(o.GetKind(), o.GetName(), err) }

func (s Source) wrap(kind, name string, err error) error {
	if name == "" {
		return fmt.Errorf("%s: %s: %w", s, kind, err)
	}
	return fmt.Errorf("%s: %s %q: %w", s, kind, name, err)
}

// ReadFile returns the objects in a file, with lists flattened.
func ReadFile(path string) ([]Object, error) {
	return withFile(path, func(file io.Reader) ([]Object, error) { return Read(path, file) })
}

// Read is ReadFile for a stream, which errors call name.
func Read(name string, r io.Reader) ([]Object, error) {
	return Decode(name, r, MaxFileSize, func(raw Raw) (Object, error) {
		object := Object{Unstructured: &unstructured.Unstructured{}, Source: raw.Source}
		if err := utiljson.Unmarshal(raw.JSON, &object.Object); err != nil {
			return Object{}, raw.Wrap(err)
		}
		object.SetAPIVersion(raw.APIVersion)
		object.SetKind(raw.Kind)
		return object, nil
	})
}

func withFile[T any](path string, read func(io.Reader) (T, error)) (none T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return none, FileError(path, err)
	}
	defer func() { _ = file.Close() }() // Closing a file that was only read loses nothing.
	return read(file)
}

// DisplayName returns what messages call the input at path.
func DisplayName(path string) string {
	if path == Stdin {
		return "standard input"
	}
	return path
}

// HasExtension reports whether a file in a folder is named like a manifest.
func HasExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// FileError returns err as "path: cause", without the name of the system call that failed.
func FileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
