package integration

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

// ownSockets returns the rows, split into fields, of a table in /proc/net that belong to this process.
func ownSockets(t *testing.T, table string, inodeField int) [][]string {
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	var own []string
	for _, path := range descriptors {
		if target, err := os.Readlink(path); err == nil {
			own = append(own, target)
		}
	}
	data, err := os.ReadFile("/proc/net/" + table)
	if !os.IsNotExist(err) { // A kernel may lack IPv6.
		require.NoError(t, err)
	}
	var rows [][]string
	for line := range strings.Lines(string(data)) {
		if fields := strings.Fields(line); slices.Contains(own, "socket:["+fields[inodeField]+"]") {
			rows = append(rows, fields)
		}
	}
	return rows
}

func ownTCPListeners(t *testing.T) []string {
	const addressField, stateField, inodeField, listening = 1, 3, 9, "0A"
	var addresses []string
	for _, row := range append(ownSockets(t, "tcp", inodeField), ownSockets(t, "tcp6", inodeField)...) {
		if row[stateField] == listening {
			addresses = append(addresses, row[addressField])
		}
	}
	return addresses
}

func TestControlPlaneListensOnlyOnLoopbackAndAPrivateSocket(t *testing.T) {
	before := ownTCPListeners(t)
	var socket string
	t.Run("while it runs", func(t *testing.T) {
		c := tc.New(t)
		c.StartControllers()
		c.StartKubelet()
		c.StartEvenkeel("")

		added := slices.DeleteFunc(ownTCPListeners(t), func(address string) bool { return slices.Contains(before, address) })
		require.Len(t, added, 1, "only the API server listens")
		host, _, err := net.SplitHostPort(added[0])
		require.NoError(t, err)
		require.Contains(t, []string{"0100007F", "7F000001"}, host, "127.0.0.1, in either byte order")

		const inodeField, pathField = 6, 7
		for _, row := range ownSockets(t, "unix", inodeField) {
			if len(row) > pathField {
				socket = row[pathField]
			}
		}
		require.Equal(t, "etcd.sock", filepath.Base(socket))
		dir, err := os.Stat(filepath.Dir(socket))
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o700), dir.Mode().Perm())
	})
	require.Subset(t, before, ownTCPListeners(t))
	require.NoDirExists(t, filepath.Dir(socket))
}
