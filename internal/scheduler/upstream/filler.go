package upstream

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Filler returns a pod that takes up room in a NodeInfo and has no other property. So if a filter
// refuses a node with fillers, it also refuses the node with real pods that take as much.
func Filler(requests fwk.Resource) fwk.PodInfo {
	return &filler{PodInfo: framework.PodInfo{Pod: fillerPod}, requests: requests}
}

type filler struct {
	framework.PodInfo
	requests fwk.Resource
}

func (f *filler) CalculateResource() fwk.PodResource { return fwk.PodResource{Resource: f.requests} }

var fillerPod = &v1.Pod{
	ObjectMeta: metav1.ObjectMeta{Name: "filler", UID: "filler"},
	Status: v1.PodStatus{
		Phase:      v1.PodRunning,
		Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}},
	},
}
