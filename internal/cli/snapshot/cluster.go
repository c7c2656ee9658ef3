// Package snapshot reads what bears on scheduling from a live cluster or from files. It never
// writes, and never asks for a Secret or a ConfigMap.
package snapshot

import (
	"cmp"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

// ErrAbsent is why a kind is missing from files that hold no object of it. The cluster may have had
// none, or the kind may have been left out.
var ErrAbsent = errors.New("the snapshot holds none")

// Cluster is the objects of one cluster, each kind sorted by namespace and name.
//
// Every object has its type, its API defaults and a UID. None has managed fields or kubectl's
// last-applied annotation, and a pod's containers have no command, environment, probes or hooks.
type Cluster struct {
	Nodes                  []*v1.Node
	Namespaces             []*v1.Namespace
	Pods                   []*v1.Pod
	Services               []*v1.Service
	LimitRanges            []*v1.LimitRange
	ReplicationControllers []*v1.ReplicationController
	Deployments            []*appsv1.Deployment
	ReplicaSets            []*appsv1.ReplicaSet
	StatefulSets           []*appsv1.StatefulSet
	DaemonSets             []*appsv1.DaemonSet
	ControllerRevisions    []*appsv1.ControllerRevision
	Jobs                   []*batchv1.Job
	Budgets                []*policyv1.PodDisruptionBudget
	Autoscalers            []*autoscalingv2.HorizontalPodAutoscaler
	PriorityClasses        []*schedulingv1.PriorityClass
	RuntimeClasses         []*nodev1.RuntimeClass
	Leases                 []*coordinationv1.Lease
	PersistentVolumes      []*v1.PersistentVolume
	PersistentVolumeClaims []*v1.PersistentVolumeClaim
	StorageClasses         []*storagev1.StorageClass
	CSINodes               []*storagev1.CSINode
	CSIDrivers             []*storagev1.CSIDriver
	CSIStorageCapacities   []*storagev1.CSIStorageCapacity
	VolumeAttachments      []*storagev1.VolumeAttachment
	DeviceClasses          []*resourcev1.DeviceClass
	DeviceTaintRules       []*resourcev1.DeviceTaintRule
	ResourceSlices         []*resourcev1.ResourceSlice
	ResourceClaims         []*resourcev1.ResourceClaim
	NodeMetrics            []*metricsv1beta1.NodeMetrics
	PodMetrics             []*metricsv1beta1.PodMetrics

	Extras

	// Missing has the kinds that were asked for and not had, with the cause: ErrAbsent, or the API
	// server's Forbidden or NotFound error. For metrics it is any error.
	Missing map[Kind]error
	// Gaps says what a dump lacks, and which arguments were blank.
	Gaps []string
}

// CompareNames orders objects as a Cluster does: by namespace, and then by name.
func CompareNames[T metav1.Object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// Objects returns the objects of one kind.
func (c *Cluster) Objects(kind Kind) []Object { return kinds[kind].objects(c) }
