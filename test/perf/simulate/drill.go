//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// measureDrills runs drill and capacity on a snapshot. It fails unless they answer for all of it.
func measureDrills(path string, nodes int) error {
	commands := [][]string{{"drill"}, {"capacity"}, {"capacity", "--survive", "zone"}, {"capacity", "--survive", "node"}}
	if *replace {
		commands = append(commands, []string{"drill", "--replace"})
	}
	if *compare {
		commands = append(commands, []string{"drill", "--compare"})
	}
	for _, args := range commands {
		name := fmt.Sprintf("%d nodes, `%s`", nodes, strings.Join(args, " "))
		cmd := exec.Command(*evenkeel, append(args, "-o", "json", path)...)
		cmd.Stderr = os.Stderr
		started := time.Now()
		output, err := cmd.Output()
		wall := time.Since(started)
		// The snapshot's zonal volumes make a drill fail, with status 1.
		if err != nil && cmd.ProcessState.ExitCode() != 1 {
			return fmt.Errorf("%s: %w", name, err)
		}
		var result struct {
			Pods, Needed     int
			Drills, Unplaced []json.RawMessage
		}
		if err := json.Unmarshal(output, &result); err != nil {
			return err
		}
		if result.Pods != nodes*(podsPerNode-len(daemonSets)) || len(result.Unplaced) > 0 || result.Needed == 0 && len(result.Drills) != 3+2*nodes {
			return fmt.Errorf("%s: the answer has %d pods, %d drills and %d unplaced workloads", name, result.Pods, len(result.Drills), len(result.Unplaced))
		}
		if err := printRow(name, path, nodes*podsPerNode, wall, cmd.ProcessState); err != nil {
			return err
		}
	}
	return nil
}
