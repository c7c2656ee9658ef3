package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/cli/audit"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// apply pastes a finding's fix into a shell, and then takes the steps that it leaves to others.
func (l auditLab) apply(f audit.Finding, steps ...func()) {
	l.t.Helper()
	l.applyBy(f, func() {
		l.paste(f.Fix)
		for _, step := range steps {
			step()
		}
	})
}

// applyBy requires that, after a fix, every rollout ends and each app has as many ready pods as before.
func (l auditLab) applyBy(f audit.Finding, carryOut func()) {
	l.t.Helper()
	l.t.Logf("%s %s\n%s\n%s", f.Check, f.Object, f.Message, f.Fix)
	before, _ := l.readyPods()
	carryOut()
	l.Wait("the rollouts to end with no ready replica lost", func() error {
		after, err := l.readyPods()
		for app, pods := range before {
			if len(after[app]) < len(pods) {
				err = errors.Join(err, fmt.Errorf("%s had the ready pods %q, and has %q", app, pods, after[app]))
			}
			if f.FixKind == "advice" {
				require.Equal(l.t, pods, after[app], "advice changes nothing")
			}
		}
		return err
	})
	l.applied.Insert(string(f.FixKind))
}

// readyPods returns the lab's ready pods by app. The error says if a controller is still replacing some.
func (l auditLab) readyPods() (ready map[string][]string, busy error) {
	l.t.Helper()
	// The controllers are read first, so that the pods are no older than their status.
	apps, all := l.Client.AppsV1(), metav1.ListOptions{}
	deployments, err := apps.Deployments(l.name).List(l.Ctx, all)
	require.NoError(l.t, err)
	for _, d := range deployments.Items {
		if s := d.Status; s.ObservedGeneration < d.Generation || s.Replicas != *d.Spec.Replicas || s.UpdatedReplicas != s.Replicas {
			busy = fmt.Errorf("deployment %s has the status %s", d.Name, &s)
		}
	}
	sets, err := apps.StatefulSets(l.name).List(l.Ctx, all)
	require.NoError(l.t, err)
	for _, set := range sets.Items {
		if s := set.Status; s.ObservedGeneration < set.Generation || s.UpdatedReplicas != *set.Spec.Replicas {
			busy = fmt.Errorf("statefulset %s has the status %s", set.Name, &s)
		}
	}
	pods, err := l.Client.CoreV1().Pods(l.name).List(l.Ctx, all)
	require.NoError(l.t, err)
	ready = map[string][]string{}
	for i := range pods.Items {
		if pod := &pods.Items[i]; snapshot.IsActive(pod) && podutil.IsPodReady(pod) {
			ready[pod.Labels[tc.AppLabel]] = append(ready[pod.Labels[tc.AppLabel]], pod.Name+" "+string(pod.UID))
		}
	}
	return ready, busy
}

// zones adds a node in each of the zones, which are single letters.
func (l auditLab) zones(letters string, options ...tc.NodeOption) {
	for zone := range strings.SplitSeq(letters, "") {
		l.nodes(zone, 1, append(options, tc.Zone(zone))...)
	}
}

func (l auditLab) byZone() []int {
	return l.CountByLabel(tc.App(l.name), v1.LabelTopologyZone).Sorted()
}

// createCustom stands in for an operator's resource. It defines the kind, and creates one object with the lab's name.
func (l auditLab) createCustom(group, kind, scope, spec string) {
	plural, path := strings.ToLower(kind)+"s", "/apis/"+group+"/v1"
	if strings.HasSuffix(kind, "s") {
		plural = strings.ToLower(kind) + "es"
	}
	post := func(path, body string) error {
		return l.Client.Discovery().RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(body)).Do(l.Ctx).Error()
	}
	require.NoError(l.t, post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1",
		"kind": "CustomResourceDefinition", "metadata": {"name": "%[1]s.%[2]s"}, "spec": {"group": %[2]q, "scope": %[3]q, "names": {"plural": %[1]q, "kind": %[4]q},
		"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
		plural, group, scope, kind)))
	l.Wait(kind+" to be discovered", func() error {
		_, lists, err := l.Client.Discovery().ServerGroupsAndResources()
		if slices.ContainsFunc(lists, func(list *metav1.APIResourceList) bool {
			return list.GroupVersion == group+"/v1" && len(list.APIResources) > 0
		}) {
			return nil
		}
		return errors.Join(errors.New("it is not"), err)
	})
	if scope == "Namespaced" {
		path += "/namespaces/" + l.name
	}
	require.NoError(l.t, post(path+"/"+plural, fmt.Sprintf(`{"apiVersion": "%s/v1", "kind": %q, "metadata": {"name": %q}, "spec": %s}`, group, kind, l.name, spec)))
}

