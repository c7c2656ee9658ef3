// Command evenkeel shows what the Evenkeel scheduler would do. Installed as kubectl-evenkeel, it is
// a kubectl plugin.
package main

import (
	"os"

	"evenkeel.dev/evenkeel/internal/cli"
)

func main() { os.Exit(cli.Main()) }
