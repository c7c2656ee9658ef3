package testcluster

import (
	"fmt"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

// watchedPrefixes are the keys under which the API server stores pods, nodes and disruption budgets.
var watchedPrefixes = []string{"/registry/pods/", "/registry/minions/", "/registry/poddisruptionbudgets/"}

// History is every write to a pod, a node or a disruption budget, in the order in which they were
// stored. It watches etcd itself: the API server's watches have no order across kinds, and lose their
// place when it restarts.
type History struct {
	cluster *Cluster
	etcd    *clientv3.Client

	mu       sync.Mutex
	revision int64
	unread   []watch.Event
	err      error
}

// StartHistory records from now until the test ends.
func (c *Cluster) StartHistory() *History {
	c.t.Helper()
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{c.plane.EtcdEndpoint()}, Logger: zap.NewNop()})
	require.NoError(c.t, err)
	h := &History{cluster: c, etcd: etcd}
	h.revision = h.latest()
	// Every key is watched, so that every revision is seen and Read can tell when it has them all.
	responses := etcd.Watch(c.Ctx, "", clientv3.WithPrefix(), clientv3.WithRev(h.revision+1), clientv3.WithPrevKV())
	var recording sync.WaitGroup
	recording.Go(func() {
		for response := range responses {
			h.record(&response)
		}
	})
	c.t.Cleanup(func() {
		recording.Wait()
		require.NoError(c.t, etcd.Close())
	})
	return h
}

func (h *History) latest() int64 {
	response, err := h.etcd.Get(h.cluster.Ctx, "/")
	require.NoError(h.cluster.t, err)
	return response.Header.Revision
}

func (h *History) record(response *clientv3.WatchResponse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := response.Err(); err != nil {
		h.err = err
	}
	for _, event := range response.Events {
		h.revision = event.Kv.ModRevision
		for _, prefix := range watchedPrefixes {
			if strings.HasPrefix(string(event.Kv.Key), prefix) {
				h.add(event)
			}
		}
	}
}

func (h *History) add(event *clientv3.Event) {
	kind, stored := watch.Modified, event.Kv
	switch {
	case event.IsCreate():
		kind = watch.Added
	case event.Type == clientv3.EventTypeDelete:
		kind, stored = watch.Deleted, event.PrevKv
	}
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(stored.GetValue(), nil, nil)
	if err != nil {
		h.err = fmt.Errorf("decoding %s: %w", event.Kv.Key, err)
		return
	}
	h.unread = append(h.unread, watch.Event{Type: kind, Object: object})
}

// Read returns the writes since the last Read, up to at least the moment of the call.
func (h *History) Read() []watch.Event {
	h.cluster.t.Helper()
	latest := h.latest()
	var events []watch.Event
	h.cluster.Wait("the history of writes", func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		require.NoError(h.cluster.t, h.err)
		if h.revision < latest {
			return fmt.Errorf("it is at revision %d of %d", h.revision, latest)
		}
		events, h.unread = h.unread, nil
		return nil
	})
	return events
}
