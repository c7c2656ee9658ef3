package scenario

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// file is a step before it is checked against the steps that precede it.
type file struct {
	path  string
	items []item
	// blank is true if the file has no document, not even an empty List.
	blank   bool
	skipped adopt.Counts
	// podMakers names the skipped objects whose operators would have made pods.
	podMakers []string
	notes     []string
	extras    []snapshot.Object
	minimums  []Minimum
}

// item is an object of a kind that is simulated.
type item struct {
	manifest.Raw
	// extra is set for a skipped object that snapshot.Extras holds.
	extra snapshot.Object
	// exported is set if the object was read out of a cluster, as its UID or its owner shows.
	exported snapshot.Object
	skipped  bool
	// podMaker is the name of a skipped object whose operator would have made pods.
	podMaker string
	minimum  *Minimum
}

// readFile reads a file, or the folder of a dump.
func readFile(path string, stdin io.Reader) (*file, error) {
	contents, err := manifest.Load(path, stdin, snapshot.MaxFileSize, newItem)
	if err != nil {
		return nil, err
	}
	f := &file{path: path, blank: contents.Blank, skipped: adopt.Counts{}, notes: contents.Gaps}
	if f.blank {
		f.notes = append(f.notes, "holds no objects")
	}
	f.items = slices.DeleteFunc(contents.Objects, func(it item) bool {
		if it.skipped {
			f.skipped[it.Kind]++
		}
		if it.podMaker != "" {
			f.podMakers = append(f.podMakers, it.podMaker)
		}
		if it.extra != nil {
			f.extras = append(f.extras, it.extra)
		}
		if it.minimum != nil {
			f.minimums = append(f.minimums, *it.minimum)
		}
		return it.skipped
	})
	return f, nil
}

// hasSubject reports whether the file gives a simulation something to report on.
func (f *file) hasSubject() bool {
	return slices.ContainsFunc(f.items, func(it item) bool { return snapshot.IsSubject(it.Kind) })
}

// skipNotes says what was passed over.
func (f *file) skipNotes() (notes []string) {
	const maxNames = 20
	if len(f.podMakers) > 0 {
		notes = append(notes, "not simulated, so they make no pods here: "+phrase.List(f.podMakers, maxNames))
	}
	if len(f.skipped) > 0 {
		notes = append(notes, "skipped kinds that are not simulated: "+f.skipped.String())
	}
	return notes
}

func newItem(raw manifest.Raw) (item, error) {
	if isMetrics(raw) {
		object, err := snapshot.Decode(raw)
		return item{Raw: manifest.Raw{Kind: raw.Kind, Source: raw.Source}, exported: object}, err
	}
	simulated, err := isSimulated(raw)
	if err != nil {
		return item{}, raw.Wrap(err)
	}
	if !simulated {
		return item{Raw: manifest.Raw{Kind: raw.Kind}, skipped: true, podMaker: nameIfMakesPods(raw), extra: snapshot.DecodeExtra(raw), minimum: minimumOf(raw)}, nil
	}
	it := item{Raw: raw}
	if !it.has("uid") && !it.has("ownerReferences") || it.hasDirective() {
		return it, nil
	}
	object, err := snapshot.Decode(raw)
	if err != nil || object == nil || object.GetUID() == "" && len(object.GetOwnerReferences()) == 0 {
		return it, err
	}
	if _, isPod := object.(*v1.Pod); isPod {
		// Pods are most of a snapshot, and none is ever needed as a manifest.
		if err := adopt.Validate(object); err != nil {
			return item{}, raw.Wrap(err)
		}
		it.JSON = nil
	}
	it.exported = object
	return it, nil
}

// has reports whether the key appears anywhere in the object's JSON. That saves parsing the many objects that
// lack it.
func (it item) has(key string) bool { return bytes.Contains(it.JSON, []byte(`"`+key+`"`)) }

func (it item) hasDirective() bool { return slices.ContainsFunc(directives, it.has) }

// joinParts finds a snapshot that was saved as one file for each kind, and moves its objects into the first of
// the files that holds more than nodes and namespaces. If the files were loaded one by one, a Deployment would
// create new pods before its existing ones had arrived.
func joinParts(files []*file) {
	var first *file
	seen := sets.New[string]()
	for _, f := range files {
		kinds := sets.New[string]()
		for _, it := range f.items {
			kinds.Insert(it.Kind)
		}
		isPart := !slices.ContainsFunc(f.items, func(it item) bool { return it.exported == nil })
		if !isPart || seen.HasAny(kinds.UnsortedList()...) {
			first, seen = nil, sets.New[string]()
		}
		if !isPart || len(kinds) == 0 {
			continue
		}
		seen = seen.Union(kinds)
		switch {
		case first != nil:
			first.items, f.items = append(first.items, f.items...), nil
			f.notes = append(f.notes, fmt.Sprintf("loaded with %s, as part of one snapshot", filepath.Base(first.path)))
		case len(kinds.Delete("Node", "Namespace")) > 0:
			first = f
		}
	}
}

// shareExtras gives each snapshot the extras of all files, since the scheduler's ConfigMap may have been saved apart.
func shareExtras(steps []Step, files []*file) {
	for _, step := range steps {
		if step.Snapshot == nil {
			continue
		}
		for _, f := range files {
			for _, extra := range f.extras {
				step.Snapshot.AddExtra(extra)
			}
		}
	}
}
