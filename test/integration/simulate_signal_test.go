package integration

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

// etcdHolds reports whether the log of the run's etcd has that text.
func (r *cliRun) etcdHolds(text string) bool {
	logs, _ := filepath.Glob(filepath.Join(r.tmp, "*/etcd/member/wal/*.wal"))
	if len(logs) == 0 {
		return false
	}
	file, err := os.Open(logs[0])
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	// The file is 64 MB from the start, nearly all of it zeros.
	head, err := io.ReadAll(io.LimitReader(file, 4<<20))
	return err == nil && bytes.Contains(head, []byte(text))
}

func (c cli) testSignals(t *testing.T) {
	exists := func(pattern string) func(*cliRun) bool {
		return func(r *cliRun) bool {
			matches, _ := filepath.Glob(filepath.Join(r.tmp, pattern))
			return len(matches) > 0
		}
	}
	stored := func(key string) func(*cliRun) bool {
		return func(r *cliRun) bool { return r.etcdHolds(key) }
	}
	for _, test := range []struct {
		name    string
		signal  syscall.Signal
		reached func(*cliRun) bool
		poll    time.Duration
	}{
		{"Ctrl-C at the first file", syscall.SIGINT, exists("*"), time.Millisecond},
		{"SIGTERM while etcd starts", syscall.SIGTERM, exists("*/etcd/member"), time.Millisecond},
		{"Ctrl-C while the API server starts", syscall.SIGINT, stored("/registry/clusterroles/"), 100 * time.Millisecond},
		{"SIGTERM during a step", syscall.SIGTERM, stored("/registry/services/specs/stuck/"), 300 * time.Millisecond},
	} {
		t.Run(test.name, func(t *testing.T) {
			run := c.command(t, "", "simulate", "--compare", neverQuiet)
			require.NoError(t, run.Start())
			require.Eventually(t, func() bool { return test.reached(run) }, tc.Timeout, test.poll)
			require.NoError(t, run.Process.Signal(test.signal))
			run.finish(t, 2)
			require.Equal(t, "evenkeel: interrupted\n", run.stderr.String())
		})
	}
}
