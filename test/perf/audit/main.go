// Command audit writes a large snapshot as kubectl would, runs `evenkeel audit -f` on it, and
// prints the wall time and the peak memory.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

func main() {
	binary := flag.String("evenkeel", "bin/evenkeel", "the program to measure")
	nodes := flag.Int("nodes", 5000, "nodes in the snapshot, at least 100")
	pods := flag.Int("pods", 150_000, "pods in the snapshot, at least 10 for each node")
	formats := flag.String("formats", "json,yaml", "the formats to measure")
	keep := flag.String("keep", "", "leave the snapshots in this folder")
	flag.Parse()
	log.SetFlags(0)
	if *nodes < 100 || *pods < 10**nodes {
		log.Fatal("-nodes must be at least 100, and -pods at least 10 times that")
	}
	if err := run(*binary, *nodes, *pods, strings.Split(*formats, ","), *keep); err != nil {
		log.Fatal(err)
	}
}

func run(binary string, nodes, pods int, formats []string, keep string) (err error) {
	dir := keep
	if keep == "" {
		if dir, err = os.MkdirTemp("", "auditbench"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	for _, format := range formats {
		path := filepath.Join(dir, "snapshot."+format)
		summary, err := writeSnapshot(path, format, nodes, pods)
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n", format, summary)
		if err := measure(binary, path); err != nil {
			return err
		}
		if keep == "" {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
	}
	return nil
}

func measure(binary, path string) error {
	file, err := os.Stat(path)
	if err != nil {
		return err
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(binary, "audit", "-f", path, "-o", "json", "--fail-on", "never")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	took := time.Since(began)
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	fmt.Printf("  %d MiB audited in %.1f s (%.1f s of CPU), with a peak RSS of %d MiB\n",
		file.Size()>>20, took.Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), peak>>20)

	var report struct {
		Findings, Checks []struct{ Check string }
	}
	if err := json.Unmarshal(stdout.Bytes(), &report); err != nil {
		return err
	}
	found := map[string]int{}
	for _, f := range report.Findings {
		found[f.Check]++
	}
	var counts []string
	for _, c := range report.Checks {
		// A check that did not run would flatter the time.
		if found[c.Check] == 0 {
			return fmt.Errorf("%s did not find the fault that the snapshot has for it", c.Check)
		}
		counts = append(counts, fmt.Sprintf("%s %d", c.Check, found[c.Check]))
	}
	fmt.Println("  findings:", strings.Join(counts, ", "))
	return nil
}
