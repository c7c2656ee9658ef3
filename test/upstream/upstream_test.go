package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// logOf returns a test binary's output with these outcomes, each as "PASS: TestA/b".
func logOf(outcomes ...string) string {
	var log strings.Builder
	for _, line := range outcomes {
		log.WriteString("    a_test.go:1: --- FAIL: quoted\n\x16--- " + line + " (0.01s)\n")
	}
	return log.String()
}

type cases = map[string]outcome

func TestParse(t *testing.T) {
	for name, tt := range map[string]struct {
		log    string
		status int
		want   cases
	}{
		"a test without subtests is a case": {logOf("PASS: TestA"), 0, cases{"TestA": pass}},
		"only the innermost subtests count": {
			logOf("FAIL: TestA/b/c", "FAIL: TestA/b", "SKIP: TestA/d", "FAIL: TestA"), 1, cases{"TestA/b/c": fail, "TestA/d": skip}},
		"a parent fails by itself": {logOf("PASS: TestA/b", "FAIL: TestA"), 1, cases{"TestA/b": pass, "TestA": fail}},
		"a crash is a failure":     {logOf("PASS: TestA/b"), 2, cases{"TestA/b": pass, "TestA/(process)": fail}},
		"a leak shows beside a failure": {
			logOf("FAIL: TestA/b", "FAIL: TestA"), 3, cases{"TestA/b": fail, "TestA/(process)": fail}},
		"a test that never ran has failed": {"PASS\n", 0, cases{"TestA/(process)": fail}},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, tt.want, parse("TestA", tt.log, tt.status).Cases) })
	}
}

func TestMerge(t *testing.T) {
	for name, tt := range map[string]struct{ first, again, want cases }{
		"a failure that does not repeat is flaky": {
			cases{"T/a": fail, "T/b": fail, "T/c": pass}, cases{"T/a": pass, "T/b": fail}, cases{"T/a": flaky, "T/b": fail, "T/c": pass}},
		"a crash that does not repeat gives way to the cases that it hid": {
			cases{"T/a": pass, "T/(process)": fail}, cases{"T/a": pass, "T/b": fail}, cases{"T/a": pass, "T/b": fail}},
		"a case that the second run did not reach has still failed": {
			cases{"T/a": fail}, cases{"T": fail}, cases{"T/a": fail, "T": fail}},
	} {
		t.Run(name, func(t *testing.T) {
			got := result{Cases: tt.first}
			got.merge(result{Cases: tt.again}, got.with(fail))
			assert.Equal(t, tt.want, got.Cases)
		})
	}
}

func TestRunPatternQuotesEachLevel(t *testing.T) {
	assert.Equal(t, `^T$/^a_\(b\)$|^U$`, runPattern("T/a_(b)", "U/(process)"))
}

func TestCheck(t *testing.T) {
	listed := differences{{Name: "known", Cases: []string{"T/exact", "T/open_*"}}}
	ours := func(c cases) result { return result{Cases: c, Evidence: []string{evicts}} }
	for name, tt := range map[string]struct {
		results map[string]result
		want    string
	}{
		"listed failures pass":      {results: map[string]result{evenkeel: ours(cases{"T/exact": fail, "T/open_1": fail, "T/b": flaky})}},
		"an unlisted failure fails": {map[string]result{evenkeel: ours(cases{"T/exactly": fail})}, "evenkeel fails T/exactly"},
		"nothing excuses stock":     {map[string]result{stock: {Cases: cases{"T/exact": fail}}}, "stock fails T/exact"},
		"our plugins must run":      {map[string]result{evenkeel: {Cases: cases{"T": pass}}}, "never used " + evicts},
		"and not in stock's run":    {map[string]result{stock: ours(cases{"T": pass})}, "used " + evicts},
		"both run as many cases": {
			map[string]result{evenkeel: ours(cases{"T/a": pass}), stock: {Cases: cases{"T/a": pass, "T/b": pass}}}, "1 cases under evenkeel and 2"},
	} {
		t.Run(name, func(t *testing.T) {
			err := suiteRun{suite: suite{Dir: "s", evidence: []string{evicts}}, whole: true, byScheduler: tt.results}.check(listed)
			if tt.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, tt.want)
			}
		})
	}
}

func TestEachDifferenceHasAReason(t *testing.T) {
	_, err := parseDifferences(differencesYAML)
	require.NoError(t, err)
	_, err = parseDifferences([]byte(`[{name: a, cases: [T]}]`))
	require.ErrorContains(t, err, "entry 1 needs")
}
