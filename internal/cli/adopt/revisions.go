package adopt

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	extensions "k8s.io/api/extensions/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"

	"evenkeel.dev/evenkeel/internal/phrase"
)

// heldAnnotation has the generation at which a workload's rollout is held. Any change to the
// workload's spec raises the generation, and so releases it.
const heldAnnotation = "evenkeel.dev/rollout-held-at"

// HoldRollouts is a transform for the controllers' informers. If a workload's rollout is held, the controllers
// see it with an update strategy that replaces no pod. The stored object keeps its real strategy.
func HoldRollouts(obj any) (any, error) {
	object, ok := obj.(metav1.Object)
	if !ok || object.GetAnnotations()[heldAnnotation] != strconv.FormatInt(object.GetGeneration(), 10) {
		return obj, nil
	}
	switch workload := obj.(type) {
	case *appsv1.Deployment:
		// A paused rolling update would still create its surge pods, so the strategy changes too.
		workload.Spec.Paused, workload.Spec.Strategy = true, appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	case *appsv1.StatefulSet:
		workload.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	case *appsv1.DaemonSet:
		workload.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
	}
	return obj, nil
}

// settleWorkloads makes each controller see its pods as up to date. It also clears minReadySeconds, which would
// only make the simulation wait.
func (a *adoption) settleWorkloads() error {
	var held []string
	holdIf := func(rolling bool, workload metav1.Object) {
		if rolling {
			held = append(held, workload.GetNamespace()+"/"+workload.GetName())
			workload.SetAnnotations(with(workload.GetAnnotations(), heldAnnotation, strconv.FormatInt(workload.GetGeneration(), 10)))
		}
	}
	// Old revisions with no pods are dropped. They are most of a cluster's ReplicaSets, and slow to load.
	a.ReplicaSets = slices.DeleteFunc(a.ReplicaSets, func(set *appsv1.ReplicaSet) bool {
		set.Spec.MinReadySeconds = 0
		isRevision := metav1.GetControllerOfNoCopy(set) != nil || set.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != ""
		return isRevision && isScaledToZero(set) && len(a.podsOf[set.UID]) == 0
	})
	setsOf := byController(a.ReplicaSets)
	for _, deployment := range a.Deployments {
		deployment.Spec.MinReadySeconds = 0
		holdIf(settleDeployment(deployment, setsOf[deployment.UID]), deployment)
	}
	for _, set := range a.DaemonSets {
		set.Spec.MinReadySeconds = 0
		holdIf(settleDaemonSet(set, a.podsOf[set.UID]), set)
	}
	for _, set := range a.StatefulSets {
		set.Spec.MinReadySeconds = 0
		addClaims(set, a.podsOf[set.UID])
		rolling, err := a.settleStatefulSet(set, a.podsOf[set.UID])
		if err != nil {
			return err
		}
		holdIf(rolling, set)
	}
	for _, job := range a.Jobs {
		settleJob(job, a.podsOf[job.UID])
	}
	if len(held) > 0 {
		a.note("rollouts in progress are held until a step changes their workload: %s", phrase.List(held, NamesInNote))
	}
	return nil
}

func isScaledToZero(set *appsv1.ReplicaSet) bool { return *set.Spec.Replicas == 0 }

func compareRevisions(a, b *appsv1.ReplicaSet) int {
	// An unreadable revision counts as 0.
	first, _ := deploymentutil.Revision(a)
	second, _ := deploymentutil.Revision(b)
	return cmp.Or(cmp.Compare(first, second), compareAge(a, b))
}

