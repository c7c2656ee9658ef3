//go:build peers

// Package peers tests Evenkeel beside the real programs that act on its decisions. It finds them in
// the directory $EVENKEEL_PEERS_BIN, which `make peers-tools` fills.
package peers

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

const (
	binDirVariable = "EVENKEEL_PEERS_BIN"
	shownLogBytes  = 16 << 10
)

// peer is a running program. It is killed when the test ends, and its output is shown if the test
// has failed.
type peer struct {
	t       *testing.T
	name    string
	logPath string
	done    chan struct{}
	err     error // set before done is closed
}

// startPeer runs one of the tools against c. Its environment holds only env, an empty HOME and a
// KUBECONFIG for c, so that it cannot find any other cluster.
func startPeer(t *testing.T, c *tc.Cluster, name string, env []string, args ...string) *peer {
	t.Helper()
	dir := os.Getenv(binDirVariable)
	require.NotEmpty(t, dir, "run `make peers-tools` and set %s to the absolute path of bin/peers", binDirVariable)

	home := t.TempDir()
	p := &peer{t: t, name: name, logPath: filepath.Join(home, "log"), done: make(chan struct{})}
	log, err := os.Create(p.logPath)
	require.NoError(t, err)
	defer func() { require.NoError(t, log.Close()) }()

	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, name), args...)
	cmd.Env = append([]string{"HOME=" + home, "KUBECONFIG=" + c.Kubeconfig()}, env...)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
	}()
	t.Cleanup(func() {
		<-p.done
		if t.Failed() {
			output := p.output()
			t.Logf("%s ended with %v; its last output:\n%s", name, p.err, output[max(0, len(output)-shownLogBytes):])
		}
	})
	return p
}

// output returns what the program has written so far.
func (p *peer) output() string {
	p.t.Helper()
	data, err := os.ReadFile(p.logPath)
	require.NoError(p.t, err)
	return string(data)
}

// wait waits for the program to exit with success.
func (p *peer) wait() {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), 5*tc.Timeout)
	defer cancel()
	select {
	case <-p.done:
		require.NoError(p.t, p.err, p.name)
	case <-ctx.Done():
		p.t.Fatalf("%s did not exit", p.name)
	}
}
