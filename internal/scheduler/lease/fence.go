// Package lease keeps a scheduler that may have lost its lease from writing.
//
// Leader election alone does not. A leader that was paused, by a frozen container or virtual machine,
// goes on for up to renewDeadline after it resumes. Meanwhile it sends binds and evictions that it
// chose before the pause, although a standby may have given the room away or spent the budget.
package lease

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// Fence makes client's writes to the core API group, which include binds, evictions and taints, wait
// while the last renewal of the lease is older than renewDeadline. A standby takes over only after
// leaseDuration, which is longer. Once another process has held the lease, the writes wait for good
// and the lease is not taken again, so the election ends this process.
//
// Call it between app.Setup and app.Run, with the completed config's LeaderElection and Client, and
// before anything uses client.CoreV1. It does nothing if election is nil.
func Fence(election *leaderelection.LeaderElectionConfig, client kubernetes.Interface) error {
	if election == nil {
		return nil
	}
	lock := &fencedLock{Interface: election.Lock, validFor: election.RenewDeadline, renewed: make(chan struct{})}
	if err := upstream.WrapCoreTransport(client, func(next http.RoundTripper) http.RoundTripper { return &transport{next: next, lock: lock} }); err != nil {
		return fmt.Errorf("cannot tie writes to the lease: %w", err)
	}
	election.Lock = lock
	return nil
}

var (
	errSuperseded = errors.New("another process has held the lease since this one began to lead")
	errLapsed     = errors.New("the lease has not been renewed within renewDeadline")
)

// fencedLock learns from the election's reads and writes whether this process is certainly the leader.
type fencedLock struct {
	resourcelock.Interface
	validFor time.Duration

	mu sync.Mutex
	// renewedAt is when the last successful renewal was sent. It is zero until this process leads.
	renewedAt time.Time
	// transitions is the lease's count of leader changes, as of that renewal.
	transitions int
	// superseded is true once another process may have led. It is never reset, because the binds and
	// evictions that wait were chosen without knowledge of that leader's.
	superseded bool
	// released is true once this process has begun to give the lease up.
	released bool
	// renewed is closed and replaced at each renewal.
	renewed chan struct{}
}

func (l *fencedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && !l.renewedAt.IsZero() && (record.HolderIdentity != l.Identity() || record.LeaderTransitions != l.transitions) {
		l.superseded = true
	}
	return record, raw, err
}

// Create follows a deletion of the lease, which also deleted any trace of another leader.
func (l *fencedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	l.mu.Lock()
	l.superseded = l.superseded || l.lapsed()
	l.mu.Unlock()
	return l.write(ctx, record, l.Interface.Create)
}

// Update is conditional on the version last read or written, so it cannot succeed after another
// process's write unless Get has seen that write.
func (l *fencedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *fencedLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord,
	send func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	l.mu.Lock()
	superseded, releasing := l.superseded, record.HolderIdentity != l.Identity()
	l.released = l.released || releasing
	l.mu.Unlock()
	if superseded {
		return errSuperseded
	}
	// A standby counts from when it sees the write, which cannot be before it is sent.
	sent := time.Now()
	if err := send(ctx, record); err != nil || releasing {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewedAt, l.transitions = sent, record.LeaderTransitions
	close(l.renewed)
	l.renewed = make(chan struct{})
	return nil
}

// lapsed reports whether this process has led, and its last renewal is too old. It asks the wall
// clock too, because the monotonic one stands still while a machine is suspended. l.mu must be held.
func (l *fencedLock) lapsed() bool {
	now := time.Now()
	return !l.renewedAt.IsZero() && max(now.Sub(l.renewedAt), now.Round(0).Sub(l.renewedAt)) >= l.validFor
}

// mayWrite also returns a channel that is closed when the answer may have changed to true.
func (l *fencedLock) mayWrite() (bool, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.superseded && !l.released && !l.lapsed(), l.renewed
}

func (l *fencedLock) waitUntilMayWrite(ctx context.Context) error {
	for {
		ok, renewed := l.mayWrite()
		if ok {
			return nil
		}
		select {
		case <-renewed:
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", errLapsed, ctx.Err())
		}
	}
}
