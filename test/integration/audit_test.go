package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"evenkeel.dev/evenkeel/internal/cli/audit"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

const (
	auditRolePath = "../../manifests/audit/clusterrole.yaml"
	// auditUser has that role and nothing else. Every live audit here runs as this user.
	auditUser = "auditor"
	auditPool = "pool"
)

// auditLab is a subtest's namespace and pool of nodes, both of one name, in a cluster that has the
// controllers, a kubelet, Evenkeel and the stock scheduler.
type auditLab struct {
	*tc.Cluster
	t                *testing.T
	name, kubeconfig string
	metrics          tc.MetricsAPI
	// later is added to the audit's clock.
	later time.Duration
	// applied are the kinds of fix that the subtest has applied.
	applied sets.Set[string]
	// seeNodes waits until both schedulers know the nodes as they are.
	seeNodes func()
}

// nodes adds healthy nodes to the pool.
func (l auditLab) nodes(prefix string, n int, options ...tc.NodeOption) {
	reserve := func(node *v1.Node) { node.Status.Allocatable[v1.ResourceMemory] = resource.MustParse("60Gi") }
	l.CreateNodes(tc.Nodes(l.name+"-"+prefix, n, append([]tc.NodeOption{tc.NodeLabel(auditPool, l.name), reserve}, options...)...)...)
	l.seeNodes()
}

func (l auditLab) inPool(options []tc.PodOption) []tc.PodOption {
	return append([]tc.PodOption{tc.InNamespace(l.name), tc.NodeSelector(auditPool, l.name)}, options...)
}

// deploy creates a Deployment that has the lab's name, and returns it with the selector of its pods.
func (l auditLab) deploy(replicas int32, options ...tc.PodOption) (*appsv1.Deployment, string) {
	return l.CreateDeployment(tc.Deployment(l.name, replicas, l.inPool(options)...)), tc.App(l.name)
}

// setKubelet changes what the kubelet of a node reports.
func (l auditLab) setKubelet(name string, change tc.NodeOption) {
	node := l.GetNode(name)
	change(node)
	node.ResourceVersion = ""
	_, err := l.Client.CoreV1().Nodes().UpdateStatus(l.Ctx, node, metav1.UpdateOptions{})
	require.NoError(l.t, err)
}

func (l auditLab) evenkeel(env []string, args ...string) (stdout, stderr string, status int) {
	l.t.Helper()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(l.Ctx, buildOnce(l.t, "evenkeel", "evenkeel.dev/evenkeel/cmd/evenkeel"), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{"HOME=" + l.t.TempDir(), "KUBECONFIG=" + l.kubeconfig}, env...), &out, &errOut
	err := cmd.Run()
	require.NotNil(l.t, cmd.ProcessState, "%v", err)
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func (l auditLab) report(args ...string) audit.Report {
	l.t.Helper()
	stdout, stderr, status := l.evenkeel(nil, append([]string{"audit", "-o", "json"}, args...)...)
	var report audit.Report
	require.NoError(l.t, json.Unmarshal([]byte(stdout), &report), stderr)
	require.Equal(l.t, min(1, report.Failures()), status, stderr)
	return report
}

// findings returns all that the audit finds in the lab, by any check. Nothing there may be skipped.
func (l auditLab) findings() []audit.Finding {
	l.t.Helper()
	options := audit.Options{Now: time.Now().Add(l.later), Namespace: l.name, HighPriority: audit.DefaultHighPriority, FailOn: audit.Warning}
	var err error
	options.Config, err = plugins.LoadConfig(nil)
	require.NoError(l.t, err)
	options.Live, err = audit.NewLive(l.configOf(auditUser))
	require.NoError(l.t, err)
	cluster, err := snapshot.Read(l.Ctx, l.configOf(auditUser), audit.Kinds()...)
	require.NoError(l.t, err)
	report, err := audit.Run(l.Ctx, cluster, options)
	require.NoError(l.t, err)
	require.Empty(l.t, report.Skipped)
	return slices.DeleteFunc(report.Findings, func(f audit.Finding) bool { return !strings.Contains(f.Object, "/"+l.name) })
}

// expect requires that the lab's findings are of exactly these checks, and returns the first.
func (l auditLab) expect(checks ...string) audit.Finding {
	l.t.Helper()
	findings := l.findings()
	var got []string
	for _, f := range findings {
		got = append(got, f.Check)
	}
	require.Equal(l.t, checks, got, "%+v", findings)
	if len(findings) == 0 {
		return audit.Finding{}
	}
	return findings[0]
}

// first returns the lab's first finding of that check, which must have one.
func (l auditLab) first(check string) audit.Finding {
	l.t.Helper()
	findings := l.findings()
	i := slices.IndexFunc(findings, func(f audit.Finding) bool { return f.Check == check })
	require.NotEqual(l.t, -1, i, "%+v", findings)
	return findings[i]
}

func (l auditLab) paste(fix string) { l.t.Helper(); auditShell(l.t, l.kubeconfig, fix) }

func (l auditLab) grant(user string, role *rbacv1.ClusterRole) {
	_, err := l.Client.RbacV1().ClusterRoles().Create(l.Ctx, role, metav1.CreateOptions{})
	require.NoError(l.t, err)
	_, err = l.Client.RbacV1().ClusterRoleBindings().Create(l.Ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	}, metav1.CreateOptions{})
	require.NoError(l.t, err)
	l.Wait("the role to be in force", func() error {
		cluster, err := snapshot.Read(l.Ctx, l.configOf(user), snapshot.Nodes)
		if err != nil {
			return err
		}
		return cluster.Missing[snapshot.Nodes]
	})
}

