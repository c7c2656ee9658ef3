package density

import (
	"context"
	"encoding/json"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	karpenterPoolLabel = "karpenter.sh/nodepool"
	doNotDisrupt       = "karpenter.sh/do-not-disrupt"
	// protectedLabel says that the node's doNotDisrupt annotation is ours to remove.
	protectedLabel = "evenkeel.dev/protected"
)

// marks is all that the signal writes to a node.
type marks struct {
	// tainted keeps an autoscaler from counting on room on the node.
	tainted bool
	// protected keeps Karpenter from draining the node into room that other nodes only seem to have.
	protected bool
}

func marksOn(node *v1.Node) marks {
	_, protected := node.Labels[protectedLabel]
	return marks{tainted: isSignalled(node), protected: protected}
}

// protectable is false where Karpenter has no say, or somebody else has set its annotation.
func protectable(node *v1.Node) bool {
	_, managed := node.Labels[karpenterPoolLabel]
	_, annotated := node.Annotations[doNotDisrupt]
	return managed && (!annotated || marksOn(node).protected)
}

// patch returns a merge patch that gives node these marks. It has to replace the whole list of
// taints, so it carries the resourceVersion: the API server refuses it if anyone has changed the
// node since, and no other taint is ever lost or brought back.
func (m marks) patch(node *v1.Node) ([]byte, error) {
	metadata := map[string]any{"resourceVersion": node.ResourceVersion}
	patch, has := map[string]any{"metadata": metadata}, marksOn(node)
	if m.tainted != has.tainted {
		taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), isFullTaint)
		if m.tainted {
			taints = append(taints, fullTaint)
		}
		patch["spec"] = map[string][]v1.Taint{"taints": taints}
	}
	if m.protected != has.protected {
		var value *string
		if m.protected {
			value = new("true")
		}
		metadata["labels"] = map[string]*string{protectedLabel: value}
		metadata["annotations"] = map[string]*string{doNotDisrupt: value}
	}
	return json.Marshal(patch)
}

func (m marks) write(ctx context.Context, nodes corev1client.NodeInterface, node *v1.Node) error {
	patch, err := m.patch(node)
	if err != nil {
		return err
	}
	_, err = nodes.Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

// RemoveSignal takes the autoscaler signal off a node: the taint, and the protection from Karpenter
// if it is ours. It reports whether there was any. A stale copy of the node will do, but a scheduler
// that is still signalling puts the signal back.
func RemoveSignal(ctx context.Context, nodes corev1client.NodeInterface, node *v1.Node) (removed bool, err error) {
	for marksOn(node) != (marks{}) {
		err = marks{}.write(ctx, nodes, node)
		if err == nil {
			return true, nil
		}
		if apierrors.IsConflict(err) {
			node, err = nodes.Get(ctx, node.Name, metav1.GetOptions{})
		}
		if apierrors.IsNotFound(err) {
			break
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}
