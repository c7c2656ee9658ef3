package spread

import (
	"time"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// recheckAfter is how soon a waiting pod is tried again for a change that has no event, such as a rollout
// that was paused, or a nomination that was dropped.
const recheckAfter = 5 * time.Second

// tiers has each Preference's place in the order.
var tiers = map[skew.Purpose]preference.Tier{
	skew.ForTheRest: {
		Name: "room for the other replicas", Level: preference.NoDeadEnd,
		Reason: "node(s) would leave room for fewer of the workload's other replicas than another node",
	},
	skew.ForSoftSkew: {Name: skew.TierName, Level: preference.SoftSkew},
	skew.ForRollout:  {Name: skew.TierName, Level: preference.EvenFuture},
	skew.ForAbsentees: {
		Name: "absent replicas", Level: preference.EvenFuture,
		Reason: "node(s) would be less even than another node once the StatefulSet's absent replicas return",
	},
	skew.ForOrdinals: {
		Name: "even ordinals", Level: preference.EvenFuture,
		Reason: "node(s) would be less even than another node once the StatefulSet scales down",
	},
	skew.ForNoAccelerator: {
		Name: "no accelerator", Level: preference.ReplicaSpread, Guard: true,
		Reason: "node(s) have a GPU or other accelerator that the pod does not use (replicaSpread)",
	},
	skew.ForNewNode: {
		Name: "replicaSpread", Level: preference.ReplicaSpread,
		Reason: "node(s) already run a replica, and another node does not (replicaSpread)",
	},
	skew.ForNewZone: {
		Name: "replicaSpread", Level: preference.ReplicaSpread,
		Reason: "node(s) would not give the replicas a second zone, and another node would (replicaSpread)",
	},
	skew.ForFewest: {
		Name: "replicaSpread", Level: preference.ReplicaSpread,
		Reason: "node(s) run more of the replicas than another node (replicaSpread)",
	},
}

// siblingsOf returns the zero value for a pod whose owner is not known.
func (pl *Plugin) siblingsOf(pod *v1.Pod, constraints skew.Constraints) skew.Siblings {
	if pl.owners == nil {
		return skew.Siblings{}
	}
	owner := pl.owners.Of(pod)
	if !owner.Known() {
		return skew.Siblings{}
	}
	// Pods have been evicted for a nominated one, so it takes their room.
	s := skew.Siblings{Owner: owner, Aware: pl.args.IsWorkloadAware(), MayWait: pod.Status.NominatedNodeName == ""}
	if (owner.Kind == "ReplicaSet" || owner.StatefulSet != nil) && !constraints.SpreadHosts() {
		s.ReplicaSpread = pl.args.replicaSpreadOf(pod)
	}
	if set := owner.StatefulSet; set != nil {
		s.Absent = func(ordinal int) skew.Absentee {
			replica := pl.owners.Replica(set, ordinal)
			if replica == nil || replica.Spec.NodeName != "" {
				return skew.Absentee{Reach: pl.owners.Reach(set, ordinal)}
			}
			if replica.Status.NominatedNodeName != "" {
				return skew.Absentee{} // It counts at its nominated node.
			}
			_, scheduled := podutil.GetPodCondition(&replica.Status, v1.PodScheduled)
			return skew.Absentee{Reach: pl.owners.Reach(set, ordinal), Stuck: scheduled != nil && scheduled.Status == v1.ConditionFalse}
		}
	}
	return s
}

// spreadsReplicas reports whether replicaSpread can apply to any pod of the profile.
func (a Args) spreadsReplicas() bool {
	if a.ReplicaSpread != "" {
		return a.ReplicaSpread != ReplicasScore
	}
	return a.IsWorkloadAware() && a.SoftSpread != Score && a.DefaultingType != config.ListDefaulting && !a.Packing
}

func (a Args) replicaSpreadOf(pod *v1.Pod) skew.ReplicaSpread {
	switch {
	case !a.spreadsReplicas(), a.ReplicaSpread == "" && (hasPreferences(pod) || workload.AsksForDevices(pod)):
		return skew.ReplicasByScore
	case a.ReplicaSpread == ReplicasEven:
		return skew.ReplicasEven
	default:
		return skew.ReplicasApart
	}
}

// hasPreferences reports whether the pod's author relies on the scores.
func hasPreferences(pod *v1.Pod) bool {
	if pod.Annotations[wellknown.SoftSpreadAnnotation] == string(Score) {
		return true
	}
	a := pod.Spec.Affinity
	return a != nil && (a.NodeAffinity != nil && len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0)
}
