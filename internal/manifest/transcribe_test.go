package manifest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// awkward are scalars that YAML could take for something else than they seem.
var awkward = []string{
	"", " ", "a", "web-0", "100m", "16Gi", "10.0.0.1", "1.5", "1e3", "012", "0x1F", "0b1", "1_000", "12", "-1", "0", "y", "No", "ON",
	"null", "~", "true", "2026-01-02", "2026-01-02T03:04:05Z", "a: b", "a #b", "a#b", "a:", "- a", "--flag=1", `say "hi"`, `back\slash`,
	"it's", "two\nlines", "ends\n", "ends\n\n", " lead", "\n lead", "café", "\t", "{a}", "[a]", "*a", "&a", "!a", "|", ">", "%", "@", ".", ".5",
	".inf", "<<", "/var/run", `k:{"type":"Ready"}`, "99999999999999999999", "1:30", strings.Repeat("a long message, ", 12),
}

func randomValue(r *rand.Rand, depth int) any {
	switch n := r.IntN(10); {
	case depth == 0 || depth < 4 && n < 3:
		fields := map[string]any{}
		for i := range r.IntN(5) {
			key := fmt.Sprint("key", i)
			if r.IntN(20) == 0 {
				key = awkward[r.IntN(len(awkward))]
			}
			fields[key] = randomValue(r, depth+1)
		}
		return fields
	case depth < 4 && n < 5:
		items := make([]any, r.IntN(4))
		for i := range items {
			items[i] = randomValue(r, depth+1)
		}
		return items
	case n == 5:
		return []any{nil, true, 7, -3, 0.25}[r.IntN(5)]
	}
	return awkward[r.IntN(len(awkward))]
}

// agreesWithTheLibrary reports whether the text was transcribed at all.
func agreesWithTheLibrary(t *testing.T, text []byte) bool {
	got, ok := transcribe(text)
	if ok {
		want, err := yaml.YAMLToJSON(text)
		require.NoError(t, err, "%q", text)
		require.True(t, json.Valid(got), "%q gave %s", text, got)
		require.JSONEq(t, string(want), string(got), "%q", text)
	}
	return ok
}

func TestTranscribeAgreesWithTheLibrary(t *testing.T) {
	const texts = 3000
	r, transcribed := rand.New(rand.NewPCG(1, 2)), 0
	for range texts {
		text, err := yaml.Marshal(randomValue(r, 0))
		if err != nil {
			// The library cannot write every key.
			continue
		}
		if agreesWithTheLibrary(t, text) {
			transcribed++
		}
		at, slip := r.IntN(len(text)), awkward[r.IntN(len(awkward))]
		agreesWithTheLibrary(t, fmt.Appendf(nil, "%s%s%s", text[:at], slip, text[at:]))
		agreesWithTheLibrary(t, fmt.Appendf(nil, "%s%s", text[:at], text[at+1:]))
	}
	require.Greater(t, transcribed, texts/2)
	for _, scalar := range awkward {
		agreesWithTheLibrary(t, fmt.Appendf(nil, "a: %s\nb:\n- %[1]s\n", scalar))
		agreesWithTheLibrary(t, fmt.Appendf(nil, "%s: a\n", scalar))
	}
}

func FuzzTranscribe(f *testing.F) {
	for _, seed := range []string{nodeA, "a:\n- b: |\n    c\n\n  d: 'e\n    f'\n- - 1\n  - \"g\"\n# h\ni: {j: [k]}\n", "a:\n  - 10Mi\n  - b\n    c\nd:\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, c := range split([]byte(text)) {
			agreesWithTheLibrary(t, c.text)
		}
	})
}
