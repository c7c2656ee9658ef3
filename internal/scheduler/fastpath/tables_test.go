package fastpath

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
)

// The comparison with upstream's search is in pkg/plugins, which has the plugins.

func listOf(size int) *nodeset.List {
	nodes := &nodeset.List{}
	for i := range size {
		info := framework.NewNodeInfo()
		info.SetNode(st.MakeNode().Name(fmt.Sprint(i)).Obj())
		nodes.Put(info)
	}
	return nodes
}

func TestWhatMakesARowStale(t *testing.T) {
	start := time.Unix(1000, 0)
	nodes, rows, then := listOf(4), &table{}, Stamp{Now: start}
	rows.fill(nodes, then, rows.stale(nodes, then), []row{{}, {verdict: Verdict{ByHolds: true}}, {verdict: Verdict{Until: start.Add(time.Minute)}}, {}}, nil)
	staleAt := func(now Stamp) []int { return slices.Collect(rows.stale(nodes, now).Positions()) }
	assert.Empty(t, staleAt(Stamp{Now: start.Add(time.Second)}))
	assert.Equal(t, []int{1}, staleAt(Stamp{Holds: 1, Now: start}))
	assert.Equal(t, []int{2}, staleAt(Stamp{Now: start.Add(time.Minute)}))
	assert.Equal(t, []int{0, 1, 2, 3}, staleAt(Stamp{Rules: 1, Now: start}))
	nodes.Put(nodes.Infos()[3])
	assert.Equal(t, []int{3}, staleAt(then))
}

func TestAShapeEarnsNothingIfTheClusterChangesFasterThanASample(t *testing.T) {
	const sample = 10
	for changes, want := range map[int]bool{0: true, sample / 2: true, sample: false} {
		nodes, s := listOf(100), &shape{}
		for range 50 {
			for position := range changes {
				nodes.Put(nodes.Infos()[position])
			}
			s.earn(nodes, sample)
		}
		assert.Equal(t, want, s.affords(nodes.Len(), sample), "%d changes", changes)
	}
}

func TestThousandsOfShapesTakeBoundedMemory(t *testing.T) {
	for nodes, tables := range map[int]int{10: maxTables, 5000: 209} {
		s, m := newShapes(), newImages()
		for i := range uint32(2 * maxShapes) {
			var id shapeID
			binary.BigEndian.PutUint32(id.spec[:], i)
			s.recordOf(id)
			s.keep(id, s.tableOf(id), nodes)
			m.listOf(st.MakePod().Container(fmt.Sprint(i)).Obj())
		}
		assert.Equal(t, []int{maxShapes, tables, maxImageLists}, []int{s.records.Len(), s.tables.Len(), m.lists.Len()})
	}
}
