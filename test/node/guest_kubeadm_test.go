//go:build node && linux

package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const evenkeelImage = "node.test/evenkeel:dev"

// TestGuestWithKubeadm has one cluster, made by kubeadm, which takes minutes. So a step that fails does not keep the later ones from running.
func TestGuestWithKubeadm(t *testing.T) {
	g := startGuest(t)
	g.showOnFailure("journalctl --unit kubelet --lines 40 --no-pager; tail --lines 15 /var/log/pods/*/*/*.log")
	// These are the flags of `kind load image-archive`.
	g.shell(t, "ctr --namespace k8s.io images import --all-platforms --digests /opt/test/evenkeel.tar")
	g.shell(t, "for image in /opt/test/images/*.tar; do ctr --namespace k8s.io images import $image; done")
	// What docs/default-scheduler.md says for a new cluster.
	g.shell(t, `
		install -D /opt/test/manifests/kind/scheduler.yaml /etc/kubernetes/evenkeel/scheduler.yaml
		cp -R /opt/test/manifests/kind/patches /etc/kubernetes/
		sed -i 's|image: .*|image: `+evenkeelImage+`|' /etc/kubernetes/patches/*`)
	g.shell(t, fmt.Sprintf(`
		sed "s/API_ADDRESS/%s/; s/NODE_NAME/%s/; s/KUBELET_PORT/%d/; s/KUBERNETES_VERSION/$(kubeadm version --output short)/" \
			/opt/test/testdata/kubeadm.yaml >/root/kubeadm.yaml
		for phase in certs kubeconfig; do kubeadm init phase $phase all --config /root/kubeadm.yaml; done`, apiAddress, guestNode, g.kubeletPort))
	c, kubeconfig := startControlPlane(t, g)
	g.shell(t, "kubeadm init --config /root/kubeadm.yaml")
	g.shell(t, "kubectl --kubeconfig /etc/kubernetes/admin.conf apply --filename /opt/test/manifests/kind/rbac.yaml")
	// Pods need no Service but the API server's, so these rules stand in for kube-proxy.
	g.shell(t, `
		iptables -t nat -A PREROUTING -p tcp -d 10.96.0.1 --dport 443 -j DNAT --to-destination `+apiAddress+`:6443
		iptables -t nat -A POSTROUTING -o eth0 -j MASQUERADE`)
	// The audit finds this pod once it has waited a while.
	create(c, pausePod("orphan", tc.SchedulerName("nobody")))

	step := func(name string, test func(*testing.T, *tc.Cluster)) {
		t.Run(name, func(t *testing.T) { test(t, c.For(t)) })
	}
	step("Evenkeel is the default scheduler", requireEvenkeelIsTheDefault)
	step("a resize in place frees room", resizeFreesRoom)
	step("the script goes back to stock", func(t *testing.T, c *tc.Cluster) {
		g.shell(t, "/opt/test/hack/default-scheduler.sh kubeadm --revert --node "+guestNode)
		requireStockIsTheDefault(t, c)
	})
	step("Sonobuoy runs the audit", func(t *testing.T, c *tc.Cluster) { sonobuoyRunsTheAudit(t, c, g, kubeconfig) })
	step("the chart runs", func(t *testing.T, c *tc.Cluster) { chartRuns(t, c, kubeconfig) })
	step("the script swaps Evenkeel in", func(t *testing.T, c *tc.Cluster) {
		g.shell(t, "/opt/test/hack/default-scheduler.sh kubeadm --image "+evenkeelImage+" --node "+guestNode)
		requireEvenkeelIsTheDefault(t, c)
	})
}

// pausePod builds a pod that can run in the guest.
func pausePod(name string, options ...tc.PodOption) *v1.Pod {
	return tc.Pod(name, append(options, tc.Image("node.test/pause:dev"))...)
}

// create waits until admission takes the pod, which on a new cluster needs the namespace's service account.
func create(c *tc.Cluster, pod *v1.Pod) *v1.Pod {
	c.Wait("admission to take "+pod.Name, func() error {
		_, err := c.DryRun(pod)
		return err
	})
	return c.CreatePods(pod)[0]
}

