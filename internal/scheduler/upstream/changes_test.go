package upstream

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
)

// A new method that changes a node has to be added to Changes.
func TestChangesKnowsEveryMethodOfTheCache(t *testing.T) {
	var methods []string
	for method := range reflect.TypeFor[schedcache.Cache]().Methods() {
		if !strings.Contains(method.Name, "Group") {
			methods = append(methods, method.Name)
		}
	}
	followed := strings.Fields("AddNode AddPod AssumePod ForgetPod RemoveAssumedPod RemoveNode RemovePod UpdateNode UpdatePod UpdateSnapshot")
	changeNoNode := strings.Fields("BindPod BuildHierarchySnapshotFromPod Dump GetNode GetPod IsAssumedPod NodeCount PodCount")
	assert.ElementsMatch(t, append(followed, changeNoNode...), methods)
}

func TestChangesNamesEachNodeOnceTheSnapshotShowsIt(t *testing.T) {
	w := newWorld(t, nil, newNode("a"), newNode("b"))
	changes, logger := FollowChanges(w.Scheduler), logr.Discard()
	w.fill()
	names, all := changes.Take()
	require.True(t, all)
	require.Equal(t, sets.New("a", "b"), names, "the event handlers go through the replaced cache")

	a := w.node("a")
	after := func(err error, want ...string) {
		t.Helper()
		early, _ := changes.Take()
		require.Empty(t, early)
		require.NoError(t, errors.Join(err, w.Cache.UpdateSnapshot(logger, w.snapshot)))
		names, all := changes.Take()
		require.False(t, all)
		require.Equal(t, sets.New(want...), names)
		require.Same(t, a, w.node("a"), "the snapshot changes a NodeInfo in place, and keeps it while other nodes come and go")
	}
	onA, onB := newPod("web", "1").Node("a").Obj(), newPod("web", "1").Node("b").Obj()
	after(w.Cache.AssumePod(logger, onA), "a")
	after(w.Cache.ForgetPod(logger, onA), "a")
	after(w.Cache.AssumePod(logger, onA), "a")
	after(w.Cache.RemoveAssumedPod(logger, onA), "a")
	after(w.Cache.AssumePod(logger, onA), "a")
	after(w.Cache.AddPod(logger, onB), "a", "b")
	after(w.Cache.UpdatePod(logger, onB, onB.DeepCopy()), "b")
	after(w.Cache.RemovePod(logger, newPod("web", "1").Obj()), "b")
	w.Cache.AddNode(logger, newNode("c"))
	after(nil, "c")
	w.Cache.UpdateNode(logger, newNode("c"), newNode("c"))
	after(nil, "c")
	after(w.Cache.RemoveNode(logger, newNode("c")), "c")
	after(errors.Join(w.snapshot.StartMutations(), w.snapshot.EndMutations()))

	for i := range maxChanges + 1 {
		require.Error(t, w.Cache.RemoveNode(logger, newNode(fmt.Sprint(i))))
	}
	require.NoError(t, w.Cache.UpdateSnapshot(logger, w.snapshot))
	names, all = changes.Take()
	assert.True(t, all)
	assert.Len(t, names, maxChanges)
}
