package adopt

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	extensions "k8s.io/api/extensions/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/daemon"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
)

// controllerLabel selects the pods of an inferred controller if they have no label in common.
const controllerLabel = "evenkeel.dev/controller"

// perPodLabels are set by a controller, or at binding. They are no part of a template.
var perPodLabels = []string{
	appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel,
	extensions.DaemonSetTemplateGenerationKey, batchv1.JobCompletionIndexAnnotation, v1.LabelTopologyZone, v1.LabelTopologyRegion,
}

func keepCommon(labels, other map[string]string) {
	maps.DeleteFunc(labels, func(key, value string) bool {
		theirs, ok := other[key]
		return !ok || theirs != value
	})
}

// templateOf returns a template that gives pods like the newest of these, and a selector for them all.
func templateOf(pods []*v1.Pod) (v1.PodTemplateSpec, *metav1.LabelSelector) {
	sample := slices.MaxFunc(pods, compareAge[*v1.Pod]).DeepCopy()
	for _, pod := range pods {
		keepCommon(sample.Labels, pod.Labels)
	}
	for _, key := range perPodLabels {
		delete(sample.Labels, key)
	}
	if len(sample.Labels) == 0 {
		sample.Labels = map[string]string{controllerLabel: string(uuid.NewUUID())}
		for _, pod := range pods {
			pod.Labels = with(pod.Labels, controllerLabel, sample.Labels[controllerLabel])
		}
	}
	delete(sample.Annotations, v1.PodDeletionCost)

	spec := &sample.Spec
	spec.NodeName, spec.Hostname, spec.EphemeralContainers, spec.ActiveDeadlineSeconds = "", "", nil, nil
	// Admission sets priority, preemption policy and overhead, and refuses a pod that brings other values.
	spec.Priority, spec.PreemptionPolicy, spec.Overhead = nil, nil, nil
	spec.RestartPolicy = v1.RestartPolicyAlways
	unmergeLabelKeys(spec)
	template := v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: sample.Labels, Annotations: sample.Annotations}, Spec: *spec}
	return template, &metav1.LabelSelector{MatchLabels: maps.Clone(sample.Labels)}
}

// unmergeLabelKeys removes the requirements that the API server merged into selectors from matchLabelKeys. It
// refuses a new pod that already has them.
func unmergeLabelKeys(spec *v1.PodSpec) {
	unmerge := func(selector *metav1.LabelSelector, keys []string) {
		if selector != nil {
			selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
				return slices.Contains(keys, r.Key)
			})
		}
	}
	unmergeTerms := func(required []v1.PodAffinityTerm, preferred []v1.WeightedPodAffinityTerm) {
		terms := slices.Clone(required)
		for _, weighted := range preferred {
			terms = append(terms, weighted.PodAffinityTerm)
		}
		for _, term := range terms {
			unmerge(term.LabelSelector, slices.Concat(term.MatchLabelKeys, term.MismatchLabelKeys))
		}
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		unmerge(constraint.LabelSelector, constraint.MatchLabelKeys)
	}
	if spec.Affinity == nil {
		return
	}
	if beside := spec.Affinity.PodAffinity; beside != nil {
		unmergeTerms(beside.RequiredDuringSchedulingIgnoredDuringExecution, beside.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if against := spec.Affinity.PodAntiAffinity; against != nil {
		unmergeTerms(against.RequiredDuringSchedulingIgnoredDuringExecution, against.PreferredDuringSchedulingIgnoredDuringExecution)
	}
}

func replicasFor(pods []*v1.Pod) *int32 { return new(int32(len(pods))) }

func (a *adoption) inferReplicaSet(f dependents[*v1.Pod]) {
	template, selector := templateOf(f.members)
	set := &appsv1.ReplicaSet{ObjectMeta: f.meta(), Spec: appsv1.ReplicaSetSpec{Replicas: replicasFor(f.members), Selector: selector, Template: template}}
	set.Labels = maps.Clone(template.Labels)
	if key, ok := a.deploymentOf(set); ok {
		set.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: key.Kind, Name: key.Name, Controller: new(true)}}
	}
	infer(a, &a.ReplicaSets, set)
}

