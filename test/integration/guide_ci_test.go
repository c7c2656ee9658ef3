package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const guideCITemplate = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}
      containers: [{name: web, image: web, resources: {requests: {cpu: {{ required "cpu is not set" .Values.cpu }} }}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: {{ .Values.minAvailable }}, selector: {matchLabels: {app: web}}}
`

func TestGuideToCheckingAChartInCI(t *testing.T) {
	t.Parallel()
	const page, fits, drains = "ci.md", "2. Check that it fits", "3. Check that it can be drained"
	const drills = "4. Check every zone and node"
	env := append(chartEnv(t, ""), "PATH="+filepath.Dir(string(reportCLI(t))))
	for name, test := range map[string]struct {
		heading, values string
		status          int
		want            string
	}{
		"a good chart":           {drains, "{cpu: 1, minAvailable: 2}", 0, "3 bound, 1 lost"},
		"a budget allows none":   {drains, "{cpu: 1, minAvailable: 3}", 1, "1 pod(s) blocked a drain"},
		"the drill passes":       {drills, "{cpu: 1, minAvailable: 2}", 0, ""},
		"the drill fails":        {drills, "{cpu: 1, minAvailable: 3}", 1, "the drill failed for 1 workload"},
		"no node is that large":  {fits, "{cpu: 64, minAvailable: 2}", 1, "3 pod(s) are pending"},
		"helm renders no output": {fits, "{}", 2, "standard input: holds no objects"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, fstest.MapFS{
				"nodes.yaml":               {Data: []byte(chartDocBlock(t, page, "1. Describe the nodes"))},
				"drain.yaml":               {Data: []byte(chartDocBlock(t, page, "The drain"))},
				"chart/Chart.yaml":         {Data: []byte("{apiVersion: v2, name: web, version: 1.0.0}")},
				"chart/values.yaml":        {Data: []byte(test.values)},
				"chart/templates/web.yaml": {Data: []byte(strings.TrimSpace(guideCITemplate))},
			}))
			shell := exec.CommandContext(t.Context(), "sh", "-ec", chartDocBlock(t, page, test.heading))
			shell.Dir, shell.Env = dir, env
			output, err := shell.CombinedOutput()
			require.Equal(t, test.status, shell.ProcessState.ExitCode(), "%v: %s", err, output)
			assert.Contains(t, string(output), test.want)
		})
	}
}
