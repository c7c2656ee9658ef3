package simulate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"evenkeel.dev/evenkeel/internal/cli/scenario"
)

const (
	parallelWrites = 16
	// policyRefresh is how often the API server reloads admission policies. Nothing shows when it has, so a step
	// waits that long.
	policyRefresh = time.Second
)

// batch is a set of changes with one action, after which the cluster runs until it is quiet.
type batch []scenario.Change

func (c *cluster) runBatch(ctx context.Context, b batch) (notes []string, err error) {
	before := c.view.pods.list()
	switch b[0].Action {
	case scenario.Drain:
		return c.drain(ctx, b)
	case scenario.Delete:
		err = b.each(ctx, c.applier.delete)
	case scenario.Apply:
		err = b.each(ctx, c.apply)
	case scenario.Patch, scenario.Untaint:
		err = b.each(ctx, func(ctx context.Context, u *unstructured.Unstructured) error { return c.patch(ctx, u, b[0].Action) })
	}
	if err == nil {
		err = c.settle(ctx)
	}
	if err == nil && (b[0].Action == scenario.Apply || b[0].Action == scenario.Patch) {
		notes, err = c.vacateLostNodes(ctx, b, before)
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(b, func(change scenario.Change) bool { return strings.Contains(change.GetKind(), "AdmissionPolicy") }) {
		if err := sleep(ctx, policyRefresh); err != nil {
			return nil, err
		}
		return notes, c.settle(ctx)
	}
	return notes, nil
}

// apply refuses a pod on a node that does not exist, which a real cluster would delete in silence.
func (c *cluster) apply(ctx context.Context, u *unstructured.Unstructured) error {
	if path := scenario.PodSpecPath(u); path != nil {
		node, _, _ := unstructured.NestedString(u.Object, append(path, "nodeName")...)
		if node != "" && !c.view.hasNode(node) {
			return fmt.Errorf("nodeName: there is no node %q", node)
		}
	}
	return c.applier.apply(ctx, u)
}

// each runs do for all changes, and returns the error of the first that fails. Nodes and bound pods,
// which come in thousands and whose order has no effect, go in parallel.
func (b batch) each(ctx context.Context, do func(context.Context, *unstructured.Unstructured) error) error {
	for len(b) > 0 {
		n := b.independentPrefix()
		errs := make([]error, n)
		var group errgroup.Group
		for i, change := range b[:n] {
			group.Go(func() error {
				errs[i] = do(ctx, change.DeepCopy())
				return errs[i]
			})
		}
		if group.Wait() != nil {
			i := slices.IndexFunc(errs, func(err error) bool { return err != nil })
			return b[i].Wrap(errs[i])
		}
		b = b[n:]
	}
	return nil
}

// independentPrefix returns how many of the first changes may run at once: at least 1.
func (b batch) independentPrefix() int {
	var seen []scenario.Key
	for _, change := range b[:min(len(b), parallelWrites)] {
		key := scenario.KeyOf(change.Unstructured)
		if !scenario.IsNode(change.Unstructured) && !scenario.IsBound(change.Unstructured) || slices.Contains(seen, key) {
			break
		}
		seen = append(seen, key)
	}
	return max(len(seen), 1)
}
