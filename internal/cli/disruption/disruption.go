// Package disruption has the disruption controller's rules, for the commands that judge a drain.
package disruption

import (
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// NeedsScale reports whether a budget is held against its controllers' replicas, and not the pods that it selects.
func NeedsScale(pdb *policyv1.PodDisruptionBudget) bool {
	return pdb.Spec.MaxUnavailable != nil || pdb.Spec.MinAvailable != nil && pdb.Spec.MinAvailable.Type == intstr.String
}

// SyncFailed reports whether the controller has said that it cannot work out a budget's status.
func SyncFailed(pdb *policyv1.PodDisruptionBudget) bool {
	condition := meta.FindStatusCondition(pdb.Status.Conditions, policyv1.DisruptionAllowedCondition)
	return condition != nil && condition.Reason == policyv1.SyncFailedReason
}

// DesiredHealthy returns how many of the expected pods a budget keeps ready. A percentage is rounded up.
func DesiredHealthy(pdb *policyv1.PodDisruptionBudget, expected int) (int, error) {
	switch spec := &pdb.Spec; {
	case spec.MaxUnavailable != nil:
		unavailable, err := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, expected, true)
		return max(0, expected-unavailable), err
	case spec.MinAvailable != nil:
		return intstr.GetScaledValueFromIntOrPercent(spec.MinAvailable, expected, true)
	}
	return 0, nil
}
