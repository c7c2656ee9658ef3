//go:build unix

// Command simulate measures `evenkeel simulate` on a small scenario and on snapshots of growing size. With -drill it
// measures `evenkeel drill` and `evenkeel capacity` instead.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
)

const smallScenario = `apiVersion: v1
kind: Node
metadata: {name: worker, annotations: {evenkeel.dev/replicas: "16"}}
status: {capacity: {cpu: "16", memory: 64Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 64
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: web}]
      topologySpreadConstraints:
      - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
`

var (
	evenkeel = flag.String("evenkeel", "bin/evenkeel", "the program to measure")
	sizes    = flag.String("nodes", "250,500,1000", "the sizes of the snapshots, in nodes")
	replace  = flag.Bool("replace", false, "also run each snapshot with --replace")
	drills   = flag.Bool("drill", false, "measure drill and capacity, and not simulate")
	compare  = flag.Bool("compare", false, "with -drill, also run drill --compare")
	keepIn   = flag.String("dir", "", "write the input files to this folder, and leave them there")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() (err error) {
	dir := *keepIn
	if dir == "" {
		if dir, err = os.MkdirTemp("", "evenkeel-bench-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	fmt.Printf("%d CPUs\n\n| Input | File | Pods | Wall time | CPU time | Peak RSS |\n|---|--:|--:|--:|--:|--:|\n", runtime.NumCPU())
	if !*drills {
		if err := measureSmall(filepath.Join(dir, "small.yaml")); err != nil {
			return err
		}
	}
	for size := range strings.SplitSeq(*sizes, ",") {
		nodes, err := strconv.Atoi(size)
		if err != nil || nodes < minNodes {
			return fmt.Errorf("-nodes: %q is not a number of at least %d", size, minNodes)
		}
		if err := measureSnapshot(filepath.Join(dir, "snapshot-"+size+".yaml"), nodes); err != nil {
			return err
		}
	}
	return nil
}

func measureSmall(path string) error {
	if err := os.WriteFile(path, []byte(smallScenario), 0o600); err != nil {
		return err
	}
	return measure("16 nodes, `--compare`", 64, path, "--compare")
}

func measureSnapshot(path string, nodes int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	if err := errors.Join(writeSnapshot(buffered, nodes), buffered.Flush(), file.Close()); err != nil {
		return err
	}
	if *drills {
		return measureDrills(path, nodes)
	}
	name := fmt.Sprintf("Snapshot of %d nodes", nodes)
	if err := measure(name, nodes*podsPerNode, path); err != nil || !*replace {
		return err
	}
	return measure(name+", `--replace`", nodes*podsPerNode, path, "--replace")
}

// measure fails unless the run ends with that many pods, all bound: a fast wrong answer is no figure.
func measure(name string, pods int, path string, flags ...string) error {
	var output bytes.Buffer
	cmd := exec.Command(*evenkeel, append([]string{"simulate", "-o", "json", path}, flags...)...)
	cmd.Stdout, cmd.Stderr = &output, os.Stderr
	started := time.Now()
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	wall := time.Since(started)

	var result report.Report
	if err := json.Unmarshal(output.Bytes(), &result); err != nil {
		return err
	}
	bound, pending := 0, 0
	for _, workload := range result.Runs[0].Steps[0].Workloads {
		bound, pending = bound+workload.Bound, pending+workload.Pending
	}
	if bound != pods || pending > 0 {
		return fmt.Errorf("%s: %d pods are bound and %d pending; the input has %d", name, bound, pending, pods)
	}
	return printRow(name, path, bound, wall, cmd.ProcessState)
}

func printRow(name, path string, pods int, wall time.Duration, state *os.ProcessState) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		peak <<= 10 // Only macOS counts in bytes.
	}
	fmt.Printf("| %s | %.1f MiB | %d | %.1f s | %.1f s | %d MiB |\n",
		name, float64(info.Size())/(1<<20), pods, wall.Seconds(), (state.UserTime() + state.SystemTime()).Seconds(), peak>>20)
	return nil
}
