//go:build node && linux

package node

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

const (
	// guestTimeout ends a wait in the guest, where everything is some thirty times slower.
	guestTimeout = 5 * time.Minute
	// apiAddress is where the guest finds the host's API server.
	apiAddress = "10.0.2.100"
	// guestNode has this name so that the API server, on the host, finds its kubelet on loopback.
	guestNode = "localhost"
)

// guest is a QEMU machine with one emulated core. It can reach nothing outside it but the test's API server. Two ports on loopback
// lead in, to its SSH server and to its kubelet. All three need this test's keys. Nothing that it writes is kept.
type guest struct {
	t                             *testing.T
	key                           string
	sshPort, kubeletPort, apiPort int
}

// startGuest boots the guest with bin/node/share, the swap script and its manifests under /opt/test.
func startGuest(t *testing.T) *guest {
	dir := t.TempDir()
	g := &guest{t: t, key: filepath.Join(dir, "key"), sshPort: freePort(t), kubeletPort: freePort(t), apiPort: freePort(t)}
	share, disk := filepath.Join(dir, "share"), filepath.Join(dir, "share.img")
	run(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", g.key)
	run(t, "cp", "-R", inCheckout(t, "bin/node/share"), share)
	run(t, "cp", "-R", g.key+".pub", inCheckout(t, "manifests"), inCheckout(t, "hack"), inCheckout(t, "test/node/testdata"), share)
	run(t, "mke2fs", "-q", "-t", "ext4", "-d", share, disk, "4G")

	tc.StartProgram(t, "qemu-system-x86_64", nil,
		"-accel", "tcg", "-smp", "1", "-m", "4096", "-cpu", "Westmere", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", inCheckout(t, "bin/node/vmlinuz"), "-initrd", inCheckout(t, "bin/node/initrd.img"),
		"-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off apparmor=0 audit=0 tsc=reliable panic=-1",
		"-drive", "if=virtio,format=raw,snapshot=on,file="+inCheckout(t, "bin/node/guest.img"),
		"-drive", "if=virtio,format=raw,readonly=on,file="+disk,
		"-device", "virtio-rng-pci", "-device", "virtio-net-pci,netdev=net,romfile=",
		"-netdev", fmt.Sprintf("user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:%d-:22,hostfwd=tcp:127.0.0.1:%d-:%[2]d", g.sshPort, g.kubeletPort)+
			// QEMU runs the command for each connection. Its own forwarding could carry only one.
			fmt.Sprintf(",guestfwd=tcp:%s:6443-cmd:nc -N 127.0.0.1 %d", apiAddress, g.apiPort))
	require.Eventually(t, func() bool { return g.command("true").Run() == nil }, guestTimeout, 2*time.Second, "the guest did not boot")
	return g
}

func freePort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, listener.Close()) }()
	return listener.Addr().(*net.TCPAddr).Port
}

// run runs a program of the host to its end, and returns its output.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	return tc.StartProgram(t, program, nil, args...).Wait()
}

func (g *guest) command(script string) *exec.Cmd {
	cmd := exec.Command("ssh", "-F", "none", "-i", g.key, "-p", fmt.Sprint(g.sshPort), "-o", "BatchMode=yes", "-o", "ConnectTimeout=30",
		"-o", "StrictHostKeyChecking=accept-new", "-o", "UserKnownHostsFile="+g.key+".hosts", "-o", "LogLevel=error", "root@127.0.0.1", "bash -eu")
	cmd.Stdin = strings.NewReader("{\n" + script + "\n} </dev/null")
	return cmd
}

// shell runs a script in the guest, as root.
func (g *guest) shell(t *testing.T, script string) {
	t.Helper()
	began := time.Now()
	output, err := g.command(script).CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, output)
	t.Logf("%v: %s", time.Since(began).Round(time.Second), strings.SplitN(strings.TrimSpace(script), "\n", 2)[0])
}

// showOnFailure logs a script's output if the test fails.
func (g *guest) showOnFailure(script string) {
	g.t.Cleanup(func() {
		if g.t.Failed() {
			output, err := g.command(script).CombinedOutput()
			g.t.Logf("%s: %v\n%s", script, err, output)
		}
	})
}
