package adopt

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"
)

// Provisioner is the driver of the volumes and storage classes that stand in for missing ones.
const Provisioner = "simulated.evenkeel.dev"

// NewVolume returns a volume for claim, bound to it, that is reachable from node. The class and the
// node may be nil. As in the clouds, a volume that one node writes is tied to that node's zone.
func NewVolume(claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass, node *v1.Node) *v1.PersistentVolume {
	sum := sha256.Sum256([]byte(claim.UID))
	name := cmp.Or(claim.Spec.VolumeName, fmt.Sprintf("pvc-%x", sum[:16]))
	volume := &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{InferredAnnotation: "true"}},
		Spec: v1.PersistentVolumeSpec{
			Capacity:               v1.ResourceList{v1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:            claim.Spec.AccessModes,
			VolumeMode:             claim.Spec.VolumeMode,
			StorageClassName:       volumehelpers.GetPersistentVolumeClaimClass(claim),
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: Provisioner, VolumeHandle: name}},
			ClaimRef:               &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		},
		Status: v1.PersistentVolumeStatus{Phase: v1.VolumeBound},
	}
	if class == nil {
		class = &storagev1.StorageClass{}
	}
	// Under its own driver, the volume counts against a node's limit for that driver.
	if len(class.Provisioner) <= validation.DNS1123LabelMaxLength && len(validation.IsDNS1123Subdomain(class.Provisioner)) == 0 {
		volume.Spec.CSI.Driver = class.Provisioner
	}
	if terms := volumeAffinity(claim, class, node); len(terms) > 0 {
		volume.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: terms}}
	}
	return volume
}

func volumeAffinity(claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass, node *v1.Node) []v1.NodeSelectorTerm {
	in := func(key string, values ...string) v1.NodeSelectorRequirement {
		return v1.NodeSelectorRequirement{Key: key, Operator: v1.NodeSelectorOpIn, Values: values}
	}
	key := v1.LabelTopologyZone
	// Some provisioners tie a volume to one node, such as topolvm.io and rancher.io/local-path, the default of
	// kind and k3s.
	if strings.Contains(class.Provisioner, "local") || strings.Contains(class.Provisioner, "lvm") {
		key = v1.LabelHostname
	}
	shared := slices.Contains(claim.Spec.AccessModes, v1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, v1.ReadOnlyMany)
	if node != nil && node.Labels[key] != "" && !shared {
		return []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{in(key, node.Labels[key])}}}
	}
	terms := make([]v1.NodeSelectorTerm, len(class.AllowedTopologies))
	for i, allowed := range class.AllowedTopologies {
		for _, expression := range allowed.MatchLabelExpressions {
			terms[i].MatchExpressions = append(terms[i].MatchExpressions, in(expression.Key, expression.Values...))
		}
	}
	return terms
}

// IsBound reports whether the scheduler takes claim as bound.
func IsBound(claim *v1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, volumehelpers.AnnBindCompleted)
}

// MarkBound gives claim the spec and the status of one that is bound to that volume.
func MarkBound(claim *v1.PersistentVolumeClaim, volume string) {
	claim.Spec.VolumeName, claim.Status.Phase = volume, v1.ClaimBound
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnBindCompleted, "yes")
}

func standInClaimSpec() v1.PersistentVolumeClaimSpec {
	return v1.PersistentVolumeClaimSpec{
		AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
		Resources:   v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
	}
}

// prepareVolumes infers the claims and volumes that running pods must have had. It must run while the pods still
// have their nodes, which show where the volumes are.
func (a *adoption) prepareVolumes(replace bool) {
	users := a.claimUsers(replace)
	a.inferClaims(users)
	assumed := 0
	for _, claim := range a.PersistentVolumeClaims {
		nodes := users[KeyOf(claim)]
		delete(claim.Annotations, volumehelpers.AnnSelectedNode)
		if claim.Spec.VolumeName == "" && len(nodes) == 0 {
			continue
		}
		name := claim.Spec.VolumeName
		if !a.has(Key{Kind: "PersistentVolume", Name: name}) {
			class, _ := a.index[Key{Kind: "StorageClass", Name: volumehelpers.GetPersistentVolumeClaimClass(claim)}].(*storagev1.StorageClass)
			volume := NewVolume(claim, class, oneZone(nodes))
			infer(a, &a.PersistentVolumes, volume)
			name = volume.Name
			assumed++
		}
		MarkBound(claim, name)
	}
	if len(a.PersistentVolumeClaims) > assumed {
		a.note("volume claims: the snapshot's volumes keep their pods to the zones and nodes that they name")
	}
	if assumed > 0 {
		a.note("volume claims: %d have no volume in the snapshot; each is taken to be in the zone where its pod runs", assumed)
	}
}

// claimUsers returns the nodes of each claim's pods. It drops the ephemeral claims of the pods that
// will be placed afresh, which get new ones.
func (a *adoption) claimUsers(replace bool) map[Key][]*v1.Node {
	users, gone := map[Key][]*v1.Node{}, map[Key]bool{}
	for _, pod := range a.Pods {
		for i, volume := range pod.Spec.Volumes {
			key := Key{Kind: "PersistentVolumeClaim", Namespace: pod.Namespace}
			switch {
			case volume.PersistentVolumeClaim != nil:
				key.Name = volume.PersistentVolumeClaim.ClaimName
				if node := a.nodes[pod.Spec.NodeName]; node != nil {
					users[key] = append(users[key], node)
				} else if len(a.PersistentVolumeClaims) == 0 && users[key] == nil {
					users[key] = []*v1.Node{}
				}
			case volume.Ephemeral != nil:
				key.Name = ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i])
				gone[key] = a.isStranded(pod) || replace && a.isMovable(pod)
			}
		}
	}
	a.PersistentVolumeClaims = slices.DeleteFunc(a.PersistentVolumeClaims, func(c *v1.PersistentVolumeClaim) bool { return gone[KeyOf(c)] })
	return users
}

func (a *adoption) inferClaims(users map[Key][]*v1.Node) {
	reserved := map[Key]*v1.PersistentVolume{}
	for _, volume := range a.PersistentVolumes {
		if claim := volume.Spec.ClaimRef; claim != nil && volume.Status.Phase != v1.VolumeReleased {
			reserved[Key{"PersistentVolumeClaim", claim.Namespace, claim.Name}] = volume
		}
	}
	byName := func(a, b Key) int { return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name)) }
	for _, key := range slices.SortedFunc(maps.Keys(users), byName) {
		if a.has(key) {
			continue
		}
		claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Spec: standInClaimSpec()}
		if volume := reserved[key]; volume != nil {
			claim.UID, claim.Spec.VolumeName = volume.Spec.ClaimRef.UID, volume.Name
		}
		infer(a, &a.PersistentVolumeClaims, claim)
	}
}

// oneZone returns the first of nodes if they all share its zone, and otherwise nil.
func oneZone(nodes []*v1.Node) *v1.Node {
	if len(nodes) == 0 || slices.ContainsFunc(nodes, func(n *v1.Node) bool { return n.Labels[v1.LabelTopologyZone] != nodes[0].Labels[v1.LabelTopologyZone] }) {
		return nil
	}
	return nodes[0]
}
