package twins

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// Step is a step of `evenkeel simulate`.
type Step struct {
	// Title says what happens.
	Title     string
	Manifests string
}

// Script is a life as the simulator takes it.
type Script struct {
	Steps []Step
	// Wanted has each deployed workload, with the replicas that it has at the end.
	Wanted []Workload
}

// Script writes the life out. The round decides the order in which the first nodes register, which
// is how a scheduler breaks ties.
func (l Life) Script(round int) (Script, error) {
	w := &scriptWriter{life: l, present: map[string]bool{}}
	first := slices.DeleteFunc(slices.Clone(l.Nodes), func(n Node) bool {
		return anyEvent(l.Events, func(e Event) bool { return e.Kind == Join && slices.Contains(e.Nodes, n.Name) })
	})
	if len(first) == 0 {
		return Script{}, errors.New("no node is there from the start")
	}
	rand.New(rand.NewPCG(l.Seed, uint64(round))).Shuffle(len(first), func(i, j int) { first[i], first[j] = first[j], first[i] })
	objects := l.classes()
	for _, node := range first {
		objects, w.present[node.Name] = append(objects, node.object()), true
	}
	w.apply("the nodes register", objects...)
	w.play(l.Events)
	return w.Script, w.err
}

// scriptWriter follows which nodes and workloads exist, as the events add their steps.
type scriptWriter struct {
	Script
	life    Life
	present map[string]bool
	err     error
}

func (w *scriptWriter) play(events []Event) {
	for _, event := range events {
		i := slices.IndexFunc(eventKinds, func(k eventKind) bool { return k.name == event.Kind })
		if i < 0 {
			w.err = errors.Join(w.err, fmt.Errorf("there is no event of the kind %q", event.Kind))
			continue
		}
		eventKinds[i].begin(w, event)
		w.play(event.During)
		if end := eventKinds[i].end; end != nil {
			end(w, event)
		}
	}
}

// step adds a step, unless it has no manifest.
func (w *scriptWriter) step(title string, manifests ...string) {
	if len(manifests) > 0 {
		w.Steps = append(w.Steps, Step{Title: title, Manifests: strings.Join(manifests, "---\n")})
	}
}

func (w *scriptWriter) apply(title string, objects ...runtime.Object) {
	var manifests []string
	for _, object := range objects {
		manifest, err := yaml.Marshal(object)
		manifests, w.err = append(manifests, string(manifest)), errors.Join(w.err, err)
	}
	w.step(title, manifests...)
}

// onNodes adds a step with one of the simulator's actions, for those of the nodes that exist.
func (w *scriptWriter) onNodes(what string, names []string, spec string) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !w.present[name] })
	var manifests []string
	for _, name := range names {
		manifests = append(manifests, action("v1", "Node", name, what, spec))
	}
	w.step(what+" "+strings.Join(names, " "), manifests...)
}

// deployed returns the workload's entry in Wanted, or nil.
func (w *scriptWriter) deployed(name string) *Workload {
	if i := slices.IndexFunc(w.Wanted, named(name)); i >= 0 {
		return &w.Wanted[i]
	}
	return nil
}

func named(name string) func(Workload) bool {
	return func(w Workload) bool { return w.Name == name }
}
