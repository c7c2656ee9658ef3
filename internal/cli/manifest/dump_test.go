package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func logOf(pod, text string) string {
	container := "container c of pod default/" + pod + " ====\n"
	return "==== START logs for " + container + text + "==== END logs for " + container
}

func folderOf(t *testing.T, files map[string]string) string {
	t.Helper()
	tree, dir := fstest.MapFS{}, t.TempDir()
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	require.NoError(t, os.CopyFS(dir, tree))
	return dir
}

// typesAt returns the apiVersion and kind of each object.
func typesAt(t *testing.T, path, stdin string) Contents[string] {
	t.Helper()
	contents, err := Load(path, strings.NewReader(stdin), MaxFileSize, func(raw Raw) (string, error) { return raw.APIVersion + " " + raw.Kind, nil })
	require.NoError(t, err)
	return contents
}

func typedList(kind string) string {
	return "{\n    \"kind\": \"" + kind + "List\",\n    \"apiVersion\": \"v1\",\n    \"items\": [{\"metadata\": {\"name\": \"a\"}}]\n}\n"
}

func TestADumpsLogsAreNotRead(t *testing.T) {
	yamlList := func(kind string) string {
		return "---\napiVersion: v1\nitems:\n- metadata:\n    name: a\nkind: " + kind + "List\n"
	}
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, log := range map[string]string{
		"empty":             "",
		"a manifest":        "---\n" + nodeA + jsonB + "\n",
		"an open bracket":   "{\n    ",
		"no last line end":  "done",
		"binary":            "\x00\xff\x1b[2J\r\n",
		"another pod's log": logOf("other", "a\n"),
		"a long line":       strings.Repeat("x", 100_000) + "\n",
	} {
		for format, list := range map[string]func(string) string{"JSON": typedList, "YAML": yamlList} {
			t.Run(name+" in "+format, func(t *testing.T) {
				text := list("Node") + list("ReplicationController") + list("Pod") + logOf("a", log) + logOf("b", log) + list("Pod") + logOf("c", log)
				crlf := strings.ReplaceAll(text, "\n", "\r\n")
				fromPowerShell, err := utf16.String(strings.ToValidUTF8(crlf, "?"))
				require.NoError(t, err)
				for _, saved := range []string{text, crlf, fromPowerShell, "\ufeff" + text, strings.TrimSpace(text)} {
					want := Contents[string]{Objects: []string{"v1 Node", "v1 ReplicationController", "v1 Pod", "v1 Pod"}, Gaps: []string{clusterInfoGap}}
					assert.Equal(t, want, typesAt(t, Stdin, saved))
				}
			})
		}
	}
}

func TestErrorsInADumpNameTheLine(t *testing.T) {
	head := typedList("Pod") + logOf("a", "1\n2\n")
	for want, text := range map[string]string{
		"f: line 10: a container's log starts here and has no end": head + "==== START logs for container c of pod default/b ====\nhalf",
		"f: document 2: line 10: ":                                 head + "{]",
		"f: not a text file in UTF-8 (see line 10)":                head + "caf\xe9",
	} {
		_, err := Read("f", strings.NewReader(text))
		require.ErrorContains(t, err, want)
	}
}

func TestALogMarkerInsideAValueStays(t *testing.T) {
	objects, err := Read("f", strings.NewReader("apiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    ==== START logs for a ====\n"))
	require.NoError(t, err)
	require.Equal(t, map[string]any{"a": "==== START logs for a ====\n"}, objects[0].Object["data"])
}

func TestWhichFoldersAreDumps(t *testing.T) {
	for name, test := range map[string]struct {
		files string
		want  bool
	}{
		"kubectl's in JSON":             {"nodes.json default/pods.json", true},
		"kubectl's in YAML":             {"nodes.yaml default/pods.yaml", true},
		"kubectl's, with budgets added": {"nodes.json pdb.yaml default/pods.json default/replicasets.json", true},
		"a bundle":                      {"version.yaml cluster-resources/nodes.json", true},
		"a renamed cluster-resources":   {"nodes.json groups.json resources.json", true},
		"a scenario":                    {"nodes.yaml web.yaml old/pods.yaml", false},
		"a GitOps repository":           {"cluster-resources/in-cluster.json", false},
	} {
		files := map[string]string{}
		for file := range strings.FieldsSeq(test.files) {
			files[file] = ""
		}
		assert.Equal(t, test.want, IsDump(folderOf(t, files)), name)
	}
}

func TestASupportBundleOfAnyAge(t *testing.T) {
	const item = `{"metadata": {"name": "a"}}`
	for name, list := range map[string]func(kind string) string{
		"typed lists":   typedList,
		"untyped lists": func(string) string { return `{"metadata": {}, "items": [` + item + "]}" },
		"arrays":        func(string) string { return "[" + item + "]" },
	} {
		t.Run(name, func(t *testing.T) {
			dir := folderOf(t, map[string]string{
				"analysis.json":                               `[{"name": "a"}]`,
				"cluster-resources/nodes.json":                list("Node"),
				"cluster-resources/nodes-errors.json":         "null",
				"cluster-resources/namespaces.json":           item,
				"cluster-resources/groups.json":               `[{"name": "apps"}]`,
				"cluster-resources/auth-cani-list/shop.json":  `[{"verbs": ["*"]}]`,
				"cluster-resources/pods/shop.json":            list("Pod"),
				"cluster-resources/pods/unused.json":          "null",
				"cluster-resources/pods/logs/shop/a/out.json": "a log",
				"cluster-resources/pods-errors.json":          `{"bank": "pods is forbidden"}`,
				"cluster-resources/pvcs/shop.json":            list("PersistentVolumeClaim"),
				"cluster-resources/events/shop.json":          list("Event"),
				"cluster-resources/configmaps/shop.json":      list("ConfigMap"),
				"cluster-resources/storage-errors.json":       `["storageclasses is forbidden"]`,
				"cluster-resources/pvs.json":                  "",
			})
			resources := filepath.Join(dir, "cluster-resources")
			for _, path := range []string{dir, resources, resources + "/"} {
				assert.Equal(t, Contents[string]{
					Objects: []string{"v1 Node", "v1 Namespace", "v1 Pod", "v1 ConfigMap", "v1 Event", "v1 PersistentVolumeClaim"},
					Gaps: []string{
						"the support bundle lacks some or all pods: see " + filepath.Join(resources, "pods-errors.json"),
						"the support bundle lacks some or all storage-classes: see " + filepath.Join(resources, "storage-errors.json"),
					},
				}, typesAt(t, path, ""))
			}
		})
	}
}