func (a *adoption) inferReplicationController(f dependents[*v1.Pod]) {
	template, selector := templateOf(f.members)
	infer(a, &a.ReplicationControllers, &v1.ReplicationController{
		ObjectMeta: f.meta(),
		Spec:       v1.ReplicationControllerSpec{Replicas: replicasFor(f.members), Selector: selector.MatchLabels, Template: &template},
	})
}

func (a *adoption) inferJob(f dependents[*v1.Pod]) {
	template, selector := templateOf(f.members)
	template.Spec.RestartPolicy = v1.RestartPolicyNever
	infer(a, &a.Jobs, &batchv1.Job{
		ObjectMeta: f.meta(),
		Spec:       batchv1.JobSpec{Parallelism: replicasFor(f.members), ManualSelector: new(true), Selector: selector, Template: template},
	})
}

func (a *adoption) inferStatefulSet(f dependents[*v1.Pod]) {
	var ordinals []int32
	for _, pod := range f.members {
		ordinal, err := strconv.ParseInt(strings.TrimPrefix(pod.Name, f.owner.Name+"-"), 10, 32)
		if err != nil {
			return
		}
		ordinals = append(ordinals, int32(ordinal))
	}
	template, selector := templateOf(f.members)
	start := slices.Min(ordinals)
	set := &appsv1.StatefulSet{ObjectMeta: f.meta(), Spec: appsv1.StatefulSetSpec{
		Replicas: new(slices.Max(ordinals) - start + 1), Ordinals: &appsv1.StatefulSetOrdinals{Start: start},
		Selector: selector, ServiceName: template.Spec.Subdomain, PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
	// A claim from a template is named VOLUME-SET-ORDINAL.
	template.Spec.Volumes = slices.DeleteFunc(template.Spec.Volumes, func(volume v1.Volume) bool {
		source := volume.PersistentVolumeClaim
		if source == nil || !strings.HasPrefix(source.ClaimName, volume.Name+"-"+set.Name+"-") {
			return false
		}
		claim := v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: volume.Name}, Spec: standInClaimSpec()}
		if known, ok := a.index[Key{"PersistentVolumeClaim", set.Namespace, source.ClaimName}].(*v1.PersistentVolumeClaim); ok {
			claim.Spec.StorageClassName, claim.Spec.AccessModes = known.Spec.StorageClassName, known.Spec.AccessModes
		}
		set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, claim)
		return true
	})
	set.Spec.Template = template
	infer(a, &a.StatefulSets, set)
}

// inferDaemonSet has to guess the DaemonSet's node affinity, because its controller overwrote that in each pod.
// A DaemonSet that runs on most of the nodes that it could also goes to new nodes. Any other keeps to its
// present nodes.
func (a *adoption) inferDaemonSet(f dependents[*v1.Pod]) {
	template, selector := templateOf(f.members)
	if template.Spec.Affinity == nil {
		template.Spec.Affinity = &v1.Affinity{}
	}
	template.Spec.Affinity.NodeAffinity = nil
	set := &appsv1.DaemonSet{ObjectMeta: f.meta(), Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}

	covered := sets.New[string]()
	for _, pod := range f.members {
		name, _ := daemonutil.GetTargetNodeName(pod) // A pod that names no node covers none.
		covered.Insert(name)
	}
	var on []v1.NodeSelectorTerm
	var off []v1.NodeSelectorRequirement
	for _, name := range slices.Sorted(maps.Keys(a.nodes)) {
		named := v1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{name}}
		if covered.Has(name) {
			on = append(on, v1.NodeSelectorTerm{MatchFields: []v1.NodeSelectorRequirement{named}})
		} else if belongs, _ := daemon.NodeShouldRunDaemonPod(klog.Background(), a.nodes[name], set); belongs {
			named.Operator = v1.NodeSelectorOpNotIn
			off = append(off, named)
		}
	}
	if len(on) == 0 {
		return
	}
	if len(off) > 0 {
		terms := on
		if len(off) < len(on) {
			terms = []v1.NodeSelectorTerm{{MatchFields: off}}
		}
		template.Spec.Affinity.NodeAffinity = &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{NodeSelectorTerms: terms}}
	}
	infer(a, &a.DaemonSets, set)
}
