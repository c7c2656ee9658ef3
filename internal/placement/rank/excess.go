// Package rank compares nodes by how far they fall short of a list of preferences.
package rank

import "cmp"

// Excess says by how much a node misses each preference, the most important first. Zero meets it.
// For a soft spread constraint it is the number of pods beyond maxSkew.
type Excess []int

// Compare orders by the first preference that differs. Missing entries are zero.
func (e Excess) Compare(other Excess) int {
	for i := range max(len(e), len(other)) {
		if order := cmp.Compare(e.at(i), other.at(i)); order != 0 {
			return order
		}
	}
	return 0
}

func (e Excess) at(i int) int {
	if i < len(e) {
		return e[i]
	}
	return 0
}

// None reports whether every preference is met.
func (e Excess) None() bool { return e.Compare(nil) == 0 }
