// Package studytest writes manifests, and runs drill and capacity on them, for tests.
package studytest

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"evenkeel.dev/evenkeel/internal/cli/output"
)

// Zone is the label of a node's zone, and Host that of its name.
const (
	Zone = "topology.kubernetes.io/zone"
	Host = "kubernetes.io/hostname"
)

// Step joins manifests into one file's text.
func Step(manifests ...string) string { return "---\n" + strings.Join(manifests, "\n---\n") }

// Pool is n nodes NAME-0 and so on, with 16Gi each. labels and spec are entries of a YAML flow map.
func Pool(name string, n, cpus int, labels, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}, annotations: {evenkeel.dev/replicas: "%d"}}, spec: {%s},
  status: {capacity: {cpu: "%d", memory: 16Gi}}}`, name, labels, n, spec, cpus)
}

// Zones is n nodes in each of the zones, named after them.
func Zones(n, cpus int, zones ...string) string {
	var pools []string
	for _, zone := range zones {
		pools = append(pools, Pool(zone, n, cpus, Zone+": "+zone, ""))
	}
	return Step(pools...)
}

// Workload has the label app: NAME. spec and podSpec are entries of a YAML flow map.
func Workload(kind, name, cpu, spec, podSpec string) string {
	apiVersion, selector := "apps/v1", "selector: {matchLabels: {app: "+name+"}}, "
	if kind == "Job" {
		apiVersion, selector, podSpec = "batch/v1", "", "restartPolicy: Never, "+podSpec
	}
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%stemplate: {metadata: {labels: {app: %[3]s}},
  spec: {containers: [{name: c, image: app, resources: {requests: {cpu: "%[5]s"}}}], %s}}, %s}}`, apiVersion, kind, name, selector, cpu, podSpec, spec)
}

// Deployment is a Workload of that kind.
func Deployment(name string, replicas int, cpu, podSpec string) string {
	return Workload("Deployment", name, cpu, fmt.Sprint("replicas: ", replicas), podSpec)
}

// StatefulSet has a claim of that class for each replica of one CPU.
func StatefulSet(name string, replicas int, class, spec, podSpec string) string {
	return Workload("StatefulSet", name, "1", fmt.Sprintf(`replicas: %d, volumeClaimTemplates: [{metadata: {name: data},
  spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}], %s`, replicas, class, spec), podSpec)
}

// LocalClass is the StorageClass "local", whose volumes stay on their node.
const LocalClass = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: rancher.io/local-path, volumeBindingMode: WaitForFirstConsumer}`

// Spread is a pod spec's entry for a hard constraint on an app.
func Spread(app, key, more string) string {
	return fmt.Sprintf("topologySpreadConstraints: [{maxSkew: 1, topologyKey: %s, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: %s}}, %s}]", key, app, more)
}

// Affinity is a pod spec's entry for a required podAffinity or podAntiAffinity to an app.
func Affinity(field, app, key string) string {
	return fmt.Sprintf("affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: %s, labelSelector: {matchLabels: {app: %s}}}]}}", field, key, app)
}

// Budget selects an app.
func Budget(name, app, spec string) string {
	return fmt.Sprintf("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}}, %s}}", name, app, spec)
}

// Autoscaler scales a Deployment.
func Autoscaler(name string, minReplicas int) string {
	return fmt.Sprintf(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %s},
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}, minReplicas: %d, maxReplicas: %[2]d}}`, name, minReplicas)
}

// Class is a PriorityClass.
func Class(name string, value int) string {
	return fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: %d}", name, value)
}

// Running is a pod of a dump, with the label app: OWNER and one CPU. owner reads like "apps/v1 ReplicaSet web".
func Running(name, owner, node string, ready bool) string {
	parts, status := strings.Fields(owner), map[bool]string{true: "True", false: "False"}[ready]
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, uid: %[1]s, labels: {app: %[4]s},
  ownerReferences: [{apiVersion: %[2]s, kind: %[3]s, name: %[4]s, uid: %[4]s, controller: true}]},
  spec: {nodeName: %[5]s, containers: [{name: c, image: app, resources: {requests: {cpu: "1"}}}]},
  status: {phase: Running, conditions: [{type: Ready, status: "%[6]s"}]}}`, name, parts[0], parts[1], parts[2], node, status)
}

// Act is a manifest that does something to a node.
func Act(action, node string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, annotations: {evenkeel.dev/action: %s}}}", node, action)
}

// Config is the text of a scheduler config that gives one plugin its args.
func Config(plugin, args string) string {
	return "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [{schedulerName: evenkeel, pluginConfig: [{name: " + plugin + ", args: " + args + "}]}]"
}

// Files writes each text to a file, and returns the paths.
func Files(t testing.TB, texts ...string) (paths []string) {
	for i, text := range texts {
		paths = append(paths, filepath.Join(t.TempDir(), fmt.Sprintf("step-%d.yaml", i+1)))
		require.NoError(t, os.WriteFile(paths[i], []byte(text), 0o600))
	}
	return paths
}

// Run returns what a command writes, and its exit status and error.
func Run(t testing.TB, cmd *cobra.Command, args ...string) (stdout string, status int, err error) {
	var text strings.Builder
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetOut(&text)
	cmd.SetErr(t.Output())
	cmd.SetArgs(append([]string{}, args...))
	if err = cmd.ExecuteContext(t.Context()); err != nil {
		status = 2
	}
	if _, unmet := errors.AsType[output.UnmetError](err); unmet {
		status = 1
	}
	return text.String(), status, err
}

// Report returns the JSON report of a command that does its work, and its exit status.
func Report[T any](t testing.TB, cmd *cobra.Command, args ...string) (report T, status int) {
	t.Helper()
	text, status, err := Run(t, cmd, append([]string{"-o", "json"}, args...)...)
	require.NotEqual(t, 2, status, "%v", err)
	require.NoError(t, json.Unmarshal([]byte(text), &report))
	return report, status
}

// AsSaved returns a file's text as editors and shells on Windows save it, by the name of each form.
func AsSaved(text string) map[string]string {
	crlf := "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
	var little, big []byte
	for _, unit := range utf16.Encode([]rune(crlf)) {
		little, big = binary.LittleEndian.AppendUint16(little, unit), binary.BigEndian.AppendUint16(big, unit)
	}
	return map[string]string{"BOM": "\ufeff" + text, "BOM and CRLF": crlf, "UTF-16LE": string(little), "UTF-16BE": string(big)}
}
