package snapshot

import (
	"errors"
	"fmt"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	// The install packages register each API group's defaults and conversions.
	_ "k8s.io/kubernetes/pkg/apis/apps/install"
	_ "k8s.io/kubernetes/pkg/apis/autoscaling/install"
	_ "k8s.io/kubernetes/pkg/apis/batch/install"
	_ "k8s.io/kubernetes/pkg/apis/coordination/install"
	_ "k8s.io/kubernetes/pkg/apis/core/install"
	_ "k8s.io/kubernetes/pkg/apis/node/install"
	_ "k8s.io/kubernetes/pkg/apis/policy/install"
	_ "k8s.io/kubernetes/pkg/apis/resource/install"
	_ "k8s.io/kubernetes/pkg/apis/scheduling/install"
	_ "k8s.io/kubernetes/pkg/apis/storage/install"

	"evenkeel.dev/evenkeel/internal/cli/manifest"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// MaxFileSize is the most bytes that one file may have. kubectl's JSON for 150,000 pods is about 2 GiB.
const MaxFileSize = 3 << 30

var kindOf = func() map[schema.GroupKind]Kind {
	index := map[schema.GroupKind]Kind{}
	for kind, d := range kinds {
		index[d.gvk.GroupKind()] = kind
	}
	return index
}()

// Load reads files, dumps, the manifests in other folders, and stdin for "-". Other kinds and unknown fields are
// passed over. Of two objects with the same kind and name, the later one stands.
func Load(paths []string, stdin io.Reader) (*Cluster, error) {
	var all []Object
	var gaps []string
	var extras Extras
	for _, path := range paths {
		inputs, err := inputsAt(path)
		if err != nil {
			return nil, err
		}
		blank := true
		for _, input := range inputs {
			contents, err := manifest.Load(input, stdin, MaxFileSize, decodeWithExtras)
			if err != nil {
				return nil, err
			}
			all = append(all, slices.DeleteFunc(contents.Objects, func(object Object) bool { return object == nil || extras.AddExtra(object) })...)
			blank, gaps = blank && contents.Blank, append(gaps, contents.Gaps...)
		}
		if blank {
			gaps = append(gaps, manifest.BlankError(path).Error())
		}
	}
	if !slices.ContainsFunc(all, func(o Object) bool { return IsSubject(o.GetObjectKind().GroupVersionKind().Kind) }) {
		return nil, NothingFoundError(paths)
	}
	c := New(all)
	c.Gaps, c.Extras = gaps, extras
	return c, nil
}

// IsSubject reports whether a command can have something to say about an object of that kind. The other kinds,
// such as Namespace, only surround these.
func IsSubject(kind string) bool {
	return slices.Contains([]string{
		"Node", "Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "PodDisruptionBudget", "HorizontalPodAutoscaler",
	}, kind)
}

// NothingFoundError is the error for arguments that hold no object for which IsSubject is true.
func NothingFoundError(paths []string) error {
	names := phrase.ListFunc(paths, len(paths), manifest.DisplayName)
	return fmt.Errorf("%s: found no node, pod, workload, budget or autoscaler", names)
}

// New makes a Cluster of objects that Decode gave. Of two with the same kind and name, the later stands.
func New(all []Object) *Cluster {
	found := map[Kind][]Object{}
	for _, object := range all {
		kind := kindOf[object.GetObjectKind().GroupVersionKind().GroupKind()]
		found[kind] = append(found[kind], object)
	}
	c := &Cluster{Missing: map[Kind]error{}}
	for kind, d := range kinds {
		objects := found[kind]
		if len(objects) == 0 {
			c.Missing[kind] = ErrAbsent
		}
		slices.Reverse(objects)
		slices.SortStableFunc(objects, CompareNames)
		d.store(c, slices.CompactFunc(objects, func(a, b Object) bool { return CompareNames(a, b) == 0 }))
	}
	c.complete()
	return c
}

// inputsAt returns path if it is a file or a dump, and otherwise the manifests and dumps under it, in name order.
func inputsAt(path string) ([]string, error) {
	if !manifest.IsFolder(path) || manifest.IsDump(path) {
		return []string{path}, nil
	}
	files, folders, err := manifest.ReadFolder(path)
	if err != nil {
		return nil, err
	}
	var inputs []string
	for _, entry := range slices.Sorted(slices.Values(append(files, folders...))) {
		more, err := inputsAt(entry)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, more...)
	}
	return inputs, nil
}

// Decode returns one object as a Cluster holds it, and nil for a kind that it does not hold.
func Decode(raw manifest.Raw) (Object, error) {
	gvk := schema.FromAPIVersionAndKind(raw.APIVersion, raw.Kind)
	kind, ok := kindOf[gvk.GroupKind()]
	if !ok {
		return nil, nil
	}
	d := kinds[kind]
	typed, err := legacyscheme.Scheme.New(gvk)
	if kind.isMetrics() {
		// All versions of metrics.k8s.io have the same fields.
		typed, gvk, err = d.empty(), d.gvk, nil
	}
	if err != nil {
		return nil, raw.Wrap(fmt.Errorf("apiVersion %q cannot be read; use %s", raw.APIVersion, d.gvk.GroupVersion()))
	}
	data, err := withoutRedactions(raw)
	if err != nil {
		return nil, raw.Wrap(err)
	}
	if _, err := manifest.Unmarshal(data, typed); err != nil {
		return nil, raw.Wrap(err)
	}
	legacyscheme.Scheme.Default(typed)
	if gvk != d.gvk {
		if typed, err = convert(typed, d.gvk.GroupVersion()); err != nil {
			return nil, raw.Wrap(err)
		}
	}
	object := typed.(Object)
	if object.GetName() == "" {
		return nil, raw.Wrap(errors.New("metadata.name is not set"))
	}
	object.GetObjectKind().SetGroupVersionKind(d.gvk)
	switch {
	case !d.namespaced:
		object.SetNamespace("")
	case object.GetNamespace() == "":
		object.SetNamespace(metav1.NamespaceDefault)
	}
	trim(object)
	return object, nil
}

func convert(object runtime.Object, to schema.GroupVersion) (runtime.Object, error) {
	internal, err := legacyscheme.Scheme.ConvertToVersion(object, runtime.InternalGroupVersioner)
	if err != nil {
		return nil, err
	}
	return legacyscheme.Scheme.ConvertToVersion(internal, to)
}
