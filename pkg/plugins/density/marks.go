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

const karpenterPoolLabel = "karpenter.sh/nodepool"

// protection is a node annotation that keeps one autoscaler from draining a full node into room
// that other nodes only seem to have. Users set the same annotations, so each has a label of its
// own, which says that Evenkeel set the annotation and may remove it.
type protection struct{ annotation, label string }

var (
	fromKarpenter         = protection{annotation: "karpenter.sh/do-not-disrupt", label: "evenkeel.dev/protected"}
	fromClusterAutoscaler = protection{annotation: "cluster-autoscaler.kubernetes.io/scale-down-disabled", label: "evenkeel.dev/scale-down-disabled"}
)

func (p protection) setByUs(node *v1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, p.label)
}

func (p protection) setByOthers(node *v1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, p.annotation) && !p.setByUs(node)
}

// marks is all that the signal writes to a node.
type marks struct {
	// tainted keeps an autoscaler from counting on room on the node.
	tainted bool
	// noDisruption is the protection from Karpenter, and noScaleDown that from cluster-autoscaler.
	noDisruption, noScaleDown bool
}

func marksOn(node *v1.Node) marks {
	return marks{tainted: isSignalled(node), noDisruption: fromKarpenter.setByUs(node), noScaleDown: fromClusterAutoscaler.setByUs(node)}
}

func (m marks) protected() bool { return m.noDisruption || m.noScaleDown }

// applicableTo leaves out the protection from an autoscaler that does not manage the node, and one
// whose annotation somebody else has set. cluster-autoscaler does not label its nodes, so any node
// that is not Karpenter's may be one of them.
func (m marks) applicableTo(node *v1.Node) marks {
	karpenters := metav1.HasLabel(node.ObjectMeta, karpenterPoolLabel)
	m.noDisruption = m.noDisruption && karpenters && !fromKarpenter.setByOthers(node)
	m.noScaleDown = m.noScaleDown && !karpenters && !fromClusterAutoscaler.setByOthers(node)
	return m
}

// patch returns a merge patch that gives node these marks. It has to replace the whole list of
// taints, so it carries the resourceVersion: the API server refuses it if anyone has changed the
// node since, and no other taint or annotation is ever lost or brought back.
func (m marks) patch(node *v1.Node) ([]byte, error) {
	metadata := map[string]any{"resourceVersion": node.ResourceVersion}
	patch := map[string]any{"metadata": metadata}
	if m.tainted != isSignalled(node) {
		taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), isFullTaint)
		if m.tainted {
			taints = append(taints, fullTaint)
		}
		patch["spec"] = map[string][]v1.Taint{"taints": taints}
	}
	labels, annotations := map[string]*string{}, map[string]*string{}
	for p, wanted := range map[protection]bool{fromKarpenter: m.noDisruption, fromClusterAutoscaler: m.noScaleDown} {
		switch {
		case wanted == p.setByUs(node):
		case wanted:
			labels[p.label], annotations[p.annotation] = new("true"), new("true")
		case node.Annotations[p.annotation] == "true":
			labels[p.label], annotations[p.annotation] = nil, nil
		default:
			// Somebody has changed the annotation, which makes it theirs.
			labels[p.label] = nil
		}
	}
	if len(labels) > 0 {
		metadata["labels"] = labels
	}
	if len(annotations) > 0 {
		metadata["annotations"] = annotations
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

// RemoveSignal takes the autoscaler signal off a node: the taint, and the protection from
// autoscalers if it is ours. It reports whether there was any. A stale copy of the node will do,
// but a scheduler that is still signalling puts the signal back.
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
