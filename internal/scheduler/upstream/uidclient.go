package upstream

import (
	"context"
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/readback"
)

// Upstream's executor patches and deletes a victim by name, which would hit a pod that has been
// recreated under it, as a StatefulSet's are. It is given a client that adds the victim's UID to
// both requests, that reports a namesake as the victim having gone, and that reports a deletion as
// failed only if the victim is known to stay: the budget is given back for one that failed.

// A target is the pod that the requests under a context are meant for.
type target struct {
	uid types.UID
	// stop is closed when the scheduler ends.
	stop <-chan struct{}
	// deleted is set once a deletion is known to have taken effect.
	deleted bool
}

type targetKey struct{}

// executorHandle is the handle for upstream's code. It has no extenders, since the caller of Evict has consulted them.
type executorHandle struct{ fwk.Handle }

func (executorHandle) Extenders() []fwk.Extender         { return nil }
func (h executorHandle) ClientSet() kubernetes.Interface { return uidClient{h.Handle.ClientSet()} }

type uidClient struct{ kubernetes.Interface }

func (c uidClient) CoreV1() corev1client.CoreV1Interface { return uidCore{c.Interface.CoreV1()} }

type uidCore struct{ corev1client.CoreV1Interface }

func (c uidCore) Pods(namespace string) corev1client.PodInterface {
	return uidPods{c.CoreV1Interface.Pods(namespace)}
}

type uidPods struct{ corev1client.PodInterface }

func (p uidPods) Patch(ctx context.Context, name string, kind types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (*v1.Pod, error) {
	t, ok := ctx.Value(targetKey{}).(*target)
	if !ok {
		return p.PodInterface.Patch(ctx, name, kind, data, opts, subresources...)
	}
	var patch map[string]json.RawMessage
	if err := json.Unmarshal(data, &patch); err != nil {
		return nil, err
	}
	patch["metadata"] = fmt.Appendf(nil, `{"uid":%q}`, t.uid) // of a status patch, which has none
	data, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	pod, err := p.PodInterface.Patch(ctx, name, kind, data, opts, subresources...)
	return pod, p.goneIfReplaced(ctx, name, t, err)
}

func (p uidPods) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	t, ok := ctx.Value(targetKey{}).(*target)
	if !ok {
		return p.PodInterface.Delete(ctx, name, opts)
	}
	opts.Preconditions = metav1.NewUIDPreconditions(string(t.uid))
	if err := ctx.Err(); err != nil {
		return err
	}
	// The executor ends ctx when another victim fails, which would leave this one's fate open.
	ctx = wait.ContextForChannel(t.stop)
	err := p.PodInterface.Delete(ctx, name, opts)
	if err == nil || readback.Refused(err) {
		t.deleted = err == nil
		return err
	}
	switch pod, readErr := readback.Pod(ctx, p.PodInterface, name, t.uid); {
	case readErr != nil, pod != nil && pod.DeletionTimestamp == nil:
		return err
	case apierrors.IsConflict(err):
		return apierrors.NewNotFound(v1.Resource("pods"), name)
	}
	t.deleted = true
	return nil
}

func (p uidPods) goneIfReplaced(ctx context.Context, name string, t *target, err error) error {
	if !apierrors.IsConflict(err) && !apierrors.IsInvalid(err) {
		return err
	}
	if pod, getErr := p.Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(getErr) || getErr == nil && pod.UID != t.uid {
		return apierrors.NewNotFound(v1.Resource("pods"), name)
	}
	return err
}
