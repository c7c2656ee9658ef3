// Package scenario turns the STEP arguments of a command into checked steps. It finds every fault that can be
// found without an API server.
//
// Its terms:
//   - A step is one input file. The cluster runs until it is quiet after each.
//   - An exported object was read out of a real cluster, as its UID or its owner shows. A step's exported
//     objects form its snapshot, which is stored as it is. All other objects are manifests, and are
//     applied.
//   - A directive is an evenkeel.dev annotation that tells the simulator what to do with a manifest.
//   - Surroundings are the objects that pods must find in place: nodes, classes, volumes and the like.
package scenario

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// Stdin is the argument that stands for standard input.
const Stdin = manifest.Stdin

// ClusterStep is the name of the step that loads a live cluster.
const ClusterStep = "cluster"

// Action is what the simulator does with an object. Each value of ActionAnnotation comes down to one of these.
type Action string

// The actions.
const (
	Apply  Action = "apply"
	Delete Action = "delete"
	Drain  Action = "drain"
	// Patch merges the object into the stored one. A node's taints are added to its own.
	Patch Action = "patch"
	// Untaint is Patch, but removes the taints.
	Untaint Action = "untaint"
)

// Change is one action on one object.
type Change struct {
	manifest.Object
	Action Action
}

// Step is the content of one file.
type Step struct {
	Name string
	// Snapshot, if set, holds objects that are to be stored as they are, before the changes.
	Snapshot *snapshot.Cluster
	// Usage is what the snapshot's metrics say.
	Usage Usage
	// Replaced says that the snapshot's movable pods were taken off their nodes.
	Replaced bool
	Changes  []Change
	// Notes says what was left out, or is likely to surprise.
	Notes []string
}

// Options are the settings for reading a scenario. The zero value has the defaults.
type Options struct {
	// Namespace is for the manifests that name none. Unset, it is "default".
	Namespace string
	// Replace takes the movable pods of every snapshot off their nodes.
	Replace bool
	// ReadCluster, if set, gives the first step. It is called once the files have been parsed.
	ReadCluster func(...snapshot.Kind) (*snapshot.Cluster, error)
}

// Load reads the steps that args name: files, folders of files, and Stdin.
func Load(args []string, stdin io.Reader) ([]Step, error) { return Options{}.Load(args, stdin) }

// Load is the function Load with these options.
func (o Options) Load(args []string, stdin io.Reader) ([]Step, error) {
	if i := slices.Index(args, Stdin); i >= 0 && slices.Contains(args[i+1:], Stdin) {
		return nil, errors.New("standard input (-) can be only one of the steps")
	}
	var files []*file
	for _, arg := range args {
		more, err := readArgument(arg, stdin)
		if err != nil {
			return nil, err
		}
		files = append(files, more...)
	}
	joinParts(files)

	l := loader{Options: o, inventory: newInventory()}
	var steps []Step
	if o.ReadCluster != nil {
		step, err := l.clusterStep()
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	for _, f := range files {
		step, err := l.newStep(f)
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	if o.Replace && !slices.ContainsFunc(steps, func(s Step) bool { return s.Snapshot != nil }) {
		return nil, errors.New("--replace needs running pods: give --from-cluster, or the output of kubectl get -o yaml as a step")
	}
	return steps, nil
}

type loader struct {
	Options
	inventory *inventory
	// expanded is the size of what replicas and selectors have made of the manifests.
	expanded int64
	// generated counts the objects that were named from their generateName.
	generated int
}

func readArgument(arg string, stdin io.Reader) ([]*file, error) {
	paths, err := expand(arg)
	if err != nil {
		return nil, err
	}
	var files []*file
	empty := true
	for _, path := range paths {
		f, err := readFile(path, stdin)
		if err != nil {
			return nil, err
		}
		files, empty = append(files, f), empty && len(f.items)+len(f.skipped) == 0
	}
	if empty {
		return nil, fmt.Errorf("%s: holds no objects", manifest.DisplayName(arg))
	}
	return files, nil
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
		if manifest.HasExtension(path) && !strings.HasPrefix(entry.Name(), ".") && !isDir(path) {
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
