package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/ordered"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// refusedPods are waiting pods that the filters cannot tell apart, and that no node takes.
type refusedPods struct {
	pods    []*v1.Pod
	profile *offline.Profile
	cycle   *offline.Cycle
	nodes   []fwk.NodeInfo
}

// eachRefused calls judge for each group of equivalent waiting pods that fit on no node. It runs the filters
// once for a group. A nominated pod is left out, since room is being made for it.
func (a *auditor) eachRefused(ctx context.Context, r *recorder, judge func(refusedPods)) {
	pending := slices.DeleteFunc(slices.Clone(a.waiting), func(pod *v1.Pod) bool { return pod.Status.NominatedNodeName != "" })
	groups := ordered.GroupBy(pending, equivalenceKey)
	if len(groups) == 0 {
		return
	}
	scheduler, err := a.scheduler()
	if err != nil {
		r.skip(err.Error())
		return
	}
	if err := a.roomNotKnown(); err != nil {
		r.skip(err.Error())
	}
	for _, pods := range groups {
		if ctx.Err() != nil {
			return
		}
		profile := scheduler.ProfileFor(pods[0])
		cycle := profile.Begin(ctx, pods[0])
		if len(cycle.Gates) == 0 && cycle.Fits() {
			continue
		}
		if missingData := a.missingClaimData(pods[0]); missingData != "" {
			r.skipObject(podRef(pods[0]), missingData)
		} else if len(cycle.Gates) == 0 {
			judge(refusedPods{pods: pods, profile: profile, cycle: cycle, nodes: scheduler.Nodes()})
		}
	}
}

func lacksStatus(node *v1.Node) bool {
	_, known := node.Status.Allocatable[v1.ResourcePods]
	return !known
}

// unknownRoom returns an error if a file leaves out a node's status, which would make the filters take the node
// for full. A real node with no status yet is tainted as not ready, and truly has no room.
func (a *auditor) unknownRoom() error {
	if missing := a.Missing[snapshot.Nodes]; missing != nil {
		return errors.New(whyMissing(snapshot.Nodes, missing))
	}
	for _, node := range a.Nodes {
		if a.Live == nil && lacksStatus(node) && !slices.ContainsFunc(node.Spec.Taints, offline.IsOutage) {
			return fmt.Errorf("the room on node %s is not known: its status has no allocatable pods", node.Name)
		}
	}
	return nil
}

// equivalenceKey is equal for pods that differ only in names that no filter reads.
func equivalenceKey(pod *v1.Pod) string {
	shape := v1.Pod{Spec: pod.Spec}
	shape.Namespace, shape.Labels, shape.Annotations, shape.OwnerReferences = pod.Namespace, pod.Labels, pod.Annotations, pod.OwnerReferences
	// Resource claims and ephemeral volumes are named after the pod, so such a pod is like no other.
	if len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Ephemeral != nil }) {
		shape.Name = pod.Name
	}
	// The service account's volume has a random name.
	shape.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v v1.Volume) bool { return v.Projected != nil })
	for _, containers := range []*[]v1.Container{&shape.Spec.Containers, &shape.Spec.InitContainers} {
		*containers = slices.Clone(*containers)
		for i := range *containers {
			(*containers)[i].VolumeMounts = nil
		}
	}
	// Each pod of a StatefulSet or an indexed Job has an identity, which matters only if its spec selects by it.
	shape.Spec.Hostname = ""
	spec := output.JSON(&shape.Spec)
	isIdentity := func(key, _ string) bool { return slices.Contains(identityKeys, key) && !strings.Contains(spec, key) }
	shape.Labels, shape.Annotations = maps.Clone(shape.Labels), maps.Clone(shape.Annotations)
	maps.DeleteFunc(shape.Labels, isIdentity)
	maps.DeleteFunc(shape.Annotations, isIdentity)
	return output.JSON(&shape.ObjectMeta) + spec
}

var identityKeys = []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation}

// missingClaimData says which kind the filters need to judge the pod's claims, and was not read. It is empty if
// none is missing.
func (a *auditor) missingClaimData(pod *v1.Pod) string {
	var needs []snapshot.Kind
	if slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }) {
		needs = append(needs, snapshot.PersistentVolumeClaims)
		// A claim is either bound to a volume, or waits for its class to make one.
		if a.Missing[snapshot.StorageClasses] != nil || a.Live != nil {
			needs = append(needs, snapshot.PersistentVolumes)
		}
	}
	if len(pod.Spec.ResourceClaims) > 0 {
		needs = append(needs, snapshot.ResourceClaims, snapshot.ResourceSlices, snapshot.DeviceClasses)
	}
	for _, kind := range needs {
		if missing := a.Missing[kind]; missing != nil {
			return "its claims cannot be judged: " + whyMissing(kind, missing)
		}
	}
	return ""
}
