package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"evenkeel.dev/evenkeel/internal/cli/explain"
	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

// explainer compares explain with the scheduler that runs in a cluster. The tests of the plugins
// call it on the clusters that they have built.
type explainer struct {
	*tc.Cluster
	t *testing.T
	// config is the running scheduler's.
	config string
}

func explainIn(t *testing.T, c *tc.Cluster, config string) explainer { return explainer{c, t, config} }

// explain judges a pod of the cluster, or else one that has yet to be created.
func (e explainer) explain(pod *v1.Pod) *explain.Report {
	e.t.Helper()
	cluster, err := snapshot.Read(e.Ctx, e.Config, offline.Kinds()...)
	require.NoError(e.t, err)
	if pod.UID == "" {
		pod, err = e.DryRun(pod)
		require.NoError(e.t, err)
		cluster.Pods = append(cluster.Pods, pod)
	}
	spec, err := controlplane.Evenkeel([]byte(e.config))
	require.NoError(e.t, err)
	r, err := explain.Explain(e.Ctx, cluster, spec.Config, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
	require.NoError(e.t, err)
	return r
}

func explainText(t *testing.T, r *explain.Report) string {
	var text strings.Builder
	require.NoError(t, explain.WriteText(&text, r, false))
	return text.String()
}

func explainVictims(r *explain.Report) (names []string) {
	if r.Preemption == nil {
		return nil
	}
	for _, victim := range r.Preemption.Victims {
		names = append(names, strings.TrimPrefix(victim.Pod, metav1.NamespaceDefault+"/"))
	}
	return names
}

// agreesOnPending checks that one of the app's pods that the scheduler has left Pending fits nowhere,
// and that the text has these parts in explain's own words.
func (e explainer) agreesOnPending(app string, parts ...string) {
	e.t.Helper()
	pods := e.ListPods(tc.App(app))
	at := slices.IndexFunc(pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" })
	require.GreaterOrEqual(e.t, at, 0, "no pod is Pending")
	r := e.explain(pods[at])
	r.Recorded = ""
	text := explainText(e.t, r)
	assert.Equal(e.t, explain.Unschedulable, r.Verdict, text)
	for _, part := range parts {
		assert.Contains(e.t, text, part)
	}
}

// agreesOnNode checks that a pod landed on a node that was said to take it. With best, no other node
// may have scored higher.
func (e explainer) agreesOnNode(r *explain.Report, node string, best bool) {
	e.t.Helper()
	at := slices.IndexFunc(r.Feasible, func(c explain.Candidate) bool { return c.Node == node })
	require.GreaterOrEqual(e.t, at, 0, "the pod went to %s:\n%s", node, explainText(e.t, r))
	if best {
		assert.Equal(e.t, r.Feasible[0].Score, r.Feasible[at].Score, "the pod went to %s:\n%s", node, explainText(e.t, r))
	}
}

// predictsNext adds two pods to the app web, and checks beforehand what becomes of each. After an even
// spread it is the second that has nodes closed to it.
func (e explainer) predictsNext(options ...tc.PodOption) {
	e.t.Helper()
	const app = "web"
	for i := range 2 {
		// With a request of its own the pod joins no batch, and is scored afresh.
		unique := tc.Request(v1.ResourceMemory, fmt.Sprintf("%dMi", 17+i))
		pod := tc.Pod(fmt.Sprint(app, "-next-", i), slices.Concat(options, []tc.PodOption{tc.InApp(app), unique})...)
		r := e.explain(pod)
		pod = e.WaitPod(e.CreatePods(pod)[0], "tried", func(pod *v1.Pod) bool { return len(pod.Status.Conditions) > 0 })
		if pod.Spec.NodeName == "" {
			assert.Equal(e.t, explain.Unschedulable, r.Verdict, explainText(e.t, r))
			return
		}
		// Above 100 nodes the scheduler scores only a sample.
		e.agreesOnNode(r, pod.Spec.NodeName, r.NodeCount <= 100)
	}
}

// nextReplica returns a pod like those that an app's controller makes.
func (e explainer) nextReplica(app string) *v1.Pod {
	model := e.BoundPods(tc.App(app))[0]
	pod := &v1.Pod{Spec: model.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: model.Namespace, Name: app + "-next", Labels: model.Labels, OwnerReferences: model.OwnerReferences,
	}}
	pod.Spec.NodeName = ""
	return pod
}

// predictsScaleUp is predictsNext for a Deployment that is at rest.
func (e explainer) predictsScaleUp(deployment *appsv1.Deployment) {
	e.t.Helper()
	app := tc.App(deployment.Name)
	for range 2 {
		before, r := e.BoundPods(app), e.explain(e.nextReplica(deployment.Name))
		e.Scale(deployment, int32(len(before)+1))
		e.WaitReady(app, len(before)+1)
		for _, pod := range e.BoundPods(app) {
			if !slices.ContainsFunc(before, func(old *v1.Pod) bool { return old.UID == pod.UID }) {
				e.agreesOnNode(r, pod.Spec.NodeName, false)
			}
		}
	}
}

func (a *arena) explainer() explainer { return explainIn(a.t, a.Cluster, "") }

// landAsExplained creates a pod that has to preempt, and returns who was evicted to bind it. explain
// must have named those pods and that node beforehand. The app then has n pods bound.
func (a *arena) landAsExplained(pod *v1.Pod, n int) []string {
	a.t.Helper()
	r := a.explainer().explain(pod)
	a.CreatePods(pod)
	victims := a.land(tc.App(pod.Labels[tc.AppLabel]), n)
	assert.Equal(a.t, explain.Preempts, r.Verdict)
	assert.Equal(a.t, victims, explainVictims(r))
	assert.Equal(a.t, a.GetPod(pod).Spec.NodeName, r.Target)
	return victims
}

// preemptAsExplained is preemptWith, checked against explain.
func (a *arena) preemptAsExplained(options ...tc.PodOption) []string {
	a.t.Helper()
	return a.landAsExplained(tc.Pod("preemptor", append(options, a.preemptor)...), 1)
}