func (l auditLab) configOf(user string) *rest.Config {
	config := rest.CopyConfig(l.Config)
	config.Impersonate.UserName = user
	return config
}

func auditRole(t *testing.T) *rbacv1.ClusterRole {
	text, err := os.ReadFile(auditRolePath)
	require.NoError(t, err)
	role := &rbacv1.ClusterRole{}
	require.NoError(t, yaml.UnmarshalStrict(text, role))
	return role
}

// auditCases lists with each case the kinds of fix that it applies.
var auditCases = []struct {
	name  string
	run   func(auditLab)
	fixes string
}{
	{"skew", auditSkew, "restart-pods"},
	{"hard-skew", auditHardSkew, "amend-spread"},
	{"min-domains", auditMinDomains, "lower-min-domains"},
	{"surplus", auditSurplus, "delete-surplus"},
	{"no-room", auditNoRoom, "advice amend-spread"},
	{"volumes", auditSkewedVolumes, "advice"},
	{"s1", auditEvicted, "honor-taints"},
	{"s2", auditBlocked, "honor-taints"},
	{"together", func(l auditLab) { auditTogether(l) }, "add-spread"},
	{"stock-together", func(l auditLab) { auditTogether(l, auditStock) }, "add-spread"},
	{"pending", auditPending, "advice"},
	{"drain", auditBlockedDrain, "relax-budget"},
	{"over-cap", auditOverCap, "advice drain-surplus"},
	{"bare-over-cap", auditBarePodsOverCap, "raise-cap"},
	{"kubelets", auditKubelets, "configure-kubelet"},
	{"node-class", auditNodeClass, "patch-node-class"},
	{"silent", auditSilentNode, "cordon-node"},
	{"overuse", auditOveruse, "advice set-requests"},
	{"blind", auditBlind, "configure-kubelet"},
	{"disagrees", auditDisagrees, "ignore-taints"},
	{"untolerated", auditUntolerated, "tolerate-pod tolerate-template"},
	{"no-scheduler", auditNoScheduler, "reassign-pod reassign-template"},
	{"routed", auditRouted, "reassign-pod reassign-template"},
	{"refused-copy", auditRefusedCopy, ""},
	{"budget", auditBudget, "add-budget"},
	{"headroom", auditHeadroom, "limit-autoscaler"},
	{"keda", auditKEDA, "retarget-scaled-object limit-scaled-object"},
	{"unreadable-scale", auditUnreadableScale, "scale-by-hand"},
	{"wrong-target", auditWrongTarget, "retarget-autoscaler"},
	{"no-metrics", auditNoMetrics, ""},
	{"hung", auditHung, "scale-by-hand"},
	{"no-controller", auditNoController, "advice"},
	{"snapshot", auditSnapshot, ""},
	{"role", auditRoleSuffices, ""},
	{"forbidden", auditForbidden, ""},
	{"statuses", auditExitStatuses, ""},
}

