package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fewNames is how many names a sentence lists.
const fewNames = 3

func nameOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

// compareNames puts node-9 before node-10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

func plural(n int, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}

func count(n int, noun string) string { return fmt.Sprintf("%d %s", n, plural(n, noun)) }

func areThere(n int, noun string) string {
	if n == 1 {
		return "is " + count(n, noun)
	}
	return "are " + count(n, noun)
}

// some lists the first names, and counts the rest.
func some(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return andMore(names[:most], len(names)-most)
}

func andMore(names []string, more int) string {
	return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
}

func somePods(pods []*v1.Pod) string {
	// Only the names that are shown are made.
	var names []string
	for _, pod := range pods[:min(len(pods), fewNames)] {
		names = append(names, nameOf(pod))
	}
	if len(pods) > fewNames {
		return andMore(names, len(pods)-fewNames)
	}
	return some(names, fewNames)
}

var plainWord = regexp.MustCompile(`^[\w./=:-]+$`)

// command joins words for a shell. Names in a file have passed no validation.
func command(words ...string) string {
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
