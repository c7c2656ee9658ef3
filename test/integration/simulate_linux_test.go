package integration

import (
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestSimulateShowsProgressOnATerminal(t *testing.T) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	require.NoError(t, err)
	defer func() { _ = screen.Close() }()
	require.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	require.NoError(t, err)

	run := cli(buildOnce(t, "evenkeel", "evenkeel.dev/evenkeel/cmd/evenkeel")).command(t, simulateNode, "simulate", "-")
	run.Stderr = terminal
	require.NoError(t, run.Start())
	require.NoError(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // It ends with an error once the program has closed its side.
	run.finish(t, 0)
	assert.Contains(t, string(shown), "evenkeel: step 1 of 1, -: writing 1 object(s)")
	assert.Regexp(t, `\r +\r$`, string(shown), "the line is cleared")
	assert.NotContains(t, run.stdout.String(), "\r")
}
