package integration

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

type auditController struct {
	*tc.Autoscaling
	// role is all that lets it read and write a scale.
	role *rbacv1.ClusterRole
}

func auditStartController(l auditLab, load int64) auditController {
	user := "controller-" + l.name
	role := &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: user},
		Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}},
			{APIGroups: []string{"*"}, Resources: []string{"*/scale"}, Verbs: []string{"get", "update"}},
		},
	}
	l.grant(user, role)
	return auditController{l.StartAutoscaling(l.configOf(user), l.name, load), role}
}

func (c auditController) setScaleVerbs(l auditLab, verbs ...string) {
	c.role.Rules[1].Verbs = verbs
	_, err := l.Client.RbacV1().ClusterRoles().Update(l.Ctx, c.role, metav1.UpdateOptions{})
	require.NoError(l.t, err)
}

// auditCreateHPA gives the lab's Deployment an autoscaler with a target of 80% CPU.
func auditCreateHPA(l auditLab, targetVersion string, maxReplicas int32) {
	_, err := l.Client.AutoscalingV2().HorizontalPodAutoscalers(l.name).Create(l.Ctx, &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Name: l.name},
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: targetVersion, Kind: "Deployment", Name: l.name},
			MaxReplicas:    maxReplicas,
		},
	}, metav1.CreateOptions{})
	require.NoError(l.t, err)
}

func auditAllowTenReplicas(l auditLab) {
	l.paste(fmt.Sprintf(`kubectl patch hpa/%s -n %[1]s -p '{"spec":{"maxReplicas":10}}'`, l.name))
}

