// Package scenario turns the arguments of `evenkeel simulate` into checked steps. It finds every
// fault that can be found without an API server.
package scenario

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"evenkeel.dev/evenkeel/internal/manifest"
)

// The annotations that the simulator reads, and removes.
const (
	// ReplicasAnnotation makes that many of a Node.
	ReplicasAnnotation = "evenkeel.dev/replicas"
	// ActionAnnotation holds an Action.
	ActionAnnotation = "evenkeel.dev/action"
)

// Stdin is the argument that stands for standard input.
const Stdin = "-"

// Action is what a step does with an object.
type Action string

// The actions.
const (
	Apply  Action = "apply"
	Delete Action = "delete"
	Drain  Action = "drain"
)

// Change is one action on one object.
type Change struct {
	manifest.Object
	Action Action
}

// Step is the content of one file.
type Step struct {
	Name    string
	Changes []Change
	// Notes says what was left out, or is likely to surprise.
	Notes []string
}

// Load reads the steps that args name: files, folders of files, and Stdin.
func Load(args []string, stdin io.Reader) ([]Step, error) {
	if i := slices.Index(args, Stdin); i >= 0 && slices.Contains(args[i+1:], Stdin) {
		return nil, errors.New("standard input (-) can be only one of the steps")
	}
	l := loader{stdin: stdin}
	for _, arg := range args {
		if err := l.load(arg); err != nil {
			return nil, err
		}
	}
	return l.steps, nil
}

type loader struct {
	stdin  io.Reader
	steps  []Step
	census census
}

func (l *loader) load(arg string) error {
	paths, err := expand(arg)
	if err != nil {
		return err
	}
	found := 0
	for _, path := range paths {
		objects, err := l.read(path)
		if err != nil {
			return err
		}
		found += len(objects)
		step, err := l.newStep(filepath.Base(path), objects)
		if err != nil {
			return err
		}
		l.steps = append(l.steps, step)
	}
	if found == 0 {
		return fmt.Errorf("%s: holds no objects", displayName(arg))
	}
	return nil
}

func (l *loader) read(path string) ([]manifest.Object, error) {
	if path == Stdin {
		return manifest.Read(displayName(path), l.stdin)
	}
	return manifest.ReadFile(path)
}

func displayName(path string) string {
	if path == Stdin {
		return "standard input"
	}
	return path
}

// expand returns the manifest files of a folder in name order, and anything else as it is.
func expand(arg string) ([]string, error) {
	if arg == Stdin || !isDir(arg) {
		return []string{arg}, nil
	}
	entries, err := os.ReadDir(arg)
	if err != nil {
		return nil, manifest.FileError(arg, err)
	}
	var paths []string
	for _, entry := range entries {
		path := filepath.Join(arg, entry.Name())
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
		if isManifest && !strings.HasPrefix(entry.Name(), ".") && !isDir(path) {
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s: the folder has no .yaml, .yml or .json file", arg)
	}
	return paths, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
