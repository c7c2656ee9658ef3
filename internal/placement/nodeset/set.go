// Package nodeset numbers a cluster's nodes, and works on sets of those numbers 64 nodes at a time.
// A rule that would be asked about each of 15,000 nodes then costs a few hundred machine words.
package nodeset

import (
	"iter"
	"math/bits"
	"slices"
)

const wordSize = 64

// Set has a bit for each position in a List. Sets that meet in one operation must be of one size.
type Set []uint64

// None returns the empty Set for a List of that size.
func None(size int) Set { return make(Set, (size+wordSize-1)/wordSize) }

// All returns the full Set for a List of that size.
func All(size int) Set {
	s := None(size)
	for i := range s {
		s[i] = ^uint64(0)
	}
	s.trim(size)
	return s
}

// Resized returns the Set for a List that has grown or shrunk. It may reuse s.
func (s Set) Resized(size int) Set {
	if words := (size + wordSize - 1) / wordSize; words <= len(s) {
		s = s[:words]
	} else {
		s = append(s, make(Set, words-len(s))...)
	}
	s.trim(size)
	return s
}

func (s Set) trim(size int) {
	if used := size % wordSize; used > 0 {
		s[len(s)-1] &= 1<<used - 1
	}
}

// Has reports whether the position is in s.
func (s Set) Has(position int) bool { return s[position/wordSize]&(1<<(position%wordSize)) != 0 }

// Put adds the position to s, or takes it out.
func (s Set) Put(position int, member bool) {
	if bit := uint64(1) << (position % wordSize); member {
		s[position/wordSize] |= bit
	} else {
		s[position/wordSize] &^= bit
	}
}

// Add puts all of other in s.
func (s Set) Add(other Set) {
	for i, word := range other {
		s[i] |= word
	}
}

// Remove takes all of other out of s.
func (s Set) Remove(other Set) {
	for i, word := range other {
		s[i] &^= word
	}
}

// Clone returns a copy.
func (s Set) Clone() Set { return slices.Clone(s) }

// And returns the positions that are in both.
func (s Set) And(other Set) Set {
	both := s.Clone()
	for i, word := range other {
		both[i] &= word
	}
	return both
}

// Without returns the positions that are only in s.
func (s Set) Without(other Set) Set {
	rest := s.Clone()
	rest.Remove(other)
	return rest
}

// Meets reports whether some position is in both.
func (s Set) Meets(other Set) bool {
	for i, word := range other {
		if s[i]&word != 0 {
			return true
		}
	}
	return false
}

// Empty reports whether s has no position.
func (s Set) Empty() bool { return !s.Meets(s) }

// Len counts the positions.
func (s Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// Nth returns the position that has n others before it. It panics unless n is below Len.
func (s Set) Nth(n int) int {
	i := 0
	for ; n >= bits.OnesCount64(s[i]); i++ {
		n -= bits.OnesCount64(s[i])
	}
	word := s[i]
	for range n {
		word &= word - 1
	}
	return i*wordSize + bits.TrailingZeros64(word)
}

// Positions yields the positions in ascending order.
func (s Set) Positions() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*wordSize + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
