package skew

import (
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"
)

// Domain maps are dropped whenever a node comes, goes or changes its topology, and each new node affinity needs
// its own. Reading every node for that is slow, since nodes are seldom in the CPU's cache. So what they are made
// from is kept in columns, of which only the changed positions are read again.

const maxKeyColumns = 32

// columns has what has been read from the labels and taints of the nodes, by position.
type columns struct {
	// version counts the changes of topology, and changedAt has the last at each position.
	version   int64
	changedAt []int64
	// tainted is true for a node with a taint or a cordon.
	tainted []bool

	// keys has a *keyColumn for each topology key, and affinities an *affinityColumn for each affinityID.
	keys, affinities *lru.Cache
}

func newColumns() columns {
	return columns{keys: lru.New(maxKeyColumns), affinities: lru.New(maxDomainMaps)}
}

func resized[T any](values []T, size int) []T {
	return append(values[:min(size, len(values))], make([]T, max(0, size-len(values)))...)
}

func (c *columns) resize(size int) {
	c.version++
	c.changedAt, c.tainted = resized(c.changedAt, size), resized(c.tainted, size)
}

// change notes that a position has another node, or that its node has another topology.
func (c *columns) change(position int, node *v1.Node) {
	c.version++
	c.changedAt[position], c.tainted[position] = c.version, len(node.Spec.Taints) > 0 || node.Spec.Unschedulable
}

func (c *columns) changedSince(version int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for position, at := range c.changedAt {
			if at > version && !yield(position) {
				return
			}
		}
	}
}

// keyColumn has each node's domain under one topology key.
type keyColumn struct {
	version int64
	// domainOf is shared with domain maps, so it is replaced and never changed.
	domainOf []domainID
	// ids may have domains whose nodes have gone.
	ids map[string]domainID
}

func (ix *index) keyColumn(key string) *keyColumn {
	cached, _ := ix.columns.keys.Get(key)
	column, _ := cached.(*keyColumn)
	if column == nil || len(column.ids) > 2*len(ix.nodes) {
		column = &keyColumn{ids: map[string]domainID{}}
		ix.columns.keys.Add(key, column)
	}
	if column.version == ix.columns.version {
		return column
	}
	column.domainOf = resized(slices.Clone(column.domainOf), len(ix.nodes))
	for position := range ix.columns.changedSince(column.version) {
		value, labelled := ix.nodes[position].node.Labels[key]
		id, known := column.ids[value]
		if !labelled {
			id = noDomain
		} else if !known {
			id = domainID(len(column.ids))
			column.ids[value] = id
		}
		column.domainOf[position] = id
	}
	column.version = ix.columns.version
	return column
}

// affinityColumn says of each node whether it meets a node selector and required affinity.
type affinityColumn struct {
	version int64
	matches []bool
}

// matching returns nil for a pod that every node matches.
func (ix *index) matching(requirements *nodeRequirements) []bool {
	if spec := &requirements.pod.Spec; len(spec.NodeSelector) == 0 && (spec.Affinity == nil || spec.Affinity.NodeAffinity == nil) {
		return nil
	}
	requirements.identify()
	cached, _ := ix.columns.affinities.Get(requirements.affinityID)
	column, _ := cached.(*affinityColumn)
	if column == nil {
		column = &affinityColumn{}
		ix.columns.affinities.Add(requirements.affinityID, column)
	}
	column.matches = resized(column.matches, len(ix.nodes))
	for position := range ix.columns.changedSince(column.version) {
		column.matches[position] = requirements.matches(ix.nodes[position].node)
	}
	column.version = ix.columns.version
	return column.matches
}

// eligibilities is rule.eligibility for every node. One that lacks the rule's key is excluded.
func (ix *index) eligibilities(rule domainRule) []eligibility {
	all := slices.Repeat([]eligibility{usable}, len(ix.nodes))
	for _, key := range append([]string{rule.key}, rule.requiredKeys...) {
		for position, domain := range ix.keyColumn(key).domainOf {
			if domain == noDomain {
				all[position] = excluded
			}
		}
	}
	if rule.honorAffinity {
		for position, matches := range ix.matching(rule.requirements) {
			if !matches {
				all[position] = excluded
			}
		}
	}
	for position, tainted := range ix.columns.tainted {
		if tainted && all[position] != excluded {
			all[position] = rule.byTaints(ix.nodes[position].node)
		}
	}
	return all
}
