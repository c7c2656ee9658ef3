package fastpath

import (
	"k8s.io/utils/lru"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
)

// These bound a profile's memory. A row takes about 9 bytes, so there are 209 tables for 5,000 nodes.
const (
	maxShapes = 4096
	maxTables = 1024
	maxRows   = 1 << 20
)

// shapes remembers the latest shapes, and the tables of some.
type shapes struct{ records, tables *lru.Cache }

func newShapes() *shapes { return &shapes{records: lru.New(maxShapes), tables: lru.New(maxTables)} }

func (s *shapes) recordOf(id shapeID) *shape {
	if record, ok := s.records.Get(id); ok {
		return record.(*shape)
	}
	record := &shape{}
	s.records.Add(id, record)
	return record
}

// tableOf returns an empty table for a shape that has none.
func (s *shapes) tableOf(id shapeID) *table {
	if t, ok := s.tables.Get(id); ok {
		return t.(*table)
	}
	return &table{}
}

func (s *shapes) keep(id shapeID, t *table, nodes int) {
	s.tables.Add(id, t)
	for s.tables.Len() > max(1, maxRows/nodes) {
		s.tables.RemoveOldest()
	}
}

// shape decides whether a table is worth its cost, counted in nodes that the plugins are asked about.
//
// Upstream's search costs a sample for each pod. A table costs all nodes once, and then those that change
// between two pods. Each pod earns its shape the difference, and the table is filled once that is enough. With
// 5,000 quiet nodes and a sample of 500, that is at about the tenth pod. A shape that comes once, or only after
// more than a sample of nodes has changed, never gets a table. In a small cluster the sample is all nodes.
type shape struct {
	// seen is when the last pod came.
	seen   nodeset.Version
	credit int
	// failed is true if the last pod got no node. The next would probably need upstream's diagnosis too.
	failed bool
	// volumePause is the number of pods with volumes that are yet to take upstream's path without a try.
	volumePause int
}

// earn notes a pod's arrival.
func (s *shape) earn(nodes *nodeset.List, sample int) {
	s.credit = min(max(0, s.credit+sample-nodes.ChangedSince(s.seen).Len()), nodes.Len())
	if s.seen = nodes.Version(); s.failed {
		s.credit = 0
	}
}

// affords reports whether the pod may fill that many rows. It saves its own sample by that.
func (s *shape) affords(rows, sample int) bool { return rows <= sample+s.credit }

func (s *shape) spend(rows, sample int) { s.credit -= max(0, rows-sample) }
