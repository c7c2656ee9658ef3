package topology

import (
	v1 "k8s.io/api/core/v1"
	cloudvolume "k8s.io/cloud-provider/volume/helpers"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// VolumeLimits returns the tests that a node has to pass to reach a volume. There are none for a
// volume that all nodes reach. A limit that cannot be read is left to the plugin that enforces it.
func VolumeLimits(volume *v1.PersistentVolume) []func(*v1.Node) bool {
	var limits []func(*v1.Node) bool
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		if selector, err := nodeaffinity.NewNodeSelector(affinity.Required); err == nil {
			limits = append(limits, selector.Match)
		}
	}
	// Volumes from before CSI name their zones in a label.
	for _, key := range []string{v1.LabelTopologyZone, v1.LabelFailureDomainBetaZone} {
		value, labelled := volume.Labels[key]
		if !labelled {
			continue
		}
		if zones, err := cloudvolume.LabelZonesToSet(value); err == nil {
			limits = append(limits, func(node *v1.Node) bool {
				return zones.Has(node.Labels[key]) || zones.Has(node.Labels[v1.LabelTopologyZone])
			})
		}
	}
	return limits
}
