package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// honoredByPolicy makes a pod as the admission policy leaves it.
func honoredByPolicy(p *v1.Pod) {
	taintsPolicy(v1.NodeInclusionPolicyHonor)(p)
	p.Annotations = map[string]string{wellknown.DefaultedTaintsPolicyAnnotation: "0"}
}

// lopsided has two replicas on a tainted node in zone a, room beside them, and one replica in zone
// b, which is full. Two more wait.
func lopsided(taintKey string, options ...podOption) func(*world) {
	return func(w *world) {
		w.nodes("a1", taint(taintKey))
		w.nodes("a2 b1")
		w.pods("filler", "b1", cpu("14"))
		w.deployment("web", "a1 a1 b1 - -", append([]podOption{cpu("1"), spreadBy(zone, hard)}, options...)...)
	}
}

func TestAutoscalerDisagrees(t *testing.T) {
	const web, cordon = "deployment/shop/web", v1.TaintNodeUnschedulable
	honor := taintsPolicy(v1.NodeInclusionPolicyHonor)
	runScenarios(t, "autoscaler-disagrees", []scenario{
		{name: "pods on a cordoned node", build: lopsided(cordon, honoredByPolicy), found: web, says: []string{
			"critical", "2 Pending pods", "rules out node a2", `2 matching pod(s) on tainted nodes in "a" (a1)`, "may use: b.", "drained or untainted: a1",
			`kubectl patch deployment/web -n shop --type=json -p '[{"op":"add","path":"/spec/template/spec/topologySpreadConstraints/0/nodeTaintsPolicy","value":"Ignore"}]'`,
		}},
		{name: "pods on a signalled node, under the author's own Honor", build: lopsided(wellknown.FullTaint, honor), found: web, says: []string{"maxPods"}},
		{name: "Evenkeel under another name", build: lopsided(cordon, honoredByPolicy, scheduler("ours")), found: web},
		{name: "pods without a controller", found: "pod/shop/web-5", says: []string{"fixKind: advice", "set nodeTaintsPolicy: Ignore"}, build: func(w *world) {
			w.nodes("a1", taint(cordon))
			w.nodes("a2 b1")
			w.pods("filler", "b1", cpu("14"))
			w.pods("web", "a1 a1 b1 -", cpu("1"), spreadBy(zone, hard), honoredByPolicy)
		}},
		{name: "a node that is at its cap looks free to an autoscaler", found: web, build: func(w *world) {
			w.nodes("a1", taint(cordon))
			w.nodes("a2", capped(1))
			w.nodes("b1")
			w.pods("filler", "a2 b1", cpu("14"))
			w.deployment("web", "a1 a1 b1 -", cpu("1"), spreadBy(zone, hard), honoredByPolicy)
		}},
		{name: "without the policy both count all pods", build: lopsided(cordon)},
		{name: "under the author's own Honor neither counts a cordoned node", build: lopsided(cordon, honor)},
		{name: "the stock scheduler counts as autoscalers do", build: lopsided(wellknown.FullTaint, honor, scheduler(v1.DefaultSchedulerName))},
		{name: "an autoscaler sees no room either", build: func(w *world) {
			lopsided(cordon, honoredByPolicy)(w)
			w.pods("filler", "a2", cpu("15"))
		}},
	})
}

func TestAutoscalerDisagreesOffersNoIgnoreThatWouldBlockPods(t *testing.T) {
	w := &world{}
	lopsided(v1.TaintNodeUnschedulable, honoredByPolicy)(w)
	w.nodes("c1", taint(masterTaint))
	var fixes []string
	for _, f := range w.audit(t).Findings {
		if f.Check == "autoscaler-disagrees" {
			fixes = append(fixes, f.Fix)
		}
	}
	require.Len(t, fixes, 1)
	assert.Contains(t, fixes[0], "Do not set nodeTaintsPolicy: Ignore")
	assert.NotContains(t, fixes[0], "kubectl")
}
