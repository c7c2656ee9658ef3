package simulate

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// standInClass is for the claims that name no class, in a cluster that has no default.
const standInClass = "simulated"

// volumes does the work of the PersistentVolume controller and of every provisioner.
type volumes struct {
	claims      store[*v1.PersistentVolumeClaim]
	volumes     store[*v1.PersistentVolume]
	classes     store[*storagev1.StorageClass]
	classLister storagelisters.StorageClassLister

	// bound counts the claims by how they got a volume, and assumed has the StorageClasses that were inferred.
	// takeNotes resets both.
	bound   adopt.Counts
	assumed sets.Set[string]
}

func newVolumes(factory informers.SharedInformerFactory) *volumes {
	v := &volumes{classLister: factory.Storage().V1().StorageClasses().Lister(), bound: adopt.Counts{}, assumed: sets.New[string]()}
	v.claims.Indexer = factory.Core().V1().PersistentVolumeClaims().Informer().GetIndexer()
	v.volumes.Indexer = factory.Core().V1().PersistentVolumes().Informer().GetIndexer()
	v.classes.Indexer = factory.Storage().V1().StorageClasses().Informer().GetIndexer()
	return v
}

func (v *volumes) takeNotes() []string {
	var notes []string
	if len(v.bound) > 0 {
		notes = append(notes, "volume claims: "+v.bound.String())
	}
	if len(v.assumed) > 0 {
		notes = append(notes, "volume claims: the input lacks the StorageClass, so volumes are made where the pod lands, for: "+phrase.List(sets.List(v.assumed), adopt.NamesInNote))
	}
	clear(v.bound)
	clear(v.assumed)
	return notes
}

// bindClaims takes each unbound claim as far as it can go now.
func (c *cluster) bindClaims(ctx context.Context) error {
	all := c.volumes.volumes.list()
	if fresh := slices.DeleteFunc(slices.Clone(all), isOffered); len(fresh) > 0 {
		return c.offerVolumes(ctx, fresh)
	}
	waiting := slices.DeleteFunc(c.volumes.claims.list(), adopt.IsBound)
	if len(waiting) == 0 {
		return nil
	}
	slices.SortFunc(waiting, snapshot.CompareNames)
	pool := newVolumePool(all)
	for _, claim := range waiting {
		if err := ignoreStale(c.bindClaim(ctx, claim.DeepCopy(), pool)); err != nil {
			return fmt.Errorf("binding the volume claim %s/%s: %w", claim.Namespace, claim.Name, err)
		}
	}
	return nil
}

// volumePool has the volumes that are free, and those that are reserved for a claim.
type volumePool struct {
	free     []*v1.PersistentVolume
	reserved map[adopt.Key]*v1.PersistentVolume
}

func newVolumePool(all []*v1.PersistentVolume) *volumePool {
	pool := &volumePool{reserved: map[adopt.Key]*v1.PersistentVolume{}}
	for _, volume := range all {
		if claim := volume.Spec.ClaimRef; claim != nil {
			pool.reserved[adopt.Key{Namespace: claim.Namespace, Name: claim.Name}] = volume
		} else {
			pool.free = append(pool.free, volume)
		}
	}
	return pool
}

// take returns the existing volume that claim gets now, or nil. With delayed binding, the scheduler
// reserves one.
func (p *volumePool) take(claim *v1.PersistentVolumeClaim, delayed bool) (*v1.PersistentVolume, error) {
	if volume := p.reserved[adopt.Key{Namespace: claim.Namespace, Name: claim.Name}]; volume != nil && volumehelpers.IsVolumeBoundToClaim(volume, claim) {
		return volume, nil
	}
	if delayed || claim.Spec.VolumeName != "" {
		return nil, nil
	}
	usable := slices.DeleteFunc(slices.Clone(p.free), func(volume *v1.PersistentVolume) bool { return !volumehelpers.CheckAccessModes(claim, volume) })
	match, err := volumehelpers.FindMatchingVolume(claim, usable, nil, nil, false, true)
	p.free = slices.DeleteFunc(p.free, func(volume *v1.PersistentVolume) bool { return volume == match })
	return match, err
}

