package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	nodeA = "apiVersion: v1\nkind: Node\nmetadata:\n  name: a\n  generation: 7\n"
	nodeB = "apiVersion: v1\nkind: Node\nmetadata:\n  name: b\n  generation: 7\n"
	clean = nodeA + "---\n" + nodeB
	jsonA = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "generation": 7}}`
	jsonB = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "b", "generation": 7}}`
)

// padding makes a List large enough to be parsed item by item.
var padding = strings.Repeat("#"+strings.Repeat(" ", 1023)+"\n", largeListSize>>10)

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	encode := func(e encoding.Encoding, text string) string {
		encoded, err := e.NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	item := func(text, indent string) string {
		return indent + "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  "+indent) + "\n"
	}
	node := func(name string) map[string]any {
		return map[string]any{"apiVersion": "v1", "kind": "Node", "metadata": map[string]any{"name": name, "generation": int64(7)}}
	}
	for name, text := range map[string]string{
		"clean":                       clean,
		"CRLF":                        crlf,
		"CR":                          strings.ReplaceAll(clean, "\n", "\r"),
		"no final newline":            strings.TrimSpace(clean),
		"Ctrl-Z":                      crlf + "\x1a",
		"byte-order mark":             "\ufeff" + clean,
		"joined with their marks":     "\ufeff" + nodeA + "\ufeff---\n" + nodeB,
		"UTF-16 from PowerShell":      encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), crlf),
		"UTF-16 big-endian":           encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), clean),
		"UTF-32":                      encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), clean),
		"UTF-32 big-endian":           encode(utf32.UTF32(utf32.BigEndian, utf32.UseBOM), clean),
		"a stray byte after a mark":   "\ufeff# caf\xe9\n" + clean,
		"large List":                  "items:\n" + item(nodeA, "") + padding + item(nodeB, "") + "kind: List\n",
		"large indented List":         "kind: List\nitems:\n# a\n" + item(nodeA, "  ") + padding + item(nodeB, "  "),
		"large List with bare dashes": "kind: List\nitems:\n" + item(nodeA, "") + padding + "-\n  " + jsonB,
		"large List with anchors": "apiVersion: v1\nkind: NodeList\nitems:\n- metadata: &m {name: a, generation: 7}\n" + padding +
			"- metadata: {<<: *m, name: b}\n",
		"comments and empty parts":  "# top\n---\n---\n\n" + nodeA + "--- # b\n# only a comment\n---\nnull\n---  \n" + nodeB + "---",
		"directive and end markers": "%YAML 1.1\n---\n" + nodeA + "...\n---\n" + nodeB + "...\n",
		"flow style":                "{apiVersion: v1, kind: Node, metadata: {name: a, generation: 7}}\n--- " + jsonB,
		"JSON stream":               jsonA + "\n" + jsonB,
		"JSON with tabs":            strings.ReplaceAll(jsonA+jsonB, " ", "\n\t"),
		"JSON between comments":     "# a\n" + jsonA + "\n# end\n---\n" + jsonB,
		"indented JSON, then YAML":  "{\r\n    " + strings.ReplaceAll(jsonA[1:len(jsonA)-1], ", ", ",\r\n        ") + "\r\n}\r\n---\r\n" + nodeB,
		"JSON with a long line":     "{\n" + strings.Repeat(" ", 200_000) + jsonA[1:] + "\n" + jsonB,
		"JSON array":                "[" + jsonA + "," + jsonB + "]",
		"List":                      `{"apiVersion": "v1", "kind": "List", "items": [` + jsonA + "," + jsonB + "]}",
		"List as kubectl writes it": "apiVersion: v1\nitems:\n" + item(nodeA, "") + item(nodeB, "") + "kind: List\nmetadata: {}\n",
		"indented List":             "kind: List\nitems:\n  # a\n" + item(nodeA, "  ") + "\n# b\n" + item(nodeB, "  "),
		"JSON Lists in a row":       `{"items": [` + jsonA + `], "kind": "List"}{"kind": "List", "note": "\"items\": [", "items": [` + jsonB + "]}",
		"empty List":                "apiVersion: v1\nkind: List\nitems: []\n---\n" + clean,
		"typed list with anchors": "apiVersion: v1\nkind: NodeList\nitems:\n- metadata: &m {name: a, generation: 7}\n" +
			"- metadata: {<<: *m, name: b}\n",
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := Read("f", strings.NewReader(text))
			require.NoError(t, err)
			require.Len(t, objects, 2)
			require.Equal(t, node("a"), objects[0].Object)
			require.Equal(t, node("b"), objects[1].Object)
		})
	}
}

