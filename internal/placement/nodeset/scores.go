package nodeset

import (
	"math"
	"math/bits"
	"slices"
)

// Scores has a score for each position, and finds the highest in a Set. It remembers the highest of
// every 64 positions, and as a rule need not look at the others.
type Scores struct {
	byPosition []int
	// highest has the highest score of each word of a Set, and top has the positions with that score.
	highest []int
	top     Set
}

// Grow makes room for a List of that size. The new positions score 0.
func (s *Scores) Grow(size int) {
	for missing := (size+wordSize-1)/wordSize - len(s.top); missing > 0; missing-- {
		s.byPosition = append(slices.Grow(s.byPosition, missing*wordSize), make([]int, wordSize)...)
		s.highest, s.top = append(s.highest, 0), append(s.top, ^uint64(0))
	}
}

// Put sets the score of a position.
func (s *Scores) Put(position, score int) {
	s.byPosition[position] = score
	i := position / wordSize
	if score > s.highest[i] {
		s.highest[i], s.top[i] = score, 0
	}
	if s.top.Put(position, score == s.highest[i]); s.top[i] == 0 {
		s.highest[i], s.top[i] = s.scan(i, ^uint64(0))
	}
}

// scan returns the highest score among some positions of the i-th word, and those that have it.
func (s *Scores) scan(i int, word uint64) (highest int, top uint64) {
	highest = math.MinInt
	for ; word != 0; word &= word - 1 {
		bit := bits.TrailingZeros64(word)
		if score := s.byPosition[i*wordSize+bit]; score > highest {
			highest, top = score, 1<<bit
		} else if score == highest {
			top |= 1 << bit
		}
	}
	return highest, top
}

// Best adds each node's number in bonuses to its score, and returns the nodes with the highest total.
// It is nil if bonuses has no node.
func (s *Scores) Best(bonuses Groups) Set {
	var best Set
	most := math.MinInt
	for bonus, nodes := range bonuses {
		if best == nil {
			best = make(Set, len(nodes))
		}
		for i, word := range nodes {
			if word == 0 || bonus+s.highest[i] < most {
				continue
			}
			score, top := s.highest[i], word&s.top[i]
			if top == 0 {
				score, top = s.scan(i, word)
			}
			if bonus+score > most {
				most = bonus + score
				clear(best)
			}
			if bonus+score == most {
				best[i] |= top
			}
		}
	}
	return best
}
