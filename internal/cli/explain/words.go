package explain

import (
	"cmp"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/phrase"
)

// fewNames is how many names a sentence lists.
const fewNames = 3

func nameOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

// compareNames puts node-9 before node-10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

func areThere(n int, noun string) string {
	if n == 1 {
		return "is " + phrase.Count(n, noun)
	}
	return "are " + phrase.Count(n, noun)
}

func somePods(pods []*v1.Pod) string {
	return phrase.ListFunc(pods, fewNames, func(pod *v1.Pod) string { return nameOf(pod) })
}
