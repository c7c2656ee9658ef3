package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

const (
	host, zone  = v1.LabelHostname, v1.LabelTopologyZone
	hard, soft  = v1.DoNotSchedule, v1.ScheduleAnyway
	masterTaint = "node-role.kubernetes.io/control-plane"
	// pending stands in a list of nodes for a pod that its scheduler has refused.
	pending = "-"
)

var now = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

// world is a snapshot under construction. It reaches the audit through a file, as a user's does.
type world struct {
	objects []runtime.Object
	serial  int
	// profile is the YAML of the one profile in --config, if there is one.
	profile string
	options Options
}

func (w *world) add(objects ...runtime.Object) { w.objects = append(w.objects, objects...) }

func (w *world) densityArgs(args string) {
	w.profile = "{schedulerName: evenkeel, pluginConfig: [{name: PodDensity, args: " + args + "}]}"
}

func (w *world) load(t *testing.T) *snapshot.Cluster {
	t.Helper()
	var file bytes.Buffer
	for _, object := range w.objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		require.NoError(t, err)
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		file.WriteString("---\n")
		require.NoError(t, json.NewEncoder(&file).Encode(object))
	}
	cluster, err := snapshot.Load([]string{"-"}, &file)
	require.NoError(t, err)
	return cluster
}

func (w *world) audit(t *testing.T) Report {
	t.Helper()
	var config []byte
	if w.profile != "" {
		config = []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [" + w.profile + "]\n")
	}
	options := w.options
	if options.Now.IsZero() {
		options.Now = now
	}
	var err error
	options.Config, err = plugins.LoadConfig(config)
	require.NoError(t, err)
	options.HighPriority, options.FailOn = DefaultHighPriority, Warning
	report, err := Run(t.Context(), w.load(t), options)
	require.NoError(t, err)
	return report
}

type nodeOption func(*v1.Node)

func resources(cpu, memory string) v1.ResourceList {
	return v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu), v1.ResourceMemory: resource.MustParse(memory), v1.ResourcePods: resource.MustParse("110")}
}

// nodes adds healthy nodes that can allocate 15 CPUs. A node's zone is the first letter of its name.
func (w *world) nodes(names string, options ...nodeOption) {
	for name := range strings.FieldsSeq(names) {
		node := &v1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{host: name, zone: name[:1]}},
			Status:     v1.NodeStatus{Capacity: resources("16", "64Gi"), Allocatable: resources("15", "60Gi")},
		}
		for _, option := range options {
			option(node)
		}
		w.add(node)
	}
}

func taint(key string) nodeOption {
	key, value, _ := strings.Cut(key, "=")
	return func(n *v1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: key, Value: value, Effect: v1.TaintEffectNoSchedule})
	}
}

func label(key, value string) nodeOption { return func(n *v1.Node) { n.Labels[key] = value } }

func capped(pods int) nodeOption { return label("evenkeel.dev/max-pods", fmt.Sprint(pods)) }

func advertises(pods string) nodeOption {
	return func(n *v1.Node) {
		n.Status.Capacity[v1.ResourcePods], n.Status.Allocatable[v1.ResourcePods] = resource.MustParse(pods), resource.MustParse(pods)
	}
}

func unreachable(n *v1.Node) {
	taint(v1.TaintNodeUnreachable)(n)
	n.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown}}
}

type podOption func(*v1.Pod)

func appSelector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func newPod(app string, options []podOption) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"app": app}, CreationTimestamp: ago(time.Hour)},
		Spec:       v1.PodSpec{SchedulerName: "evenkeel", Containers: []v1.Container{{Name: "app", Image: "app"}}},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

// pods adds the pods app-1, app-2 and so on, one on each of the nodes.
func (w *world) pods(app, nodes string, options ...podOption) {
	for node := range strings.FieldsSeq(nodes) {
		place := func(pod *v1.Pod) {
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: ago(time.Hour)}}
			if pod.Spec.NodeName = node; node == pending {
				pod.Spec.NodeName, pod.Status.Conditions[0].Status, pod.Status.Conditions[0].Reason = "", v1.ConditionFalse, v1.PodReasonUnschedulable
			}
		}
		pod := newPod(app, append([]podOption{place}, options...))
		w.serial++
		pod.Name = fmt.Sprint(app, "-", w.serial)
		w.add(pod)
	}
}