func (c *cluster) bindClaim(ctx context.Context, claim *v1.PersistentVolumeClaim, pool *volumePool) error {
	className := volumehelpers.GetPersistentVolumeClaimClass(claim)
	class, known := c.volumes.classes.get("", className)
	delayed := known && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	volume, err := pool.take(claim, delayed)
	if named, ok := c.volumes.volumes.get("", claim.Spec.VolumeName); ok {
		if named.Spec.ClaimRef != nil && !volumehelpers.IsVolumeBoundToClaim(named, claim) {
			return nil // It is another claim's.
		}
		volume = named
	}
	node, _ := c.view.nodes.get("", claim.Annotations[volumehelpers.AnnSelectedNode])
	switch {
	case err != nil:
		return err
	case volume != nil:
		return c.bind(ctx, claim, volume, "bound to a volume of the input")
	case claim.Spec.VolumeName != "":
		return c.provision(ctx, claim, class, nil)
	case !volumehelpers.PersistentVolumeClaimHasClass(claim):
		return c.giveDefaultClass(ctx, claim)
	case !known && className != "":
		return c.assumeClass(ctx, className)
	case !known, class.Provisioner == volumehelpers.NotSupportedProvisioner, delayed && node == nil:
		// The claim waits for a matching volume, or for the scheduler to choose a node.
		return nil
	}
	return c.provision(ctx, claim, class, node)
}

func (c *cluster) giveDefaultClass(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	class, err := volumeutil.GetDefaultClass(c.volumes.classLister)
	if err != nil {
		return err
	}
	claim.Spec.StorageClassName = new(standInClass)
	if class != nil {
		claim.Spec.StorageClassName = &class.Name
	}
	c.view.changes.Add(1)
	_, err = c.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
	return err
}

func (c *cluster) assumeClass(ctx context.Context, name string) error {
	if name == standInClass {
		c.volumes.assumed.Insert("the default class")
	} else {
		c.volumes.assumed.Insert(name)
	}
	c.view.changes.Add(1)
	_, err := c.client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: name, Annotations: map[string]string{adopt.InferredAnnotation: "true"}},
		Provisioner:       adopt.Provisioner,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}, metav1.CreateOptions{})
	return err
}

func (c *cluster) provision(ctx context.Context, claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass, node *v1.Node) error {
	c.view.changes.Add(1)
	volume, err := c.client.CoreV1().PersistentVolumes().Create(ctx, adopt.NewVolume(claim, class, node), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if volume.Spec.NodeAffinity == nil {
		return c.bind(ctx, claim, volume, "given a new volume that any node can use")
	}
	return c.bind(ctx, claim, volume, "given a new volume that keeps its pod to its zone or node")
}

func (c *cluster) bind(ctx context.Context, claim *v1.PersistentVolumeClaim, volume *v1.PersistentVolume, how string) error {
	c.view.changes.Add(1)
	volume, changed, err := volumehelpers.GetBindVolumeToClaim(volume, claim)
	if err == nil && changed {
		_, err = c.client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	claims := c.client.CoreV1().PersistentVolumeClaims(claim.Namespace)
	adopt.MarkBound(claim, volume.Name)
	if claim, err = claims.Update(ctx, claim, metav1.UpdateOptions{}); err != nil {
		return err
	}
	c.volumes.bound[how]++
	claim.Status.Phase = v1.ClaimBound
	_, err = claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

func isOffered(volume *v1.PersistentVolume) bool {
	return volume.Spec.ClaimRef != nil || volume.Status.Phase == v1.VolumeAvailable
}

// offerVolumes makes new volumes available. No claim is matched with one in another phase.
func (c *cluster) offerVolumes(ctx context.Context, fresh []*v1.PersistentVolume) error {
	for _, volume := range fresh {
		volume = volume.DeepCopy()
		volume.Status.Phase = v1.VolumeAvailable
		c.view.changes.Add(1)
		if _, err := c.client.CoreV1().PersistentVolumes().UpdateStatus(ctx, volume, metav1.UpdateOptions{}); ignoreStale(err) != nil {
			return err
		}
	}
	return nil
}