func TestErrorsNameFileDocumentAndCause(t *testing.T) {
	for name, test := range map[string]struct{ text, want string }{
		"bad YAML":                       {nodeA + "---\na: 1\n\tb: 2\n", "f: document 2: line 8: found a tab character"},
		"bad JSON":                       {jsonA + "\n{\n\"a\": 1,\n}", "f: document 2: line 4: invalid character '}'"},
		"tab indent":                     {"a:\n\tb: 2\n", "(line 2 is indented with a tab)"},
		"non-breaking space":             {"a: 1\nb:\u00a02\nc: 3\n", "(line 2 has a non-breaking space)"},
		"Helm template":                  {"a: 1\nb: {{ .Values.b }}\n", "(line 2 looks like a template"},
		"cut-off JSON":                   {jsonA[:30], "f: document 1: line 1: unexpected end of JSON input"},
		"missing separator":              {nodeA + nodeB, "f: document 1: line 7: a second kind"},
		"no kind":                        {nodeA + "---\n# b\napiVersion: v1\n", "f: document 2 (line 8): kind is not set"},
		"no apiVersion":                  {"kind: Node\n", "f: document 1 (line 1): apiVersion is not set"},
		"prose":                          {"hello there\n", "f: document 1 (line 1): not a Kubernetes object"},
		"bad item":                       {"kind: List\nitems: [" + jsonA + ", 3]", "f: document 1 (line 1), item 2: not a Kubernetes object"},
		"items not a list":               {"kind: List\nitems: 3", "items must be a list"},
		"bad YAML in an item":            {"kind: List\nitems:\n- " + jsonA + "\n- a: b\n  c\n  d: e\n", "f: document 1: line 6: "},
		"the first of two bad items":     {"kind: List\nitems:\n- a: b\n" + strings.Repeat("- 3\n", 100), "item 1: kind is not set"},
		"many aliases of a long text":    {"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, 1, ", 5000) + "]", "aliases expand"},
		"bad YAML in a large List":       {"kind: List\nitems:\n" + padding + "- " + jsonA + "\n- a: b\n  c\n  d: e\n", "f: document 1: line 1030: "},
		"flow style with no marker":      {"{kind: A}\n{kind: B}", "f: document 1: more follows its closing bracket"},
		"YAML after JSON with no marker": {jsonA + "\n" + nodeB, "f: document 2: line 2: invalid character 'a'"},
		"endless nesting":                {strings.Repeat("[", 100_000), "f: document 1: "},
		"UTF-16 without a mark":          {"a\x00:\x00", "f: not a text file in UTF-8 (see line 1), and no byte-order mark"},
		"Windows-1252":                   {nodeA + "# caf\xe9\n", "f: not a text file in UTF-8 (see line 6)"},
		"binary":                         {"\x1f\x8b\x08\x00\x00\x00", "f: not a text file"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Read("f", strings.NewReader(test.text))
			require.ErrorContains(t, err, test.want)
		})
	}
}

func TestAMarkerInsideAValueDoesNotSplit(t *testing.T) {
	objects, err := Read("f", strings.NewReader("apiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    ---\n    kind: x\n"))
	require.NoError(t, err)
	require.Len(t, objects, 1)
	require.Equal(t, map[string]any{"a": "---\nkind: x\n"}, objects[0].Object["data"])
}

func TestReadFileRefusesAHugeFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "huge.yaml")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, MaxFileSize+1))
	_, err := ReadFile(path)
	require.EqualError(t, err, path+": larger than the limit of 512 MiB")
}

func TestDecodeRefusesAStreamAboveItsLimit(t *testing.T) {
	_, err := Decode("f", strings.NewReader(padding+clean), 1<<20, func(raw Raw) (Raw, error) { return raw, nil })
	require.EqualError(t, err, "f: larger than the limit of 1 MiB")
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{clean, jsonA + jsonB, "--- [", "\xff\xfe-", "%\n...", "{}#"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := Read("f", strings.NewReader(text))
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "f: "), err)
		}
		for _, object := range objects {
			require.NotEmpty(t, object.GetKind())
		}
	})
}
