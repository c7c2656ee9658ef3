// Package scenario turns the STEP arguments of a command into checked steps. It finds every fault that can be
// found without an API server.
//
// Its terms:
//   - A step is one input file, or one dump. The cluster runs until it is quiet after each.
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
	"slices"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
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

// Step is the content of one file or dump.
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
	// Minimums come from the step's autoscalers. drill and capacity heed them, and simulate does not.
	Minimums []Minimum
}

// Options are the settings for reading a scenario. The zero value has the defaults.
type Options struct {
	// Namespace is for the manifests that name none. Unset, it is "default".
	Namespace string
	// Replace takes the movable pods of every snapshot off their nodes.
	Replace bool
	// AllowEmpty accepts steps that have no node, pod or workload.
	AllowEmpty bool
	// ReadCluster, if set, gives the first step. It is called once the files have been parsed.
	ReadCluster func(...snapshot.Kind) (*snapshot.Cluster, error)
}

// Load reads the steps that args name: files, folders of files, dumps, and Stdin.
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
	found := o.AllowEmpty || o.ReadCluster != nil || slices.ContainsFunc(files, (*file).hasSubject)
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
	if !found {
		return nil, nothingFound(args, files)
	}
	if o.Replace && !slices.ContainsFunc(steps, func(s Step) bool { return s.Snapshot != nil }) {
		return nil, errors.New("--replace needs running pods: give --from-cluster, or the output of kubectl get -o yaml as a step")
	}
	shareExtras(steps, files)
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

// nothingFound is the error for files that would give an empty report.
func nothingFound(args []string, files []*file) error {
	all := file{skipped: adopt.Counts{}}
	for _, f := range files {
		all.podMakers = append(all.podMakers, f.podMakers...)
		for kind, n := range f.skipped {
			all.skipped[kind] += n
		}
	}
	err := snapshot.NothingFoundError(args)
	for _, note := range all.skipNotes() {
		err = fmt.Errorf("%w; %s", err, note)
	}
	return err
}

// readArgument returns a step for each manifest of a folder in name order, and one step for anything else.
func readArgument(arg string, stdin io.Reader) (files []*file, err error) {
	paths := []string{arg}
	var unread []string
	if manifest.IsFolder(arg) && !manifest.IsDump(arg) {
		var folders []string
		if paths, folders, err = manifest.ReadFolder(arg); err != nil {
			return nil, err
		}
		if len(folders) > 0 {
			unread = []string{"subfolders are read only if given as steps: " + phrase.List(folders, adopt.NamesInNote)}
		}
		if len(paths) == 0 {
			return nil, fmt.Errorf("%s: %s", arg, strings.Join(append([]string{"the folder has no .yaml, .yml or .json file"}, unread...), "; "))
		}
	}
	for _, path := range paths {
		f, err := readFile(path, stdin)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	if !slices.ContainsFunc(files, func(f *file) bool { return !f.blank }) {
		return nil, manifest.BlankError(arg)
	}
	files[0].notes = append(files[0].notes, unread...)
	return files, nil
}
