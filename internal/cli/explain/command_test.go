package explain

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

func runOn(t *testing.T, objects []string, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	cmd := NewCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetIn(strings.NewReader("---\n" + strings.Join(append(objects, node("n1", 4, "", "")), "\n---\n")))
	cmd.SetOut(&out)
	cmd.SetArgs(append(args, "-f", "-"))
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func controllerNamed(kind, name, spec, status string) string {
	version := map[string]string{"Job": "batch/v1", "CronJob": "batch/v1", "ReplicationController": "v1"}[kind]
	if version == "" {
		version = "apps/v1"
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}, status: {%s}}", version, kind, name, spec, status)
}

func childOf(kind, name, object string) string {
	return edited(object, "metadata: {", "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: "+kind+", name: "+name+", controller: true}], ")
}

func failedCreate(kind, at, message string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: e}, reason: FailedCreate, involvedObject: {kind: %s, name: db}, lastTimestamp: "2026-01-01T%s:00Z", message: %q}`,
		kind, at, message)
}

func TestAWorkloadAsTheArgument(t *testing.T) {
	const quota = `conditions: [{type: ReplicaFailure, status: "True", message: "exceeded quota: small"}]`
	huge, runs := podWith("web-b", "8", "", ""), running("web-a", "1", "n1", "")
	deployment, set := controllerNamed("Deployment", "web", "replicas: 2", ""), childOf("Deployment", "web", controllerNamed("ReplicaSet", "web-1", "", ""))
	db := controllerNamed("StatefulSet", "db", "replicas: 2", "")
	for _, tc := range []struct {
		name, args string
		objects    []string
		// pod is the one explained.
		pod, says string
	}{
		{"a Deployment", "deploy/web", []string{deployment, set, childOf("ReplicaSet", "web-1", runs), childOf("ReplicaSet", "web-1", huge)},
			"web-b", "Deployment default/web has 2 pods, and wants 2: 1 on a node, 1 ready. One is Pending.\n\nPod default/web-b is Pending"},
		{"by its pods alone, in two words", "Deployment web", []string{childOf("ReplicaSet", "web-1", edited(huge, "labels: {", `labels: {pod-template-hash: "1", `))}, "web-b", "has 1 pod:"},
		{"pods that name no owner", "deploy/web", []string{controllerNamed("Deployment", "web", "selector: {matchLabels: {app: web}}", ""), huge}, "web-b", ""},
		{"not another's pods", "deploy/web", []string{deployment, childOf("Deployment", "other", controllerNamed("ReplicaSet", "web-1", "", "")), childOf("ReplicaSet", "web-1", huge)},
			"", "kubectl describe deployment --namespace=default -- web"},
		{"a pod without a node comes first", "rs/default/web-1", []string{childOf("ReplicaSet", "web-1", podWith("web-a", "1", "nodeName: n1", "phase: Pending")), childOf("ReplicaSet", "web-1", huge)},
			"web-b", "Pending, beside the one below: web-a."},
		{"none is Pending", "sts/db", []string{edited(db, "replicas: 2", "replicas: 1"), childOf("StatefulSet", "db", runs), failedCreate("StatefulSet", "08:00", "stale")},
			"", "has no Pending pod. It has 1 pod, and wants 1: 1 on a node, 1 ready.\nTo see why a pod landed where it did, name it, such as pod/default/web-a."},
		{"a quota, by a condition", "deploy/web", []string{controllerNamed("Deployment", "web", "", quota)}, "", "could not create a pod: exceeded quota: small"},
		{"likewise for a ReplicaSet", "rs/web", []string{controllerNamed("ReplicaSet", "web", "", quota)}, "", "exceeded quota"},
		{"and a ReplicationController", "rc/web", []string{controllerNamed("ReplicationController", "web", "", quota)}, "", "exceeded quota"},
		{"a quota, by the newest event", "sts/db", []string{db, failedCreate("StatefulSet", "09:00", "quota\x1b[2J"), failedCreate("StatefulSet", "08:00", "old"), failedCreate("Job", "10:00", "other")},
			"", `could not create a pod: quota\x1b[2J`},
		{"an earlier replica is not ready", "sts/db", []string{db, childOf("StatefulSet", "db", podWith("db-0", "1", "nodeName: n1", "phase: Running"))}, "", "in order"},
		{"which an old refusal does not hide", "sts/db", []string{db, failedCreate("StatefulSet", "08:00", "stale"), childOf("StatefulSet", "db", podWith("db-0", "1", "nodeName: n1", "phase: Running"))},
			"", "in order"},
		{"scaled to 0", "deploy/web", []string{edited(deployment, "replicas: 2", "replicas: 0")}, "", "It is scaled to 0."},
		{"a DaemonSet", "ds/agent", []string{childOf("DaemonSet", "agent", huge)}, "web-b", ""},
		{"a DaemonSet for no node", "ds/agent", []string{controllerNamed("DaemonSet", "agent", "", "observedGeneration: 1")}, "", "No node meets its node selector"},
		{"a suspended Job", "job/a", []string{controllerNamed("Job", "a", "suspend: true", "")}, "", "It is suspended"},
		{"a complete Job", "job/a", []string{controllerNamed("Job", "a", "", `conditions: [{type: Complete, status: "True"}]`)}, "", "It is complete."},
		{"a CronJob", "cj/report", []string{childOf("CronJob", "report", controllerNamed("Job", "manual", "", "")), childOf("Job", "manual", huge)}, "web-b", ""},
		{"a CronJob by its pods alone", "cronjob/report", []string{childOf("Job", "report-2912", huge), childOf("Job", "report-daily-2912", podWith("web-a", "8", "", ""))}, "web-b", "has 1 pod:"},
		{"a CronJob between runs", "cj/report", []string{controllerNamed("CronJob", "report", `schedule: "@daily"`, "")}, "", `no active Job. Its schedule is "@daily"`},
		{"a namespace that is named like a kind", "jobs/web-b", []string{edited(huge, "labels:", "namespace: jobs, labels:")}, "web-b", "Pod jobs/web-b is Pending"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			text, err := runOn(t, tc.objects, strings.Fields(tc.args)...)
			require.NoError(t, err)
			assert.Contains(t, text, tc.says)
			assert.Contains(t, text, "\n\nConfig: Evenkeel's defaults")

			text, err = runOn(t, tc.objects, strings.Fields(tc.args+" -o json")...)
			require.NoError(t, err)
			var got struct {
				Pod    string
				Config struct{ Source string }
			}
			require.NoError(t, json.Unmarshal([]byte(text), &got))
			assert.Equal(t, tc.pod, got.Pod[strings.Index(got.Pod, "/")+1:])
			assert.Equal(t, "defaults", got.Config.Source)
		})
	}
}

func TestAWorkloadThatIsNotThere(t *testing.T) {
	for args, want := range map[string]string{
		"sts/web":         "StatefulSet default/web not found; there is deployment/default/web",
		"web":             "pod default/web not found; there is deployment/default/web",
		"deploy/api -n a": "Deployment a/api not found",
	} {
		_, err := runOn(t, []string{controllerNamed("Deployment", "web", "", "")}, strings.Fields(args)...)
		assert.EqualError(t, err, want)
	}
}

func TestACronJobThatCannotBeReadIsNotCalledMissing(t *testing.T) {
	client, cluster := fake.NewClientset(), &snapshot.Cluster{Missing: map[snapshot.Kind]error{}}
	client.PrependReactor("get", "cronjobs", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("timed out") })
	ref := input.Reference{Kind: "CronJob", Namespace: "a", Name: "b"}
	readExtras(t.Context(), client, cluster, ref)
	_, err := describeWorkload(cluster, ref)
	assert.EqualError(t, err, "CronJob a/b has no pod, and cannot be looked up: timed out")
}

// Where Evenkeel is not installed, the second file of docs/pending.md is an empty List.
func TestASnapshotWithNoConfigMap(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "config.json")
	require.NoError(t, os.WriteFile(empty, []byte(`{"apiVersion": "v1", "items": [], "kind": "List", "metadata": {"resourceVersion": ""}}`), 0o600))
	text, err := runOn(t, []string{web("1", "")}, "web", "-f", empty)
	require.NoError(t, err)
	assert.Contains(t, text, "no installed Evenkeel was found")
}
