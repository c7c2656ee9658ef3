package audit

import (
	"regexp"
	"slices"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// ref names an API object, or a group of nodes.
type ref struct{ kind, namespace, name string }

// String is the form of Finding.Object.
func (r ref) String() string {
	if r.namespace == "" {
		return r.arg()
	}
	return strings.ToLower(r.kind) + "/" + r.namespace + "/" + r.name
}

// arg is how kubectl's command line names the object.
func (r ref) arg() string { return strings.ToLower(r.kind) + "/" + r.name }

// kubectl returns a command that acts on the object. The verb may be of several words.
func (r ref) kubectl(verb string, flags ...string) string {
	// The kind of an owner or of an autoscaler's target is free text, which kubectl must not take for a flag.
	args := append(strings.Fields(verb), strings.TrimLeft(r.arg(), "-"))
	if r.namespace != "" {
		args = append(args, "-n", r.namespace)
	}
	return kubectl(append(args, flags...)...)
}

// patchOp is an operation of a JSON patch.
type patchOp[T any] struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value T      `json:"value"`
}

// patch returns a command that applies a JSON patch, each operation of which comes from set.
func (r ref) patch(operations ...string) string {
	return r.kubectl("patch", "--type=json", "-p", "["+strings.Join(operations, ",")+"]")
}

// set returns the operation that adds or replaces the value at path.
func set[T any](path string, value T) string {
	return output.JSON(patchOp[T]{Op: "add", Path: path, Value: value})
}

// kubectl returns a command on one line, whatever characters the names in it have.
func kubectl(args ...string) string { return output.Printable(output.Kubectl(args...)) }

var shellSpecial = regexp.MustCompile(`[^A-Za-z0-9_./:,+=% -]`)

// comment makes a line of prose for a fix. An interactive zsh does not treat # as a comment, so characters that
// a shell would act on are replaced.
func comment(text string) string { return "# " + shellSpecial.ReplaceAllString(text, "_") }

// lines joins the lines that are not empty.
func lines(all ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(all), func(line string) bool { return line == "" }), "\n")
}

// few lists the first three items, and counts the rest.
func few(items []string) string { return phrase.List(items, 3) }
