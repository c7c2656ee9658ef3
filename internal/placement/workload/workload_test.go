package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPodsWorkload(t *testing.T) {
	ownedBy := func(kind, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: name, Controller: new(true)}}}
	}
	known := Known{
		ReplicaSet: func(_, name string) *appsv1.ReplicaSet {
			return map[string]*appsv1.ReplicaSet{"canary-abc": {ObjectMeta: ownedBy("Rollout", "canary")}, "orphan-abc": {}}[name]
		},
		HasDeployment: func(_, name string) bool { return name == "api" },
	}
	for name, tc := range map[string]struct {
		pod                metav1.ObjectMeta
		wantKind, wantName string
	}{
		"is itself without a controller":            {metav1.ObjectMeta{Name: "bare"}, "Pod", "bare"},
		"is its controller":                         {ownedBy("Job", "train-abc"), "Job", "train-abc"},
		"is its ReplicaSet's controller":            {ownedBy("ReplicaSet", "canary-abc"), "Rollout", "canary"},
		"is a ReplicaSet that has none":             {ownedBy("ReplicaSet", "orphan-abc"), "ReplicaSet", "orphan-abc"},
		"follows from the hash in the name":         {ownedBy("ReplicaSet", "my-web-abc"), "Deployment", "my-web"},
		"or from a Deployment of that name":         {ownedBy("ReplicaSet", "api-xyz"), "Deployment", "api"},
		"but not from a dash in the name by itself": {ownedBy("ReplicaSet", "web-xyz"), "ReplicaSet", "web-xyz"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &v1.Pod{ObjectMeta: tc.pod}
			pod.Namespace, pod.Labels = "shop", map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "abc"}
			assert.Equal(t, Ref{tc.wantKind, "shop", tc.wantName}, known.Of(pod))
		})
	}
}
