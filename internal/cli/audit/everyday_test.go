package audit

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

func TestWorkloadPending(t *testing.T) {
	huge := cpu("64")
	deployed := func(nodes string, options ...podOption) func(*world) {
		return func(w *world) { w.nodes("a b"); w.deployment("web", nodes, options...) }
	}
	owned := func(options ...podOption) func(*world) {
		return func(w *world) { w.nodes("a"); w.pods("web", pending, append(options, huge)...) }
	}
	says := func(p *v1.Pod) { setMessage(p, "0/2 nodes are available: 2 no licence.") }
	runScenarios(t, "workload-pending", []scenario{
		{name: "every pod", build: deployed("- -", huge), found: web,
			says: []string{"critical", "2 Pending pods, the oldest for 60m, and 0 on nodes", "2 Insufficient cpu", "evenkeel explain shop/web-1"}},
		{name: "for a reason that only its scheduler knows", build: deployed("a -", says), found: web, says: []string{"critical", "says: 0/2 nodes are available: 2 no licence."}},
		{name: "only a new revision", found: web, says: []string{"warning", "holds up a rollout"}, build: func(w *world) {
			deployed("a b")(w)
			w.pods("web", pending, huge, revision("web", "v2"))
		}},
		{name: "one more replica has waited for seconds", build: deployed("a -", says, created(30*time.Second))},
		{name: "so have all of them", build: deployed("- -", huge, created(30*time.Second)), found: web, says: []string{"info\n"}},
		{name: "no scheduler has come to them yet", build: deployed("- -", huge, created(time.Second), unanswered)},
		{name: "a Job's queue", build: owned(ownedBy(kindJob, "web")), found: "job/shop/web", says: []string{"info\n"}},
		{name: "a workflow's", found: "workflow/shop/web", says: []string{"info\n"},
			build: owned(ownedBy("Workflow", "web"), func(p *v1.Pod) { p.Spec.RestartPolicy = v1.RestartPolicyNever })},
		{name: "a pod without a controller", build: owned(), found: "pod/shop/web-1"},
		{name: "gated", build: owned(gated)},
		{name: "a placeholder", build: owned(placeholder)},
		{name: "room is being made", build: owned(func(p *v1.Pod) { p.Status.NominatedNodeName = "a" })},
		{name: "a manifest that would fit", build: func(w *world) {
			w.nodes("a")
			w.pods("web", pending, unanswered, scheduler(v1.DefaultSchedulerName), func(p *v1.Pod) { p.CreationTimestamp = metav1.Time{} })
		}},
		{name: "pod-untolerated has the cause", build: func(w *world) { w.nodes("m", taint(masterTaint)); w.deployment("web", "-") }},
		{name: "pod-no-scheduler has it", build: deployed("-", scheduler("retired"), unanswered)},
		{name: "autoscaler-blind has it", build: func(w *world) { w.nodes("a", capped(1)); w.deployment("web", "a -") }},
		{name: "autoscaler-disagrees has it", build: lopsided(v1.TaintNodeUnschedulable, honoredByPolicy)},
		{name: "spread-tainted-domains has it", build: func(w *world) {
			deployed("a b -", spreadBy(host, hard), scheduler(v1.DefaultSchedulerName))(w)
			w.nodes("m", taint(masterTaint))
		}},
		{name: "no pods", build: deployed(""), skipped: "holds no pods"},
	})
}

