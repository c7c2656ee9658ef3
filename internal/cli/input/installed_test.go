package input

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

const chartLabels = "app.kubernetes.io/name: evenkeel, app.kubernetes.io/component: scheduler"

func chartPodSpec(name string) string {
	return `containers: [{name: scheduler, image: "registry:5000/team/evenkeel:v1", command: [evenkeel-scheduler], args: [--config=/etc/evenkeel/config.yaml],
  volumeMounts: [{name: config, mountPath: /etc/evenkeel}]}], volumes: [{name: config, configMap: {name: ` + name + `}}]`
}

// deployed returns a Deployment as the chart writes it, with pairs of old and new text applied.
func deployed(namespace, name string, edits ...string) string {
	return strings.NewReplacer(edits...).Replace(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: %s}, status: {readyReplicas: 1},
  spec: {replicas: 1, template: {metadata: {labels: {%s}}, spec: {%s}}}}`, namespace, name, chartLabels, chartPodSpec(name)))
}

func clusterOf(t *testing.T, objects ...string) *snapshot.Cluster {
	t.Helper()
	objects = append(objects, "{apiVersion: v1, kind: Node, metadata: {name: n1}}")
	cluster, err := snapshot.Load([]string{"-"}, strings.NewReader("---\n"+strings.Join(objects, "\n---\n")))
	require.NoError(t, err)
	return cluster
}

func loadWith(t *testing.T, cluster *snapshot.Cluster, args ...string) (*Config, error) {
	t.Helper()
	cmd := &cobra.Command{}
	flags := AddConfigFlags(cmd)
	require.NoError(t, cmd.ParseFlags(args))
	return flags.Load(t.Context(), cluster, nil)
}

func TestTheInstalledConfig(t *testing.T) {
	seven := configMap("ops", "ek", "config.yaml", configWith("evenkeel", 7))
	batch := configMap("ml", "gpu", "config.yaml", configWith("batch", 9)+"leaderElection: {resourceName: gpu}")
	rival := configMap("ml", "gpu", "config.yaml", configWith("evenkeel", 9))
	replica := func(name string) string {
		return `{apiVersion: v1, kind: Pod, spec: {` + chartPodSpec("ek") + `}, metadata: {namespace: ops, name: ` + name + `, labels: {pod-template-hash: abc, ` + chartLabels + `},
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: ek-abc, controller: true}]}}`
	}
	static := func(node, annotation string) string {
		return `{apiVersion: v1, kind: Pod, metadata: {namespace: kube-system, name: kube-scheduler-` + node + `, annotations: {kubernetes.io/config.mirror: a, ` + annotation + `}},
  spec: {nodeName: ` + node + `, containers: [{name: kube-scheduler, image: mine}]}}`
	}
	const unset, swapped = "evenkeel=unset", `evenkeel.dev/installed: "1"`
	for _, tc := range []struct {
		name       string
		objects    []string
		source     ConfigSource
		caps, says string
		warnings   int
	}{
		{"none", nil, FromDefaults, unset, "no installed Evenkeel was found", 0},
		{"a ConfigMap that nothing mounts", []string{seven}, FromDefaults, unset, "no installed Evenkeel was found", 0},
		{"the chart's", []string{deployed("ops", "ek"), replica("a"), seven}, FromInstall, "evenkeel=7", "ConfigMap ops/ek, of the installed Deployment ops/ek.", 0},
		{"by its pods alone", []string{replica("a"), replica("b"), seven}, FromInstall, "evenkeel=7", "Deployment ops/ek.", 0},
		{"by its command", []string{deployed("ops", "ek", chartLabels, "", "team/evenkeel", "mine"), seven}, FromInstall, "evenkeel=7", "", 0},
		{"by its image", []string{deployed("ops", "ek", chartLabels, "", "command: [evenkeel-scheduler],", ""), seven}, FromInstall, "evenkeel=7", "", 0},
		{"not the CLI", []string{deployed("ops", "ek", chartLabels, "", "[evenkeel-scheduler]", "[evenkeel]"), seven}, FromDefaults, unset, "", 0},
		{"not another scheduler", []string{deployed("ops", "ek", chartLabels, "", "evenkeel-scheduler", "kube-scheduler", "team/evenkeel", "kube-scheduler"), seven},
			FromDefaults, unset, "", 0},
		{"the stock scheduler in its place", []string{deployed("ops", "ek", "evenkeel-scheduler", "kube-scheduler", "team/evenkeel", "kube-scheduler"), seven},
			FromInstall, "evenkeel=7", "runs the stock scheduler in Evenkeel's place", 1},
		{"with no config", []string{deployed("ops", "ek", "--config=/etc/evenkeel/config.yaml", "")}, FromInstall, unset, "the defaults, with which Deployment ops/ek runs", 0},
		{"as one mounted file", []string{seven, deployed("ops", "ek", "--config=/etc/evenkeel/config.yaml", "--config, /my.yaml", "mountPath: /etc/evenkeel", "mountPath: /my.yaml, subPath: config.yaml")},
			FromInstall, "evenkeel=7", "", 0},
		{"projected under another name", []string{seven, deployed("ops", "ek", "/config.yaml", "/a/b", "configMap: {name: ek}",
			"projected: {sources: [{configMap: {name: ca}}, {configMap: {name: ek, items: [{key: config.yaml, path: a/b}]}}]}")}, FromInstall, "evenkeel=7", "", 0},
		{"in a Secret", []string{deployed("ops", "ek", "configMap: {name:", "secret: {secretName:"), seven}, FromDefaults, unset, "does not come from a ConfigMap", 1},
		{"a dump without ConfigMaps", []string{deployed("ops", "ek")}, FromDefaults, unset, "its ConfigMap ops/ek is not in the snapshot", 1},
		{"a namesake elsewhere", []string{deployed("ml", "ek"), seven}, FromDefaults, unset, "its ConfigMap ml/ek is not in the snapshot", 1},
		{"of a later version", []string{deployed("ops", "ek"), strings.Replace(seven, "maxPods", "novelty", 1)}, FromDefaults, unset, "novelty", 1},
		{"static pods", []string{static("a", swapped), static("b", swapped)}, FromDefaults, unset, "the static pod kube-system/kube-scheduler, but its config is a file on the node", 1},
		{"the stock static pod", []string{static("a", "")}, FromDefaults, unset, "no installed Evenkeel was found", 0},
		{"two, the busier first", []string{deployed("ops", "ek"), seven, deployed("ml", "gpu"), batch, "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {schedulerName: evenkeel}}"},
			FromInstall, "evenkeel=7 batch=9", "; and ConfigMap ml/gpu", 0},
		{"two, one unread", []string{deployed("ops", "ek"), seven, deployed("ml", "gpu")}, FromInstall, "evenkeel=7", "ml/gpu is not in the snapshot", 1},
		{"two for one name", []string{deployed("ops", "ek"), seven, deployed("ml", "gpu", "readyReplicas: 1", ""), rival}, FromInstall, "evenkeel=7", "ml/gpu also serves evenkeel", 1},
		{"two, one scaled to 0", []string{deployed("ops", "ek"), seven, deployed("ml", "gpu", "replicas: 1", "replicas: 0"), rival}, FromInstall, "evenkeel=7", "", 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cfg, err := loadWith(t, clusterOf(t, tc.objects...))
			require.NoError(t, err)
			assert.Equal(t, tc.source, cfg.Origin.Source)
			assert.Equal(t, tc.caps, capsOf(t, cfg))
			assert.Contains(t, cfg.Origin.String(), tc.says)
			assert.Len(t, cfg.Origin.Warnings, tc.warnings)
			if len(cfg.Scheduler.Profiles) > 1 {
				assert.Equal(t, map[string]string{"batch": "gpu"}, cfg.Leases)
			}
		})
	}

	t.Run("in a support bundle", func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "cluster-resources")
		require.NoError(t, os.CopyFS(dir, fstest.MapFS{
			"nodes.json":           {Data: []byte(`{"items": [{"metadata": {"name": "n1"}}]}`)},
			"deployments/ops.json": {Data: []byte(deployed("ops", "ek"))},
			"configmaps/ops.json":  {Data: []byte(seven)},
		}))
		cluster, err := snapshot.Load([]string{dir}, nil)
		require.NoError(t, err)
		cfg, err := loadWith(t, cluster)
		require.NoError(t, err)
		assert.Equal(t, "evenkeel=7", capsOf(t, cfg))
	})

	t.Run("flags come first", func(t *testing.T) {
		cluster := clusterOf(t, deployed("ops", "ek"), seven)
		cfg, err := loadWith(t, cluster, "--default-config")
		require.NoError(t, err)
		assert.Equal(t, unset, capsOf(t, cfg))
		_, err = loadWith(t, cluster, "--default-config", "--config=a")
		assert.ErrorContains(t, err, "cannot go together")
	})

	t.Run("deployments are forbidden", func(t *testing.T) {
		cluster := clusterOf(t)
		cluster.Missing[snapshot.Deployments] = apierrors.NewForbidden(appsv1.Resource("deployments"), "", errors.New("no role"))
		cfg, err := loadWith(t, cluster)
		require.NoError(t, err)
		assert.Contains(t, cfg.Origin.Summary, "no permission to list deployments")
	})

	t.Run("names stay text", func(t *testing.T) {
		cfg, err := loadWith(t, clusterOf(t, deployed("ops", `"a\e[2J\nb"`)))
		require.NoError(t, err)
		assert.Contains(t, cfg.Origin.String(), `ops/a\x1b[2J\nb`)
	})
}
