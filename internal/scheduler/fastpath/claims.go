package fastpath

import (
	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	"evenkeel.dev/evenkeel/internal/placement/skew"
)

// No table can keep what the volume filters say of a node. But a shared file system, such as all pods of a
// training Job mount, rules out hardly any. For such a pod those filters run on the winner alone.
//
// A winner that passes them is still the best, unless a node that they would have refused has swayed
// the scores of the others. Only spread and the normalized scores can be swayed.

// volumePause is the number of a shape's pods with volumes that make no try after one was in vain. The cause tends
// to last: a node that has too many volumes stays empty, and so stays the winner.
const volumePause = 32

// storage reads claims and their volumes.
type storage struct {
	claims  corelisters.PersistentVolumeClaimLister
	volumes corelisters.PersistentVolumeLister
}

// isEverywhere reports whether all the pod's claims are bound to volumes without node affinity.
func (s storage) isEverywhere(pod *v1.Pod) bool {
	for i := range pod.Spec.Volumes {
		name := skew.ClaimOf(pod, &pod.Spec.Volumes[i])
		if name == "" {
			continue
		}
		claim, err := s.claims.PersistentVolumeClaims(pod.Namespace).Get(name)
		if err != nil {
			return false
		}
		if volume, err := s.volumes.Get(claim.Spec.VolumeName); err != nil || volume.Spec.NodeAffinity != nil {
			return false
		}
	}
	return true
}

// mayDeferVolumes reports, after PreFilter, whether it is worth trying to run the volume filters on the winner alone.
func (c *cycle) mayDeferVolumes() bool {
	return !skew.PlanOf(c.state).Constrained() && c.storage.isEverywhere(c.pod)
}

// scoresDependOn reports, after PreScore, whether some of those nodes can sway the scores of the others.
func (c *cycle) scoresDependOn(nodes nodeset.Set) bool {
	for _, groups := range c.table.raw {
		occurring := 0
		for _, alike := range groups {
			if alike.Meets(nodes) {
				occurring++
			}
		}
		if occurring > 1 {
			return true
		}
	}
	return skew.PlanOf(c.state).Constrained()
}
