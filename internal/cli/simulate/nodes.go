package simulate

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/util/taints"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/scenario"
	"evenkeel.dev/evenkeel/internal/placement/topology"
)

// patch carries out a Patch or an Untaint. It merges a node's taints itself, because a patch would replace the
// whole list.
func (c *cluster) patch(ctx context.Context, u *unstructured.Unstructured, action scenario.Action) error {
	if !scenario.IsNode(u) {
		return c.applier.merge(ctx, u)
	}
	given, err := scenario.AsNode(u)
	if err != nil {
		return err
	}
	if len(given.Spec.Taints) > 0 {
		unstructured.RemoveNestedField(u.Object, "spec", "taints")
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			node, err := c.client.CoreV1().Nodes().Get(ctx, given.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			node.Spec.Taints = scenario.ChangeTaints(node.Spec.Taints, given.Spec.Taints, action)
			_, err = c.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
			return err
		})
		if err != nil {
			return err
		}
	}
	return c.applier.merge(ctx, u)
}

// taintCordons adds and removes the unschedulable taint as nodes are cordoned and uncordoned, as the node
// controller does. nodeTaintsPolicy sees only the taint, and one left over from a snapshot would keep an
// uncordoned node closed.
func (c *cluster) taintCordons(ctx context.Context) error {
	taint := &v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}
	for _, node := range c.view.nodes.list() {
		if node.Spec.Unschedulable {
			c.everCordoned.Insert(node.UID)
		}
		if !c.everCordoned.Has(node.UID) || taints.TaintExists(node.Spec.Taints, taint) == node.Spec.Unschedulable {
			continue
		}
		node = node.DeepCopy()
		node.Spec.Taints, _ = taints.DeleteTaint(node.Spec.Taints, taint)
		if node.Spec.Unschedulable {
			node.Spec.Taints = append(node.Spec.Taints, *taint)
		}
		c.view.changes.Add(1)
		if _, err := c.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{}); ignoreStale(err) != nil {
			return err
		}
	}
	return nil
}

// ageLostNode backdates the scheduler's copy of a node that is down. A simulated node is only seconds old, so
// the scheduler would otherwise take it for one that is still joining, and wait for it.
func ageLostNode(node *v1.Node) {
	if slices.ContainsFunc(node.Spec.Taints, adopt.IsOutage) {
		node.CreationTimestamp.Time = node.CreationTimestamp.Add(-topology.NewFor)
	}
}

// vacateLostNodes deletes the pods of the nodes that b has marked as down, without waiting the five minutes for
// which pods tolerate that. before has the pods from before b.
func (c *cluster) vacateLostNodes(ctx context.Context, b batch, before []*v1.Pod) ([]string, error) {
	lost := map[string]v1.Taint{}
	for _, change := range b {
		if !scenario.IsNode(change.Unstructured) {
			continue
		}
		node, err := scenario.AsNode(change.Unstructured)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(node.Spec.Taints, adopt.IsOutage); i >= 0 {
			lost[node.Name] = node.Spec.Taints[i]
		}
	}
	if len(lost) == 0 {
		return nil, nil
	}
	// A pod that tolerates the outage for ever, as a DaemonSet's does, is not deleted. It has stopped all the same.
	for _, pod := range before {
		if _, isLost := lost[pod.Spec.NodeName]; isLost {
			c.view.noteLost(pod)
		}
	}
	leaving := slices.DeleteFunc(c.view.pods.list(), func(pod *v1.Pod) bool {
		taint, isLost := lost[pod.Spec.NodeName]
		return !isLost || slices.ContainsFunc(pod.Spec.Tolerations, func(t v1.Toleration) bool {
			return t.TolerationSeconds == nil && t.ToleratesTaint(klog.FromContext(ctx), &taint, false)
		})
	})
	if len(leaving) == 0 {
		return nil, nil
	}
	if err := c.deletePods(ctx, leaving); err != nil {
		return nil, err
	}
	note := fmt.Sprintf("%d node(s) are down; their pods were removed at once, where a real cluster waits for minutes", len(lost))
	return []string{note}, c.settle(ctx)
}