func auditMinDomains(l auditLab) {
	l.zones("abc")
	web, _ := l.deploy(4, tc.HardSpread(v1.LabelTopologyZone, 1, tc.MinDomains(3)))
	l.WaitRolledOut(web)
	// The two zones with one pod each become one.
	for node, pods := range l.CountByNode(tc.App(l.name)) {
		if pods == 1 {
			l.UpdateNode(node, tc.Zone("merged"))
		}
	}
	l.seeNodes()
	l.apply(l.expect("spread-skew"))
	assert.Equal(l.t, []int{2, 2}, l.byZone())
	l.expect()
}

func auditSurplus(l auditLab) {
	l.zones("ab")
	l.CreateReplicaSet(tc.ReplicaSet(l.name, 4, l.inPool([]tc.PodOption{tc.SoftSpread(v1.LabelTopologyZone, 1)})...))
	l.WaitReady(tc.App(l.name), 4)
	l.zones("c")
	l.apply(l.expect("spread-skew"))
	assert.Equal(l.t, []int{2, 1, 1}, l.byZone())
	l.expect()
}

// auditNoRoom has a third zone with room for one pod. A rollout would stop a replica, and never replace it.
func auditNoRoom(l auditLab) {
	l.zones("ab")
	web, _ := l.deploy(6, auditStock, tc.HardSpread(v1.LabelTopologyZone, 1), tc.Request(v1.ResourceCPU, "1"))
	l.WaitRolledOut(web)
	l.zones("c", tc.Capacity(v1.ResourceCPU, "1"))
	l.apply(l.expect("spread-skew"))

	l.nodes("more", 1, tc.Zone("c"))
	l.apply(l.expect("spread-skew"))
	assert.Equal(l.t, []int{2, 2, 2}, l.byZone())
	l.expect()
}

func auditSkewedVolumes(l auditLab) {
	l.zones("ab")
	claim := v1.PersistentVolumeClaimSpec{AccessModes: claimModes, Resources: v1.VolumeResourceRequirements{Requests: claimSize}}
	for ordinal, zone := range strings.Split("abab", "") {
		l.CreateBoundClaim(l.name, fmt.Sprint("data-", l.name, "-", ordinal), zone)
	}
	d := tc.Deployment(l.name, 4, l.inPool([]tc.PodOption{auditStock, tc.HardSpread(v1.LabelTopologyZone, 1)})...)
	_, err := l.Client.AppsV1().StatefulSets(l.name).Create(l.Ctx, &appsv1.StatefulSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.StatefulSetSpec{
		Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: d.Spec.Template,
		VolumeClaimTemplates: []v1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: claim}},
	}}, metav1.CreateOptions{})
	require.NoError(l.t, err)
	l.WaitReady(tc.App(l.name), 4)
	l.zones("c")
	f := l.expect("spread-skew")
	assert.Contains(l.t, f.Fix, "Do not restart")
	l.apply(f)
	l.expect("spread-skew")

	// The audit was right, and it sees the replica that a restart takes down.
	l.paste("kubectl rollout restart statefulset/" + l.name + " -n " + l.name)
	l.WaitSettled(tc.App(l.name), 3, 1)
	l.later = 15 * time.Minute
	assert.Equal(l.t, audit.Critical, l.first("workload-pending").Severity)
}

func auditTogether(l auditLab, options ...tc.PodOption) {
	l.nodes("a", 2, tc.Zone("a"))
	web, _ := l.deploy(2, options...)
	l.WaitRolledOut(web)
	l.expect()

	l.zones("bc")
	f := l.expect("replicas-together")
	assert.Contains(l.t, f.Message, `in the zone "a", of 3`)
	l.apply(f)
	assert.Equal(l.t, []int{1, 1}, l.byZone())
	l.expect()
}

