//go:build node && linux

package node

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

// startControlPlane runs etcd, the API server and the controller manager on the host's loopback, with the keys that kubeadm has made in
// the guest. The emulated core is too slow to run them as well. It returns the cluster, and its kubeconfig for the host's programs.
func startControlPlane(t *testing.T, g *guest) (*tc.Cluster, string) {
	dir := t.TempDir()
	in := func(file string) string { return filepath.Join(dir, file) }
	archive, err := g.command("tar -C /etc/kubernetes -c .").Output()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(in("keys.tar"), archive, 0o600))
	run(t, "tar", "-C", dir, "-xf", in("keys.tar"))
	admin, manager := in("super-admin.conf"), in("controller-manager.conf")
	pointAt(t, admin, g.apiPort)
	pointAt(t, manager, g.apiPort)

	etcd := loopbackURL(freePort(t))
	tc.StartProgram(t, inCheckout(t, "bin/node/etcd"), nil, "--data-dir="+in("etcd"), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls="+loopbackURL(freePort(t)),
		"--client-cert-auth", "--trusted-ca-file="+in("pki/etcd/ca.crt"),
		"--cert-file="+in("pki/etcd/server.crt"), "--key-file="+in("pki/etcd/server.key"),
		"--peer-client-cert-auth", "--peer-trusted-ca-file="+in("pki/etcd/ca.crt"),
		"--peer-cert-file="+in("pki/etcd/peer.crt"), "--peer-key-file="+in("pki/etcd/peer.key"))
	tc.StartProgram(t, inCheckout(t, "bin/node/kube-apiserver"), nil,
		"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", g.apiPort), "--advertise-address="+apiAddress,
		"--tls-cert-file="+in("pki/apiserver.crt"), "--tls-private-key-file="+in("pki/apiserver.key"),
		"--anonymous-auth=false", "--client-ca-file="+in("pki/ca.crt"),
		"--requestheader-client-ca-file="+in("pki/front-proxy-ca.crt"), "--requestheader-username-headers=X-Remote-User",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
		"--etcd-servers="+etcd, "--etcd-cafile="+in("pki/etcd/ca.crt"),
		"--etcd-certfile="+in("pki/apiserver-etcd-client.crt"), "--etcd-keyfile="+in("pki/apiserver-etcd-client.key"),
		"--kubelet-preferred-address-types=Hostname",
		"--kubelet-client-certificate="+in("pki/apiserver-kubelet-client.crt"), "--kubelet-client-key="+in("pki/apiserver-kubelet-client.key"),
		"--service-cluster-ip-range=10.96.0.0/12", "--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+in("pki/sa.pub"), "--service-account-signing-key-file="+in("pki/sa.key"))

	config, err := clientcmd.BuildConfigFromFlags("", admin)
	require.NoError(t, err)
	c := tc.Connect(t, config, guestTimeout)
	c.Wait("the API server to be ready", func() error { return c.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").Do(c.Ctx).Error() })
	tc.StartProgram(t, inCheckout(t, "bin/node/kube-controller-manager"), nil, "--kubeconfig="+manager, "--secure-port=0", "--leader-elect=false",
		"--use-service-account-credentials", "--service-account-private-key-file="+in("pki/sa.key"), "--root-ca-file="+in("pki/ca.crt"),
		"--cluster-signing-cert-file="+in("pki/ca.crt"), "--cluster-signing-key-file="+in("pki/ca.key"), "--flex-volume-plugin-dir="+in("flex"))
	return c, admin
}

func loopbackURL(port int) string { return fmt.Sprint("https://127.0.0.1:", port) }

// pointAt rewrites one of the guest's kubeconfig files for use on the host.
func pointAt(t *testing.T, path string, apiPort int) {
	kubeconfig, err := clientcmd.LoadFromFile(path)
	require.NoError(t, err)
	for _, cluster := range kubeconfig.Clusters {
		cluster.Server, cluster.TLSServerName = loopbackURL(apiPort), "kubernetes"
	}
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, path))
}