// deployment adds a Deployment and its pods, but no ReplicaSet.
func (w *world) deployment(app, nodes string, options ...podOption) *appsv1.Deployment {
	pod := newPod(app, options)
	d := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: app},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(len(strings.Fields(nodes)))), Selector: appSelector(app),
			Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(pod.Labels)}, Spec: pod.Spec},
		},
	}
	w.add(d)
	w.pods(app, nodes, append(options, revision(app, "v1"))...)
	return d
}

// statefulSet adds a StatefulSet, and its pods with a volume each in the zone of their node.
func (w *world) statefulSet(app, nodes string, options ...podOption) *appsv1.StatefulSet {
	template := newPod(app, options)
	set := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: template.Namespace, Name: app},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(len(strings.Fields(nodes)))), Selector: appSelector(app),
			Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec},
		},
	}
	w.add(set)
	for ordinal, node := range strings.Fields(nodes) {
		name := fmt.Sprint(app, "-", ordinal)
		w.pods(app, node, append(options, ownedBy(kindStatefulSet, app))...)
		pod := w.objects[len(w.objects)-1].(*v1.Pod)
		if pod.Name = name; node != pending {
			w.volume("data-"+name, node[:1], v1.ReadWriteOnce)(pod)
		}
	}
	return set
}

// volume adds a volume and its claim, and returns the option that mounts it. With no zone, every node reaches it.
func (w *world) volume(name, in string, mode v1.PersistentVolumeAccessMode) podOption {
	volume := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PersistentVolumeSpec{AccessModes: []v1.PersistentVolumeAccessMode{mode}}}
	if in != "" {
		volume.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
			MatchExpressions: []v1.NodeSelectorRequirement{{Key: zone, Operator: v1.NodeSelectorOpIn, Values: []string{in}}},
		}}}}
	}
	w.add(volume, &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Annotations: map[string]string{volumehelpers.AnnBindCompleted: "yes"}},
		Spec:       v1.PersistentVolumeClaimSpec{VolumeName: name},
	})
	return func(p *v1.Pod) { claim(p); p.Spec.Volumes[0].PersistentVolumeClaim.ClaimName = name }
}

func manage(object metav1.Object, kind string) {
	object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: kind, Name: "main", Controller: new(true)}})
}

func ownedBy(kind, name string) podOption {
	return func(p *v1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}}
	}
}

func revision(deployment, hash string) podOption {
	return func(p *v1.Pod) {
		ownedBy(kindReplicaSet, deployment+"-"+hash)(p)
		p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	}
}

func spreadBy(key string, action v1.UnsatisfiableConstraintAction) podOption {
	return func(p *v1.Pod) {
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, v1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: action, LabelSelector: appSelector(p.Labels["app"]),
		})
	}
}

func taintsPolicy(policy v1.NodeInclusionPolicy) podOption {
	return func(p *v1.Pod) { p.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = &policy }
}

func minDomains(n int32) podOption {
	return func(p *v1.Pod) { p.Spec.TopologySpreadConstraints[0].MinDomains = &n }
}

func cpu(amount string) podOption {
	return func(p *v1.Pod) {
		p.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse(amount)}
	}
}

func withPriority(value int32) podOption { return func(p *v1.Pod) { p.Spec.Priority = &value } }

func inNamespace(name string) podOption { return func(p *v1.Pod) { p.Namespace = name } }

func scheduler(name string) podOption { return func(p *v1.Pod) { p.Spec.SchedulerName = name } }

func created(d time.Duration) podOption { return func(p *v1.Pod) { p.CreationTimestamp = ago(d) } }

func unanswered(p *v1.Pod) { p.Status.Conditions = nil }

func terminating(p *v1.Pod) { p.DeletionTimestamp = new(ago(time.Second)) }

func finished(p *v1.Pod) { p.Status.Phase = v1.PodSucceeded }