// withHash returns a copy of template with that pod-template-hash, or with none.
func withHash(template *v1.PodTemplateSpec, hash string) v1.PodTemplateSpec {
	result := *template.DeepCopy()
	delete(result.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	if hash != "" {
		result.Labels = with(result.Labels, appsv1.DefaultDeploymentUniqueLabelKey, hash)
	}
	return result
}

// settleDeployment makes the Deployment recognise its newest ReplicaSet as current, and reports whether a
// rollout is in progress.
func settleDeployment(deployment *appsv1.Deployment, owned []*appsv1.ReplicaSet) bool {
	if len(owned) == 0 {
		return false
	}
	for _, set := range owned {
		// The controller lets go of a set whose own labels it does not select.
		for key, value := range set.Spec.Template.Labels {
			set.Labels = with(set.Labels, key, value)
		}
	}
	if deploymentutil.FindNewReplicaSet(deployment, owned) != nil {
		return len(owned) > 1
	}
	newest := slices.MaxFunc(owned, compareRevisions)
	if deployment.Spec.Paused && newest.Annotations[InferredAnnotation] == "" {
		return false
	}
	// An inferred template has the fields that admission added to the pods, so the controller would take it for
	// an old revision.
	newest.Spec.Template = withHash(&deployment.Spec.Template, newest.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	keepCommon(newest.Spec.Selector.MatchLabels, newest.Spec.Template.Labels)
	return len(owned) > 1
}

func revisionsOf(pods []*v1.Pod) sets.Set[string] {
	revisions := sets.New[string]()
	for _, pod := range pods {
		revisions.Insert(pod.Labels[appsv1.ControllerRevisionHashLabelKey])
	}
	return revisions
}

// settleDaemonSet marks the pods as current, and reports whether a rollout is in progress. It labels them with
// the template's generation, since the template's hash changes with the version of Kubernetes.
func settleDaemonSet(set *appsv1.DaemonSet, pods []*v1.Pod) bool {
	generation := cmp.Or(set.Annotations[appsv1.DeprecatedTemplateGeneration], "1")
	set.Annotations = with(set.Annotations, appsv1.DeprecatedTemplateGeneration, generation)
	if len(revisionsOf(pods)) > 1 {
		return true
	}
	for _, pod := range pods {
		pod.Labels = with(pod.Labels, extensions.DaemonSetTemplateGenerationKey, generation)
	}
	return false
}

// settleStatefulSet reports whether a rollout is in progress. It records the set's template as the
// revision that the newest pods name, whatever hash this version of Kubernetes would give it.
func (a *adoption) settleStatefulSet(set *appsv1.StatefulSet, pods []*v1.Pod) (bool, error) {
	if len(pods) == 0 {
		return false, nil
	}
	revisions := revisionsOf(pods)
	name := set.Status.UpdateRevision
	if !revisions.Has(name) || name == "" {
		name = slices.MaxFunc(pods, compareAge[*v1.Pod]).Labels[appsv1.ControllerRevisionHashLabelKey]
	}
	if name == "" || a.has(Key{"ControllerRevision", set.Namespace, name}) {
		unusable := name
		name = set.Name + "-0"
		for _, pod := range pods {
			if pod.Labels[appsv1.ControllerRevisionHashLabelKey] == unusable {
				pod.Labels = with(pod.Labels, appsv1.ControllerRevisionHashLabelKey, name)
			}
		}
	}
	// A revision is a patch that replaces the template.
	template, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&set.Spec.Template)
	if err != nil {
		return false, err
	}
	template["$patch"] = "replace"
	data, err := json.Marshal(map[string]any{"spec": map[string]any{"template": template}})
	if err != nil {
		return false, err
	}
	add(a, &a.ControllerRevisions, &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: name, Labels: maps.Clone(set.Spec.Template.Labels), OwnerReferences: controlledBy(set)},
		Data:       runtime.RawExtension{Raw: data},
		Revision:   1,
	})
	return len(revisions) > 1, nil
}

// addClaims gives pods the volumes of their set's claim templates, if the snapshot left them out. The
// controller would try for ever to add them, and meanwhile make no pod.
func addClaims(set *appsv1.StatefulSet, pods []*v1.Pod) {
	for _, pod := range pods {
		for i := range set.Spec.VolumeClaimTemplates {
			name := set.Spec.VolumeClaimTemplates[i].Name
			if !slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool { return volume.Name == name }) {
				source := &v1.PersistentVolumeClaimVolumeSource{ClaimName: name + "-" + pod.Name}
				pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: source}})
			}
		}
	}
}

// settleJob removes the Job's deadline, which may have passed since the snapshot was taken, and gives it a
// selector if it has none.
func settleJob(job *batchv1.Job, pods []*v1.Pod) {
	job.Spec.ActiveDeadlineSeconds = nil
	if job.Spec.Selector != nil {
		return
	}
	value := string(uuid.NewUUID())
	job.Spec.ManualSelector, job.Spec.Selector = new(true), &metav1.LabelSelector{MatchLabels: map[string]string{controllerLabel: value}}
	job.Spec.Template.Labels = with(job.Spec.Template.Labels, controllerLabel, value)
	for _, pod := range pods {
		pod.Labels = with(pod.Labels, controllerLabel, value)
	}
}
