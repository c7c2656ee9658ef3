package deletioncost

import (
	"context"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"
)

// Bind binds a pod with the cost of its rank, which the API server copies from the Binding to the
// pod. It skips a pod that has since got a cost of its own.
func (r *Ranker) Bind(ctx context.Context, pod *v1.Pod, node string, rank int32) *fwk.Status {
	// The Binding holds only for the version of the pod that was seen to have no cost of its own.
	// A conflict means that the informer was behind; it is rare, and costs one read.
	current, err := r.pods.Pods(pod.Namespace).Get(pod.Name)
	for reread := false; err == nil && current.UID == pod.UID && !hasCost(current); reread = true {
		err = r.send(ctx, &v1.Binding{
			ObjectMeta: metav1.ObjectMeta{
				Namespace:       pod.Namespace,
				Name:            pod.Name,
				UID:             pod.UID,
				ResourceVersion: current.ResourceVersion,
				Annotations:     annotationsFor(rank),
			},
			Target: v1.ObjectReference{Kind: "Node", Name: node},
		})
		if err == nil {
			r.startRewriting()
		}
		if !apierrors.IsConflict(err) {
			return fwk.AsStatus(err)
		}
		if !reread {
			current, err = r.handle.ClientSet().CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		}
	}
	return fwk.NewStatus(fwk.Skip)
}

func (r *Ranker) send(ctx context.Context, binding *v1.Binding) error {
	cacher := r.handle.APICacher()
	if cacher == nil {
		return util.BindPod(ctx, r.handle.ClientSet(), binding)
	}
	done, err := cacher.BindPod(binding)
	if err != nil {
		return err
	}
	return cacher.WaitOnFinish(ctx, done)
}
