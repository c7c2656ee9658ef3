package twins

import (
	"fmt"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	appLabel             = "app"
	workloadLabel        = "workload"
	usageAnnotation      = "evenkeel.dev/usage"
	softSpreadAnnotation = "evenkeel.dev/soft-spread"
	poolLabel            = "pool"
	poolName             = "preferred"
	controlPlaneTaint    = "node-role.kubernetes.io/control-plane"
	agentTaint           = "node.cilium.io/agent-not-ready"
)

var priorityValues = map[Priority]int32{Placeholder: -1, High: 1000}

func typeOf(apiVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}
}

func (k Kind) apiVersion() string {
	if k == Job {
		return "batch/v1"
	}
	return "apps/v1"
}

func (n Node) object(taints ...v1.Taint) *v1.Node {
	node := &v1.Node{
		TypeMeta:   typeOf("v1", "Node"),
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{v1.LabelTopologyZone: n.Zone}},
		Spec:       v1.NodeSpec{Taints: taints},
		Status:     v1.NodeStatus{Capacity: resources(1000*n.CPUs, 4096*n.CPUs)},
	}
	if n.InPool {
		node.Labels[poolLabel] = poolName
	}
	if n.ControlPlane {
		key := controlPlaneTaint
		if n.neverStarts {
			key = agentTaint
		}
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule})
	}
	return node
}

func resources(milliCPU, memoryMi int) v1.ResourceList {
	return v1.ResourceList{
		v1.ResourceCPU:    *resource.NewMilliQuantity(int64(milliCPU), resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(int64(memoryMi)<<20, resource.BinarySI),
	}
}

// classes returns the PriorityClasses and StorageClasses that the workloads name.
func (l Life) classes() []runtime.Object {
	var objects []runtime.Object
	for _, priority := range []Priority{Placeholder, High} {
		if l.hasWorkload(func(w Workload) bool { return w.Priority == priority }) {
			objects = append(objects, &schedulingv1.PriorityClass{
				TypeMeta: typeOf("scheduling.k8s.io/v1", "PriorityClass"), ObjectMeta: metav1.ObjectMeta{Name: string(priority)},
				Value: priorityValues[priority],
			})
		}
	}
	for _, volume := range []Volume{Zonal, Local} {
		if l.hasWorkload(func(w Workload) bool { return w.Volume == volume }) {
			objects = append(objects, &storagev1.StorageClass{
				TypeMeta: typeOf("storage.k8s.io/v1", "StorageClass"), ObjectMeta: metav1.ObjectMeta{Name: string(volume)},
				// The simulator ties a volume to its node if the provisioner's name has "local".
				Provisioner: string(volume) + ".example.com", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
			})
		}
	}
	return objects
}

// objects returns the workload, and its budget if it has one.
func (w Workload) objects() []runtime.Object {
	objects := []runtime.Object{w.controller()}
	if w.Budget {
		objects = append(objects, &policyv1.PodDisruptionBudget{
			TypeMeta: typeOf("policy/v1", "PodDisruptionBudget"), ObjectMeta: metav1.ObjectMeta{Name: w.Name},
			Spec: policyv1.PodDisruptionBudgetSpec{Selector: selecting(workloadLabel, w.Name), MaxUnavailable: new(intstr.FromInt32(1))},
		})
	}
	return objects
}

func selecting(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

func (w Workload) controller() runtime.Object {
	kind, meta := typeOf(w.Kind.apiVersion(), string(w.Kind)), metav1.ObjectMeta{Name: w.Name}
	replicas, selector, template := new(int32(w.Replicas)), selecting(workloadLabel, w.Name), w.template()
	switch w.Kind {
	case StatefulSet:
		spec := appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector, Template: template, ServiceName: w.Name}
		if w.Parallel {
			spec.PodManagementPolicy = appsv1.ParallelPodManagement
		}
		if w.Volume != "" {
			spec.VolumeClaimTemplates = []v1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: v1.PersistentVolumeClaimSpec{
				StorageClassName: new(string(w.Volume)),
				AccessModes:      []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
				Resources:        v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
			}}}
		}
		return &appsv1.StatefulSet{TypeMeta: kind, ObjectMeta: meta, Spec: spec}
	case Job:
		template.Spec.RestartPolicy = v1.RestartPolicyNever
		// A Job takes each eviction for a failure, and must not give up for those.
		spec := batchv1.JobSpec{Parallelism: replicas, BackoffLimit: new(int32(math.MaxInt32)), Template: template}
		return &batchv1.Job{TypeMeta: kind, ObjectMeta: meta, Spec: spec}
	case DaemonSet:
		return &appsv1.DaemonSet{TypeMeta: kind, ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	default:
		spec := appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: template}
		if w.Surge != "" {
			spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(w.Surge)), MaxUnavailable: new(intstr.FromInt32(0))}
		}
		return &appsv1.Deployment{TypeMeta: kind, ObjectMeta: meta, Spec: spec}
	}
}