func TestReplicasTogether(t *testing.T) {
	zones := func(build func(*world)) func(*world) {
		return func(w *world) { w.nodes("a a2 b c"); build(w) }
	}
	deployed := func(nodes string, options ...podOption) func(*world) {
		return zones(func(w *world) { w.deployment("web", nodes, options...) })
	}
	inZoneA := func(p *v1.Pod) { p.Spec.NodeSelector = map[string]string{zone: "a"} }
	near := func(key string) podOption {
		return func(p *v1.Pod) {
			p.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{TopologyKey: key, LabelSelector: appSelector("web")}},
			}}
		}
	}
	runScenarios(t, "replicas-together", []scenario{
		{name: "one zone of three", build: deployed("a a2"), found: web,
			says: []string{"warning", `All its 2 replicas are in the zone "a", of 3`, "fixKind: add-spread", `"topologyKey":"` + zone, "ScheduleAnyway"}},
		{name: "and one node, in one finding", build: deployed("a a"), found: web, says: []string{"in the zone"}},
		{name: "two zones", build: deployed("a a b")},
		{name: "one replica", build: deployed("a")},
		{name: "a cluster of one zone", build: func(w *world) { w.nodes("a a2"); w.deployment("web", "a a2") }},
		{name: "there, one node of two", found: web, says: []string{`the node "a", of 2`, `"topologyKey":"` + host},
			build: func(w *world) { w.nodes("a a2"); w.deployment("web", "a a") }},
		{name: "the other nodes are tainted", build: func(w *world) { w.nodes("a"); w.nodes("m", taint(masterTaint)); w.deployment("web", "a a") }},
		{name: "pinned to a zone", build: deployed("a a2", inZoneA)},
		{name: "which does not pin it to a node", build: deployed("a a", inZoneA), found: web, says: []string{`the node "a", of 2`}},
		{name: "a nodeName does", build: zones(func(w *world) { w.deployment("web", "a a").Spec.Template.Spec.NodeName = "a" })},
		{name: "an affinity by zone", build: deployed("a a2", near(zone))},
		{name: "an affinity by host", build: deployed("a a", near(host))},
		{name: "they share a disk", build: zones(func(w *world) { w.deployment("web", "a a", w.volume("data", "a", v1.ReadWriteOnce)) })},
		{name: "they share a file system that every zone reaches", found: web,
			build: zones(func(w *world) { w.deployment("web", "a a2", w.volume("data", "", v1.ReadWriteMany)) })},
		{name: "they share a claim that was not read", build: deployed("a a", claim), skipped: "persistentvolumeclaims"},
		{name: "each has its own volume there", build: zones(func(w *world) { w.statefulSet("db", "a a2") }), found: "statefulset/shop/db",
			says: []string{"fixKind: advice", "its volume is not there"}},
		{name: "the other zones are full", found: web, says: []string{"fixKind: advice"}, build: zones(func(w *world) {
			w.deployment("web", "a a2", cpu("1"))
			w.pods("filler", "b c", cpu("15"))
		})},
		{name: "spread-skew has it", build: deployed("a a2", spreadBy(zone, soft))},
		{name: "a maxSkew that allows it", found: web, says: []string{"fixKind: advice", "allows this"},
			build: deployed("a a2", spreadBy(zone, soft), func(p *v1.Pod) { p.Spec.TopologySpreadConstraints[0].MaxSkew = 2 })},
		{name: "another constraint is kept", build: deployed("a a2", spreadBy(host, hard)), found: web, says: []string{"topologySpreadConstraints/-"}},
		{name: "a replica is still to be placed", build: deployed("a a2 -")},
		{name: "a rollout", build: zones(func(w *world) { w.deployment("web", "a"); w.pods("web", "a2", revision("web", "v2")) })},
		{name: "Jobs, placeholders and pods without a controller", build: zones(func(w *world) {
			w.pods("batch", "a a", ownedBy(kindJob, "batch"))
			w.deployment("spare", "a a", placeholder)
			w.pods("tool", "a a")
		})},
	})
}

func TestEverydayTroubleInAFileWithNoStatus(t *testing.T) {
	var file strings.Builder
	for _, name := range []string{"a", "b", "c"} {
		fmt.Fprintf(&file, "---\n{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s: %[1]s}}}\n", name, zone)
	}
	for app, nodes := range map[string][]string{"stuck": {"", ""}, "web": {"a", "a"}, "ledger": {"b"}} {
		fmt.Fprintf(&file, "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}}}}\n", app, len(nodes))
		for i, node := range nodes {
			fmt.Fprintf(&file, "---\n{apiVersion: v1, kind: Pod, metadata: {name: %s-%d, labels: {app: %[1]s}}, spec: {nodeName: %[3]q, containers: [{name: app}]}}\n", app, i, node)
		}
	}
	file.WriteString("---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: ledger}, spec: {minAvailable: 1, selector: {matchLabels: {app: ledger}}}}\n")
	cluster, err := snapshot.Load([]string{"-"}, strings.NewReader(file.String()))
	require.NoError(t, err)
	config, err := plugins.LoadConfig(nil)
	require.NoError(t, err)
	report, err := Run(t.Context(), cluster, Options{Config: config, Now: now, HighPriority: DefaultHighPriority})
	require.NoError(t, err)
	var found []string
	for _, f := range report.Findings {
		found = append(found, fmt.Sprint(f.Severity, " ", f.Check, " ", f.Object))
	}
	assert.Equal(t, []string{
		"warning replicas-together deployment/default/web",
		"critical workload-pending deployment/default/stuck",
		"warning budget-blocks-drain poddisruptionbudget/default/ledger",
	}, found)
}

func TestRehearsalsEndWithTheirTrials(t *testing.T) {
	const nodes = 600
	w := &world{}
	for i := range nodes {
		node := fmt.Sprintf("%c%d", 'a'+i%2, i)
		w.nodes(node)
		w.deployment(fmt.Sprintf("web%03d", i), node+" "+node, cpu("7"))
	}
	findings := w.audit(t).Findings
	require.Len(t, findings, nodes)
	assert.Contains(t, findings[0].Fix, "no emptier domain has room")
	assert.Contains(t, findings[nodes-1].Fix, "too many fixes")
}