func setCap(c *tc.Cluster, pods string) {
	c.UpdateNode(guestNode, tc.NodeLabel(wellknown.MaxPodsLabel, pods))
}

// Only Evenkeel knows the cap, so a pod that waits for it shows who schedules.
func requireEvenkeelIsTheDefault(t *testing.T, c *tc.Cluster) {
	setCap(c, "0")
	pod := create(c, pausePod("under-evenkeel", tc.SchedulerName(v1.DefaultSchedulerName)))
	c.WaitUnschedulable(pod, wellknown.MaxPodsLabel)
	setCap(c, "110")
	requireRuns(t, c, pod)
}

func requireStockIsTheDefault(t *testing.T, c *tc.Cluster) {
	setCap(c, "0")
	requireRuns(t, c, create(c, pausePod("under-stock", tc.SchedulerName(v1.DefaultSchedulerName))))
	setCap(c, "110")
}

// requireRuns waits until containerd runs the pod, and then deletes it.
func requireRuns(t *testing.T, c *tc.Cluster, pod *v1.Pod) {
	t.Helper()
	pod = c.WaitPod(pod, "ready", podutil.IsPodReady)
	require.Contains(t, pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
	c.DeletePod(pod, 30)
	c.WaitPodGone(pod)
}

func resizeFreesRoom(t *testing.T, c *tc.Cluster) {
	// The scheduler's pod asks for 100m of the one CPU.
	large := c.WaitPod(create(c, pausePod("large", cpu("800m"))), "ready", podutil.IsPodReady)
	waiting := create(c, pausePod("waiting", cpu("200m")))
	c.WaitUnschedulable(waiting, "Insufficient cpu")
	resize(t, c, large, "100m")
	requireRuns(t, c, waiting)
	require.Equal(t, "100m", c.GetPod(large).Status.ContainerStatuses[0].Resources.Requests.Cpu().String())
	requireRuns(t, c, large)
}

func chartRuns(t *testing.T, c *tc.Cluster, kubeconfig string) {
	const namespace, selector = "evenkeel-system", "app.kubernetes.io/name=evenkeel"
	restricted := metav1.ObjectMeta{Name: namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}
	_, err := c.Client.CoreV1().Namespaces().Create(c.Ctx, &v1.Namespace{ObjectMeta: restricted}, metav1.CreateOptions{})
	require.NoError(t, err)
	helm := func(args ...string) {
		run(t, inCheckout(t, "bin/helm"), append(args, "--kubeconfig="+kubeconfig, "--namespace="+namespace, "--timeout=9m")...)
	}
	repository, tag, _ := strings.Cut(evenkeelImage, ":")
	// The two replicas have to fit on the one CPU.
	helm("install", "evenkeel", inCheckout(t, "manifests/chart"), "--set=image.repository="+repository+",image.tag="+tag+",resources.requests.cpu=100m")
	c.WaitReady(selector, 2)

	pod := create(c, pausePod("under-the-chart"))
	require.Equal(t, wellknown.SchedulerName, c.WaitEvent(pod.Name, "Scheduled", guestNode).ReportingController)
	requireRuns(t, c, pod)
	lease, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(c.Ctx, wellknown.SchedulerName, metav1.GetOptions{})
	require.NoError(t, err)
	var replicas []string
	for _, replica := range c.ListPods(selector) {
		require.Zero(t, replica.Status.ContainerStatuses[0].RestartCount, replica.Name)
		replicas = append(replicas, replica.Name)
	}
	leader, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	require.Contains(t, replicas, leader)

	// A scheduler without the signal may not patch nodes, so only the hook's Job can remove this.
	c.UpdateNode(guestNode, tc.Taint(wellknown.FullTaint, v1.TaintEffectNoSchedule))
	helm("uninstall", "evenkeel")
	require.Empty(t, c.GetNode(guestNode).Spec.Taints)
	c.WaitEvent("evenkeel-cleanup", "Completed", "")
	c.Wait("the replicas to go", func() error {
		if left := c.ListPods(selector); len(left) > 0 {
			return fmt.Errorf("%s is still there", left[0].Name)
		}
		return nil
	})
}
