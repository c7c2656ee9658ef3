package spread

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"
)

// EventsToRegister implements fwk.EnqueueExtensions. Cordons and time have no event; see retries.
func (pl *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		// A pod that starts terminating is delivered only to the whole Update mask.
		{
			Event:          fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Add | fwk.Update | fwk.Delete},
			QueueingHintFn: hint(pl.afterPodChange),
		},
		{
			Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.UpdatePodLabel | fwk.UpdatePodToleration},
		},
		{
			Event:          fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.Delete | fwk.UpdateNodeLabel | fwk.UpdateNodeTaint},
			QueueingHintFn: hint(pl.afterNodeChange),
		},
		{
			Event:          fwk.ClusterEvent{Resource: fwk.PersistentVolumeClaim, ActionType: fwk.Add | fwk.Update},
			QueueingHintFn: hint(afterClaimChange),
		},
	}, nil
}

// hint adapts a question about the two versions of an object, either of which may be nil.
func hint[T *v1.Pod | *v1.Node | *v1.PersistentVolumeClaim](mayHelp func(logger klog.Logger, pod *v1.Pod, before, after T) (bool, error)) fwk.QueueingHintFn {
	return func(logger klog.Logger, pod *v1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
		before, after, err := util.As[T](oldObj, newObj)
		if err != nil {
			return fwk.Queue, err
		}
		if helps, err := mayHelp(logger, pod, before, after); helps || err != nil {
			return fwk.Queue, err
		}
		return fwk.QueueSkip, nil
	}
}

// afterPodChange reports whether another pod began or ceased to count. Either can help: a pod that
// arrives in the emptiest domain raises the minimum. A dropped nomination arrives as a deletion.
func (pl *Plugin) afterPodChange(_ klog.Logger, pod, before, after *v1.Pod) (bool, error) {
	other := after
	if other == nil {
		other = before
	}
	if other == nil {
		return true, nil
	}
	if other.Namespace != pod.Namespace || other.UID == pod.UID {
		return false, nil
	}
	if before != nil && after != nil && maps.Equal(before.Labels, after.Labels) &&
		(before.DeletionTimestamp == nil) == (after.DeletionTimestamp == nil) {
		return false, nil
	}
	constraints, err := pl.resolver.constraints(pod)
	return slices.ContainsFunc(constraints, func(c constraint) bool {
		g := group{namespace: pod.Namespace, selector: c.selector}
		if after == nil {
			// The last state of a deleted pod may be the first to show it terminating.
			return g.selects(before.Labels)
		}
		return (before != nil && g.counts(before)) != g.counts(after)
	}), err
}

// afterClaimChange reports whether one of the pod's claims was bound, which ends a wait and may
// confine the pod to one domain.
func afterClaimChange(_ klog.Logger, pod *v1.Pod, before, after *v1.PersistentVolumeClaim) (bool, error) {
	if after == nil || after.Namespace != pod.Namespace || after.Spec.VolumeName == "" || before != nil && before.Spec.VolumeName != "" {
		return false, nil
	}
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool { return claimOf(pod, &volume) == after.Name }), nil
}

// afterNodeChange reports whether the node changed its domain or standing under any constraint.
func (pl *Plugin) afterNodeChange(logger klog.Logger, pod *v1.Pod, before, after *v1.Node) (bool, error) {
	constraints, err := pl.resolver.constraints(pod)
	if err != nil {
		return false, err
	}
	reach, err := newPodReach(logger, pod, pl.features.EnableTaintTolerationComparisonOperators)
	if err != nil {
		return false, err
	}
	type place struct {
		labelled bool
		domain   string
		standing standing
	}
	return slices.ContainsFunc(constraints, func(c constraint) bool {
		rule := domainRule{key: c.key, honorAffinity: c.honorAffinity, taints: c.taints, reach: reach}
		placeOf := func(node *v1.Node) place {
			if node == nil {
				return place{}
			}
			domain, labelled := node.Labels[c.key]
			if !labelled {
				return place{}
			}
			return place{true, domain, rule.standing(node)}
		}
		return placeOf(before) != placeOf(after)
	}), nil
}