// auditWaitHPA waits until the autoscaler's status, as "3 96% AbleToScale=ReadyForNewScale ...", holds each part.
func auditWaitHPA(l auditLab, parts ...string) {
	l.t.Helper()
	l.Wait(fmt.Sprintf("the autoscaler to show %q", parts), func() error {
		hpa, err := l.Client.AutoscalingV2().HorizontalPodAutoscalers(l.name).Get(l.Ctx, l.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		status := fmt.Sprintf("%d replicas", hpa.Status.CurrentReplicas)
		for _, m := range hpa.Status.CurrentMetrics {
			if m.Resource != nil {
				status += fmt.Sprintf(" %d%%", *m.Resource.Current.AverageUtilization)
			}
		}
		for _, c := range hpa.Status.Conditions {
			status += fmt.Sprintf(" %s=%s %s", c.Type, c.Status, c.Reason)
		}
		for _, part := range parts {
			if !strings.Contains(status, part) {
				return errors.New(status)
			}
		}
		return nil
	})
}

// auditOverloaded runs 3 replicas at 96% CPU, which a maxReplicas of 3 holds there.
func auditOverloaded(l auditLab) (*appsv1.Deployment, auditController) {
	l.nodes("worker", 1)
	web, _ := l.deploy(3, tc.Request(v1.ResourceCPU, "100m"))
	l.WaitRolledOut(web)
	auditCreateHPA(l, "apps/v1", 3)
	controller := auditStartController(l, 3*96)
	auditWaitHPA(l, "3 replicas 96%", "ScalingActive=True")
	l.expect()
	return web, controller
}

func auditUnreadableScale(l auditLab) {
	web, controller := auditOverloaded(l)
	controller.setScaleVerbs(l, "update")
	auditWaitHPA(l, "FailedGetScale")
	auditAllowTenReplicas(l)
	auditWaitHPA(l, "3 replicas 96%", "AbleToScale=False FailedGetScale", "ScalingActive=True")

	f := l.expect("hpa-stuck")
	for _, part := range []string{"cannot read the scale", "FailedGetScale", "ScalingActive still reads True", "3 replicas of at most 10", "96% CPU against a target of 80%"} {
		assert.Contains(l.t, f.Message, part)
	}
	l.apply(f)
	l.WaitRolledOut(web)
	assert.Len(l.t, l.BoundPods(tc.App(l.name)), 4)
	l.expect("hpa-stuck")

	controller.setScaleVerbs(l, "get", "update")
	auditWaitHPA(l, "4 replicas 72%", "AbleToScale=True")
	l.expect()
}

func auditWrongTarget(l auditLab) {
	l.nodes("worker", 1)
	web, _ := l.deploy(3, tc.Request(v1.ResourceCPU, "100m"))
	l.WaitRolledOut(web)
	auditCreateHPA(l, "extensions/v1beta1", 10)
	assert.Contains(l.t, l.expect("hpa-stuck").Message, "a probe of the scale subresource failed", "no controller has written a condition")

	auditStartController(l, 3*96)
	auditWaitHPA(l, "FailedGetScale")
	l.apply(l.expect("hpa-stuck"))
	auditWaitHPA(l, "4 replicas 72%", "AbleToScale=True")
	l.expect()
}

func auditNoMetrics(l auditLab) {
	web, controller := auditOverloaded(l)
	controller.Millicores.Store(-1)
	auditWaitHPA(l, "ScalingActive=False FailedGetResourceMetric")
	f := l.expect("hpa-stuck")
	assert.Contains(l.t, f.Message, "has no metrics")
	assert.Contains(l.t, f.Message, "the metrics API is down")

	l.Scale(web, 0)
	auditWaitHPA(l, "ScalingActive=False ScalingDisabled")
	l.expect()

	// Over the target, but within the tolerance.
	controller.Millicores.Store(3 * 87)
	l.Scale(web, 3)
	l.WaitRolledOut(web)
	auditWaitHPA(l, "3 replicas 87%", "ScalingActive=True")
	auditAllowTenReplicas(l)
	l.expect()
}

func auditHung(l auditLab) {
	web, controller := auditOverloaded(l)
	controller.Stop()
	auditAllowTenReplicas(l)
	f := l.expect("hpa-stuck")
	assert.Contains(l.t, f.Message, "no scaling in the last 5 minutes")
	l.apply(f)
	l.WaitRolledOut(web)
	assert.Len(l.t, l.BoundPods(tc.App(l.name)), 4)
	l.expect()
}

// auditHeadroom checks the audit's count against what the scheduler then does.
func auditHeadroom(l auditLab) {
	l.nodes("a", 2, tc.Zone("a"))
	l.nodes("b", 1, tc.Zone("b"), tc.Capacity(v1.ResourceCPU, "12"))
	web, pods := l.deploy(2, tc.Request(v1.ResourceCPU, "4"), tc.HardSpread(v1.LabelTopologyZone, 1))
	l.WaitRolledOut(web)
	spare := l.inPool([]tc.PodOption{tc.NodeSelector(v1.LabelTopologyZone, "b"), tc.Request(v1.ResourceCPU, "8"), tc.Image("pause"), l.Priority(-10)})
	l.WaitPodBound(l.CreatePods(tc.Pod("spare", spare...))[0])
	auditCreateHPA(l, "apps/v1", 7)
	controller := auditStartController(l, 2*3200)
	auditWaitHPA(l, "ScalingActive=True")
	l.expect()

	auditAllowTenReplicas(l)
	f := l.expect("hpa-headroom")
	assert.Contains(l.t, f.Message, "Only 7 of the 10")
	assert.Contains(l.t, f.Message, "Insufficient cpu")
	assert.Contains(l.t, f.Message, "once placeholders make way")
	l.apply(f)
	l.expect()

	controller.Stop()
	l.Scale(web, 10)
	l.WaitSettled(pods, 7, 3)
}

func auditNoController(l auditLab) {
	auditOverloaded(l)
	l.createLease(metav1.NamespaceSystem, "kube-controller-manager", 0)
	l.expect()

	l.later = 2 * time.Minute
	f := l.expect("hpa-stuck")
	assert.Contains(l.t, f.Message, "Its controller is down")
	l.apply(f)
}

// auditKEDA stands in for KEDA, which writes its ScaledObject's settings over those of the autoscaler.
func auditKEDA(l auditLab) {
	l.nodes("worker", 1)
	web, _ := l.deploy(2, tc.Request(v1.ResourceCPU, "4"))
	l.WaitRolledOut(web)
	l.createCustom("keda.sh", "ScaledObject", "Namespaced",
		`{"maxReplicaCount": 10, "scaleTargetRef": {"apiVersion": "extensions/v1beta1", "kind": "Deployment", "name": "keda"}}`)
	auditCreateHPA(l, "extensions/v1beta1", 10)
	l.paste("kubectl label hpa/keda -n keda scaledobject.keda.sh/name=keda")
	reconcile := func() {
		l.paste(`kubectl patch hpa/keda -n keda --type=merge -p "{\"spec\": {$(kubectl get scaledobject/keda -n keda ` +
			`-o 'go-template="maxReplicas": {{.spec.maxReplicaCount}}, "scaleTargetRef": { "apiVersion": "{{.spec.scaleTargetRef.apiVersion}}" }')}}"`)
	}
	auditStartController(l, 3*3200)
	auditWaitHPA(l, "FailedGetScale")
	l.apply(l.expect("hpa-stuck", "hpa-headroom"), reconcile)
	auditWaitHPA(l, "3 replicas 80%", "AbleToScale=True")

	l.apply(l.expect("hpa-headroom"), reconcile)
	l.expect()
}