func TestBudgetBlocksDrain(t *testing.T) {
	const found = "poddisruptionbudget/shop/web"
	type pdb = policyv1.PodDisruptionBudget
	atLeast := func(n string) func(*pdb) {
		return func(b *pdb) { b.Spec.MaxUnavailable, b.Spec.MinAvailable = nil, new(intstr.Parse(n)) }
	}
	atMost := func(n string) func(*pdb) { return func(b *pdb) { b.Spec.MaxUnavailable = new(intstr.Parse(n)) } }
	spent := func(b *pdb) { b.Status.DisruptionsAllowed = 0 }
	guard := func(build func(*world), changes ...func(*pdb)) func(*world) {
		return func(w *world) {
			build(w)
			b := w.budget("web", appSelector("web"))
			for _, change := range changes {
				change(b)
			}
		}
	}
	on := func(nodes string) func(*world) { return func(w *world) { w.deployment("web", nodes) } }
	// withUnready has three replicas, of which one has not been ready for so long.
	withUnready := func(since time.Duration, hash string) func(*world) {
		return func(w *world) {
			w.deployment("web", "a b").Spec.Replicas = new(int32(3))
			w.pods("web", "c", revision("web", hash), func(p *v1.Pod) {
				p.Status.Conditions = append(p.Status.Conditions, v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionFalse, LastTransitionTime: ago(since)})
			})
		}
	}
	bare := func(w *world) { w.pods("web", "a b") }
	runScenarios(t, "budget-blocks-drain", []scenario{
		{name: "one replica under minAvailable 1", build: guard(on("a"), atLeast("1")), found: found,
			says: []string{"warning", "minAvailable: 1 for 1 replica of deployment/web", "drain of 1 node: a", "second replica", `{"spec":{"minAvailable":null,"maxUnavailable":1}}`}},
		{name: "two", build: guard(on("a b"), atLeast("1"))},
		{name: "a percentage is rounded up", build: guard(on("a b c"), atLeast("80%")), found: found},
		{name: "that of maxUnavailable too", build: guard(on("a b c"), atMost("10%"))},
		{name: "maxUnavailable 0", build: guard(on("a b c"), atMost("0")), found: found},
		{name: "neither", build: guard(on("a b"), func(b *pdb) { b.Spec.MaxUnavailable = nil }), found: found},
		{name: "a surge hides nothing", found: found, build: guard(func(w *world) { on("a")(w); w.pods("web", "b", revision("web", "v2")) }, atLeast("1"))},
		{name: "a replica that is being made again counts", build: guard(func(w *world) { w.deployment("web", "a").Spec.Replicas = new(int32(2)) }, atLeast("1"), spent)},
		{name: "two workloads count together", build: guard(func(w *world) {
			on("a")(w)
			w.deployment("canary", "b", func(p *v1.Pod) { p.Labels["app"] = "web" })
		}, atLeast("1"))},
		{name: "a selector of expressions", found: found, build: guard(func(w *world) { on("a")(w); w.deployment("other", "a") }, atLeast("1"), func(b *pdb) {
			b.Spec.Selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: []string{"gone", "web"}}}}
		})},
		{name: "an empty selector", build: guard(on("a"), atLeast("1"), func(b *pdb) { b.Spec.Selector = &metav1.LabelSelector{} }), found: found},
		{name: "no selector", build: guard(on("a"), atLeast("1"), func(b *pdb) { b.Spec.Selector = nil })},
		{name: "no pod that a drain evicts", build: guard(func(w *world) { on("-")(w); w.pods("web", "a", ownedBy(kindDaemonSet, "agent")) }, atMost("0"))},
		{name: "maxUnavailable needs a controller", build: guard(bare), found: found, says: []string{"scale subresource", `"minAvailable":1`}},
		{name: "minAvailable does not", build: guard(bare, atLeast("1"))},
		{name: "an operator's budget", build: guard(on("a"), atLeast("1"), func(b *pdb) { manage(b, "Cluster") }), found: found, says: []string{"info\n", "fixKind: advice"}},
		{name: "two budgets for a pod are one finding", found: found, says: []string{"so does the budget all"},
			build: guard(func(w *world) { on("a b")(w); w.budget("all", &metav1.LabelSelector{}) })},
		{name: "spent by a pod that stays unready", build: guard(withUnready(time.Hour, "v1"), spent), found: found, says: []string{"over 10 minutes: web-3"}},
		{name: "spent for a moment", build: guard(withUnready(time.Minute, "v1"), spent)},
		{name: "spent by a rollout", build: guard(withUnready(time.Hour, "v2"), spent)},
		{name: "that has stalled", found: found, build: guard(func(w *world) {
			withUnready(time.Hour, "v2")(w)
			w.objects[0].(*appsv1.Deployment).Spec.Paused = true
		}, spent)},
		{name: "workload-pending has the cause", build: guard(on("a b -"), spent)},
		{name: "a value that no API server would take", build: guard(on("a"), atLeast("most")), skipped: "minAvailable: most"},
		{name: "no budgets", build: on("a"), skipped: "holds no poddisruptionbudgets"},
	})
}
