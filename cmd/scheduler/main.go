// Command evenkeel-scheduler is kube-scheduler with Evenkeel's plugins and defaults.
package main

import (
	"os"

	"k8s.io/component-base/cli"

	"evenkeel.dev/evenkeel/pkg/app"
)

func main() {
	os.Exit(cli.Run(app.NewCommand()))
}
