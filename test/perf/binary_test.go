package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// binary is a real scheduler that runs as a process. Reading its use needs Linux.
type binary struct {
	b   *testing.B
	cmd *exec.Cmd
}

func startBinary(b *testing.B, v variant, w workload, kubeconfig string) binary {
	config := schedulerConfig(v, w) + fmt.Sprintf("clientConnection: {kubeconfig: %q, qps: 500, burst: 1000}\nleaderElection: {leaderElect: false}\n", kubeconfig)
	require.NoError(b, os.WriteFile("scheduler.yaml", []byte(config), 0o600))
	name := map[variant]string{stock: "kube-scheduler", evenkeel: "evenkeel-scheduler"}[v]
	cmd := exec.CommandContext(b.Context(), name, "--config=scheduler.yaml", "--secure-port=0")
	cmd.Stderr = os.Stderr
	require.NoError(b, cmd.Start())
	return binary{b, cmd}
}

func (p binary) proc(file string) string {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file))
	require.NoError(p.b, err)
	return string(data)
}

func (p binary) peakRSS() (mebibytes float64) {
	_, peak, _ := strings.Cut(p.proc("status"), "VmHWM:")
	var kibibytes float64
	_, err := fmt.Sscan(peak, &kibibytes)
	require.NoError(p.b, err)
	return kibibytes / 1024
}

// cpuTime adds up the fields utime and stime, which count hundredths of a second.
func (p binary) cpuTime() time.Duration {
	_, afterName, _ := strings.Cut(p.proc("stat"), ") ")
	var user, system time.Duration
	_, err := fmt.Sscan(strings.Join(strings.Fields(afterName)[11:13], " "), &user, &system)
	require.NoError(p.b, err)
	return (user + system) * 10 * time.Millisecond
}

// cpuTimeAtRest first waits for a second in which the process hardly runs.
func (p binary) cpuTimeAtRest() time.Duration {
	for before := p.cpuTime(); ; {
		time.Sleep(time.Second)
		now := p.cpuTime()
		if now-before <= 50*time.Millisecond {
			return now
		}
		before = now
	}
}

func (p binary) stop() {
	require.NoError(p.b, p.cmd.Process.Signal(syscall.SIGKILL))
	require.ErrorContains(p.b, p.cmd.Wait(), "killed")
}