func auditPending(l auditLab) {
	l.nodes("small", 1)
	web, pods := l.deploy(2, tc.Request(v1.ResourceCPU, "20"))
	l.WaitSettled(pods, 0, 2)
	assert.Equal(l.t, audit.Info, l.expect("workload-pending").Severity)

	l.later = 5 * time.Minute
	f := l.expect("workload-pending")
	assert.Equal(l.t, audit.Critical, f.Severity)
	assert.Contains(l.t, f.Message, "Insufficient cpu")
	l.apply(f)

	l.nodes("large", 2, tc.Capacity(v1.ResourceCPU, "24"))
	l.WaitRolledOut(web)
	l.expect()
}

func auditBlockedDrain(l auditLab) {
	l.nodes("worker", 2)
	web, pods := l.deploy(1)
	l.WaitRolledOut(web)
	budgets := l.Client.PolicyV1().PodDisruptionBudgets(l.name)
	_, err := budgets.Create(l.Ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: l.name}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: web.Spec.Selector, MinAvailable: new(intstr.FromInt32(1))},
	}, metav1.CreateOptions{})
	require.NoError(l.t, err)
	allows := func(want int32) {
		l.Wait(fmt.Sprint("the budget to allow ", want), func() error {
			pdb, err := budgets.Get(l.Ctx, l.name, metav1.GetOptions{})
			if err == nil && (pdb.Status.ObservedGeneration < pdb.Generation || pdb.Status.CurrentHealthy != 1 || pdb.Status.DisruptionsAllowed != want) {
				return errors.New(pdb.Status.String())
			}
			return err
		})
	}
	allows(0)
	l.apply(l.expect("budget-blocks-drain"), func() {
		allows(1)
		l.paste("kubectl drain --timeout=1m " + l.BoundPods(pods)[0].Spec.NodeName)
	})
	l.expect()
}

func auditBarePodsOverCap(l auditLab) {
	l.nodes("full", 1, tc.NodeLabel(wellknown.MaxPodsLabel, "1"))
	l.CreatePods(tc.Pods(l.name, 2, l.inPool([]tc.PodOption{auditStock})...)...)
	l.WaitReady(tc.App(l.name), 2)
	l.apply(l.expect("node-over-cap", "node-max-pods"))
	assert.Equal(l.t, "2", l.GetNode(l.name + "-full-0").Labels[wellknown.MaxPodsLabel])
	l.expect("node-max-pods")
}

func auditNodeClass(l auditLab) {
	l.createCustom("karpenter.k8s.aws", "EC2NodeClass", "Cluster", `{"kubelet": {"podsPerCore": 50}}`)
	l.nodes("dense", 1, tc.Capacity(v1.ResourcePods, "234"), tc.NodeLabel("karpenter.sh/nodepool", l.name), tc.NodeLabel("karpenter.k8s.aws/ec2nodeclass", l.name))
	web, _ := l.deploy(1)
	l.WaitRolledOut(web)
	l.apply(l.expect("node-max-pods"), func() {
		kubelet := strings.Fields(auditShell(l.t, l.kubeconfig, "kubectl get ec2nodeclass/"+l.name+" -o 'jsonpath={.spec.kubelet.maxPods} {.spec.kubelet.podsPerCore}'"))
		require.Equal(l.t, []string{"110", "50"}, kubelet)
		l.setKubelet(l.name+"-dense-0", tc.Capacity(v1.ResourcePods, kubelet[0]))
	})
	l.expect()
}

// createLease adds a lease that was last renewed so long ago, until the test ends.
func (l auditLab) createLease(namespace, name string, age time.Duration) {
	leases := l.Client.CoordinationV1().Leases(namespace)
	_, err := leases.Create(l.Ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NewMicroTime(time.Now().Add(-age)))},
	}, metav1.CreateOptions{})
	require.NoError(l.t, err)
	l.t.Cleanup(func() { assert.NoError(l.t, leases.Delete(context.WithoutCancel(l.Ctx), name, metav1.DeleteOptions{})) })
}

func auditSilentNode(l auditLab) {
	l.nodes("worker", 3)
	web, _ := l.deploy(3)
	l.WaitRolledOut(web)
	for i, age := range []time.Duration{45 * time.Second, 0, 0} {
		l.createLease(v1.NamespaceNodeLease, fmt.Sprint(l.name, "-worker-", i), age)
	}
	l.apply(l.expect("node-failing"))
	assert.True(l.t, l.GetNode(l.name+"-worker-0").Spec.Unschedulable)
	l.expect()
}