func gated(p *v1.Pod) { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "queue"}} }

func placeholder(p *v1.Pod) { p.Spec.Priority, p.Spec.Containers[0].Image = new(int32(-10)), "pause" }

func claim(p *v1.Pod) {
	p.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
}

// budget adds a budget that allows one eviction.
func (w *world) budget(name string, selector *metav1.LabelSelector) *policyv1.PodDisruptionBudget {
	pdb := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt32(1))},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1},
	}
	w.add(pdb)
	return pdb
}

func (w *world) lease(name string, renewed time.Duration) {
	w.add(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name},
		Spec:       coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(15)), RenewTime: new(metav1.NewMicroTime(now.Add(-renewed)))},
	})
}

// hpa adds an autoscaler for web with 3 replicas of at most 10 and a target of 80% CPU, that last scaled an hour ago.
func (w *world) hpa(utilization int32) *autoscalingv2.HorizontalPodAutoscaler {
	const app = "web"
	hpa := &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: app},
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: kindDeployment, Name: app},
			MaxReplicas:    10,
			Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
				Name: v1.ResourceCPU, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(80))},
			}}},
		},
		Status: autoscalingv2.HorizontalPodAutoscalerStatus{
			CurrentReplicas: 3, DesiredReplicas: 3, LastScaleTime: new(ago(time.Hour)),
			CurrentMetrics: []autoscalingv2.MetricStatus{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricStatus{
				Name: v1.ResourceCPU, Current: autoscalingv2.MetricValueStatus{AverageUtilization: &utilization},
			}}},
			Conditions: []autoscalingv2.HorizontalPodAutoscalerCondition{
				{Type: autoscalingv2.AbleToScale, Status: v1.ConditionTrue, Reason: "ReadyForNewScale"},
				{Type: autoscalingv2.ScalingActive, Status: v1.ConditionTrue, Reason: "ValidMetricFound"},
			},
		},
	}
	w.add(hpa)
	return hpa
}

func failing(hpa *autoscalingv2.HorizontalPodAutoscaler, kind autoscalingv2.HorizontalPodAutoscalerConditionType, reason string) {
	for i := range hpa.Status.Conditions {
		if c := &hpa.Status.Conditions[i]; c.Type == kind {
			c.Status, c.Reason = v1.ConditionFalse, reason
		}
	}
}

// scenario is a row of a check's table. With neither found nor skipped, the check must pass.
type scenario struct {
	name  string
	build func(*world)
	// found are the objects with a finding, and says parts of the first one's severity, message and fix.
	found string
	says  []string
	// skipped is part of the reason of a skip.
	skipped string
}

// changesCluster matches a line that is neither a comment nor a command that only reads.
var changesCluster = regexp.MustCompile(`(?m)^[^#k]|^kubectl (annotate|apply|cordon|create|delete|drain|edit|label|patch|replace|rollout|scale|set|taint|uncordon) `)

func runScenarios(t *testing.T, check string, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			w := &world{}
			s.build(w)
			report := w.audit(t)
			var found, texts, reasons []string
			for _, f := range report.Findings {
				if f.FixKind == advice {
					assert.NotRegexp(t, changesCluster, f.Fix, "advice is not applied by TestAudit, so it may only read")
				}
				assert.Contains(t, FixKinds(), f.FixKind)
				if f.Check == check {
					found, texts = append(found, f.Object), append(texts, lines(string(f.Severity), f.Message, "fixKind: "+string(f.FixKind), f.Fix))
				}
			}
			for _, skip := range report.Skipped {
				if skip.Check == check {
					reasons = append(reasons, skip.Reason)
				}
			}
			require.Equal(t, s.found, strings.Join(found, " "), "%s\nskipped: %q", texts, reasons)
			for _, part := range s.says {
				assert.Contains(t, texts[0], part)
			}
			assert.Contains(t, lines(reasons...), s.skipped)
			status := Passed
			if s.found != "" {
				status = Failed
			} else if s.skipped != "" {
				status = Skipped
			}
			assert.Contains(t, report.Checks, Outcome{check, status}, "skipped: %q", reasons)
		})
	}
}
