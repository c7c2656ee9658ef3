package simulate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// drain cordons the nodes and evicts their pods, as `kubectl drain --force --ignore-daemonsets`
// does. When a quiet cluster allows no further eviction it gives up, and says what stayed.
func (c *cluster) drain(ctx context.Context, nodes batch) (notes []string, err error) {
	if err := nodes.each(ctx, c.cordon); err != nil {
		return nil, err
	}
	if err := c.settle(ctx); err != nil {
		return nil, err
	}
	names := sets.New[string]()
	for _, node := range nodes {
		names.Insert(node.GetName())
	}
	// The list is fixed now: a replacement that tolerates the cordon may come back to the node.
	pods := slices.DeleteFunc(c.view.pods.list(), func(pod *v1.Pod) bool { return !names.Has(pod.Spec.NodeName) || snapshot.ComesWithNode(pod) })
	slices.SortFunc(pods, snapshot.CompareNames)
	for {
		var refused []*v1.Pod
		refusals := map[string]int{}
		for _, pod := range pods {
			if err := c.evict(ctx, pod); err != nil {
				refused = append(refused, pod)
				refusals[fmt.Sprintf("%s/%s on %s: %s", pod.Namespace, c.view.workloadOf(pod).Name, pod.Spec.NodeName, evictionFault(err))]++
			}
		}
		if err := c.settle(ctx); err != nil {
			return nil, err
		}
		if len(refused) == len(pods) || len(refused) == 0 {
			for _, pod := range refused {
				c.view.undrained.add(pod, c.view.workloadOf(pod))
			}
			for _, what := range slices.Sorted(maps.Keys(refusals)) {
				notes = append(notes, fmt.Sprintf("the drain left %d pod(s) of %s", refusals[what], what))
			}
			return notes, nil
		}
		pods = refused
	}
}

func (c *cluster) cordon(ctx context.Context, node *unstructured.Unstructured) error {
	_, err := c.client.CoreV1().Nodes().Patch(ctx, node.GetName(), types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
	return err
}

func (c *cluster) evict(ctx context.Context, pod *v1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	// The typed client would sleep and retry when a budget refuses.
	err := c.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").Body(eviction).MaxRetries(0).Do(ctx).Error()
	if err == nil {
		c.view.noteLost(pod)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func evictionFault(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message
	}
	return err.Error()
}
