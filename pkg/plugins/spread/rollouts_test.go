package spread

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

func TestPerRevision(t *testing.T) {
	byOtherKey := func(c *v1.TopologySpreadConstraint) { c.MatchLabelKeys = []string{"track"} }
	revision := func(name, number string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: map[string]string{deploymentutil.RevisionAnnotation: number}}
	}
	// The pod's ReplicaSet is revision 2.
	web := func(number string, paused bool, progress string) *appsv1.Deployment {
		return &appsv1.Deployment{
			ObjectMeta: revision("web", number),
			Spec:       appsv1.DeploymentSpec{Paused: paused},
			Status:     appsv1.DeploymentStatus{Conditions: []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Reason: progress}}},
		}
	}
	const going, failed = deploymentutil.ReplicaSetUpdatedReason, deploymentutil.TimedOutReason
	softly := sk.Over(sk.ZoneKey, 1, sk.Soft)

	for _, tc := range []struct {
		name, args              string
		old, new, sibling, want string
		constraint              v1.TopologySpreadConstraint
		deployment              *appsv1.Deployment
	}{
		{name: "soft leaves out the older revisions", old: "c c c", new: "a b", constraint: softly, deployment: web("2", false, going), want: "c"},
		{name: "also if the Deployment cannot be read", old: "c c c", new: "a b", constraint: softly, want: "c"},
		{name: "the older revisions break a tie", old: "a b", constraint: softly, want: "c"},
		{name: "a sibling Deployment's pods count", sibling: "c c c", new: "a b", constraint: softly, want: "a b"},
		{name: "they count during a rollout too", old: "a a a", sibling: "c", new: "b", constraint: softly, want: "a"},
		{name: "a paused rollout's older pods stay", old: "c c c", new: "a b", constraint: softly, deployment: web("2", true, going), want: "a b"},
		{name: "so do a failed one's", old: "c c c", new: "a b", constraint: softly, deployment: web("2", false, failed), want: "a b"},
		{name: "an earlier rollout's failure is not this one's", old: "c c c", new: "a b", constraint: softly, deployment: web("1", false, failed), want: "c"},
		{name: "a pod of an older revision counts all", old: "c c c", new: "a b", constraint: softly, deployment: web("3", false, going), want: "a b"},
		{name: "hard holds as written", old: "c c", new: "a b", constraint: sk.Over(sk.ZoneKey, 1, sk.Hard), want: "a b"},
		{name: "hard prefers the revision's emptiest domain", old: "c", new: "a b", constraint: sk.Over(sk.ZoneKey, 1, sk.Hard), want: "c"},
		{name: "matchLabelKeys turns it off", old: "c c c", new: "a b", constraint: sk.Over(sk.ZoneKey, 1, sk.Soft, byOtherKey), want: "a b"},
		{name: "the arg turns it off", args: "perRevision: false", old: "c c c", new: "a b", constraint: softly, want: "a b"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, tc.args)
			w.addNodes(sk.Node("a", "A"), sk.Node("b", "B"), sk.Node("c", "C"))
			apps := w.informers.Apps().V1()
			w.store(apps.ReplicaSets().Informer(), &appsv1.ReplicaSet{ObjectMeta: revision("web-new", "2")})
			if tc.deployment != nil {
				w.store(apps.Deployments().Informer(), tc.deployment)
			}
			for _, set := range []struct{ deployment, hash, nodes string }{{"web", "old", tc.old}, {"web", "new", tc.new}, {"web-canary", "other", tc.sibling}} {
				for name := range strings.FieldsSeq(set.nodes) {
					w.bind(sk.OfDeployment(set.deployment, set.hash, sk.Web()), name)
				}
			}
			w.requireFeasible(sk.OfRevision("new", sk.Web(tc.constraint)), tc.want)
		})
	}
}
