package model

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/placement/topology"
)

const (
	claimKind  = "PersistentVolumeClaim"
	volumeKind = "PersistentVolume"
	classKind  = "StorageClass"
	// standInClass is for the claims that name no class, in a cluster that has no default.
	standInClass = "simulated"
)

// mountClaim gives a StatefulSet's pod the claim of a template, which is made unless it exists.
func (c *Cluster) mountClaim(pod *v1.Pod, template *v1.PersistentVolumeClaim, name string) {
	pod.Spec.Volumes = append(slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v v1.Volume) bool { return v.Name == template.Name }), v1.Volume{
		Name: template.Name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
	})
	if key := (adopt.Key{Kind: claimKind, Namespace: pod.Namespace, Name: name}); c.get(key) == nil {
		claim := template.DeepCopy()
		claim.SetGroupVersionKind(v1.SchemeGroupVersion.WithKind(claimKind))
		claim.Namespace, claim.Name, claim.UID = key.Namespace, key.Name, uidOf(key)
		c.store(key, claim)
	}
}

// HasClaims reports whether the pod mounts a volume claim.
func (p *Pod) HasClaims() bool {
	return slices.ContainsFunc(p.Fresh.Spec.Volumes, func(v v1.Volume) bool { return v.PersistentVolumeClaim != nil })
}

// claimsOf leaves out the claims that do not exist.
func (c *Cluster) claimsOf(p *Pod) (claims []*v1.PersistentVolumeClaim) {
	for i := range p.Fresh.Spec.Volumes {
		if source := p.Fresh.Spec.Volumes[i].PersistentVolumeClaim; source != nil {
			if claim := lookUp[*v1.PersistentVolumeClaim](c, claimKind, p.Fresh.Namespace, source.ClaimName); claim != nil {
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

// VolumeReach returns the nodes from which the pod's bound volumes can be reached.
func (c *Cluster) VolumeReach(p *Pod) (reach topology.Reach) {
	for _, claim := range c.claimsOf(p) {
		if volume := lookUp[*v1.PersistentVolume](c, volumeKind, "", claim.Spec.VolumeName); volume != nil {
			reach.Add(volume)
		}
	}
	return reach
}

// bindClaims does the work of the PersistentVolume controller and of the provisioners, for a pod's claims. Without
// a node, it leaves those that wait for one.
func (c *Cluster) bindClaims(p *Pod, node *Node) {
	for _, claim := range c.claimsOf(p) {
		if adopt.IsBound(claim) {
			continue
		}
		claim = claim.DeepCopy()
		class := c.classOf(claim)
		if volume := c.volumeFor(claim, class, node); volume != nil {
			bound, _, err := volumehelpers.GetBindVolumeToClaim(volume, claim)
			if c.check(err); err != nil {
				return
			}
			c.store(adopt.Key{Kind: volumeKind, Name: bound.Name}, bound)
			adopt.MarkBound(claim, bound.Name)
		}
		c.store(adopt.KeyOf(claim), claim)
	}
}

// classOf gives a claim without a class the default one. A class that is missing is taken to make volumes where the
// pod lands. It returns nil for the class "".
func (c *Cluster) classOf(claim *v1.PersistentVolumeClaim) *storagev1.StorageClass {
	if !volumehelpers.PersistentVolumeClaimHasClass(claim) {
		claim.Spec.StorageClassName = new(standInClass)
		for _, class := range list[*storagev1.StorageClass](c, classKind) {
			if volumeutil.IsDefaultAnnotation(class.ObjectMeta) {
				claim.Spec.StorageClassName = &class.Name
				break
			}
		}
	}
	name := volumehelpers.GetPersistentVolumeClaimClass(claim)
	class := lookUp[*storagev1.StorageClass](c, classKind, "", name)
	if class == nil && name != "" {
		class = &storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: name, Annotations: map[string]string{adopt.InferredAnnotation: "true"}},
			Provisioner: adopt.Provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}
		c.store(adopt.Key{Kind: classKind, Name: name}, class)
		c.notes.add("the input lacks a claim's StorageClass, so its volume is taken to stay in the zone where its pod first lands")
	}
	return class
}

// volumeFor returns the volume that a claim gets now, or nil.
func (c *Cluster) volumeFor(claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass, node *Node) *v1.PersistentVolume {
	if name := claim.Spec.VolumeName; name != "" {
		named := lookUp[*v1.PersistentVolume](c, volumeKind, "", name)
		if named != nil && named.Spec.ClaimRef != nil && !volumehelpers.IsVolumeBoundToClaim(named, claim) {
			return nil
		}
		return cmp.Or(named, adopt.NewVolume(claim, class, nil))
	}
	delayed := class != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	var chosen *v1.Node
	if node != nil && delayed {
		chosen = node.Node
	}
	var offered []*v1.PersistentVolume
	for _, key := range c.offered {
		if volume, ok := c.get(key).(*v1.PersistentVolume); ok && volumehelpers.CheckAccessModes(claim, volume) {
			offered = append(offered, volume)
		}
	}
	match, err := volumehelpers.FindMatchingVolume(claim, offered, chosen, nil, delayed, true)
	c.check(err)
	if match != nil || class == nil || class.Provisioner == volumehelpers.NotSupportedProvisioner || delayed && chosen == nil {
		return match
	}
	return adopt.NewVolume(claim, class, chosen)
}
