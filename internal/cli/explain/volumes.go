package explain

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumezone"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// claimUse is a volume of the pod that is backed by a PersistentVolumeClaim.
type claimUse struct {
	volume, name string
	// claim is nil if there is none of that name.
	claim *v1.PersistentVolumeClaim
}

func claimsOf(cluster *snapshot.Cluster, pod *v1.Pod) []claimUse {
	var uses []claimUse
	for _, volume := range pod.Spec.Volumes {
		use := claimUse{volume: volume.Name}
		switch {
		case volume.PersistentVolumeClaim != nil:
			use.name = volume.PersistentVolumeClaim.ClaimName
		case volume.Ephemeral != nil:
			use.name = ephemeral.VolumeClaimName(pod, &volume)
		default:
			continue
		}
		use.claim = find(cluster.PersistentVolumeClaims, pod.Namespace, use.name)
		uses = append(uses, use)
	}
	return uses
}

// find returns the object of that name, or nil. objects must be sorted, as a snapshot's are.
func find[T snapshot.Object](objects []T, namespace, name string) (found T) {
	if at, ok := slices.BinarySearchFunc(objects, []string{namespace, name}, func(object T, key []string) int {
		return slices.Compare([]string{object.GetNamespace(), object.GetName()}, key)
	}); ok {
		return objects[at]
	}
	return found
}

func (u claimUse) leaveOut(pod *v1.Pod) {
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == u.volume })
}

// claimFailures names the claims behind a refusal by a volume plugin's PreFilter.
func (a *attempt) claimFailures() []Failure {
	var failures []Failure
	for _, use := range claimsOf(a.cluster, a.Pod) {
		name := "PersistentVolumeClaim " + a.Pod.Namespace + "/" + use.name
		var fault, detail, fix string
		switch claim := use.claim; {
		case claim == nil:
			fault, fix = "does not exist", "create "+name
		case claim.DeletionTimestamp != nil:
			fault, fix = "is being deleted", "create "+name+" anew once it has gone"
		case claim.Status.Phase == v1.ClaimLost:
			fault, detail, fix = "has lost its volume", " "+claim.Spec.VolumeName, "restore the volume of "+name
		case claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted):
			continue
		default:
			if detail = a.whyUnbound(claim); detail == "" {
				continue
			}
			fault, fix = "is unbound", "get "+name+" bound to a volume"
		}
		failures = append(failures, Failure{Reason: name + " " + fault, Message: name + " " + fault + detail, gap: 1, fixes: []edit{{
			Step: Step{Text: fix}, unverifiable: true, pod: use.leaveOut,
		}}})
	}
	return failures
}

// whyUnbound says why a claim has no volume. It is empty for a WaitForFirstConsumer claim, which is meant to
// wait.
func (a *attempt) whyUnbound(claim *v1.PersistentVolumeClaim) string {
	name := storagehelpers.GetPersistentVolumeClaimClass(claim)
	switch class := find(a.cluster.StorageClasses, "", name); {
	case claim.Spec.VolumeName != "":
		return ": it asks for the volume " + claim.Spec.VolumeName + ", and has not been bound to it"
	case name == "":
		return ": it has no StorageClass, so it needs a matching PersistentVolume"
	case class == nil:
		return ": its StorageClass " + name + " does not exist"
	case class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer:
		return ""
	default:
		return fmt.Sprintf(": its StorageClass %s binds immediately, and the provisioner %s has made no volume", name, class.Provisioner)
	}
}

// volumeFailures adds to a volume filter's reasons the pod's volumes or claims that they can refer to.
func (a *attempt) volumeFailures(status *fwk.Status) []Failure {
	var bound, unbound []string
	for _, use := range claimsOf(a.cluster, a.Pod) {
		if use.claim == nil {
			continue
		}
		if volume := find(a.cluster.PersistentVolumes, "", use.claim.Spec.VolumeName); volume == nil {
			unbound = append(unbound, "claim "+use.name)
		} else if place := placeOf(volume); place != "" {
			bound = append(bound, fmt.Sprintf("volume %s of claim %s needs %s", volume.Name, use.name, place))
		}
	}
	failures := attribute(nil, status)
	for i, reason := range status.Reasons() {
		about := unbound
		if reason == string(volumebinding.ErrReasonNodeConflict) || reason == volumezone.ErrReasonConflict {
			about = bound
		}
		if len(about) > 0 {
			failures[i].Message += ": " + strings.Join(about, "; ")
		}
	}
	return failures
}

// placeOf describes the nodes from which a volume can be used. It is empty if that is all of them.
func placeOf(volume *v1.PersistentVolume) string {
	var terms []string
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		for _, term := range affinity.Required.NodeSelectorTerms {
			var all []string
			for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				all = append(all, requirement{NodeSelectorRequirement: r}.String())
			}
			terms = append(terms, strings.Join(all, " and "))
		}
	}
	if zone, ok := volume.Labels[v1.LabelTopologyZone]; ok && len(terms) == 0 {
		return v1.LabelTopologyZone + "=" + zone
	}
	return strings.Join(terms, ", or ")
}