func (w Workload) template() v1.PodTemplateSpec {
	image := "example.com/" + w.Name
	if w.Priority == Placeholder {
		image = "registry.k8s.io/pause"
	}
	annotations := map[string]string{}
	if w.UsedMilliCPU > 0 {
		annotations[usageAnnotation] = fmt.Sprintf("cpu=%dm", w.UsedMilliCPU)
	}
	if w.scoresSoftSpread {
		annotations[softSpreadAnnotation] = "Score"
	}
	return v1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: annotations, Labels: map[string]string{appLabel: w.app(), workloadLabel: w.Name}},
		Spec: v1.PodSpec{
			Containers:                []v1.Container{{Name: "main", Image: image, Resources: v1.ResourceRequirements{Requests: resources(w.MilliCPU, w.MemoryMi)}}},
			PriorityClassName:         string(w.Priority),
			TopologySpreadConstraints: constraintsOf(w.Spread, selecting(appLabel, w.app())),
			Affinity:                  w.affinity(),
		},
	}
}

func constraintsOf(constraints []Constraint, selector *metav1.LabelSelector) []v1.TopologySpreadConstraint {
	var result []v1.TopologySpreadConstraint
	for _, c := range constraints {
		written := v1.TopologySpreadConstraint{TopologyKey: c.Key, MaxSkew: c.MaxSkew, WhenUnsatisfiable: v1.ScheduleAnyway, LabelSelector: selector}
		if c.Hard {
			written.WhenUnsatisfiable = v1.DoNotSchedule
		}
		if c.MinDomains > 0 {
			written.MinDomains = &c.MinDomains
		}
		if c.Taints != "" {
			written.NodeTaintsPolicy = new(v1.NodeInclusionPolicy(c.Taints))
		}
		if c.ByRevision {
			written.MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
		}
		result = append(result, written)
	}
	return result
}

func (w Workload) affinity() *v1.Affinity {
	siblings := func(key string) v1.PodAffinityTerm {
		return v1.PodAffinityTerm{TopologyKey: key, LabelSelector: selecting(appLabel, w.app())}
	}
	preferring := func(key string) []v1.WeightedPodAffinityTerm {
		return []v1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: siblings(key)}}
	}
	pool := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: poolLabel, Operator: v1.NodeSelectorOpIn, Values: []string{poolName}}}}
	return map[Affinity]*v1.Affinity{
		RequireOwnHost: {PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{siblings(v1.LabelHostname)}}},
		PreferOwnHost:  {PodAntiAffinity: &v1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: preferring(v1.LabelHostname)}},
		PreferOwnZone:  {PodAntiAffinity: &v1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: preferring(v1.LabelTopologyZone)}},
		PreferSameZone: {PodAffinity: &v1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: preferring(v1.LabelTopologyZone)}},
		RequirePool:    {NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{pool}}}},
		PreferPool:     {NodeAffinity: &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{Weight: 100, Preference: pool}}}},
	}[w.Affinity]
}

// action returns a manifest that has the simulator act on an object. The spec is YAML on one line.
func action(apiVersion, kind, name, what, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %q, annotations: {evenkeel.dev/action: %s}}\nspec: {%s}\n", apiVersion, kind, name, what, spec)
}
