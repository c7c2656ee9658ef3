package recovery

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/watch"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	clientfeatures "k8s.io/client-go/features"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	featuregatetesting "k8s.io/component-base/featuregate/testing"
	"k8s.io/klog/v2/ktesting"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	schedmetrics "k8s.io/kubernetes/pkg/scheduler/metrics"
)

// standby is a scheduler whose store is at version 2, in a cluster at version 9. The cluster has
// many pods: the list of pods has a second page, on which is the pod "web", if it exists.
type standby struct {
	*catchUp
	t      *testing.T
	client *fake.Clientset
	// watches are the events of each watch that is opened. Any further watch ends with none. A watch
	// whose events are nil stays open.
	watches     [][]watch.Event
	secondPages int
	done        chan error
}

func newStandby(t *testing.T, known, actual *v1.Pod, watches ...[]watch.Event) *standby {
	s := &standby{t: t, client: fake.NewSimpleClientset(), watches: watches, done: make(chan error, 1)}
	s.catchUp = &catchUp{
		client:   s.client.CoreV1(),
		progress: &progress{store: cache.NewStore(cache.MetaNamespaceKeyFunc), stored: "2"},
		assigned: schedcache.New(t.Context(), nil, false, false),
	}
	if known != nil {
		require.NoError(t, s.progress.store.Add(known))
		if known.Spec.NodeName != "" {
			require.NoError(t, s.assigned.AddPod(logr.Discard(), known))
		}
	}
	s.progress.store.Bookmark("2")
	last := &v1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "9"}}
	if actual != nil {
		require.NoError(t, s.client.Tracker().Add(actual))
		last.Items = []v1.Pod{*actual}
	}
	s.client.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if action.(clienttesting.ListActionImpl).ListOptions.Continue == "" {
			return true, &v1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "9", Continue: "more"}}, nil
		}
		s.secondPages++
		return true, last, nil
	})
	s.client.PrependWatchReactor("pods", func(clienttesting.Action) (bool, watch.Interface, error) {
		if len(s.watches) == 0 {
			return true, watch.NewEmptyWatch(), nil
		}
		watcher, events := watch.NewRaceFreeFake(), s.watches[0]
		s.watches = s.watches[1:]
		for _, event := range events {
			watcher.Action(event.Type, event.Object)
		}
		if events != nil {
			watcher.Stop()
		}
		return true, watcher, nil
	})
	return s
}

func (s *standby) lead() { go func() { s.done <- s.run(s.t.Context()) }() }

func (s *standby) requireWaiting() {
	s.t.Helper()
	time.Sleep(2 * time.Minute)
	require.Empty(s.t, s.done)
}

func bookmark(version string) watch.Event {
	return watch.Event{Type: watch.Bookmark, Object: &v1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}}
}

// underBothGates runs a test with and without a store that knows its version.
func underBothGates(t *testing.T, name string, test func(*testing.T)) {
	schedmetrics.Register()
	for _, atomic := range []bool{true, false} {
		t.Run(fmt.Sprintf("%s, AtomicFIFO=%v", name, atomic), func(t *testing.T) {
			if !atomic {
				featuregatetesting.SetFeatureGateEmulationVersionDuringTest(t, utilfeature.DefaultFeatureGate, version.MajorMinor(1, 35))
			}
			require.Equal(t, atomic, clientfeatures.FeatureGates().Enabled(clientfeatures.AtomicFIFO))
			synctest.Test(t, test)
		})
	}
}

