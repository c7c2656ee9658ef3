package lease

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const renewDeadline = 10 * time.Second

// slowLock is a lease in memory, whose writes are answered after a delay.
type slowLock struct {
	resourcelock.Interface
	record resourcelock.LeaderElectionRecord
	delay  time.Duration
}

func (*slowLock) Identity() string { return "self" }

func (l *slowLock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return new(l.record), nil, nil
}

func (l *slowLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.Update(ctx, record)
}

func (l *slowLock) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	l.record = record
	time.Sleep(l.delay)
	return nil
}

// leader is a fenced client that has just taken the lease. It is also the client's API server.
type leader struct {
	t      *testing.T
	stored *slowLock
	lock   resourcelock.Interface
	client kubernetes.Interface
	// connectDelay passes before a request's body is read, and writes counts the bodies that arrive.
	connectDelay time.Duration
	writes       atomic.Int32
}

var held = resourcelock.LeaderElectionRecord{HolderIdentity: "self", LeaderTransitions: 3}

func newLeader(t *testing.T) *leader {
	l := &leader{t: t, stored: &slowLock{}}
	var err error
	l.client, err = kubernetes.NewForConfigAndClient(&rest.Config{}, &http.Client{Transport: l})
	require.NoError(t, err)
	election := &leaderelection.LeaderElectionConfig{Lock: l.stored, RenewDeadline: renewDeadline}
	require.NoError(t, Fence(election, l.client))
	l.lock = election.Lock
	require.NoError(t, l.renew())
	return l
}

func (l *leader) RoundTrip(request *http.Request) (*http.Response, error) {
	time.Sleep(l.connectDelay)
	if request.Body != nil {
		if _, err := io.ReadAll(request.Body); err != nil {
			return nil, err
		}
		l.writes.Add(1)
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader("{}")),
	}, nil
}

func (l *leader) renew() error {
	if _, _, err := l.lock.Get(l.t.Context()); err != nil {
		return err
	}
	return l.lock.Update(l.t.Context(), held)
}

func (l *leader) bind() error {
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Hour)
	defer cancel()
	return l.client.CoreV1().Pods("default").Bind(ctx, &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, metav1.CreateOptions{})
}

func TestWhenALeaderMayWrite(t *testing.T) {
	supersededBy := func(record resourcelock.LeaderElectionRecord) func(*leader) {
		return func(l *leader) {
			l.stored.record = record
			require.ErrorIs(l.t, l.renew(), errSuperseded)
			require.Equal(l.t, record, l.stored.record)
		}
	}
	for name, tc := range map[string]struct {
		happens func(*leader)
		writes  bool
	}{
		"until renewDeadline":                     {func(*leader) { time.Sleep(renewDeadline - time.Millisecond) }, true},
		"not from then on":                        {func(*leader) { time.Sleep(renewDeadline) }, false},
		"not if it passes while connecting":       {func(l *leader) { l.connectDelay = renewDeadline }, false},
		"not after a renewal with a late answer":  {func(l *leader) { l.stored.delay = renewDeadline; require.NoError(l.t, l.renew()) }, false},
		"not once another holds the lease":        {supersededBy(resourcelock.LeaderElectionRecord{HolderIdentity: "other", LeaderTransitions: 3}), false},
		"nor once that one has released it":       {supersededBy(resourcelock.LeaderElectionRecord{LeaderTransitions: 4}), false},
		"nor if a coordinator has handed it back": {supersededBy(resourcelock.LeaderElectionRecord{HolderIdentity: "self", LeaderTransitions: 5}), false},
		"not after releasing the lease": {func(l *leader) {
			require.NoError(l.t, l.lock.Update(l.t.Context(), resourcelock.LeaderElectionRecord{}))
		}, false},
		"after replacing a deleted lease in time": {func(l *leader) { require.NoError(l.t, l.lock.Create(l.t.Context(), held)) }, true},
		"not if it was deleted during a pause": {func(l *leader) {
			time.Sleep(renewDeadline)
			require.ErrorIs(l.t, l.lock.Create(l.t.Context(), held), errSuperseded)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLeader(t)
				tc.happens(l)
				if err := l.bind(); tc.writes {
					require.NoError(t, err)
				} else {
					require.ErrorIs(t, err, errLapsed)
				}
				assert.Equal(t, tc.writes, l.writes.Load() == 1)
				_, err := l.client.CoreV1().Pods("default").Get(t.Context(), "web", metav1.GetOptions{})
				assert.NoError(t, err, "reads always pass")
			})
		})
	}
}

func TestAWriteGoesOnAfterALateRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLeader(t)
		time.Sleep(renewDeadline)
		done := make(chan error, 1)
		go func() { done <- l.bind() }()
		time.Sleep(time.Minute)
		require.Zero(t, l.writes.Load())
		require.NoError(t, l.renew())
		require.NoError(t, <-done)
	})
}

func TestFenceNeedsARealClientOnlyForAnElection(t *testing.T) {
	require.NoError(t, Fence(nil, fake.NewSimpleClientset()))
	require.ErrorContains(t, Fence(&leaderelection.LeaderElectionConfig{}, fake.NewSimpleClientset()), "has no HTTP transport")
}
