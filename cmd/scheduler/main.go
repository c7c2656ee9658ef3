// Command evenkeel-scheduler is kube-scheduler with Evenkeel's plugins and defaults.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client and leader election metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // the build info metric

	"evenkeel.dev/evenkeel/pkg/plugins"
)

func main() {
	plugins.InstallDefaults()
	cmd := newCommand()
	addCleanupCommand(cmd)
	os.Exit(cli.Run(cmd))
}