func TestAudit(t *testing.T) {
	var covered []string
	for _, test := range auditCases {
		covered = append(covered, strings.Fields(test.fixes)...)
	}
	for _, kind := range audit.FixKinds() {
		require.Contains(t, covered, string(kind), "each kind of fix needs a case that applies it")
	}

	c := tc.New(t)
	c.StartControllers()
	c.StartKubelet()
	root := auditLab{Cluster: c, t: t, kubeconfig: c.Kubeconfig(), metrics: c.InstallMetricsAPI("v1beta1")}
	evenkeel, stock := c.StartEvenkeel(""), c.StartStock()
	root.grant(auditUser, auditRole(t))

	for _, test := range auditCases {
		t.Run(test.name, func(t *testing.T) {
			l := root
			l.Cluster, l.t, l.name, l.applied = c.For(t), t, test.name, sets.New[string]()
			l.seeNodes = func() { l.WaitSchedulerSeesNodes(evenkeel); l.WaitSchedulerSeesNodes(stock) }
			l.CreateNamespaces(l.name)
			test.run(l)
			assert.ElementsMatch(t, strings.Fields(test.fixes), sets.List(l.applied))
		})
	}
}

var auditStock = tc.SchedulerName(v1.DefaultSchedulerName)

// auditNewZone has a workload run on two zones, and then adds a third.
func auditNewZone(l auditLab, options ...tc.PodOption) {
	l.nodes("a", 1, tc.Zone("a"))
	l.nodes("b", 1, tc.Zone("b"))
	web, pods := l.deploy(6, options...)
	l.WaitRolledOut(web)
	l.expect()

	l.nodes("c", 1, tc.Zone("c"))
	f := l.expect("spread-skew")
	assert.Equal(l.t, "deployment/"+l.name+"/"+l.name, f.Object)
	assert.Contains(l.t, f.Message, "(3/3/0)")
	l.apply(f)
	l.WaitRolledOut(web)
	assert.Equal(l.t, []int{2, 2, 2}, l.CountByNode(pods).Sorted())
	l.expect()
}

func auditSkew(l auditLab) { auditNewZone(l, tc.SoftSpread(v1.LabelTopologyZone, 1)) }

func auditHardSkew(l auditLab) { auditNewZone(l, auditStock, tc.HardSpread(v1.LabelTopologyZone, 1)) }

func auditEvicted(l auditLab) {
	l.nodes("worker", 3)
	web, _ := l.deploy(5, tc.SoftSpread(v1.LabelHostname, 1))
	l.WaitRolledOut(web)
	l.expect()

	l.nodes("master", 1, tc.Master())
	assert.Equal(l.t, audit.Info, l.expect("spread-tainted-domains").Severity)
	descheduler := l.CreatePods(tc.Pod("descheduler", l.inPool([]tc.PodOption{tc.Image("descheduler:v0.36.0")})...))[0]
	defer l.DeletePod(descheduler, 0)
	f := l.expect("spread-tainted-domains")
	assert.Equal(l.t, audit.Warning, f.Severity)
	l.apply(f)
	l.WaitRolledOut(web)
	l.expect()
}

func auditBlocked(l auditLab) {
	l.nodes("worker", 3)
	l.nodes("master", 1, tc.Master())
	web, pods := l.deploy(3, auditStock, tc.HardSpread(v1.LabelHostname, 1), func(pod *v1.Pod) {
		pod.Spec.TopologySpreadConstraints[0].MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
	})
	l.WaitRolledOut(web)
	l.expect()

	l.Scale(web, 6)
	l.WaitSettled(pods, 3, 3)
	f := l.expect("spread-tainted-domains")
	assert.Contains(l.t, f.Message, "blocks its 3 Pending pods")
	l.apply(f)
	l.WaitRolledOut(web)
	l.expect()
}

