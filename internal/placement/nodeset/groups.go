package nodeset

import (
	"maps"
	"math"
)

// Groups gives each of some nodes a number, such as an excess or a score, by having the Set of the nodes
// with each number. No Set is empty, and no two overlap.
type Groups map[int]Set

// Split asks for the number of each node of a Set.
func Split(nodes Set, numberOf func(position int) int) Groups {
	g := Groups{}
	var last Set
	var lastNumber int
	for position := range nodes.Positions() {
		if number := numberOf(position); last == nil || number != lastNumber {
			last, lastNumber = g.At(number, nodes), number
		}
		last.Put(position, true)
	}
	return g
}

// SplitAmong is Split where the number is known to be 0 for all but a few nodes.
func SplitAmong(nodes, few Set, numberOf func(position int) int) Groups {
	if !nodes.Meets(few) {
		return Groups{}.Add(0, nodes.Clone())
	}
	return Split(nodes.And(few), numberOf).Add(0, nodes.Without(few))
}

// At returns the Set of a number, which the caller must not leave empty. A new one has the size of like.
func (g Groups) At(number int, like Set) Set {
	if g[number] == nil {
		g[number] = make(Set, len(like))
	}
	return g[number]
}

// Add gives a number to nodes that had none, and returns g. The caller gives up the Set.
func (g Groups) Add(number int, nodes Set) Groups {
	if existing := g[number]; existing != nil {
		existing.Add(nodes)
	} else if !nodes.Empty() {
		g[number] = nodes
	}
	return g
}

// Forget takes the numbers of some nodes away, and fits g to a List of that size, as nodes has to be.
func (g Groups) Forget(nodes Set, size int) {
	for number := range g {
		g[number] = g[number].Resized(size)
		g[number].Remove(nodes)
	}
	maps.DeleteFunc(g, func(_ int, s Set) bool { return s.Empty() })
}

// Least returns the smallest number.
func (g Groups) Least() int {
	least := math.MaxInt
	for number := range g {
		least = min(least, number)
	}
	return least
}

// Plus returns, for each node that both have, its number in g plus weight times its number in other.
func (g Groups) Plus(other Groups, weight int) Groups {
	sums := Groups{}
	for a, left := range g {
		for b, right := range other {
			if left.Meets(right) {
				sums.Add(a+weight*b, left.And(right))
			}
		}
	}
	return sums
}