func TestCatchUpWaitsForTheStoreAndThenTheScheduler(t *testing.T) {
	expired := watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}
	for name, tc := range map[string]struct {
		watches  func(missed watch.Event) [][]watch.Event
		fullList int
	}{
		"replayed":                     {func(e watch.Event) [][]watch.Event { return [][]watch.Event{{e, bookmark("9")}} }, 0},
		"after a watch that got short": {func(e watch.Event) [][]watch.Event { return [][]watch.Event{{bookmark("3")}, {e}, {bookmark("10")}} }, 0},
		"after a watch with no event":  {func(watch.Event) [][]watch.Event { return nil }, 1},
		"after a watch that hangs":     {func(watch.Event) [][]watch.Event { return [][]watch.Event{nil} }, 1},
		"after an expired version":     {func(watch.Event) [][]watch.Event { return [][]watch.Event{{expired}} }, 1},
	} {
		bound := newPod("node", "5")
		for kind, known := range map[string]*v1.Pod{"a bind": newPod("", "1"), "a new pod's bind": nil} {
			underBothGates(t, kind+" "+name, func(t *testing.T) {
				s := newStandby(t, known, bound, tc.watches(watch.Event{Type: watch.Modified, Object: bound})...)
				s.lead()
				s.requireWaiting()
				require.NoError(t, s.progress.store.Update(bound))
				s.requireWaiting()
				require.NoError(t, s.assigned.AddPod(logr.Discard(), bound))
				require.NoError(t, <-s.done)
				assert.Equal(t, tc.fullList, s.secondPages)
			})
		}
		underBothGates(t, "an eviction "+name, func(t *testing.T) {
			victim := newPod("node", "1")
			s := newStandby(t, victim, nil, tc.watches(watch.Event{Type: watch.Deleted, Object: bound})...)
			s.lead()
			s.requireWaiting()
			require.NoError(t, s.progress.store.Delete(bound))
			s.requireWaiting()
			require.NoError(t, s.assigned.RemovePod(logr.Discard(), victim))
			require.NoError(t, <-s.done)
			assert.Equal(t, tc.fullList, s.secondPages)
		})
	}
}

func TestCatchUpEnds(t *testing.T) {
	bound := newPod("node", "5")
	missed := []watch.Event{{Type: watch.Added, Object: bound}, bookmark("9")}
	underBothGates(t, "at once if only other kinds were written", func(t *testing.T) {
		pod := newPod("node", "1")
		s := newStandby(t, pod, pod, []watch.Event{bookmark("9")})
		require.NoError(t, s.run(t.Context()))
		assert.Zero(t, s.secondPages)
	})
	underBothGates(t, "if the awaited pod goes before it is seen", func(t *testing.T) {
		s := newStandby(t, nil, bound, missed)
		s.lead()
		s.requireWaiting()
		require.NoError(t, s.client.CoreV1().Pods(bound.Namespace).Delete(t.Context(), bound.Name, metav1.DeleteOptions{}))
		require.NoError(t, <-s.done)
	})
	underBothGates(t, "with an error when the scheduler stops", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(t, newStandby(t, nil, bound, missed).run(ctx), context.DeadlineExceeded)
	})
}

func TestCatchUpSaysWhatItWaitsFor(t *testing.T) {
	bound := newPod("node", "5")
	for name, tc := range map[string]struct {
		list  func() error
		cause string
	}{
		"a watch that lags": {func() error { return nil }, "the watch of pods lacks a change to pod " + cache.MetaObjectToName(bound).String()},
		"a list that fails": {func() error { return errors.New("no storage") }, "listing pods: no storage"},
		"a list that hangs": {func() error { time.Sleep(3 * complainEvery); return nil }, "the API server has not said"},
	} {
		underBothGates(t, name, func(t *testing.T) {
			s := newStandby(t, nil, bound)
			s.client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
				err := tc.list()
				return err != nil, nil, err
			})
			logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true)))
			ctx, cancel := context.WithTimeout(logr.NewContext(t.Context(), logger), 2*complainEvery+time.Second)
			defer cancel()
			require.Error(t, s.run(ctx))
			log := logger.GetSink().(ktesting.Underlier).GetBuffer().String()
			assert.Equal(t, 2, strings.Count(log, tc.cause), log)
		})
	}
}

func TestProgressNeverRunsAheadOfTheStore(t *testing.T) {
	var received string
	p := &progress{store: cache.NewStore(cache.MetaNamespaceKeyFunc), lastReceived: func() string { return received }}
	for _, step := range []struct{ what, received, delivered, want string }{
		{"the first list", "10", "7", ""},
		{"the rest of it", "10", "10", ""},
		{"a change, with more in the queue", "13", "11", "10"},
		{"the next of those", "13", "12", "10"},
		{"a relist, with its newest pod first", "30", "30", "13"},
		{"the rest of it", "30", "20", "13"},
		{"a change after it", "31", "31", "30"},
	} {
		received = step.received
		p.podChanged(nil, newPod("", step.delivered))
		assert.Equal(t, step.want, p.version(), step.what)
	}
}
