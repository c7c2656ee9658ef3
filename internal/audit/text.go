package audit

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"evenkeel.dev/evenkeel/internal/simulate/report"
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
	args := append(strings.Fields(verb), r.arg())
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
	return toJSON(patchOp[T]{Op: "add", Path: path, Value: value})
}

// toJSON is for API types and plain values, which always encode.
func toJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func kubectl(args ...string) string {
	words := []string{"kubectl"}
	for _, arg := range args {
		words = append(words, quote(arg))
	}
	return strings.Join(words, " ")
}

var (
	plainWord   = regexp.MustCompile(`^[A-Za-z0-9_./:,+-][A-Za-z0-9_./:,+=-]*$`)
	notPlainish = regexp.MustCompile(`[^A-Za-z0-9_./:,+=% -]`)
)

// quote makes one word of a POSIX shell, on one line.
func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(report.Printable(word), "'", `'\''`) + "'"
}

// comment makes a line of prose for a fix. An interactive zsh takes # for a command, so the line
// keeps no character that a shell acts on.
func comment(text string) string { return "# " + notPlainish.ReplaceAllString(text, "_") }

func lines(all ...string) string { return strings.Join(all, "\n") }

// count returns "1 pod" or "2 pods".
func count[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun + "s"
}

// few lists the first three items, and counts the rest.
func few(items []string) string {
	const shown = 3
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}
