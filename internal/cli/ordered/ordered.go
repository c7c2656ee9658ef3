// Package ordered groups items without the random order of a map, so that output is repeatable.
package ordered

// GroupBy returns the items in groups of equal key. Groups and their members keep the items' order.
func GroupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, seen := index[key]; !seen {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}
