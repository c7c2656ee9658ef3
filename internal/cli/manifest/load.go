package manifest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Contents is what one file or one dump holds.
type Contents[T any] struct {
	Objects []T
	// Blank is true if there was no document at all, not even an empty List.
	Blank bool
	// Gaps says what a dump lacks.
	Gaps []string
}

// Load returns what convert makes of each object at path: a file, Stdin, or a folder for which IsDump is true.
// The limit is for each file. It calls convert from several goroutines.
func Load[T any](path string, stdin io.Reader, limit int64, convert func(Raw) (T, error)) (Contents[T], error) {
	if path == Stdin {
		return decode(DisplayName(path), stdin, limit, value{}, convert)
	}
	d, err := findDump(path)
	if err != nil {
		return Contents[T]{}, err
	}
	if d == nil {
		d = &dump{files: []dumpFile{{path: path}}}
	}
	all := Contents[T]{Blank: true, Gaps: d.gaps}
	for _, file := range d.files {
		one, err := withFile(file.path, func(r io.Reader) (Contents[T], error) { return decode(file.path, r, limit, file.implied, convert) })
		if err != nil {
			return Contents[T]{}, err
		}
		all.Objects = append(all.Objects, one.Objects...)
		all.Blank, all.Gaps = all.Blank && one.Blank, append(all.Gaps, one.Gaps...)
	}
	return all, nil
}

// BlankError describes an argument whose contents are all Blank. That is what a failed command leaves in a pipe or
// a file, so it must not pass in silence.
func BlankError(path string) error { return fmt.Errorf("%s: holds no objects", DisplayName(path)) }

// IsFolder reports whether path names a folder.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return path != Stdin && err == nil && info.IsDir()
}

// ReadFolder returns the paths of a folder's manifests and of its subfolders, in name order and without hidden ones.
func ReadFolder(dir string) (files, folders []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, FileError(dir, err)
	}
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir(), HasExtension(path) && IsFolder(path):
			folders = append(folders, path)
		case HasExtension(path):
			files = append(files, path)
		}
	}
	return files, folders, nil
}
