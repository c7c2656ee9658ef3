//go:build node && linux

package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

// sonobuoyRunsTheAudit follows docs/audit.md, on a cluster with one fault: the pod "orphan".
func sonobuoyRunsTheAudit(t *testing.T, c *tc.Cluster, g *guest, kubeconfig string) {
	dir := t.TempDir()
	edited := func(name, old, with string) string {
		text, err := os.ReadFile(inCheckout(t, "manifests/sonobuoy/"+name))
		require.NoError(t, err)
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(text), old, with, 1)), 0o600))
		return path
	}
	plugin := edited("plugin.yaml", "evenkeel:dev", evenkeelImage)
	// Sonobuoy puts its aggregator's IPv4 address in brackets, which the Go that we build it with refuses in a URL.
	// So the test chooses the next pod's address, and gives Sonobuoy that.
	g.shell(t, "printf 10.244.0.99 >/var/lib/cni/networks/pods/last_reserved_ip.0")
	config := edited("config.json", "{", `{"Server": {"advertiseaddress": "10.244.0.100:8080"},`)

	_, err := c.Client.CoreV1().Namespaces().Create(c.Ctx, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "sonobuoy"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	sonobuoy := inCheckout(t, "bin/node/sonobuoy")
	// dnscheck looks for CoreDNS, which neither Sonobuoy nor the audit uses.
	run(t, sonobuoy, "run", "--config="+config, "--plugin="+plugin, "--skip-preflight=existingnamespace,dnscheck",
		"--wait=5", "--kubeconfig="+kubeconfig, "--sonobuoy-image=node.test/sonobuoy:dev")
	archive := strings.TrimSpace(run(t, sonobuoy, "retrieve", dir, "--kubeconfig="+kubeconfig))
	summary := run(t, sonobuoy, "results", archive, "--plugin=evenkeel-audit")
	t.Log(summary)
	require.Contains(t, summary, "Status: failed")
	require.Regexp(t, `Passed: [1-9]`, summary)
	require.Regexp(t, `pod-no-scheduler.*orphan|orphan.*pod-no-scheduler`, run(t, sonobuoy, "results", archive, "--mode=detailed"))
	run(t, sonobuoy, "delete", "--wait", "--kubeconfig="+kubeconfig)
}
