package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"evenkeel.dev/evenkeel/internal/controlplane/kubelet"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

func TestControlPlaneRunsWorkloads(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Nodes("worker", 3)...)
	c.StartControllers()
	c.StartKubelet()
	c.StartStock(wellknown.SchedulerName)

	web := c.CreateDeployment(tc.Deployment("web", 6, tc.HardSpread(v1.LabelHostname, 1), c.Priority(10)))
	c.CreateDaemonSet(tc.DaemonSet("agent"))
	c.WaitRolledOut(web)
	c.WaitReady(tc.App("agent"), 3)
	require.Equal(t, []int{2, 2, 2}, c.CountByNode(tc.App("web")).Sorted())
	pod := c.ListPods(tc.App("web"))[0]
	require.EqualValues(t, 10, *pod.Spec.Priority)
	c.WaitEvent(pod.Name, "Scheduled", pod.Spec.NodeName)

	require.NoError(t, c.Client.AppsV1().Deployments(web.Namespace).Delete(c.Ctx, web.Name, metav1.DeleteOptions{}))
	c.WaitPodGone(pod)
}

func TestKubeletLeavesHeldPodsAlone(t *testing.T) {
	c := tc.New(t)
	c.CreateNodes(tc.Node("worker"))
	leaving := c.CreateRunningPods(time.Now(), tc.Pod("held-leaving", tc.InApp("held"), tc.OnNode("worker")))[0]
	c.DeletePod(leaving, 30)
	starting := c.CreatePods(tc.Pod("held-starting", tc.InApp("held"), tc.OnNode("worker")))[0]
	held := func(pod *v1.Pod) bool { return pod.Labels[tc.AppLabel] == "held" }
	k := c.StartHeldKubelet(kubelet.Hold{Starting: held, Stopping: held})

	c.CreatePods(tc.Pod("free", tc.OnNode("worker")))
	c.WaitReady(tc.App("free"), 1)
	require.Equal(t, v1.PodPending, c.GetPod(starting).Status.Phase)
	require.NotNil(t, c.GetPod(leaving).DeletionTimestamp)

	k.SetHold(kubelet.Hold{})
	c.WaitPodGone(leaving)
	c.WaitReady(tc.App("held"), 1)
	require.NotNil(t, c.GetPod(starting).Status.StartTime)
}

func TestControlPlaneRequiresCredentials(t *testing.T) {
	c := tc.New(t)
	clientWith := func(token string) kubernetes.Interface {
		config := rest.CopyConfig(c.Config)
		config.BearerToken = token
		return kubernetes.NewForConfigOrDie(config)
	}
	for _, token := range []string{"", "wrong"} {
		for _, path := range []string{"/api/v1/pods", "/version", "/healthz"} {
			err := clientWith(token).Discovery().RESTClient().Get().AbsPath(path).Do(c.Ctx).Error()
			require.True(t, apierrors.IsUnauthorized(err), "token %q, %s: %v", token, path, err)
		}
	}

	accounts := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
	account, err := accounts.Create(c.Ctx, &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "roleless"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	request, err := accounts.CreateToken(c.Ctx, account.Name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = clientWith(request.Status.Token).CoreV1().Nodes().List(c.Ctx, metav1.ListOptions{})
	require.True(t, apierrors.IsForbidden(err), "an account with no role: %v", err)

	fromFile, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	require.NoError(t, err)
	_, err = kubernetes.NewForConfigOrDie(fromFile).CoreV1().Nodes().List(c.Ctx, metav1.ListOptions{})
	require.NoError(t, err)
}