func auditOverCap(l auditLab) {
	l.nodes("full", 1, tc.NodeLabel("evenkeel.dev/max-pods", "3"))
	web, pods := l.deploy(3, auditStock)
	l.WaitRolledOut(web)
	l.expect("node-max-pods")

	l.Scale(web, 5)
	l.WaitRolledOut(web)
	l.apply(l.expect("node-over-cap", "node-max-pods"))

	l.nodes("spare", 1)
	f := l.first("node-over-cap")
	assert.Contains(l.t, f.Message, "5 pods, 2 more than its cap of 3")
	l.apply(f)
	l.WaitRolledOut(web)
	assert.Equal(l.t, tc.Counts{"over-cap-full-0": 3, "over-cap-spare-0": 2}, l.CountByNode(pods))
	assert.False(l.t, l.GetNode("over-cap-full-0").Spec.Unschedulable)
	l.expect("node-max-pods")
}

// auditRestartKubelet has a node report what a kubelet would with the configuration in a fix.
func auditRestartKubelet(l auditLab, name string, f audit.Finding) {
	var config struct {
		APIVersion, Kind string
		MaxPods          *int
		KubeReserved     v1.ResourceList
	}
	require.NoError(l.t, yaml.UnmarshalStrict([]byte(f.Fix), &config))
	report := func(node *v1.Node) {
		if config.MaxPods != nil {
			tc.Capacity(v1.ResourcePods, fmt.Sprint(*config.MaxPods))(node)
		}
		for name, reserved := range config.KubeReserved {
			left := node.Status.Capacity[name].DeepCopy()
			left.Sub(reserved)
			node.Status.Allocatable[name] = left
		}
		// A kubelet that restarts ends the pods that no longer fit.
		assert.LessOrEqual(l.t, int64(l.CountByNode("")[node.Name]), node.Status.Allocatable.Pods().Value())
	}
	l.applyBy(f, func() { l.setKubelet(name, report) })
}

func auditKubelets(l auditLab) {
	l.nodes("good", 1)
	l.expect()

	l.nodes("dense", 2, tc.Capacity(v1.ResourcePods, "234"), tc.NodeLabel("eks.amazonaws.com/nodegroup", l.name))
	f := l.expect("node-max-pods")
	assert.Equal(l.t, "nodepool/kubelets", f.Object)
	auditRestartKubelet(l, "kubelets-dense-0", f)
	auditRestartKubelet(l, "kubelets-dense-1", f)

	l.nodes("bare", 1, tc.Capacity(v1.ResourceMemory, "64Gi"))
	auditRestartKubelet(l, "kubelets-bare-0", l.expect("node-no-reservation"))
	l.expect()
}

func auditBlind(l auditLab) {
	l.nodes("full", 1, tc.NodeLabel("evenkeel.dev/max-pods", "2"))
	web, pods := l.deploy(2)
	l.WaitRolledOut(web)
	l.expect("node-max-pods")

	l.Scale(web, 4)
	l.WaitSettled(pods, 2, 2)
	l.expect("node-max-pods", "autoscaler-blind")
	f := l.findings()[1]
	assert.Contains(l.t, f.Message, "2 Pending pods")
	auditRestartKubelet(l, "blind-full-0", f)
	l.expect()
}

func auditUntolerated(l auditLab) {
	l.nodes("master", 1, tc.Master())
	l.nodes("gpu", 1, tc.Taint("gpu", v1.TaintEffectNoSchedule), tc.Taint("team", v1.TaintEffectNoExecute))
	huge := l.CreatePods(tc.Pod("huge", l.inPool([]tc.PodOption{tc.Request(v1.ResourceCPU, "64")})...))[0]
	l.WaitUnschedulable(huge, "")
	l.expect("workload-pending")
	l.DeletePod(huge, 0)

	tool := l.CreatePods(tc.Pod("tool", l.inPool([]tc.PodOption{auditStock})...))[0]
	l.WaitUnschedulable(tool, "untolerated taint")
	l.apply(l.expect("pod-untolerated"))
	assert.Equal(l.t, "untolerated-master-0", l.WaitPodBound(tool))
	assert.Len(l.t, l.GetPod(tool).Spec.Tolerations, len(tool.Spec.Tolerations)+1)

	web, pods := l.deploy(1)
	l.WaitSettled(pods, 0, 1)
	l.apply(l.expect("pod-untolerated"))
	l.WaitRolledOut(web)
	l.expect()
}

