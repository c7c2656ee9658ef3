package offline

import (
	"errors"
	"slices"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// Change is something that might be done to the cluster.
type Change struct {
	// Node replaces the node of its name, or joins the cluster.
	Node *v1.Node
	// Without are bound pods that leave, and With bound pods that then arrive.
	Without, With []*v1.Pod
	// Budgets replace those of their names.
	Budgets []*policyv1.PodDisruptionBudget
}

// Suppose makes a change, calls judge, and takes the change back. Cycles that began before it are invalid from
// then on.
func (s *Scheduler) Suppose(change Change, judge func() error) error {
	return s.SupposeEach(func(apply func(Change) error) error {
		if err := apply(change); err != nil {
			return err
		}
		return judge()
	})
}

// SupposeEach is Suppose for changes that depend on one another. It takes back all that judge has applied.
func (s *Scheduler) SupposeEach(judge func(apply func(Change) error) error) error {
	var log undoLog
	err := judge(func(change Change) error { return s.apply(change, &log) })
	return errors.Join(err, s.undo(log))
}

// undoLog has the inverse of each step that was taken.
type undoLog []func() error

func (s *Scheduler) apply(change Change, log *undoLog) error {
	logger := logr.Discard()
	if node := change.Node; node != nil {
		if info := s.Node(node.Name); info != nil {
			old := info.Node()
			s.cache.UpdateNode(logger, old, node)
			*log = append(*log, func() error { s.cache.UpdateNode(logger, node, old); return nil })
		} else {
			s.cache.AddNode(logger, node)
			*log = append(*log, func() error { return s.cache.RemoveNode(logger, node) })
		}
	}
	for _, pod := range change.Without {
		if err := s.RemovePod(pod); err != nil {
			return err
		}
		*log = append(*log, func() error { return s.AddPod(pod) })
	}
	for _, pod := range change.With {
		if err := s.AddPod(pod); err != nil {
			return err
		}
		*log = append(*log, func() error { return s.RemovePod(pod) })
	}
	for _, budget := range change.Budgets {
		old, exists, err := s.budgets.Get(budget)
		if err != nil || !exists {
			return errors.Join(errors.New("there is no PodDisruptionBudget "+budget.Namespace+"/"+budget.Name), err)
		}
		if err := s.budgets.Update(budget); err != nil {
			return err
		}
		*log = append(*log, func() error { return s.budgets.Update(old) })
	}
	return s.refresh()
}

func (s *Scheduler) undo(log undoLog) error {
	var errs []error
	for _, step := range slices.Backward(log) {
		errs = append(errs, step())
	}
	return errors.Join(append(errs, s.refresh())...)
}
