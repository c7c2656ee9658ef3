// Package phrase words the counts and lists in messages for people.
package phrase

import (
	"fmt"
	"strings"
)

// Plural returns noun, with an s unless n is 1.
func Plural[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}

// Count returns "1 pod" or "2 pods".
func Count[N int | int32 | int64](n N, noun string) string {
	return fmt.Sprintf("%d %s", n, Plural(n, noun))
}

// List names at most limit of the items and counts the rest, as in "a, b and 3 more".
func List(items []string, limit int) string {
	return ListFunc(items, limit, func(item string) string { return item })
}

// ListFunc is List for items of any type. It calls name only for the items that it shows.
func ListFunc[T any](items []T, limit int, name func(T) string) string {
	names := make([]string, min(len(items), limit))
	for i := range names {
		names[i] = name(items[i])
	}
	if len(items) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(items)-limit)
}