func auditNoScheduler(l auditLab) {
	l.nodes("worker", 1)
	// Neither scheduler here holds a lease.
	huge := l.CreatePods(tc.Pod("huge", l.inPool([]tc.PodOption{tc.Request(v1.ResourceCPU, "64")})...))[0]
	l.WaitUnschedulable(huge, "")
	l.expect("workload-pending")
	l.DeletePod(huge, 0)

	// The API server merges matchLabelKeys into the selectors, and refuses a copy that has both.
	byRelease := func(pod *v1.Pod) {
		keys, c := []string{"release"}, &pod.Spec.TopologySpreadConstraints[0]
		term := v1.PodAffinityTerm{TopologyKey: c.TopologyKey, LabelSelector: c.LabelSelector, MatchLabelKeys: keys}
		c.MatchLabelKeys, pod.Spec.Affinity = keys, &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution:  []v1.PodAffinityTerm{term},
			PreferredDuringSchedulingIgnoredDuringExecution: []v1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}},
		}}
	}
	typo := tc.SchedulerName("evenkel")
	tool := l.CreatePods(tc.Pod("tool", l.inPool([]tc.PodOption{typo, tc.Label("release", "one"), tc.HardSpread(v1.LabelHostname, 1), byRelease})...))[0]
	// A live audit waits until the pod is old enough to tell.
	l.expect("pod-no-scheduler")
	web, _ := l.deploy(1, typo)
	l.reassignAll(2)
	l.WaitPodBound(tool)
	remade := l.GetPod(tool)
	assert.Equal(l.t, tool.Spec.TopologySpreadConstraints, remade.Spec.TopologySpreadConstraints)
	assert.Equal(l.t, tool.Spec.Affinity, remade.Spec.Affinity)
	l.WaitRolledOut(web)
	l.expect()
}

func auditBudget(l auditLab) {
	l.nodes("worker", 1)
	web, _ := l.deploy(2, l.Priority(999))
	l.WaitRolledOut(web)
	l.expect()

	l.Priority(100_000)
	l.UpdateDeployment(web, func(d *appsv1.Deployment) { d.Spec.Template.Spec.PriorityClassName = "priority100000" })
	l.WaitRolledOut(web)
	l.apply(l.expect("critical-no-budget"))
	l.expect()
}

// auditSnapshot compares a live audit with one of the files that kubectl writes.
func auditSnapshot(l auditLab) {
	l.nodes("dense", 1, tc.Capacity(v1.ResourcePods, "234"), tc.Master())
	_, pods := l.deploy(2, l.Priority(100_000))
	l.WaitSettled(pods, 0, 2)
	live := l.report("--as", auditUser, "-n", l.name)
	assert.Len(l.t, l.findings(), 4)
	for _, format := range []string{"json", "yaml"} {
		path := filepath.Join(l.t.TempDir(), "snapshot")
		dump := auditShell(l.t, l.kubeconfig, "kubectl get --as "+auditUser+" -A -o "+format+" nodes,pods,deploy,rs,sts,ds,pdb,hpa,pc,leases,pvc,pv,sc")
		require.NoError(l.t, os.WriteFile(path, []byte(dump), 0o600))
		report := l.report("-f", path, "-n", l.name)
		for i := range report.Findings {
			// Run alone, this test has no budget in its cluster.
			report.Findings[i].Message, _, _ = strings.Cut(report.Findings[i].Message, " The snapshot holds no budget")
		}
		assert.Equal(l.t, live.Findings, report.Findings, format)
	}
}