func auditOveruse(l auditLab) {
	l.nodes("worker", 1)
	web, pods := l.deploy(2)
	l.WaitRolledOut(web)
	// One such pod would fit, and the second would not.
	l.metrics.SetPods("9", l.ListPods(pods)...)
	l.apply(l.expect("workload-overuse"))

	l.metrics.SetPods("2", l.ListPods(pods)...)
	l.apply(l.expect("workload-overuse"))
	l.WaitRolledOut(web)
	l.metrics.SetPods("2", l.ListPods(pods)...)
	l.expect()
}

func auditDisagrees(l auditLab) {
	l.zones("a")
	l.zones("b", tc.Capacity(v1.ResourceCPU, "1"))
	// The pods are as the admission policy leaves them.
	web, pods := l.deploy(3, tc.Request(v1.ResourceCPU, "1"), tc.HardSpread(v1.LabelTopologyZone, 1, tc.TaintsPolicy(v1.NodeInclusionPolicyHonor)),
		tc.Annotation(wellknown.DefaultedTaintsPolicyAnnotation, "0"))
	l.WaitRolledOut(web)
	l.UpdateNode(l.name+"-a-0", tc.Taint(v1.TaintNodeUnschedulable, v1.TaintEffectNoSchedule))
	l.nodes("free", 1, tc.Zone("a"))
	l.Scale(web, 4)
	l.WaitSettled(pods, 3, 1)
	l.apply(l.expect("autoscaler-disagrees"), func() {
		l.Wait("the Pending pods to be counted as an autoscaler does", func() error {
			if found := l.findings(); len(found) > 0 {
				return fmt.Errorf("%+v", found)
			}
			return nil
		})
		l.WaitReady(pods, 3)
		// An autoscaler would now add this node.
		l.nodes("added", 1, tc.Zone("b"))
	})
	l.WaitRolledOut(web)
	assert.Len(l.t, l.BoundPods(pods), 4)
}

// auditRouted has the shipped policy give a namespace's pods to a scheduler that is down.
func auditRouted(l auditLab) {
	l.nodes("worker", 1)
	l.paste("kubectl label namespace " + l.name + " evenkeel.dev/schedule=true")
	shipped, err := os.ReadFile(chartManifests + "/plain/admission.yaml")
	require.NoError(l.t, err)
	routing := slices.DeleteFunc(strings.Split(string(shipped), "\n---\n"), func(doc string) bool { return !strings.Contains(doc, "name: evenkeel-route-namespaces") })
	l.InstallPolicy(strings.Replace(strings.Join(routing, "\n---\n"), "value: 'evenkeel'", "value: 'retired'", 1),
		tc.Pod("probe", tc.InNamespace(l.name), auditStock), func(pod *v1.Pod) bool { return pod.Spec.SchedulerName == "retired" })

	l.CreatePods(tc.Pod("tool", l.inPool([]tc.PodOption{auditStock})...))
	web, _ := l.deploy(1, auditStock)
	l.reassignAll(2)
	l.WaitRolledOut(web)
	l.WaitReady(tc.App("tool")+",evenkeel.dev/schedule=false", 1)
	l.expect()
}

// reassignAll waits for so many pods that name a scheduler which does not run, and applies their fixes.
func (l auditLab) reassignAll(pods int) {
	l.t.Helper()
	l.later = time.Minute
	var findings []audit.Finding
	l.Wait("the findings", func() error {
		if findings = l.findings(); len(findings) != pods {
			return fmt.Errorf("%+v", findings)
		}
		return nil
	})
	for _, f := range findings {
		assert.Equal(l.t, "pod-no-scheduler", f.Check)
		l.apply(f)
	}
}

// auditRefusedCopy has a pod that could not be created again, since its PriorityClass is gone.
func auditRefusedCopy(l auditLab) {
	l.nodes("worker", 1)
	class := l.CreatePriorityClass(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: l.name}, Value: 5})
	tool := l.CreatePods(tc.Pod("tool", l.inPool([]tc.PodOption{class, tc.SchedulerName("evenkel")})...))[0]
	require.NoError(l.t, l.Client.SchedulingV1().PriorityClasses().Delete(l.Ctx, l.name, metav1.DeleteOptions{}))
	l.Wait("admission to miss the class", func() error {
		if _, err := l.DryRun(tc.Pod("probe", class)); err == nil {
			return errors.New("it does not")
		}
		return nil
	})
	l.later = time.Minute
	l.paste(l.expect("pod-no-scheduler").Fix + " || echo refused")
	assert.Equal(l.t, tool.UID, l.GetPod(tool).UID)
}
