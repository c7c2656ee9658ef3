package integration

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"evenkeel.dev/evenkeel/internal/cli/explain"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// explainCLI runs the real program, which knows of no cluster but by its flags.
type explainCLI struct {
	t     *testing.T
	stdin string
}

func (e explainCLI) run(args ...string) (stdout, stderr string, status int) {
	e.t.Helper()
	cmd := exec.CommandContext(e.t.Context(), buildOnce(e.t, "evenkeel", "evenkeel.dev/evenkeel/cmd/evenkeel"), append([]string{"explain"}, args...)...)
	var out, errs strings.Builder
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = []string{"HOME=" + e.t.TempDir()}, strings.NewReader(e.stdin), &out, &errs
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(e.t, err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func (e explainCLI) text(args ...string) string {
	e.t.Helper()
	stdout, stderr, status := e.run(args...)
	require.Zero(e.t, status, stderr)
	require.Empty(e.t, stderr)
	return stdout
}

func (e explainCLI) report(args ...string) (r explain.Report) {
	e.t.Helper()
	require.NoError(e.t, json.Unmarshal([]byte(e.text(append(args, "-o", "json")...)), &r))
	return r
}

// explainGrant gives a user a role, and waits until it may list the pods.
func explainGrant(t *testing.T, c *tc.Cluster, user string, rules []rbacv1.PolicyRule) {
	meta := metav1.ObjectMeta{Name: user}
	_, err := c.Client.RbacV1().ClusterRoles().Create(c.Ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = c.Client.RbacV1().ClusterRoleBindings().Create(c.Ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: user}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = user
	c.Wait("the role to hold", func() error {
		_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Pods("").List(c.Ctx, metav1.ListOptions{})
		return err
	})
}

// explainDump returns the cluster's pods and nodes as a List.
func explainDump(t *testing.T, c *tc.Cluster) string {
	cluster, err := snapshot.Read(c.Ctx, c.Config, snapshot.Nodes, snapshot.Pods)
	require.NoError(t, err)
	items, err := json.Marshal(append(cluster.Objects(snapshot.Nodes), cluster.Objects(snapshot.Pods)...))
	require.NoError(t, err)
	return `{"apiVersion": "v1", "kind": "List", "items": ` + string(items) + "}"
}

func TestExplainCommand(t *testing.T) {
	c := tc.New(t)
	c.CreateNamespaces("shop")
	c.CreateNodes(tc.Node("capped", tc.NodeLabel("family", "m7a")), tc.Node("master", tc.Master()), tc.Node("odd", tc.Cordoned(), tc.NodeLabel(wellknown.MaxPodsLabel, "many")))
	c.CreateRunningPods(time.Now(), tc.Pods("old", 2, tc.OnNode("capped"))...)
	web := c.CreatePods(tc.Pod("web", tc.InNamespace("shop")), tc.Pod("urgent", c.Priority(1000)))[0]
	configText := tc.PluginConfig(density.Name, "{signalAutoscaler: true, rules: [{nodeSelector: {matchLabels: {family: m7a}}, maxPods: 2}]}")
	config, file, dump := filepath.Join(t.TempDir(), "config.yaml"), filepath.Join(t.TempDir(), "cluster.json"), explainDump(t, c)
	require.NoError(t, errors.Join(os.WriteFile(config, []byte(configText), 0o600), os.WriteFile(file, []byte(dump), 0o600)))
	kubeconfig := c.Kubeconfig()
	live := "--kubeconfig=" + kubeconfig

	t.Run("live with the read-only role, and from a file", func(t *testing.T) {
		e := explainCLI{t: t}
		explainGrant(t, c, "reader", auditRole(t).Rules)
		text := e.text("web", "-n", "shop", "--config", config, live, "--as=reader")
		for _, part := range []string{
			"Pod shop/web is Pending: none of the 3 nodes takes it", "its cap is 2, set by PodDensity rules[0].maxPods",
			"the taint " + tc.MasterTaint + ":NoSchedule", "the node is cordoned", "raise the cap of node capped from 2 to 3", "no pod in its way has a lower priority",
		} {
			assert.Contains(t, text, part)
		}
		assert.NotContains(t, text, "Notes:")
		assert.Equal(t, text, e.text("shop/web", "--config", config, "-f", file))
		assert.Equal(t, text, explainCLI{t, dump}.text("pod/web", "-n", "shop", "--config", config, "-f", "-"))
		assert.Equal(t, explain.Fits, e.report("pod/shop/web", "-f", file).Verdict, "without the config")
	})

	t.Run("with an administrator's rights it still writes nothing", func(t *testing.T) {
		r := explainCLI{t: t}.report("urgent", "--config", config, live)
		assert.Equal(t, explain.Preempts, r.Verdict)
		assert.Equal(t, []string{"old-0"}, explainVictims(&r))
		assert.JSONEq(t, dump, explainDump(t, c))
		for _, name := range []string{"urgent", "web", "old-0", "capped", "odd"} {
			assert.Empty(t, c.Events(name, ""))
		}
	})

	t.Run("with too few rights", func(t *testing.T) {
		e := explainCLI{t: t}
		explainGrant(t, c, "narrow", []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods", "nodes"}, Verbs: []string{"list"}}})
		assert.Regexp(t, "Listing is forbidden for .*poddisruptionbudgets", e.text("urgent", live, "--as=narrow"))
		_, stderr, status := e.run("urgent", live, "--as=stranger")
		assert.Equal(t, 2, status)
		assert.Contains(t, stderr, "without the list of all pods")
	})

	t.Run("bad input", func(t *testing.T) {
		for want, args := range map[string][]string{
			"name one pod":                {"-f", file},
			"there is shop/web":           {"web", "-f", file},
			`"a/b/c" is not a pod`:        {"a/b/c", "-f", file},
			`"shop/" is not a pod`:        {"shop/", "-f", file},
			"but --namespace is other":    {"shop/web", "-n", "other", "-f", file},
			"it must be json or text":     {"shop/web", "-o", "xml", "-f", file},
			"missing.yaml":                {"shop/web", "-f", "missing.yaml"},
			"cluster.json: ":              {"shop/web", "-f", file, "--config", file},
			"--kubeconfig is for a live ": {"shop/web", "-f", file, live},
		} {
			stdout, stderr, status := explainCLI{t: t}.run(args...)
			assert.Equal(t, 2, status, want)
			assert.Contains(t, stderr, want)
			assert.Empty(t, stdout)
		}
	})

	t.Run("its change lets the pod in", func(t *testing.T) {
		c, e := c.For(t), explainCLI{t: t}
		c.DeletePod(tc.Pod("urgent"), 0)
		c.StartEvenkeel(configText)
		said := c.WaitUnschedulable(web, "pod cap of 2")
		r := e.report("shop/web", "--config", config, live)
		assert.Equal(t, said, r.Recorded)
		require.NotEmpty(t, r.Changes)
		auditShell(t, kubeconfig, r.Changes[0].Steps[0].Command)
		assert.Equal(t, r.Changes[0].Node, c.WaitPodBound(web))
		assert.Contains(t, e.text("shop/web", "--config", config, live), "is on node capped. Taken off it today, it fits on 1 of 3 nodes")
	})

	t.Run("a pod that the stock scheduler leaves Pending", func(t *testing.T) {
		c := c.For(t)
		c.StartStock()
		options := []tc.PodOption{tc.SchedulerName(v1.DefaultSchedulerName), tc.InApp("spread"), tc.HardSpread(v1.LabelHostname, 1), tc.Tolerate(wellknown.FullTaint)}
		c.WaitPodBound(c.CreatePods(tc.Pod("first", options...))[0])
		c.WaitUnschedulable(c.CreatePods(tc.Pod("second", options...))[0], "topology spread")
		c.UpdateNode("capped", cappedAt(50))
		r := explainCLI{t: t}.report("second", live)
		assert.Equal(t, explain.Stock, r.Rules)
		assert.Equal(t, explain.Unschedulable, r.Verdict)
		assert.Equal(t, map[string]int{"capped": 1, "master": 0, "odd": 0}, r.Spread[0].Domains)
		require.NotNil(t, r.Other)
		assert.Equal(t, explain.Fits, r.Other.Verdict)
	})
}