func auditRoleSuffices(l auditLab) {
	for _, rule := range auditRole(l.t).Rules {
		assert.Subset(l.t, []string{"get", "list"}, rule.Verbs)
		for _, forbidden := range []string{"*", "secrets", "configmaps"} {
			assert.NotContains(l.t, rule.Resources, forbidden)
		}
	}
	cluster, err := snapshot.Read(l.Ctx, l.configOf(auditUser))
	require.NoError(l.t, err)
	for kind, cause := range cluster.Missing {
		assert.NotContains(l.t, cause.Error(), "forbidden", kind)
	}

	l.nodes("worker", 1)
	l.WaitUnschedulable(l.CreatePods(tc.Pod("huge", l.inPool([]tc.PodOption{tc.Request(v1.ResourceCPU, "64")})...))[0], "")
	stdout, stderr, status := l.evenkeel(nil, "explain", "huge", "-n", l.name, "--as", auditUser)
	require.Zero(l.t, status, stderr)
	assert.Empty(l.t, stderr)
	assert.Contains(l.t, stdout, "role-worker-0")
	assert.NotContains(l.t, stdout, "forbidden")

	step := filepath.Join(l.t.TempDir(), "step.yaml")
	require.NoError(l.t, os.WriteFile(step, []byte("{apiVersion: v1, kind: Namespace, metadata: {name: more}}"), 0o600))
	stdout, stderr, status = l.evenkeel(nil, "simulate", "--from-cluster", "--as", auditUser, "-o", "json", step)
	require.Zero(l.t, status, stderr)
	assert.Contains(l.t, stdout, "role-worker-0")
	assert.NotContains(l.t, stdout+stderr, "not allowed to list")
}

func auditForbidden(l auditLab) {
	l.nodes("worker", 1)
	web, _ := l.deploy(3, l.Priority(100_000))
	l.WaitRolledOut(web)
	auditCreateHPA(l, "apps/v1", 10)

	l.grant("guest", &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "guest"}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"", "autoscaling"}, Resources: []string{"nodes", "pods", "horizontalpodautoscalers"}, Verbs: []string{"list"}},
	}})
	report := l.report("--as", "guest", "-n", l.name)
	reasons := map[string]string{}
	for _, skip := range report.Skipped {
		reasons[skip.Check] += skip.Reason
		assert.Contains(l.t, report.Checks, audit.Outcome{Check: skip.Check, Status: audit.Skipped})
	}
	assert.Contains(l.t, reasons["critical-no-budget"], "no permission to list poddisruptionbudgets")
	assert.Contains(l.t, reasons["pod-no-scheduler"], "no permission to list leases")
	assert.Contains(l.t, reasons["budget-blocks-drain"], "no permission to list poddisruptionbudgets")
	assert.Contains(l.t, reasons["hpa-stuck"], "no permission to list leases")
	assert.Contains(l.t, reasons["hpa-stuck"], "could not be probed")
	assert.Contains(l.t, report.Checks, audit.Outcome{Check: "spread-skew", Status: audit.Passed})

	for _, outcome := range l.report("--as", "stranger").Checks {
		assert.Equal(l.t, audit.Skipped, outcome.Status, outcome.Check)
	}
}

func auditExitStatuses(l auditLab) {
	l.nodes("dense", 1, tc.Capacity(v1.ResourcePods, "234"))
	results := l.t.TempDir()
	for _, test := range []struct {
		args, env, says string
		status          int
	}{
		{args: "", says: "WARNING  node-max-pods  node/statuses-dense-0", status: 1},
		{args: "--fail-on critical", says: "node-max-pods"},
		{args: "-o junit", says: `<testcase name="node-max-pods node/statuses-dense-0"`, status: 1},
		{args: "-o sonobuoy", says: "status: failed", status: 1},
		{args: "-o sonobuoy", env: "SONOBUOY_RESULTS_DIR=" + results, says: "status: failed"},
		{args: "-o csv", says: `--output is "csv"`, status: 2},
		{args: "--fail-on loud", says: `--fail-on is "loud"`, status: 2},
		{args: "-f absent.yaml", says: "absent.yaml", status: 2},
		{args: "--config absent.yaml", says: "absent.yaml", status: 2},
		{args: "--taken-at 2026-01-01T00:00:00Z", says: "needs -f", status: 2},
		{args: "--token wrong", says: "listing", status: 2},
		{args: "snapshot.yaml", says: "-f", status: 2},
	} {
		stdout, stderr, status := l.evenkeel(strings.Fields(test.env), append([]string{"audit", "-n", l.name}, strings.Fields(test.args)...)...)
		assert.Equal(l.t, test.status, status, "%s: %s", test.args, stderr)
		assert.Contains(l.t, stdout+stderr, test.says, test.args)
	}
	assert.FileExists(l.t, filepath.Join(results, "done"))
}
