package kubelet

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources"
)

// admit fails a pod for which its node has no room, as a kubelet does, and reports whether the pod may start.
//
// A pod that was created with its node's name is always admitted: in a scenario or a snapshot it stands for one
// that is already running there. So is a critical pod, for which a kubelet would evict others.
func (k *Kubelet) admit(ctx context.Context, pod *v1.Pod, node *v1.Node) (bool, error) {
	_, binding := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	if binding == nil || pod.Status.StartTime != nil || corev1helpers.PodPriority(pod) >= scheduling.SystemCriticalPriority {
		return true, nil
	}
	others, err := k.podsAhead(pod)
	if err != nil || k.lacking(pod, others, node) == nil {
		return err == nil, err
	}
	// The scheduler may have seen the node grow before this informer did.
	if node, err = k.client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{}); err != nil {
		return false, err
	}
	lack := k.lacking(pod, others, node)
	if lack == nil {
		return true, nil
	}
	return false, k.report(ctx, pod, func(pod *v1.Pod) {
		pod.Status.Phase, pod.Status.Conditions, pod.Status.StartTime = v1.PodFailed, nil, new(metav1.Now())
		pod.Status.Reason = "OutOf" + string(lack.ResourceName)
		pod.Status.Message = fmt.Sprintf("Pod was rejected: Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d",
			lack.ResourceName, lack.Requested, lack.Used, lack.Capacity)
	})
}

// podsAhead returns the pods that have room on pod's node before it does: those that are admitted, and older ones that wait.
func (k *Kubelet) podsAhead(pod *v1.Pod) ([]*v1.Pod, error) {
	objects, err := k.pods.ByIndex(controller.PodNodeNameKeyIndex, pod.Spec.NodeName)
	var ahead []*v1.Pod
	for _, object := range objects {
		other := object.(*v1.Pod)
		older := other.CreationTimestamp.Before(&pod.CreationTimestamp) || other.CreationTimestamp.Equal(&pod.CreationTimestamp) && other.UID < pod.UID
		if other.UID != pod.UID && !podutil.IsPodTerminal(other) && (other.Status.StartTime != nil || older) {
			ahead = append(ahead, other)
		}
	}
	return ahead, err
}

// lacking returns the first resource of which node has too little for pod, or nil. A kubelet overlooks one that its node does not list.
func (k *Kubelet) lacking(pod *v1.Pod, others []*v1.Pod, node *v1.Node) *noderesources.InsufficientResource {
	info := framework.NewNodeInfo(others...)
	info.SetNode(node)
	for _, lack := range noderesources.Fits(pod, info, nil, noderesources.ResourceRequestsOptions{EnablePodLevelResources: true}) {
		if _, listed := node.Status.Allocatable[lack.ResourceName]; listed && !slices.Contains(k.hold.Load().Overlooked, lack.ResourceName) {
			return &lack
		}
	}
	return nil
}
